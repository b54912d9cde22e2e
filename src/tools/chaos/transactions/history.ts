// Transactions on lists, as Elle records them. A list shows every append that made it, so one read gives their order.
import {
  describePlace,
  describeSpan,
  type Operation,
  type Place,
  type Violation,
  type ViolationKind,
} from "../history.js";

export interface Read extends Place {
  readonly type: "read";
  /** With the transaction's own earlier appends. Empty for an absent key, and left out if no answer came. */
  readonly list?: readonly string[] | undefined;
}

export interface Append extends Place {
  readonly type: "append";
  /** No two appends to one key have the same. */
  readonly element: string;
}

export type Step = Read | Append;

/**
 * One call, as its caller saw it, with the steps of its last attempt. A single-key operation is one with a single step.
 * A call that ended with its function's own error promises consistent reads, so it is `ok`, with its reads alone.
 */
export interface Transaction extends Pick<Operation, "caller" | "start" | "end" | "outcome"> {
  readonly steps: readonly Step[];
}

/** One step, and the transaction that took it. */
export interface Taken<S extends Step = Step> {
  readonly by: Transaction;
  readonly step: S;
}

/** Of a longer list, only the end is printed. */
const SHOWN_ELEMENTS = 6;

/** `explanation` calls the transactions T1, T2 and so on, in the order given. */
export function anomaly(
  kind: ViolationKind,
  { table, key, sort }: Place,
  explanation: string,
  ...transactions: Transaction[]
): Violation {
  const lines = transactions.map((transaction, at) => `T${at + 1}  ${describeTransaction(transaction)}`);
  return { kind, table, key, sort, explanation: [explanation, ...lines].join("\n  "), history: [] };
}

export function describeList(list: readonly string[]): string {
  const hidden = list.length - SHOWN_ELEMENTS;
  const shown = list.slice(-SHOWN_ELEMENTS).map((element) => JSON.stringify(element));
  return `[${[...(hidden > 0 ? [`${hidden} more`] : []), ...shown].join(", ")}]`;
}

function describeTransaction(transaction: Transaction): string {
  const { caller, steps, outcome } = transaction;
  return `${describeSpan(transaction)}  caller ${caller}  ${steps.map(describeStep).join("; ")} -> ${outcome}`;
}

function describeStep(step: Step): string {
  if (step.type === "append") return `append ${JSON.stringify(step.element)} to ${describePlace(step)}`;
  return `read ${describePlace(step)}${step.list ? ` as ${describeList(step.list)}` : ""}`;
}
