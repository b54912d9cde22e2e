import { CHANGES_MS } from "../../base/timings.js";

const BUSY_APPEND_CHANGES = 8;
const MS_PER_CHANGE = 2;
const REST_RATIO = 8;
/** With the wait to clear a change, it must stay below the time after which replicas send reminders. */
const MAX_LINGER_MS = 6 * CHANGES_MS.linger;

/**
 * How long a courier waits after an append. Each one writes the head again, so a wait that makes the next one larger
 * leaves more time to writes. It grows only if appends are both large and slow, which is when the peers are saturated.
 */
export function lingerMs(changes: number, tookMs: number): number {
  if (changes < BUSY_APPEND_CHANGES) return 0;
  return Math.max(CHANGES_MS.linger, Math.min(MAX_LINGER_MS, MS_PER_CHANGE * changes, REST_RATIO * tookMs));
}
