import { Buffer } from "node:buffer";
import { MessageChannel } from "node:worker_threads";
import { Bytes } from "./entry.js";

/** Up to this, memory comes from the allocator's heap. */
export const MAX_SMALL_BYTES = 512 * 1024;
/** glibc hands a freed block of over 32 MiB back to the system. A smaller one may stay a hole in its heap for good. */
const MIN_LARGE_BYTES = 33 * 1024 * 1024;

/** Zeros, in memory of their own. Pages that are never used cost nothing. */
export function allocate(bytes: number): Buffer {
  return Buffer.from(new ArrayBuffer(bytes <= MAX_SMALL_BYTES ? bytes : Math.max(bytes, MIN_LARGE_BYTES)), 0, bytes);
}

/**
 * Frees a buffer now, which must have its memory to itself. Only a full garbage collection would otherwise, and the heap
 * that grows meanwhile never shrinks again. Memory that is sent to a closed port is dropped.
 */
export function free({ buffer, byteLength }: ArrayBufferView): void {
  // A shorter one may lie in the pool that Node shares among small buffers.
  if (byteLength <= 2 * Buffer.poolSize) return;
  const { port1 } = new MessageChannel();
  port1.close();
  port1.postMessage(undefined, [buffer as ArrayBuffer]);
}

/** V8 throws away all code that it has optimized for buffers when the first one is freed. Under load, that is a stall. */
export function prepareToFree(): void {
  const buffer = new ArrayBuffer(1);
  structuredClone(buffer, { transfer: [buffer] });
}

/** Room for a slice of a flush or compaction, and for the block that ends it. */
const BORROWED_BYTES = 640 * 1024;
const MAX_SPARES = 12;
const spares: Bytes[] = [];

/** Memory to read or write blocks in. Fresh memory would cost a page fault for each 4 KiB, and leave holes in the heap. */
export function borrow(): Bytes {
  return spares.pop() ?? new Bytes(Buffer.allocUnsafeSlow(BORROWED_BYTES));
}

/** For a store at rest, whose scrub needs only one. */
export function freeSpares(): void {
  for (const { buffer } of spares.splice(1)) free(buffer);
}

/** Only once no read or write of it is under way. One that is never given back is left to the garbage collector. */
export function giveBack(bytes: Bytes): void {
  if (bytes.buffer.length === BORROWED_BYTES && spares.length < MAX_SPARES) spares.push(bytes);
}
