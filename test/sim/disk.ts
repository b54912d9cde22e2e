import type { Random } from "../../src/base/random.js";
import type { File, Files } from "../../src/storage/files.js";
import { Mishap, type SimProcess } from "./scheduler.js";
import { breakIn, SimFile } from "./sim-file.js";

type Names = Map<string, SimFile>;

/** Changing a name needs no disk until the directory is synced. */
const NAME_MS = 0.01;

const mishap = (code: string, what: string) => Object.assign(new Mishap(`${code}: ${what}`), { code });

/** One peer's hardware, on which the real engine runs. It outlives the processes that mount it. */
export class SimDisk {
  /** Writes fail with ENOSPC. */
  full = false;
  /** The chance that a write or sync fails, whether or not it took effect. */
  errorRate = 0;
  /** The chance that a read fails, once. */
  readErrorRate = 0;
  /** Drawn twice for a write or sync: until it takes effect, and from then until it is reported. */
  latencyMs = () => 0.05 + this.random() * 0.5;
  /** How long a read takes. A synchronous one holds up its process for that long. */
  readMs = 0;
  /** The directory as a process sees it. A test may damage, replace or delete what is in it. */
  files: Names = new Map();
  /** Of sorted files, for tests of what reads the disk and what does not. */
  reads = 0;
  /** Runs just before each change takes effect, for a test that crashes at every one. */
  beforeChange: (what: string) => void = () => {};
  /** For each change of a name that is not synced: how to take it back, and how to make it again. */
  private unsyncedNames: { undo(names: Names): void; redo(names: Names): void }[] = [];
  private mounts = 0;
  private slotsFreeAt = [0, 0, 0];

  constructor(private random: Random) {}

  /** The files of one kind, such as "journal" or "sorted", in the order of their names. */
  named(kind: string) {
    return [...this.files].filter(([name]) => name.endsWith(`.${kind}`)).sort(([a], [b]) => (a < b ? -1 : 1));
  }

  get bytes() {
    return [...this.files.values()].reduce((sum, { length }) => sum + length, 0);
  }

  /** A power cut. Killing the process alone leaves unsynced bytes and names readable, as `kill -9` does. */
  crash() {
    this.mounts++;
    this.loseNames(this.files);
    this.unsyncedNames = [];
    for (const file of this.files.values()) file.tear(this.random);
  }

  /** A copy of the directory as it is at this instant. */
  clone() {
    const copy = new SimDisk(this.random);
    copy.files = new Map([...this.files].map(([name, file]) => [name, file.clone()]));
    return copy;
  }

  /** A copy as a power cut at this instant might leave it. */
  cloneCrashed() {
    const copy = new SimDisk(this.random);
    copy.files = new Map(this.files);
    this.loseNames(copy.files);
    const crashed = copy.clone();
    crashed.crash();
    return crashed;
  }

