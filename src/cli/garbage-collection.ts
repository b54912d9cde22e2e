import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { QUIET_HEAP_MS } from "../base/timings.js";

/** A process whose thread works for less than this share of the time is quiet. */
const QUIET_SHARE = 0.05;
/** In a row. A young generation that must grow again with each burst promotes too much, and full collections follow. */
const QUIET_CHECKS = 4;
/** A smaller young generation is not worth shrinking. */
const GROWN_BYTES = 12 * 1024 * 1024;

/** Only where the process is the peer's own. Not before it serves, as changed flags void Node's cache of compiled code. */
export function tuneGarbageCollection(): void {
  // V8 counts passing buffers against a limit set by the small heap, and would collect all of it every second.
  setFlagsFromString("--heap-growing-percent=100");
  // So little survives that waiting for other threads takes longer than the work.
  setFlagsFromString("--no-parallel-scavenge");
  // Buffers that another thread frees are counted for a while yet, and that count would set off full collections.
  setFlagsFromString("--no-concurrent-array-buffer-sweeping");
  shrinkWhenQuiet();
}

/**
 * A burst of work grows the young generation to 32 MiB, and a quiet process may go minutes without the collection that
 * would give it back. With nothing young alive, that collection takes about a millisecond.
 */
function shrinkWhenQuiet(): void {
  let collect: ((options: { type: "minor" }) => void) | undefined;
  let load = performance.eventLoopUtilization();
  let quietChecks = 0;
  const check = (): void => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
    if (!young) return;
    const { utilization } = performance.eventLoopUtilization(load);
    load = performance.eventLoopUtilization();
    quietChecks = utilization > QUIET_SHARE ? 0 : quietChecks + 1;
    if (quietChecks < QUIET_CHECKS || young.physical_space_size < GROWN_BYTES) return;
    if (!collect) setFlagsFromString("--expose-gc");
    collect ??= runInNewContext("gc");
    collect?.({ type: "minor" });
  };
  setInterval(check, QUIET_HEAP_MS).unref();
}
