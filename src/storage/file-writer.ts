import { Buffer } from "node:buffer";
import { BLOCK_HEADER_BYTES, sealBlock } from "./block.js";
import { crc32 } from "./checksum.js";
import { Bytes, copyBytes, endOfEntry, isMarker } from "./entry.js";
import type { FileIndex } from "./file-index.js";
import { type File, writeAt } from "./files.js";
import { IndexBuilder } from "./index-builder.js";
import { borrow, giveBack } from "./memory.js";
import type { FileInfo } from "./sorted-file.js";

/** Is given entries in order, and makes a sorted file of them. */
export class FileWriter {
  private readonly builder = new IndexBuilder();
  private out = borrow();
  /** In `out`: where the open block starts, and where its entries end. */
  private blockAt = 0;
  private end = BLOCK_HEADER_BYTES;
  private written = 0;
  private blocksCrc: number;
  private hasMarkers = false;

  constructor(
    readonly file: File,
    readonly number: number,
    private readonly salt: number,
    private readonly blockBytes: number,
  ) {
    this.blocksCrc = salt;
  }

  get bytes(): number {
    return this.written + this.end;
  }

  get isEmpty(): boolean {
    return this.bytes === BLOCK_HEADER_BYTES;
  }

  get unwrittenBytes(): number {
    return this.blockAt;
  }

  add(bytes: Bytes, at: number): void {
    const { view } = bytes;
    const length = endOfEntry(view, at) - at;
    this.hasMarkers ||= isMarker(view, at);
    if (this.end + length - this.blockAt > this.blockBytes) this.closeBlock();
    const { end } = this;
    if (end + length > this.out.buffer.length) {
      const grown = Buffer.allocUnsafe(Math.max(end + length, 2 * this.out.buffer.length));
      this.out.buffer.copy(grown);
      this.out = new Bytes(grown);
    }
    copyBytes(bytes, at, this.out, end, length);
    this.end = end + length;
  }

  /** Nothing may be added until this resolves. */
  async write(): Promise<void> {
    this.closeBlock();
    if (this.blockAt === 0) return;
    const blocks = this.out.buffer.subarray(0, this.blockAt);
    this.blocksCrc = crc32(blocks, this.blocksCrc);
    await writeAt(this.file, blocks, this.written);
    this.written += this.blockAt;
    this.blockAt = 0;
    this.end = BLOCK_HEADER_BYTES;
  }

  /** The bytes are synced when this resolves, but the name is not. */
  async finish(pause: () => Promise<void>): Promise<{ info: FileInfo; index: FileIndex }> {
    await this.write();
    giveBack(this.out);
    const { number, salt, blocksCrc, hasMarkers, written: blockBytes } = this;
    const index = await this.builder.finish(blockBytes, pause);
    await writeAt(this.file, index.buffer, blockBytes);
    const { start, end } = index.spanOf(0, index.blocks);
    const [indexBytes, indexCrc] = [index.buffer.length, crc32(index.buffer, salt)];
    return { info: { start, end, number, salt, blockBytes, blocksCrc, indexBytes, indexCrc, hasMarkers }, index };
  }

  private closeBlock(): void {
    const { out, blockAt, end } = this;
    if (end === blockAt + BLOCK_HEADER_BYTES) return;
    sealBlock(out, blockAt, end, this.salt + this.written + blockAt);
    this.builder.add(out, blockAt, this.written + blockAt);
    this.blockAt = end;
    this.end = end + BLOCK_HEADER_BYTES;
  }
}
