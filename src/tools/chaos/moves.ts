// The steps by which a search for an order of one key's operations can go on. Every such search chooses among these.
import { isWrite } from "./history.js";
import { ABSENT, applied, type Call, type Item, isAnsweredBy, type Write } from "./key-model.js";

/** The item after an answered write, after a write in doubt, or, with neither, after its expiry. */
export interface Move<Doubt> {
  readonly item: Item;
  readonly call?: Call;
  readonly doubt?: Doubt;
}

/** A call that changes nothing loses nothing by taking effect as soon as it can, so a search takes it before any move. */
export function isFreeToTake(call: Call, item: Item): boolean {
  return changesNothing(call) && isAnsweredBy(call, item);
}

/** `pending` are the calls under way at `now` that have yet to take effect, and `doubts` those left to spend. */
export function* movesFrom<Doubt extends Write>(
  item: Item,
  now: number,
  pending: readonly Call[],
  doubts: Iterable<Doubt>,
): Generator<Move<Doubt>> {
  for (const call of pending) {
    if (!changesNothing(call) && isAnsweredBy(call, item)) yield { item: applied(call, item) as Item, call };
  }
  if (item.lifetime.absentFrom <= now) yield { item: ABSENT };
  for (const doubt of doubts) {
    const after = applied(doubt, item);
    if (after) yield { item: after, doubt };
  }
}

function changesNothing(call: Call): boolean {
  return call.outcome !== "ok" || !isWrite(call);
}
