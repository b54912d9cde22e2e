import { Session } from "node:inspector";
import { performance } from "node:perf_hooks";
import { getHeapStatistics, setFlagsFromString } from "node:v8";

/** A load that comes back after a collection starts slowly, so a short idle period must not count. */
const IDLE_MS = 30_000;
const CHECKS = 10;
/** Gossip and anti-entropy alone stay under this share of the time. */
const IDLE_UTILIZATION = 0.05;
/** Less is not worth the pause. */
const WORTH_COLLECTING_BYTES = 8 * 1024 * 1024;
const KINDS = ["total_physical_size", "external_memory"] as const;
/** About what a new peer holds. One that has replayed a journal has more to collect. */
const AT_START = { total_physical_size: 16 * 1024 * 1024, external_memory: 8 * 1024 * 1024 };

/** Only where the process is the peer's own. Not before it serves, as changed flags void Node's cache of compiled code. */
export function tuneGarbageCollection(idleMs = IDLE_MS): void {
  // V8 counts passing buffers against a limit set by the small heap, and would collect all of it every second.
  setFlagsFromString("--heap-growing-percent=100");
  // So little survives that waiting for other threads takes longer than the work.
  setFlagsFromString("--no-parallel-scavenge");
  // Node's permission model forbids the inspector.
  if (!("permission" in process)) collectWhenIdle(idleMs);
}

/** Left alone, V8 takes minutes to notice that a load has ended, and may never free the buffers that were dropped since. */
function collectWhenIdle(idleMs: number): void {
  let loop = performance.eventLoopUtilization();
  let idleChecks = 0;
  let isTrimDue = false;
  let least = AT_START;
  setInterval(() => {
    const { utilization } = performance.eventLoopUtilization(loop);
    loop = performance.eventLoopUtilization();
    const held = getHeapStatistics();
    least = { ...least, external_memory: Math.min(least.external_memory, held.external_memory) };
    const hasGrown = KINDS.some((kind) => held[kind] - least[kind] > WORTH_COLLECTING_BYTES);
    idleChecks = utilization < IDLE_UTILIZATION ? idleChecks + 1 : 0;
    // One check after the collection, since V8 frees buffers on another thread.
    if (isTrimDue && idleChecks > 0) void trimAllocator();
    isTrimDue = idleChecks >= CHECKS;
    if (!isTrimDue) return;
    idleChecks = 0;
    if (!hasGrown) return;
    // It opens no port. Unlike `gc()`, it also shrinks the heap.
    const session = new Session();
    session.connect();
    session.post("HeapProfiler.collectGarbage", () => {
      least = getHeapStatistics();
      loop = performance.eventLoopUtilization();
      setImmediate(() => session.disconnect());
    });
  }, idleMs / CHECKS).unref();
}

let mallocTrim: Promise<((keptBytes: number) => void) | undefined> | undefined;

/** glibc keeps freed memory that lies below any in use, which after large values is over 100 MiB. Node cannot ask for it. */
async function trimAllocator(): Promise<void> {
  mallocTrim ??= import("koffi")
    .then(({ default: koffi }) => koffi.load("libc.so.6").func("int malloc_trim(size_t pad)"))
    // Other systems have no such call.
    .catch(() => undefined);
  (await mallocTrim)?.(0);
}
