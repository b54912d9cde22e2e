import { setFlagsFromString } from "node:v8";

/** Only where the process is the peer's own. Not before it serves, as changed flags void Node's cache of compiled code. */
export function tuneGarbageCollection(): void {
  // V8 counts passing buffers against a limit set by the small heap, and would collect all of it every second.
  setFlagsFromString("--heap-growing-percent=100");
  // So little survives that waiting for other threads takes longer than the work.
  setFlagsFromString("--no-parallel-scavenge");
  // Buffers that another thread frees are counted for a while yet, and that count would set off full collections.
  setFlagsFromString("--no-concurrent-array-buffer-sweeping");
}
