import { Buffer } from "node:buffer";
import { crc32 } from "./checksum.js";
import { Bytes } from "./entry.js";
import { type File, type Files, nameOf } from "./files.js";
import { FRAME_HEADER_BYTES, framesIn } from "./frame.js";
import { borrow, giveBack } from "./memory.js";
import { type OnBadSector, salvage } from "./salvage.js";
import type { SortedFile } from "./sorted-file.js";

/** Called between slices, with the bytes that are new since the last call. */
export type Pause = (bytes: number) => Promise<void>;

type Read = (offset: number, length: number, onBadSector?: OnBadSector) => Promise<Buffer>;

/** Checks a whole file, which reports the blocks that fail. Returns false if its index on disk is damaged. It writes nothing. */
export async function readThrough(
  files: Files,
  sorted: SortedFile,
  sliceBytes: number,
  pause: Pause,
): Promise<boolean> {
  const { file, info } = sorted;
  if (!file) return true;
  const spare = borrow();
  const read = readerOf(files, file, spare);
  const hasCrc = async (start: number, end: number, expected: number): Promise<boolean> => {
    let crc = info.salt;
    let isReadable = true;
    for (let at = start; at < end; at += sliceBytes) {
      const length = Math.min(sliceBytes, end - at);
      await pause(length);
      const bytes = await read(at, length, () => {
        isReadable = false;
      });
      crc = crc32(bytes, crc);
    }
    return isReadable && crc === expected;
  };
  // A call for each block takes twice as long, and its garbage would keep an idle peer's heap large.
  if (!(await hasCrc(0, info.blockBytes, info.blocksCrc))) await findBadBlocks(sorted, sliceBytes, read);
  const isIndexSound = await hasCrc(info.blockBytes, info.blockBytes + info.indexBytes, info.indexCrc);
  giveBack(spare);
  return isIndexSound;
}

/**
 * Where a restart would find a journal file damaged, if anywhere. Its first `length` bytes are synced frames. This reads in
 * slices, since a buffer for the whole file would set off a full garbage collection.
 */
export async function damageInJournal(
  files: Files,
  number: number,
  length: number,
  sliceBytes: number,
  pause: Pause,
): Promise<number | undefined> {
  const file = await files.open(nameOf("journal", number));
  if (!file) return length > 0 ? 0 : undefined;
  const { size } = file;
  const spare = borrow();
  const read = readerOf(files, file, spare);
  // What lies past the file's end reads as zeros, which would pass for the end of a frame that ends in them.
  const limit = Math.min(length, size);
  let end = 0;
  let unreadableAt: number | undefined;
  const onBadSector: OnBadSector = (start) => {
    unreadableAt ??= start;
  };
  try {
    // `needed` is the least that the next slice must have: a header, or all of a frame that the last slice cut short.
    for (let needed = FRAME_HEADER_BYTES; end + needed <= limit; ) {
      const start = end;
      const slice = await read(start, Math.min(Math.max(sliceBytes, needed), limit - start), onBadSector);
      needed = FRAME_HEADER_BYTES;
      for (const frame of framesIn(slice, number, start)) {
        if (frame.offset !== end) break;
        if (frame.bytes) end += frame.length;
        else needed = frame.length;
      }
      if (end + needed <= start + slice.length) break;
      await pause(end - start);
    }
    // A restart cannot tell that a bad sector after the last frame held only zeros.
    for (let at = length; end === length && at < size; at += sliceBytes) {
      await pause((await read(at, Math.min(sliceBytes, size - at), onBadSector)).length);
    }
  } finally {
    await file.close();
  }
  giveBack(spare);
  return end < length ? end : unreadableAt;
}

function readerOf(files: Files, file: File, { buffer }: Bytes): Read {
  return (offset, length, onBadSector) => {
    const into = length > buffer.length ? Buffer.allocUnsafe(length) : buffer.subarray(0, length);
    return salvage(files, file, into, offset, onBadSector);
  };
}

/** It takes no rests, since mending waits for it. */
async function findBadBlocks(sorted: SortedFile, sliceBytes: number, read: Read): Promise<void> {
  const { index } = sorted;
  for (let first = 0, end = 1; first < index.blocks; first = end++) {
    const offset = index.offsetOf(first);
    while (end < index.blocks && index.offsetOf(end + 1) - offset <= sliceBytes) end++;
    const bytes = await read(offset, index.offsetOf(end) - offset, (from, to) => {
      for (let block = first; block < end; block++) {
        if (index.offsetOf(block) < to && from < index.offsetOf(block + 1)) sorted.makeHole(block);
      }
    });
    sorted.pageOf(new Bytes(bytes), first, end);
  }
}
