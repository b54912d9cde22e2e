import { isWrite, type Value, wasAnswered } from "./history.js";
import { ABSENT, type Call, expectationOf, type Item, type Write } from "./key-model.js";
import { isFreeToTake, movesFrom } from "./moves.js";

/** One way in which the history so far could have happened. */
interface Possibility {
  readonly item: Item;
  /** A bit for each operation under way that has taken effect. */
  readonly done: bigint;
  /** How many writes in doubt have taken effect. */
  readonly spent: ReadonlyMap<Doubt, number>;
}

/** Writes with an unknown outcome that nothing tells apart, so that only their number matters. */
interface Doubt extends Write {
  readonly name: string;
  available: number;
}

/** Is given the possibilities that differ only in what they have spent, and chooses which to keep. */
type Thinning = (rivals: Possibility[]) => Possibility[];

interface Event {
  readonly time: number;
  readonly op: Call;
  readonly ends: boolean;
  /** For a write with an unknown outcome, which begins and never ends. */
  readonly doubt?: Write;
}

/** The search may take this many steps, which is a few seconds. */
export interface Budget {
  steps: number;
}

export type Linearization =
  { readonly verdict: "linearizable" } | { readonly verdict: "impossible" | "undecided"; readonly at: Call };

/** Stands for every text that no operation read or expected. */
const UNSEEN = "\0unseen";

/**
 * Searches for an order of one key's operations that respects real time and gives every answer.
 *
 * It moves through time, keeping every possibility, and lets an operation take effect only when one that is ending
 * needs it to (Lowe's just-in-time linearization). Writes in doubt never end, so what keeps the search small is that a
 * possibility is dropped when another reaches the same state having spent fewer of them.
 */
export function linearize(operations: readonly Call[], budget: Budget): Linearization {
  const events = timelineOf(operations);
  // Every way of spending the doubts is seldom needed, and there can be very many.
  const search = (thin: Thinning, isGreedy = false): Linearization =>
    searchThrough(events, new Search(budget, thin, isGreedy));
  const byGreed = search(thriftiest, true);
  if (byGreed.verdict !== "impossible") return byGreed;
  const byThrift = search(thriftiest);
  if (byThrift.verdict !== "impossible") return byThrift;
  const byGenerosity = search(tooGoodToBeTrue);
  return byGenerosity.verdict === "linearizable" ? search((rivals) => rivals) : byGenerosity;
}

export function timelineOf(operations: readonly Call[]): Event[] {
  const mentioned = new Set<unknown>(operations.flatMap(({ result, action }) => [result, expectationOf(action)]));
  const events: Event[] = [];
  for (const op of operations) {
    if (wasAnswered(op)) events.push({ time: op.start, op, ends: false }, { time: op.end, op, ends: true });
    else if (op.outcome === "outcome-unknown" && isWrite(op)) {
      events.push({ time: op.start, op, ends: false, doubt: anonymous(op, mentioned) });
    }
  }
  return events.sort((a, b) => a.time - b.time || Number(a.ends) - Number(b.ends));
}

/** Keeps one real possibility, so an order that it finds is a real one. */
function thriftiest(rivals: Possibility[]): Possibility[] {
  const worth = ({ action }: Doubt): number => {
    if (action.type === "put" && action.value !== UNSEEN) return 1000;
    const expected = expectationOf(action);
    return typeof expected === "string" ? 1 : expected === null ? 2 : 3;
  };
  const cost = ({ spent }: Possibility): number =>
    [...spent].reduce((sum, [doubt, count]) => sum + worth(doubt) * count, 0);
  return [rivals.reduce((best, rival) => (cost(rival) < cost(best) ? rival : best))];
}

/** Makes up a possibility that beats them all, so where it finds no order there is none. */
function tooGoodToBeTrue(rivals: Possibility[]): Possibility[] {
  const first = rivals[0] as Possibility;
  return [{ ...first, spent: spentByAll(rivals) }];
}

function spentByAll(possibilities: readonly Possibility[]): Map<Doubt, number> {
  const common = new Map<Doubt, number>();
  for (const [doubt, count] of possibilities[0]?.spent ?? []) {
    const least = possibilities.reduce((fewest, { spent }) => Math.min(fewest, spent.get(doubt) ?? 0), count);
    if (least > 0) common.set(doubt, least);
  }
  return common;
}

function searchThrough(events: readonly Event[], search: Search): Linearization {
  for (const { op, ends, doubt } of events) {
    if (doubt) search.doubt(doubt);
    else if (!ends) search.begin(op);
    else if (!search.end(op)) return { verdict: search.budget.steps < 0 ? "undecided" : "impossible", at: op };
  }
  return { verdict: "linearizable" };
}

/** A write without whatever tells it from others that have the same effect. */
function anonymous({ action, lifetime }: Write, mentioned: ReadonlySet<unknown>): Write {
  if (action.type === "increment") {
    const { by, max, via, isInitial } = action;
    return { action: { type: "increment", by, isInitial, ...(max !== undefined && { max, via }) }, lifetime };
  }
  if (action.type === "touch") return { action: { type: "touch", ttlMs: 0 }, lifetime };
  if (action.type !== "put" || mentioned.has(action.value)) return { action, lifetime };
  return { action: { type: "put", value: UNSEEN, expect: action.expect }, lifetime };
}

class Search {
  private possibilities: Possibility[] = [{ item: ABSENT, done: 0n, spent: new Map() }];
  private readonly underWay = new Map<Call, bigint>();
  private bitsInUse = 0n;
  /** By the value that they expect, and then by name. */
  private readonly doubts = new Map<Value | undefined, Map<string, Doubt>>();

