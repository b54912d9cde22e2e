import { type Random, randomBelow } from "../../src/base/random.js";
import type { Span } from "../../src/ring/position.js";
import type { Disk, OrderedTable, TableChanges, Visitor } from "../../src/storage/disk.js";
import { Mishap, type SimProcess } from "./scheduler.js";

/** Far smaller than a real one, so that even small writes are torn out of order. */
const SECTOR_BYTES = 32;

/** One buffer for every read, as in LMDB, so that code which keeps a borrowed record fails here too. */
const lent = Buffer.alloc(4096);
const lend = (value: Buffer) => (value.length > lent.length ? Buffer.from(value) : lent.subarray(0, value.copy(lent)));

class SimTable implements OrderedTable {
  /** Entries read in order so far, for tests of what scans and what does not. */
  visited = 0;
  peeked = 0;

  constructor(
    private keys: string[] = [],
    private values = new Map<string, Buffer>(),
  ) {}

  get size() {
    return this.keys.length;
  }

  peek(key: string) {
    this.peeked++;
    const value = this.values.get(key);
    return value && lend(value);
  }

  visit({ start, end }: Span, reverse: boolean, visitor: Visitor) {
    const first = this.countBelow(start);
    const count = this.countBelow(end) - first;
    for (let step = 0; step < count; step++) {
      const key = this.keys[first + (reverse ? count - 1 - step : step)];
      this.visited++;
      if (!visitor(key, this.peek(key) as Buffer)) return;
    }
  }

  change(changes: TableChanges) {
    for (const [key, value] of changes) {
      if (value && !this.values.has(key)) this.keys.splice(this.countBelow(key), 0, key);
      if (value) this.values.set(key, Buffer.from(value));
      else if (this.values.delete(key)) this.keys.splice(this.countBelow(key), 1);
    }
  }

  clone() {
    return new SimTable([...this.keys], new Map(this.values));
  }

  private countBelow(key: string) {
    let low = 0;
    for (let high = this.keys.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (this.keys[middle] < key) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** Where a write breaks off: as often in its frame as anywhere, though zeros may be most of it. */
const breakIn = (random: Random, bytes: Buffer) =>
  randomBelow(random, (random() < 0.5 ? bytes.findLastIndex((byte) => byte !== 0) + 1 : bytes.length) + 1);

class SimFile {
  /** What a cut that is not synced took away. A power cut may bring it back. */
  private beforeCut: SimFile | undefined;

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

  write(offset: number, bytes: Buffer) {
    if (offset > this.length || !this.isBlank(offset, offset + bytes.length)) {
      throw new Error(`A journal write at ${offset} is neither at the end, ${this.length}, nor over zeros`);
    }
    this.unsyncedFrom ??= offset;
    this.length = Math.max(this.length, offset + bytes.length);
    if (this.length > this.buffer.length) this.buffer = Buffer.concat([this.buffer], this.length * 2);
    bytes.copy(this.buffer, offset);
  }

  cut(length: number) {
    this.beforeCut ??= this.clone();
    this.length = length;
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

  private isBlank(start: number, end: number) {
    for (let at = Math.min(end, this.length) - 1; at >= start; at--) if (this.buffer[at] !== 0) return false;
    return true;
  }

  clone() {
    const copy = new SimFile(Buffer.from(this.bytes), this.length, this.syncedLength, this.unsyncedFrom);
    copy.beforeCut = this.beforeCut;
    return copy;
  }
}

/** One peer's hardware. It outlives the processes that mount it. */
export class SimDisk {
  /** Writes fail with ENOSPC. */
  full = false;
  /** The chance that a write or sync fails, whether or not it took effect. */
  errorRate = 0;
  /** Drawn twice for an operation: until it takes effect, and from then until it is reported. */
  latencyMs = () => 0.05 + this.random() * 0.5;
  items = new SimTable();
  journals = new Map<number, SimFile>();
  private meta = new SimTable();
  states = new Map<string, Buffer>();
  private lastRemoved: [number, SimFile] | undefined;
  private mounts = 0;

  constructor(private random: Random) {}

  /** A power cut. Killing the process alone leaves unsynced bytes readable, as `kill -9` does. */
  crash() {
    this.mounts++;
    for (const file of this.journals.values()) file.tear(this.random);
    if (this.lastRemoved && this.random() < 0.5) this.journals.set(...this.lastRemoved);
    this.lastRemoved = undefined;
  }

  /** A copy of the directory as it is at this instant. */
  clone() {
    const copy = new SimDisk(this.random);
    copy.items = this.items.clone();
    copy.meta = this.meta.clone();
    copy.states = new Map(this.states);
    copy.journals = new Map([...this.journals].map(([number, file]) => [number, file.clone()]));
    return copy;
  }

  /** Whatever an earlier mount had in flight never ends. */
  mount(process: SimProcess): Disk {
    const mount = ++this.mounts;
    const later = (action: () => void) => process.after(this.latencyMs(), () => mount === this.mounts && action());
    const atomically = (needsSpace: boolean, effect: () => void) =>
      new Promise<void>((resolve, reject) =>
        later(() => {
          const error = this.nextError(needsSpace);
          if (!error || (!this.full && this.random() < 0.5)) effect();
          later(() => (error ? reject(error) : resolve()));
        }),
      );
    return {
      base: {
        items: this.items,
        meta: this.meta,
        commit: (items, meta) =>
          atomically(true, () => {
            this.items.change(items);
            this.meta.change(meta);
          }),
      },
      journals: {
        list: () => [...this.journals.keys()].sort((a, b) => a - b),
        pathOf: (number) => `${process.name}/${number}.journal`,
        read: (number) => Buffer.from(this.file(number).bytes),
        write: (number, offset, bytes, done) =>
          later(() => {
            const file = this.file(number);
            const error = this.nextError(true);
            const isCutShort = error && (this.full || this.random() < 0.5);
            file.write(offset, isCutShort ? bytes.subarray(0, breakIn(this.random, bytes.subarray(0, -1))) : bytes);
            later(() => {
              if (!error) file.sync();
              done(error);
            });
          }),
        truncate: (number, length) =>
          atomically(false, () => this.file(number).cut(length)).then(() => this.file(number).sync()),
        remove: (number) =>
          atomically(false, () => {
            this.lastRemoved = [number, this.file(number)];
            this.journals.delete(number);
          }),
      },
      readState: (name) => this.states.get(name),
      writeState: (name, bytes) => atomically(true, () => this.states.set(name, Buffer.from(bytes))),
      close: async () => {},
    };
  }

  private file(number: number) {
    const file = this.journals.get(number) ?? new SimFile();
    this.journals.set(number, file);
    return file;
  }

  private nextError(needsSpace: boolean) {
    if (needsSpace && this.full) return new Mishap("ENOSPC: no space left on device, write");
    return this.errorRate > 0 && this.random() < this.errorRate ? new Mishap("EIO: i/o error, write") : undefined;
  }
}
