// What a record remembers of its commands, so that a retry gets the first result and is not applied twice.
import { crc32 } from "node:zlib";
import { Writer } from "../../base/bytes.js";
import { REPLICATION_MS } from "../../base/timings.js";
import { type Command, isBasic } from "../../model/command.js";
import { writeCommand } from "../../model/command-format.js";
import { NEVER, TOMBSTONE } from "../../model/content.js";
import { INVOCATION, type Receipt } from "../../model/strong-record.js";

/** Past this, the oldest receipts are forgotten. */
export const MAX_RECEIPTS = 2048;

/** That of an invocation's retry. It is never dropped early, since the first attempt may be held up and come after it. */
export const RETRY: number = INVOCATION + 1;
/** That of a gap: a receipt that stands for the invocations that were dropped early, until they would have lapsed. */
export const GAP: number = INVOCATION + 2;
/** Each round writes all of a record's receipts. So only this many invocations are kept for long, and others briefly. */
export const MAX_OLD_INVOCATIONS = 64;

/** Whether it is kept however busy the item is, as that of an idempotency key is. */
export function hasKey({ request }: Receipt): boolean {
  return request !== 0 && request !== INVOCATION && request !== GAP;
}

/** Drops the receipts that are settled, lapsed or too many, and raises `forgotten` over those that a retry may want. */
export function prune(
  receipts: readonly Receipt[],
  before: number,
  now: number,
): { kept: Receipt[]; forgotten: number; gap: Receipt | undefined } {
  const settled = new Map<number, number>();
  for (const { caller, settledThrough } of receipts) {
    // A key or an invocation settles nothing, and each is a caller of its own, so an item may have dozens of those.
    if (settledThrough > 0) settled.set(caller, Math.max(settledThrough, settled.get(caller) ?? 0));
  }
  // A caller's latest receipt outlives those that it settles, and refuses their late duplicates in their place.
  const unsettled = receipts.filter(({ caller, time }) => time > ((settled.size && settled.get(caller)) ?? 0));
  let [excess, invocations] = [-MAX_RECEIPTS, 0];
  for (const receipt of unsettled) {
    if (!hasKey(receipt)) excess++;
    if (receipt.request === INVOCATION) invocations++;
  }
  const isOld = ({ keepUntil }: Receipt): boolean =>
    keepUntil - REPLICATION_MS.keepInvocation + REPLICATION_MS.keepBusyInvocation <= now;
  let forgotten = before;
  let gapUntil = receipts[0]?.request === GAP ? receipts[0].keepUntil : 0;
  const kept = unsettled.filter((receipt) => {
    const isCrowdedOut = receipt.request === INVOCATION && invocations-- > MAX_OLD_INVOCATIONS && isOld(receipt);
    const isKept = (hasKey(receipt) || excess-- <= 0) && !isCrowdedOut && receipt.keepUntil > now;
    if (!isKept) forgotten = Math.max(forgotten, receipt.time);
    if (!isKept && receipt.request === INVOCATION) gapUntil = Math.max(gapUntil, receipt.keepUntil);
    return isKept;
  });
  return { kept, forgotten, gap: gapUntil > now ? gapLasting(gapUntil) : undefined };
}

/** It comes first in its record. Its time of 0 counts as settled, so each `prune` drops it and makes it anew. */
function gapLasting(keepUntil: number): Receipt {
  const caller = Number.MAX_SAFE_INTEGER;
  return {
    outcome: "done",
    version: 0,
    number: 0,
    expiresAt: NEVER,
    caller,
    time: 0,
    settledThrough: 0,
    request: GAP,
    keepUntil,
    returned: undefined,
  };
}

/** A hash of what was asked. Never 0. */
export function fingerprint(command: Command): number {
  if (!isBasic(command)) return 1 + crc32(writeCommand(new Writer(), command).finish());
  // As release 0.1.0 has it, or a repeat that crossed an upgrade would pass for a different request.
  const { expected, ttlMs, change } = command;
  const { kind, bytes } = change.kind === "put" ? change.content : TOMBSTONE;
  const head = crc32(`${expected} ${ttlMs} ${change.kind === "increment" ? change.by : kind}`);
  return 1 + (bytes.length === 0 ? head : crc32(bytes, head));
}
