// Adya's dependencies between committed transactions, and real time. They are strictly serializable if there is no cycle.
import { describePlace, type Violation } from "../history.js";
import { type Edge, Graph } from "./graph.js";
import { type Append, anomaly, describeList, type Read, type Step, type Transaction } from "./history.js";
import type { List } from "./list.js";

/**
 * `ww`: an append comes before a later one. `wr`: an append comes before a read that shows it. `rw`: a read comes before
 * an append that it lacks.
 */
type Cause =
  | { readonly kind: "ww" | "wr"; readonly step: Append }
  | { readonly kind: "rw"; readonly step: Read }
  | { readonly kind: "real time"; readonly step?: undefined };

interface Target {
  readonly by: Transaction;
  readonly step?: Step;
}

const REAL_TIME: Cause = { kind: "real time" };

/** The vertices are the indexes of `committed`, which is in the order of starts. */
export function dependenciesOf(committed: readonly Transaction[], lists: Iterable<List>): Graph<Cause, Target> {
  const graph = new Graph<Cause, Target>(committed.length);
  const vertices = new Map(committed.map((transaction, vertex) => [transaction, vertex]));
  const vertexOf = ({ by }: Target): number => vertices.get(by) as number;
  for (const { appends, order, reads } of lists) {
    // A committed append that no read shows comes after all that are shown. Among such appends no order is known.
    const unseen = [...appends.values()].filter(({ by, index }) => index === undefined && vertices.has(by));
    const writers = graph.addChain([...order, ...unseen], vertexOf);
    const byLength = reads.toSorted((a, b) => a.length - b.length);
    const readers = graph.addChain(byLength, vertexOf);
    for (const [index, append] of order.entries()) {
      const lacking = countWhile(byLength, ({ length }) => length <= index);
      graph.addEdges(vertexOf(append), readers, lacking, { kind: "wr", step: append.step });
      graph.addEdges(vertexOf(append), writers, index + 1, { kind: "ww", step: append.step });
    }
    for (const read of reads) graph.addEdges(vertexOf(read), writers, read.length, { kind: "rw", step: read.step });
  }
  const everyone = committed.map((by) => ({ by }));
  const starts = graph.addChain(everyone, vertexOf);
  for (const [vertex, { outcome, end }] of committed.entries()) {
    // One whose outcome is unknown may take effect after its caller gave up, so its end orders nothing.
    if (outcome !== "ok") continue;
    const begun = countWhile(committed, ({ start }) => start <= end);
    graph.addEdges(vertex, starts, begun, REAL_TIME);
  }
  return graph;
}

export function describeCycle(cycle: readonly Edge<Cause, Target>[], committed: readonly Transaction[]): Violation {
  const reasons = cycle.map((edge, at) => {
    const [from, to] = [`T${at + 1}`, `T${((at + 1) % cycle.length) + 1}`];
    return `${from} before ${to} (${edge.cause.kind}): ${reasonFor(edge, from, to)}`;
  });
  const explanation = [`Each of these ${cycle.length} transactions must come before the next`, ...reasons].join("\n  ");
  // Real time alone has no cycle, so some edge is about a key.
  const place = cycle.find(({ cause }) => cause.step)?.cause.step as Step;
  return anomaly("dependency cycle", place, explanation, ...cycle.map(({ from }) => committed[from] as Transaction));
}

function reasonFor({ cause, target }: Edge<Cause, Target>, from: string, to: string): string {
  if (cause.kind === "real time") return `${from} ended before ${to} began`;
  const key = describePlace(cause.step);
  const later = target.step?.type === "append" ? JSON.stringify(target.step.element) : "";
  if (cause.kind === "rw")
    return `${from} read ${key} as ${describeList(cause.step.list ?? [])}, without ${to}'s ${later}`;
  const earlier = `${from}'s ${JSON.stringify(cause.step.element)}`;
  return cause.kind === "wr" ? `${to} read ${earlier} in ${key}` : `${to}'s ${later} follows ${earlier} in ${key}`;
}

/** By binary search, so `holds` must be true of a prefix and of nothing after it. */
function countWhile<T>(items: readonly T[], holds: (item: T) => boolean): number {
  let low = 0;
  for (let high = items.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (holds(items[middle] as T)) low = middle + 1;
    else high = middle;
  }
  return low;
}
