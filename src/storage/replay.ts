import { Reader } from "../base/bytes.js";
import { hasCode, RingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { checkRecord } from "../model/record.js";
import type { Position } from "../ring/position.js";
import type { Disk } from "./disk.js";
import { readCheckpoint } from "./flush.js";
import { forEachEntry, hasHeaderAfter, readFrames } from "./frame.js";
import { Memtables } from "./memtables.js";
import type { StoreLimits } from "./store-limits.js";
import { MAX_POSITION_BYTES, SyncedItems } from "./synced-items.js";

const FIRST_FILE = 1;
const WAY_OUT =
  "This peer would lack writes that it acknowledged, so it will not start. Move its data directory aside, " +
  "start it as a new peer and remove the old one from the cluster: the other replicas will refill it";

/**
 * Rebuilds the memtables, and returns the offset at which the journal goes on. Entries are whole records and drops, so
 * replaying them in order ends in the same state however many of them the base already has.
 */
export async function replay(
  { base, journals }: Disk,
  log: Log,
  { leafItems, memtableBytes, flushBytes, zerosAhead }: StoreLimits,
): Promise<{ synced: SyncedItems; offset: number }> {
  const checkpoint = readCheckpoint(base);
  const first = checkpoint?.file ?? FIRST_FILE;
  const files = journals.list();
  // A flush begins only once the next file has a frame. Writes appended to the flushed file would be skipped by a replay.
  const last = Math.max(checkpoint?.flushedTo ? first + 1 : first, ...files);
  const isNew = checkpoint === undefined && files.length === 0;
  const synced = new SyncedItems(base, new Memtables(first, memtableBytes, flushBytes), leafItems);
  let offset = 0;
  for (let file = first; file <= last && !isNew; file++) {
    const path = journals.pathOf(file);
    if (!files.includes(file)) throw new RingletError("unavailable", `The journal ${path} is missing. ${WAY_OUT}`);
    const bytes = journals.read(file);
    const { frames, end } = readFrames(bytes, file);
    const damaged = (at: number, cause?: unknown): RingletError =>
      new RingletError("unavailable", `The journal ${path} is damaged at offset ${at}. ${WAY_OUT}`, { cause });
    if (end < bytes.length) {
      if (file < last || hasHeaderAfter(bytes, file, end)) throw damaged(end);
      if (!endsInZerosAhead(bytes, frames, end, zerosAhead)) {
        log.warn({ path, offset: end, bytes: bytes.length - end }, "Trimming an unfinished write from the journal");
      }
    }
    synced.memtables.memtableFor(file).adopt(bytes.subarray(0, end));
    for (const frame of frames) {
      try {
        replayFrame(synced, frame, file === checkpoint?.file ? checkpoint.flushedTo : "");
      } catch (error) {
        throw hasCode(error, "invalid") ? damaged(frame.byteOffset - bytes.byteOffset, error) : error;
      }
    }
    offset = end;
  }
  // Even with nothing to trim: a killed peer's last frame may be readable and yet not synced.
  await journals.truncate(last, offset);
  for (const file of files) if (file < first) await journals.remove(file);
  return { synced, offset };
}

/** Other zeros may be writes that the disk has lost. */
function endsInZerosAhead(bytes: Buffer, frames: readonly Buffer[], end: number, zerosAhead: number): boolean {
  const zerosStart = bytes.byteOffset + bytes.length - zerosAhead;
  const hasBringer = frames.some(({ byteOffset, length }) => byteOffset + length === zerosStart);
  return hasBringer && bytes.subarray(end).every((byte) => byte === 0);
}

function replayFrame(synced: SyncedItems, frame: Buffer, flushedTo: Position): void {
  synced.memtables.active.addFrame(frame);
  forEachEntry(frame, (position, place) => {
    // A checksum proves only that these are the bytes that were written.
    if (position.length === 0 || position.length > MAX_POSITION_BYTES) throw new RingletError("invalid", "No position");
    if (position < flushedTo) return;
    const bytes = new Reader(frame, place).bytes();
    if (bytes.length > 0) checkRecord(bytes);
    synced.revealUncounted(position, place, bytes.length);
  });
}
