// A depth-first search for one order of a key's operations. Keeping every possibility fails where there are very many
// valid orders, as with a crowd of touches on a counter that may expire, and that is where one is quickly found.
import { wasAnswered } from "./history.js";
import { ABSENT, type Call, type Item, type Write } from "./key-model.js";
import { type Budget, timelineOf } from "./linearization.js";
import { isFreeToTake, movesFrom } from "./moves.js";

/** Writes in doubt that nothing tells apart. */
interface Doubt extends Write {
  /** When each began, in order. */
  readonly starts: number[];
  spent: number;
}

interface State {
  /** Of the answered operations in the order of their ends, the first that has not taken effect. */
  readonly next: number;
  /** The later ones that have. */
  readonly early: readonly number[];
  readonly item: Item;
}

/** True only if it has found an order. It tries each state once, whatever doubts it took to get there, so it may miss one. */
export function findsOrder(operations: readonly Call[], budget: Budget): boolean {
  // Counting by doubts past a number that some call needs is seldom right, and leads to most of the states.
  const lowest = (wanted: number[]): number => Math.min(...wanted);
  const highest = (wanted: number[]): number => (wanted.length > 0 ? Math.max(...wanted) : Number.POSITIVE_INFINITY);
  return search(operations, budget, lowest) || search(operations, budget, highest);
}

/** `ceilingFor` says how far doubts may raise a counter, given the values that the calls under way have met. */
function search(operations: readonly Call[], budget: Budget, ceilingFor: (wanted: number[]) => number): boolean {
  const calls = operations.filter(wasAnswered).sort((a, b) => a.end - b.end);
  const doubts = new Map<string, Doubt>();
  for (const { time, doubt: write } of timelineOf(operations)) {
    if (!write) continue;
    const name = JSON.stringify(write);
    const doubt = doubts.get(name) ?? { ...write, starts: [], spent: 0 };
    doubts.set(name, doubt).get(name)?.starts.push(time);
  }
  /** For each call, those that are under way as it ends, itself first. */
  const overlapping = calls.map(({ end }, at) =>
    [...calls.keys()].filter((i) => i >= at && (calls[i] as Call).start <= end),
  );

  function* moves({ next, early, item }: State): Generator<State> {
    const now = (calls[next] as Call).end;
    const places = (overlapping[next] as number[]).filter((i) => !early.includes(i));
    const pending = places.map((i) => calls[i] as Call);
    const taking = (call: Call, left: Item): State =>
      after(next, [...early, places[pending.indexOf(call)] as number], left);
    const free = pending.find((call) => isFreeToTake(call, item));
    if (free) return yield taking(free, item);
    const ceiling = ceilingFor(pending.flatMap((call) => numberBefore(call) ?? []));
    const begun = [...doubts.values()].filter(
      ({ starts, spent }) => (starts[spent] ?? Number.POSITIVE_INFINITY) <= now,
    );
    for (const { item: changed, call, doubt } of movesFrom(item, now, pending, begun)) {
      if (!doubt) yield call ? taking(call, changed) : { next, early, item: changed };
      else if (changed.value === item.value || !(Number(changed.value) > ceiling)) {
        doubt.spent++;
        yield { next, early, item: changed };
        doubt.spent--;
      }
    }
  }

  const seen = new Set<string>();
  const path: Iterator<State>[] = [[{ next: 0, early: [], item: ABSENT }].values()];
  for (let top = path.at(-1); top && budget.steps-- > 0; top = path.at(-1)) {
    const step = top.next();
    if (step.done) path.pop();
    else if (step.value.next === calls.length) return true;
    else if (seen.size < seen.add(nameOf(step.value)).size) path.push(moves(step.value));
  }
  return false;
}

/** The counter's value that this call met, if its answer tells. */
function numberBefore({ action, result }: Call): number | undefined {
  if (typeof result !== "number") return undefined;
  return action.type === "increment" ? result - action.by : result;
}

function after(from: number, done: readonly number[], item: Item): State {
  let next = from;
  while (done.includes(next)) next++;
  return { next, early: done.filter((i) => i > next).sort((a, b) => a - b), item };
}

function nameOf({ next, early, item: { value, lifetime } }: State): string {
  return `${next} ${early} ${typeof value} ${value} ${lifetime.latest} ${lifetime.absentFrom}`;
}