  /**
   * A greedy search never spends a doubt on a step that an answered increment can take. Otherwise each of a crowd's
   * increments may be skipped or not, which doubles the possibilities. It also follows only one way to each state. A
   * counter that may have expired can be counted up again by any mix of doubts, and the mixes run into thousands.
   * It may miss an order, but never invents one.
   */
  constructor(
    readonly budget: Budget,
    private readonly thin: Thinning,
    private readonly isGreedy: boolean,
  ) {}

  begin(op: Call): void {
    const bit = ~this.bitsInUse & (this.bitsInUse + 1n);
    this.bitsInUse |= bit;
    this.underWay.set(op, bit);
  }

  doubt(write: Write): void {
    const [expected, name] = [expectationOf(write.action), JSON.stringify(write)];
    const alike = this.doubts.get(expected) ?? new Map<string, Doubt>();
    const doubt = alike.get(name) ?? { ...write, name, available: 0 };
    doubt.available++;
    this.doubts.set(expected, alike.set(name, doubt));
  }

  /** Whether any possibility is left in which `op` has taken effect. */
  end(op: Call): boolean {
    const bit = this.underWay.get(op) as bigint;
    const reached = new Cheapest(this.budget, this.isGreedy);
    const survivors = new Cheapest(this.budget);
    const queue = [...this.possibilities];
    for (const next of queue) {
      if (this.budget.steps < 0) return false;
      const possibility = this.withReads(next);
      if (possibility.done & bit) survivors.add({ ...possibility, done: possibility.done ^ bit });
      else if (reached.add(possibility)) queue.push(...this.successors(possibility, op.end));
    }
    this.underWay.delete(op);
    this.bitsInUse ^= bit;
    this.possibilities = this.withoutCertainSpending(survivors.groups().flatMap(this.thin));
    return this.possibilities.length > 0;
  }

  private withReads(possibility: Possibility): Possibility {
    let { done } = possibility;
    for (const [op, bit] of this.underWay) if (isFreeToTake(op, possibility.item)) done |= bit;
    return { ...possibility, done };
  }

  private *successors({ item, done, spent }: Possibility, now: number): Iterable<Possibility> {
    const pending: Call[] = [];
    for (const [op, bit] of this.underWay) if (!(done & bit)) pending.push(op);
    const highestWanted = pending.reduce((highest, op) => Math.max(highest, numberWantedBy(op)), 0);
    const unspent = [undefined, item.value]
      .flatMap((expected) => [...(this.doubts.get(expected)?.values() ?? [])])
      .filter((doubt) => (spent.get(doubt) ?? 0) < doubt.available);
    let hasIncrement = false;
    for (const { item: after, call, doubt } of movesFrom(item, now, pending, unspent)) {
      hasIncrement ||= call?.action.type === "increment";
      if (!doubt) {
        yield { item: after, done: call ? done | (this.underWay.get(call) as bigint) : done, spent };
        continue;
      }
      if (this.isGreedy && hasIncrement) return;
      // Counting past every number that is wanted now can wait until one is, unless it brings the expiry forward.
      const overshoots = typeof after.value === "number" && item.value !== null && after.value > highestWanted;
      if (overshoots && after.lifetime.absentFrom >= item.lifetime.absentFrom) continue;
      yield { item: after, done, spent: new Map(spent).set(doubt, (spent.get(doubt) ?? 0) + 1) };
    }
  }

  /** A write that took effect in every possibility is no longer in doubt, and need not be carried along. */
  private withoutCertainSpending(possibilities: Possibility[]): Possibility[] {
    const left = possibilities.map((possibility) => ({ ...possibility, spent: new Map(possibility.spent) }));
    for (const [doubt, certain] of spentByAll(possibilities)) {
      for (const { spent } of left) {
        const rest = (spent.get(doubt) ?? 0) - certain;
        if (rest > 0) spent.set(doubt, rest);
        else spent.delete(doubt);
      }
      doubt.available -= certain;
      if (doubt.available === 0) this.doubts.get(expectationOf(doubt.action))?.delete(doubt.name);
    }
    return left;
  }
}

/** How far a call needs a counter to have got. An increment that met its bound needs it to be there. */
function numberWantedBy({ outcome, action, result }: Call): number {
  if (outcome !== "ok") return action.type === "increment" ? (action.max ?? 0) : 0;
  return typeof result === "number" ? result : 0;
}

/** For each state, the possibilities that no other beats by having spent less. */
class Cheapest {
  private readonly byState = new Map<string, Possibility[]>();

  constructor(
    private readonly budget: Budget,
    private readonly keepsOne = false,
  ) {}

  add(candidate: Possibility): boolean {
    const { value, lifetime } = candidate.item;
    const expiry = typeof value === "string" && value !== UNSEEN ? "" : `${lifetime.latest} ${lifetime.absentFrom}`;
    const state = `${candidate.done} ${typeof value} ${value} ${expiry}`;
    const rivals = this.byState.get(state) ?? [];
    this.budget.steps -= 1 + rivals.length + candidate.spent.size;
    if (rivals.some((rival) => spentNoMore(rival, candidate))) return false;
    const unbeaten = rivals.filter((rival) => !spentNoMore(candidate, rival));
    if (this.keepsOne && unbeaten.length > 0) return false;
    this.byState.set(state, [...unbeaten, candidate]);
    return true;
  }

  groups(): Possibility[][] {
    return [...this.byState.values()];
  }
}

function spentNoMore(a: Possibility, b: Possibility): boolean {
  for (const [doubt, count] of a.spent) if (count > (b.spent.get(doubt) ?? 0)) return false;
  return true;
}
