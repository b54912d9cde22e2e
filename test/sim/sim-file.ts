import { type Random, randomBelow } from "../../src/base/random.js";

/** Far smaller than a real one, so that even small writes are torn out of order. */
const SECTOR_BYTES = 32;

/** Where a write breaks off: as often in its frame as anywhere, though zeros may be most of it. */
export const breakIn = (random: Random, bytes: Buffer) =>
  randomBelow(random, (random() < 0.5 ? bytes.findLastIndex((byte) => byte !== 0) + 1 : bytes.length) + 1);

/** The bytes of one simulated file, and how many of them a power cut would keep. */
export class SimFile {
  /** Offsets that can never be read. */
  badSectors: number[] = [];
  /** What a cut that is not synced took away. A power cut may bring it back. */
  private beforeCut: SimFile | undefined;
  private isDamaged = false;

  constructor(
    private buffer = Buffer.alloc(0),
    public length = 0,
    private syncedLength = 0,
    /** Where the write that is not synced began. On the platter, all from there on is still zeros. */
    private unsyncedFrom: number | undefined = undefined,
  ) {}

  /** The file itself, for a test to damage. */
  get bytes() {
    return this.buffer.subarray(0, this.length);
  }

  hasBadSector(offset: number, length: number) {
    return this.badSectors.some((bad) => bad >= offset && bad < offset + length);
  }

  write(offset: number, bytes: Buffer) {
    if (!this.isDamaged && (offset > this.length || !this.isBlank(offset, offset + bytes.length))) {
      throw new Error(`A write at ${offset} is neither at the end, ${this.length}, nor over zeros`);
    }
    this.unsyncedFrom ??= offset;
    this.resize(Math.max(this.length, offset + bytes.length));
    bytes.copy(this.buffer, offset);
  }

  /** Changes what is on the platter, behind the back of whoever has the file open. */
  damage(change: (bytes: Buffer) => Buffer) {
    this.buffer = Buffer.from(change(Buffer.from(this.bytes)));
    this.length = this.buffer.length;
    this.isDamaged = true;
    this.sync();
  }

  cut(length: number) {
    this.beforeCut ??= this.clone();
    this.resize(length);
    this.syncedLength = Math.min(this.syncedLength, length);
    if (this.unsyncedFrom !== undefined && this.unsyncedFrom >= length) this.unsyncedFrom = undefined;
  }

  sync() {
    this.syncedLength = this.length;
    this.unsyncedFrom = this.beforeCut = undefined;
  }

  /** Keeps all, none, the start or any sectors of what was not synced. */
  tear(random: Random) {
    if (this.beforeCut && random() < 0.5) Object.assign(this, this.beforeCut.clone());
    this.beforeCut = undefined;
    const from = this.unsyncedFrom;
    if (from === undefined) return;
    const way = randomBelow(random, 4);
    if (way < 2) {
      const kept = way === 0 ? from : from + breakIn(random, this.bytes.subarray(from));
      this.bytes.fill(0, kept);
      this.length = Math.max(this.syncedLength, kept);
    }
    for (let at = from; way === 2 && at < this.length; at += SECTOR_BYTES) {
      if (random() < 0.5) this.bytes.subarray(at, at + SECTOR_BYTES).fill(0);
    }
    this.sync();
  }

  /** A file grows by zeros. */
  private resize(length: number) {
    if (length > this.buffer.length) this.buffer = Buffer.concat([this.bytes], length * 2);
    else if (length > this.length) this.buffer.fill(0, this.length, length);
    this.length = length;
  }

  private isBlank(start: number, end: number) {
    for (let at = Math.min(end, this.length) - 1; at >= start; at--) if (this.buffer[at] !== 0) return false;
    return true;
  }

  clone() {
    const copy = new SimFile(Buffer.from(this.bytes), this.length, this.syncedLength, this.unsyncedFrom);
    Object.assign(copy, { beforeCut: this.beforeCut, isDamaged: this.isDamaged, badSectors: [...this.badSectors] });
    return copy;
  }
}
