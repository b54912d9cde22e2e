import { CHANGES_MS } from "../../base/timings.js";

const BUSY_APPEND_CHANGES = 8;
const REST_RATIO = 8;

/**
 * How long a courier waits after an append. Each one writes the head again, so a wait that makes the next one larger
 * leaves more time to writes. It grows only if appends are both large and slow, which is when the peers are saturated.
 */
export function lingerMs(changes: number, tookMs: number): number {
  if (changes < BUSY_APPEND_CHANGES) return 0;
  return Math.max(
    CHANGES_MS.linger,
    Math.min(CHANGES_MS.maxLinger, CHANGES_MS.lingerPerChange * changes, REST_RATIO * tookMs),
  );
}