  /** Whatever an earlier mount had in flight never ends. */
  mount(process: SimProcess): Files {
    const mount = ++this.mounts;
    this.slotsFreeAt.fill(0);
    let isClosed = false;
    const later = (delayMs: number, action: () => void) =>
      process.after(delayMs, () => mount === this.mounts && action());
    const change = (what: string, effect: () => void) => {
      this.beforeChange(what);
      if (mount === this.mounts && process.alive && !isClosed) effect();
    };
    const synced = (what: string, effect: () => void) =>
      new Promise<void>((resolve, reject) =>
        later(this.latencyMs(), () => {
          const error = this.nextError(false);
          if (!error || this.random() < 0.5) change(what, effect);
          later(this.latencyMs(), () => (error || isClosed ? reject(error ?? mishap("EBADF", what)) : resolve()));
        }),
      );
    const rename = (what: string, moved: () => SimFile | undefined, from: string | undefined, to: string | undefined) =>
      new Promise<void>((resolve, reject) =>
        later(NAME_MS, () => {
          if (to && !moved()) return reject(mishap("ENOENT", what));
          change(what, () => this.rename(moved(), from, to));
          later(0, () => (isClosed ? reject(mishap("EBADF", what)) : resolve()));
        }),
      );
    const open = (name: string, file: SimFile): File => {
      let isOpen = true;
      const read = (into: Buffer, length: number, offset: number) => {
        if (!isOpen) throw new Error(`${name} was read after it was closed`);
        if (name.endsWith(".sorted")) this.reads++;
        const fails = this.readErrorRate > 0 && this.random() < this.readErrorRate;
        if (fails || file.hasBadSector(offset, length)) throw mishap("EIO", "i/o error, read");
        return file.bytes.subarray(offset, offset + length).copy(into);
      };
      return {
        readSync: (into, length, offset) => {
          process.block(this.readMs);
          return read(into, length, offset);
        },
        read: (into, offset) =>
          new Promise<void>((resolve) => later(this.queuedReadMs(process.elapsed()), resolve)).then(() =>
            read(into, into.length, offset),
          ),
        write: (bytes, offset, done) =>
          later(this.latencyMs(), () => {
            const error = this.nextError(true);
            const isCutShort = error && (this.full || this.random() < 0.5);
            const written = isCutShort ? bytes.subarray(0, breakIn(this.random, bytes.subarray(0, -1))) : bytes;
            change(`write ${name}`, () => file.write(offset, written));
            later(this.latencyMs(), () => {
              if (!error) change(`sync ${name}`, () => file.sync());
              if (mount === this.mounts && process.alive) done(isClosed ? mishap("EBADF", name) : error);
            });
          }),
        truncate: (length) => synced(`truncate ${name}`, () => file.cut(length)).then(() => file.sync()),
        close: async () => {
          isOpen = false;
        },
      };
    };
    return {
      pathOf: (name) => `${process.name}/${name}`,
      list: () => [...this.files.keys()],
      freeBytes: () => (this.full ? 0 : 2 ** 40),
      open: async (name) => {
        const file = this.files.get(name);
        return file && { ...open(name, file), size: file.length };
      },
      create: async (name) => {
        const file = new SimFile();
        await rename(`create ${name}`, () => file, undefined, name);
        return open(name, file);
      },
      rename: (from, to) => rename(`rename ${from}`, () => this.files.get(from), from, to),
      remove: (name) => rename(`remove ${name}`, () => undefined, name, undefined),
      syncNames: () => {
        const asked = new Set(this.unsyncedNames);
        return synced("sync names", () => {
          this.unsyncedNames = this.unsyncedNames.filter((change) => !asked.has(change));
        });
      },
      close: async () => {
        isClosed = true;
      },
    };
  }

  /** Takes back any of the changes of names that are not synced. */
  private loseNames(names: Names) {
    for (const { undo } of this.unsyncedNames.toReversed()) undo(names);
    for (const { redo } of this.unsyncedNames) if (this.random() < 0.5) redo(names);
  }

  private rename(file: SimFile | undefined, from: string | undefined, to: string | undefined) {
    const before = [from, to].flatMap((name) => (name ? [[name, this.files.get(name)] as const] : []));
    const undo = (names: Names) => {
      for (const [name, held] of before) held ? names.set(name, held) : names.delete(name);
    };
    const redo = (names: Names) => {
      if (from) names.delete(from);
      if (to && file) names.set(to, file);
    };
    redo(this.files);
    this.unsyncedNames.push({ undo, redo });
  }

  /** Reads off the thread share three slots, as they do in Node's thread pool. */
  private queuedReadMs(now: number) {
    if (this.readMs === 0) return 0;
    this.slotsFreeAt.sort((a, b) => a - b);
    this.slotsFreeAt[0] = Math.max(this.slotsFreeAt[0], now) + this.readMs;
    return this.slotsFreeAt[0] - now;
  }

  private nextError(needsSpace: boolean) {
    if (needsSpace && this.full) return mishap("ENOSPC", "no space left on device, write");
    return this.errorRate > 0 && this.random() < this.errorRate ? mishap("EIO", "i/o error, write") : undefined;
  }
}
