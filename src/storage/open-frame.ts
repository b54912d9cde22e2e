import { Buffer } from "node:buffer";
import type { RecordBytes } from "../model/record.js";
import type { Position } from "../ring/position.js";
import { Bytes, ENTRY_HEADER_BYTES, type Lookup, lendKey, recordIn, writeEntry } from "./entry.js";
import { type Change, type Changes, FRAME_HEADER_BYTES, sealFrame } from "./frame.js";
import { KeySlots } from "./key-slots.js";
import { MAX_SHARE_BYTES, shareOf, writeShare } from "./range-digest.js";

/** A frame of the journal that is not synced yet, and whose records can be looked up. */
export class OpenFrame implements Changes {
  length = FRAME_HEADER_BYTES;
  changes: Change[] = [];
  bytes = new Bytes(Buffer.allocUnsafe(1024));
  private readonly slots = new KeySlots();

  get(position: Position): Lookup {
    const { slots, bytes } = this;
    const { view, hash } = lendKey(position);
    const at = slots.offsetIn(slots.find(bytes.view, view, 0, hash));
    return at === 0 ? undefined : recordIn(bytes, at);
  }

  add(position: Position, held: RecordBytes | undefined, record: RecordBytes | undefined): void {
    // First, so that a malformed record throws here, and not in every replay.
    const after = record && shareOf(position, record);
    const before = held && shareOf(position, held);
    const { slots, length: at } = this;
    const bytes = this.withRoomFor(ENTRY_HEADER_BYTES + position.length + (record?.length ?? 0) + MAX_SHARE_BYTES);
    const key = lendKey(position);
    const { hash } = key;
    this.length = writeShare(bytes.view, writeEntry(bytes, at, key, record), before);
    slots.set(slots.find(bytes.view, key.view, 0, hash), hash, at);
    this.changes.push({ position, at, hash, before, after });
  }

  /** The bytes to write for it, with this many zeros behind. */
  seal(file: number, offset: number, zeros: number): Buffer {
    const { length } = this;
    const bytes = this.withRoomFor(zeros);
    sealFrame(bytes.part(0, length), file, offset);
    return bytes.part(0, length + zeros).fill(0, length);
  }

  /** Keeps the memory. */
  clear(): this {
    this.length = FRAME_HEADER_BYTES;
    this.changes = [];
    this.slots.clear();
    return this;
  }

  private withRoomFor(count: number): Bytes {
    const { buffer } = this.bytes;
    if (this.length + count > buffer.length) {
      this.bytes = new Bytes(Buffer.allocUnsafe(Math.max(this.length + count, 2 * buffer.length)));
      buffer.copy(this.bytes.buffer, 0, 0, this.length);
    }
    return this.bytes;
  }
}
