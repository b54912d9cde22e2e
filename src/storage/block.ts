/** Up to this, a block comes from the allocator's heap as any other. */
export const MAX_SMALL_BLOCK_BYTES = 512 * 1024;
/** glibc hands a freed block of over 32 MiB back to the system. A smaller one may stay a hole in its heap for good. */
const MIN_LARGE_BLOCK_BYTES = 33 * 1024 * 1024;

/** V8 starts to collect its whole heap once buffers have grown by 64 MiB. */
const PROMPTING_BYTES = 65 * 1024 * 1024;

/** At least this many zeros. Pages that are never used cost nothing. */
export function blockOf(bytes: number): ArrayBuffer {
  return new ArrayBuffer(bytes <= MAX_SMALL_BLOCK_BYTES ? bytes : Math.max(bytes, MIN_LARGE_BLOCK_BYTES));
}

/** Starts a full garbage collection, which runs beside requests. Node's own ways to ask for one stop them until it ends. */
export function promptCollection(): void {
  try {
    blockOf(PROMPTING_BYTES);
  } catch {
    // V8 collects before it refuses.
  }
}
