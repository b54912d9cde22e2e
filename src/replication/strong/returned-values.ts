// The values that a record's commands returned. Each is a delta against the next newer one, and the newest against the
// item's content. So together they take about as many bytes as the commands replaced, however large the item is.
import { MAX_VALUE_BYTES } from "../../base/limits.js";
import { type Delta, deltaOf, rebase, UNCHANGED } from "../../model/delta.js";
import { type Receipt, withReturned } from "../../model/strong-record.js";

/** Past this many bytes of deltas, the oldest receipts lose the values that they returned. */
export const MAX_RETURNED_BYTES = MAX_VALUE_BYTES;
/** Following one delta of a chain takes about as long as patching this many bytes of a document. */
export const BYTES_PER_LINK = 16;

/** The deltas that lead from the content back to this receipt's value. */
export function chainTo(receipt: Receipt, receipts: readonly Receipt[]): Delta[] {
  const chain: Delta[] = [];
  for (let at = receipts.length - 1; receipts[at + 1] !== receipt; at--) {
    const { returned } = receipts[at] as Receipt;
    if (returned) chain.push(returned);
  }
  return chain;
}

/**
 * Links the values of `kept`, which are some of `all`, to the new content. `fresh` has those of this batch, whose receipts
 * come last. A receipt whose value there is no room for keeps the rest, and so still stops a second effect.
 */
export function withValues(
  kept: Receipt[],
  all: readonly Receipt[],
  fresh: ReadonlyMap<Receipt, Buffer> | undefined,
  oldBytes: Buffer,
  newBytes: Buffer,
): Receipt[] {
  let room = MAX_RETURNED_BYTES;
  let base = newBytes;
  // The next older delta's base, as a delta against the value that follows it from now on.
  let gap: Delta | undefined;
  for (let at = all.length - 1, to = kept.length - 1; to >= 0; at--) {
    const receipt = all[at] as Receipt;
    const isKept = receipt === kept[to];
    const value = isKept && room >= 0 ? fresh?.get(receipt) : undefined;
    let delta = value && deltaOf(value, base);
    base = value ?? base;
    if (receipt.returned && room >= 0) {
      delta = rebase(receipt.returned, gap ?? deltaOf(oldBytes, base));
      gap = isKept ? UNCHANGED : delta;
    }
    if (!isKept) continue;
    room -= delta?.length ?? 0;
    if (room < 0) delta = undefined;
    if (delta !== receipt.returned) kept[to] = withReturned(receipt, delta);
    to--;
  }
  return kept;
}
