import { Buffer } from "node:buffer";
import { type Clock, nextTurn, StoppableClock } from "../base/clock.js";
import { messageOf, RingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { type Random, systemRandom } from "../base/random.js";
import { SpareTime } from "../base/spare-time.js";
import { type Position, type Span, successor } from "../ring/position.js";
import type { Background } from "./background.js";
import { Catalog } from "./catalog.js";
import { Damage } from "./damage.js";
import type { Files } from "./files.js";
import { closedError, diskFailure, Journal } from "./journal.js";
import { JournalFile } from "./journal-file.js";
import { prepareToFree } from "./memory.js";
import type { Summary, Totals } from "./range-digest.js";
import { type Engine, Records } from "./records.js";
import { Recovery } from "./recovery.js";
import type { Verification } from "./scrub.js";
import { Snapshot } from "./snapshot.js";
import { States } from "./states.js";
import { DEFAULT_LIMITS, type StoreLimits } from "./store-limits.js";
import { Tree } from "./tree.js";
import { Upkeep } from "./upkeep.js";
import { type Usage, usageOf } from "./usage.js";

const DROP_SLICE_BYTES = 4 * 1024 * 1024;
/** The rest of the memtables is left to requests. A sealed memtable alone may take half, and a drop must not wait for its flush. */
const DROP_SHARE = 3 / 4;
/** On a slow disk the scan alone may spend the turn, and each scan must pay for more than one drop. */
const MIN_DROPS_IN_TURN = 8;

export interface StoreOptions {
  readonly disk: Files;
  readonly clock: Clock;
  readonly log: Log;
  readonly random?: Random | undefined;
  readonly limits?: Partial<StoreLimits> | undefined;
}

/** One peer's records and states. */
export class Store extends Records {
  /** Goes up with each `dropSpan`. */
  droppedSpans = 0;
  /** Paces flushes and compactions, and every other background job of this peer. */
  readonly spareTime: SpareTime;
  readonly damage: Damage;
  /** The same records with no guard against lost spans, for the code that mends them. */
  readonly unguarded: Records;
  /** Hears whenever `journalEnd` has moved. */
  onJournalSynced: () => void = () => {};
  /** Hears of every record that changes, by whatever path, once reads show the change. */
  onRecordsSynced: (changes: readonly { readonly position: Position }[]) => void = () => {};
  private readonly journal: Journal;
  private readonly upkeep: Upkeep;
  private closing: Promise<void> | undefined = undefined;

  /** The store owns the disk from here on, and closes it if it cannot open. */
  static async open({ disk, clock, log, random = systemRandom, limits: chosen }: StoreOptions): Promise<Store> {
    const limits = { ...DEFAULT_LIMITS, ...chosen };
    prepareToFree();
    try {
      const tree = new Tree(disk, clock, log, limits);
      const catalog = new Catalog(disk, tree, random, log, limits.blockBytes);
      const states = new States(catalog);
      const journalFile = new JournalFile(disk);
      const recovery = new Recovery(tree, catalog, states, log);
      await recovery.read();
      await recovery.tidy(journalFile);
      const parts = { tree, catalog, log, limits, clock: new StoppableClock(clock), spareTime: new SpareTime(clock) };
      return new Store(parts, states, journalFile, clock);
    } catch (error) {
      await disk.close();
      if (error instanceof RingletError) throw error;
      const message = `This peer cannot open its data (${messageOf(error)}): free some space or mend the disk`;
      throw new RingletError("unavailable", message, { cause: error });
    }
  }

  private constructor(
    private readonly parts: Background & { readonly clock: StoppableClock },
    private readonly states: States,
    files: JournalFile,
    clock: Clock,
  ) {
    const { tree, log, limits } = parts;
    const [file, offset] = [...tree.journals].at(-1) as [number, number];
    const journal = new Journal({
      ...{ files, clock, log, file, offset, zerosAhead: limits.zerosAhead },
      onSynced: (file, end, frame) => {
        if (!tree.journals.has(file)) this.upkeep.seal(file);
        tree.journals.set(file, end);
        tree.addFrame(frame);
        this.upkeep.rotateIfDue();
        this.onJournalSynced();
        this.onRecordsSynced(frame.changes);
      },
    });
    const engine: Engine = { tree, journal, checkOpen: () => this.checkOpen(), checkRoom: () => this.checkRoom() };
    super(engine, true);
    this.journal = journal;
    this.spareTime = parts.spareTime;
    this.upkeep = new Upkeep(parts, journal, states);
    this.damage = new Damage(parts, this.upkeep, () => this.sync());
    this.unguarded = new Records(engine, false);
    this.unguarded.derive = (...change) => this.derive(...change);
    // A flush replaces a damaged journal or digests file.
    if (tree.findingCount > 0) this.upkeep.flushSoon();
  }

  /** Goes up whenever this peer may have forgotten a write: one rolled back after a disk error, or one lost to damage. */
  get losses(): number {
    return this.journal.losses + this.parts.tree.losses.count;
  }

  /** The current trouble with writing to the disk. */
  get failure(): string | undefined {
    return this.journal.failure ?? this.upkeep.failure;
  }

  /** How far the journal is synced. It only rises, unless the directory is damaged or put back in time. */
  get journalEnd(): readonly [file: number, offset: number] {
    return [...this.parts.tree.journals].at(-1) as [number, number];
  }

  get usage(): Usage & { readonly scrubbedBytes: number } {
    return { ...usageOf(this.parts.tree), scrubbedBytes: this.upkeep.scrubber.bytes };
  }

  /** Moves `journalEnd` on soon, so that it also tells a directory from one that lacks a state written before the call. */
  advanceJournal(): void {
    this.journal.advance();
  }

  /** Resolves once no digest waits to be counted again. Asking for that of a large span earlier holds up requests. */
  get counted(): Promise<void> {
    return this.upkeep.until(() => this.parts.tree.digests.isCounted);
  }

  /**
   * Removes every key applied before the call. After a crash or an error, some may remain: call it again.
   * `beforeSlice` may make it wait, and give a smaller number of items for the next slice. It stops early, with
   * no error, once `isDue` is false.
   */
  async dropSpan(
    { start, end }: Span,
    beforeSlice?: () => Promise<number | undefined>,
    isDue?: () => boolean,
  ): Promise<void> {
    const { limits } = this.parts;
    const hasRoom = (): boolean => this.weight < limits.memtableBytes * DROP_SHARE;
    this.droppedSpans++;
    for (let from = start; ; ) {
      const limit = (await beforeSlice?.()) ?? limits.sliceItems;
      await this.sync();
      await this.upkeep.until(() => hasRoom() || this.failure !== undefined);
      if (!hasRoom() && this.failure) throw diskFailure(this.failure);
      if (this.isTurnSpent) await this.freshTurn();
      // Asked in the same turn as the drops, so that none follows the change that called them off.
      if (isDue && !isDue()) return;
      const page = this.unguarded.scan({ start: from, end }, { limit, maxBytes: DROP_SLICE_BYTES });
      if (page.length === 0) {
        // Compaction can free the space only once the deletion markers are in a file.
        if (from !== start) this.upkeep.flushSoon();
        return;
      }
      if (this.journal.failure) throw diskFailure(this.journal.failure);
      for (const [at, { position, record }] of page.entries()) {
        const unsynced = this.journal.unsynced(position);
        if (unsynced !== null) this.write(position, unsynced ?? record, undefined, true);
        from = successor(position);
        // Each drop looks up the item's index entries.
        if (at + 1 >= MIN_DROPS_IN_TURN && this.isTurnSpent) break;
      }
    }
  }

  /** Scans the leaves that the span cuts through, and those in which something has expired since the last call. */
  summarize(span: Span, now = this.parts.clock.now()): Summary {
    this.checkOpen();
    return this.parts.tree.digests.summarize(span, now);
  }

  /** As the `live` of `summarize`, and faster in the leaves that the span cuts through. */
  countLive(span: Span, now: number): number {
    this.checkOpen();
    return this.parts.tree.countLive(span, now);
  }

  /** The span widened to whole Merkle leaves, so that its digest takes this peer no scan. */
  leavesAround(span: Span): Span {
    return this.parts.tree.digests.leavesAround(span);
  }

  /** Does the scanning that `summarize` would do in one turn, in as many as a slow disk needs. */
  async recount(span: Span, now: number): Promise<void> {
    for (const _ of this.parts.tree.digests.recount(span, now)) {
      if (this.isTurnSpent) await this.freshTurn();
      this.checkOpen();
    }
  }

  /** How much is here, lost or not. Expiry costs it no scan. */
  totals(span: Span): Omit<Totals, "fingerprint"> {
    return this.unguarded.digest(span);
  }

  /** About the size of the leaves that the span touches, with no scan. `undefined` while some of them are not counted. */
  estimateBytes(span: Span): number | undefined {
    return this.parts.tree.digests.estimate(span);
  }

  /** Keeps leaf boundaries at these positions, in place of those last given. */
  align(boundaries: readonly Position[]): void {
    this.checkOpen();
    this.parts.tree.digests.align(boundaries);
  }

  /** Holds exactly what was applied before the call, and resolves once all of that is synced. */
  async snapshot(): Promise<Snapshot> {
    this.checkOpen();
    const snapshot = new Snapshot(this.parts.tree, this.journal);
    try {
      await this.sync();
      return snapshot;
    } catch (error) {
      snapshot.release();
      throw error;
    }
  }

  /** Reads and checks every file now, as fast as requests allow. */
  verify(onRead?: (bytes: number) => void): Promise<Verification> {
    this.checkOpen();
    return this.upkeep.scrubber.verify((bytes) => {
      onRead?.(bytes);
      return nextTurn(this.parts.clock);
    });
  }

  /** Resolves once all that was applied before the call is in sorted files. */
  async flush(): Promise<void> {
    await this.sync();
    const [file] = this.journalEnd;
    this.upkeep.flushSoon();
    await this.upkeep.until(() => !this.parts.tree.journals.has(file));
  }

  readState(name: string): Buffer | undefined {
    this.checkOpen();
    const bytes = this.states.values.get(name);
    return bytes && Buffer.from(bytes);
  }

  /** Atomic, and in call order. After an error, a restart may find either value. */
  async writeState(name: string, bytes: Buffer): Promise<void> {
    this.checkOpen();
    await this.states.write(name, bytes);
  }

  /** Syncs what was applied. Later calls throw `unavailable`. */
  close(): Promise<void> {
    const { clock, catalog } = this.parts;
    clock.stop();
    this.closing ??= Promise.all([this.journal.close(), this.states.drain()])
      // With the journal's length in the manifest, damage to the last write cannot pass for a torn one.
      .then(() => catalog.save().catch(() => {}))
      .then(() => catalog.files.close());
    return this.closing;
  }

  /** Throws if a write would be refused now. */
  checkRoom(): void {
    if (this.journal.failure) throw diskFailure(this.journal.failure);
    if (this.weight < this.parts.limits.memtableBytes) return;
    if (this.failure) throw diskFailure(this.failure);
    throw new RingletError("overloaded", "Writes are arriving faster than this peer's disk takes them: try again soon");
  }

  private get weight(): number {
    return this.parts.tree.weight + this.journal.weight;
  }

  private checkOpen(): void {
    if (this.closing) throw closedError();
  }
}
