import { Buffer } from "node:buffer";
import { type Clock, nextTurn, sleep } from "../base/clock.js";
import { messageOf, RingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { SpareTime } from "../base/spare-time.js";
import { mergeRecords, type RecordBytes, type StoredItem } from "../model/record.js";
import { type Position, type Span, successor } from "../ring/position.js";
import type { Disk } from "./disk.js";
import { indexHash } from "./entry-index.js";
import { Flusher } from "./flush.js";
import { IdleWatch } from "./idle-watch.js";
import { diskFailure, Journal, type Waiter } from "./journal.js";
import type { Summary, Totals } from "./range-digest.js";
import { replay } from "./replay.js";
import { DEFAULT_LIMITS, type StoreLimits } from "./store-limits.js";
import { MAX_POSITION_BYTES, type SyncedItems } from "./synced-items.js";

const DROP_SLICE_BYTES = 4 * 1024 * 1024;
const DROP_BACKOFF_MS = 20;
/** The rest of the memtables is left to requests. A sealed memtable alone may take half, and a drop must not wait for its flush. */
const DROP_SHARE = 3 / 4;
const COUNT_STEP_MS = 5;

export interface StoreOptions {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly log: Log;
  readonly limits?: Partial<StoreLimits> | undefined;
}

export interface ScanOptions {
  readonly limit: number;
  /** Of positions and records. The first entry may exceed it. */
  readonly maxBytes?: number | undefined;
  readonly reverse?: boolean | undefined;
}

/** One peer's records. Every read but `latest` shows only what a crash cannot take back. */
export class Store {
  /** Goes up with each `dropSpan`. */
  droppedSpans = 0;
  /** Goes up by the length of each record that a read hands out. */
  copiedBytes = 0;
  /** Gives the entries that change with an item. `isLeaving`: it is dropped here, with its span, and may live on elsewhere. */
  derive: (
    position: Position,
    before: RecordBytes | undefined,
    after: RecordBytes | undefined,
    isLeaving: boolean,
  ) => readonly Derived[] | undefined = () => undefined;
  /**
   * Resolves once the digest have caught up with the replayed journal. Sums are right before that too, but asking for
   * those of a large span then holds up requests.
   */
  readonly counted: Promise<void>;
  /** Paces the flush, and every other background job of this peer. */
  readonly spareTime: SpareTime;
  private readonly disk: Disk;
  private readonly clock: Clock;
  private readonly journal: Journal;
  private readonly flusher: Flusher;
  private readonly idle: IdleWatch;
  private readonly states = new Map<string, Buffer | undefined>();
  private stateWrites: Promise<unknown> = Promise.resolve();
  private closing: Promise<void> | undefined;

  /** The store owns the disk from here on, and closes it if it cannot open. */
  static async open(options: StoreOptions): Promise<Store> {
    const limits = { ...DEFAULT_LIMITS, ...options.limits };
    try {
      const { synced, offset } = await replay(options.disk, options.log, limits);
      return new Store(options, limits, synced, offset);
    } catch (error) {
      await options.disk.close();
      if (error instanceof RingletError) throw error;
      const message = `This peer cannot open its data (${messageOf(error)}): free some space or mend the disk`;
      throw new RingletError("unavailable", message, { cause: error });
    }
  }

  private constructor(
    { disk, clock, log }: StoreOptions,
    private readonly limits: StoreLimits,
    private readonly synced: SyncedItems,
    offset: number,
  ) {
    this.disk = disk;
    this.clock = clock;
    const fill = (): number => this.fill;
    this.idle = new IdleWatch(clock, synced.memtables, fill, () => this.rotate());
    this.spareTime = new SpareTime(clock);
    this.flusher = new Flusher(disk, synced, clock, log, this.spareTime, limits.sliceItems, fill, () =>
      this.onFlushed(),
    );
    this.journal = new Journal({
      files: disk.journals,
      clock,
      log,
      file: synced.memtables.active.file,
      offset,
      zerosAhead: limits.zerosAhead,
      onSynced: (file, frame, changes) => {
        synced.memtables.memtableFor(file).addFrame(frame);
        for (const change of changes) synced.reveal(change);
        this.flushIfDue();
      },
    });
    this.counted = this.countReplayed();
  }

  /** Goes up whenever unsynced writes are rolled back after a disk error. */
  get losses(): number {
    return this.journal.losses;
  }

  /** The current trouble with the disk. */
  get failure(): string | undefined {
    return this.journal.failure ?? this.flusher.failure;
  }

  get(position: Position): RecordBytes | undefined {
    const record = this.peek(position);
    return record && this.copy(record);
  }

  /** As `get`, with no copy: valid only until the next call to any store, or the next `await`. */
  peek(position: Position): RecordBytes | undefined {
    this.checkPosition(position);
    this.idle.noteRead();
    return this.synced.peek(position, "read");
  }

  /**
   * A hint that these positions are about to be looked up. It changes no result. Looked up one by one, each would wait
   * on memory by itself; fetching them together makes direct gets about 5% faster.
   */
  prefetch(positions: readonly Position[]): void {
    this.synced.memtables.prefetch(positions.map(indexHash));
  }

  /** As `get`, but with unsynced writes, so no reply may reveal it before `whenDurable`. */
  latest(position: Position): RecordBytes | undefined {
    const record = this.peekLatest(position);
    return record && this.copy(record);
  }

  /** The one write path. Returns the merged record: `record` itself if they are equal, else valid as for `peek`. */
  apply(position: Position, record: RecordBytes): RecordBytes {
    const held = this.peekLatest(position);
    this.checkRoom();
    const merged = mergeRecords(held, record);
    if (merged === held) return held.equals(record) ? record : held;
    this.write(position, held, merged, false);
    return merged;
  }

  /** For items that were stored before `derive` knew of an index. Refuses as `apply` does. */
  addDerived(entries: readonly Derived[]): void {
    this.checkOpen();
    this.checkRoom();
    this.appendDerived(entries);
  }

  /** Removes a key outright, in order with `apply`, and refuses as it does. */
  drop(position: Position): void {
    const held = this.peekLatest(position);
    this.checkRoom();
    if (held) this.write(position, held, undefined, false);
  }

  /**
   * Calls back, perhaps at once, when everything applied so far is synced. Call it before yielding to the event loop:
   * of writes from earlier turns, only an unchanged `losses` proves that none was rolled back.
   */
  whenDurable(waiter: Waiter): void {
    if (this.closing) waiter.lost(closedError());
    else this.journal.whenDurable(waiter);
  }

  sync(): Promise<void> {
    return new Promise((durable, lost) => this.whenDurable({ durable, lost }));
  }

  scan(span: Span, { limit, maxBytes = Number.POSITIVE_INFINITY, reverse = false }: ScanOptions): StoredItem[] {
    this.checkOpen();
    const page: StoredItem[] = [];
    let bytes = 0;
    this.synced.visit(span, reverse, (position, record) => {
      bytes += position.length + record.length;
      if (bytes > maxBytes && page.length > 0) return false;
      return page.push({ position, record: this.copy(record) }) < limit;
    });
    return page;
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
    this.droppedSpans++;
    for (let from = start; ; ) {
      const limit = (await beforeSlice?.()) ?? this.limits.sliceItems;
      await this.sync();
      while (this.weight >= this.limits.memtableBytes * DROP_SHARE) {
        this.checkOpen();
        if (this.failure) throw diskFailure(this.failure);
        await sleep(this.clock, DROP_BACKOFF_MS);
      }
      // Asked in the same turn as the drops, so that none follows the change that called them off.
      if (isDue && !isDue()) return;
      const page = this.scan({ start: from, end }, { limit, maxBytes: DROP_SLICE_BYTES });
      if (page.length === 0) {
        // The base reuses the space only once the drops have reached it.
        if (from !== start) this.rotate();
        return;
      }
      if (this.journal.failure) throw diskFailure(this.journal.failure);
      for (const { position } of page) {
        const held = this.peekLatest(position);
        if (held) this.write(position, held, undefined, true);
        from = successor(position);
      }
    }
  }

  /** Scans the leaves that the span cuts through, and those in which something has expired since the last call. */
  summarize(span: Span, now = this.clock.now()): Summary {
    this.checkOpen();
    return this.synced.summarize(span, now);
  }

  /** The part of a summary that does not depend on time, so that expiry costs it no scan. */
  totals(span: Span): Totals {
    this.checkOpen();
    return this.synced.totals(span);
  }

  /** Up to `parts - 1` leaf boundaries that cut the span into pieces of about equal count. */
  divide(span: Span, parts: number): Position[] {
    this.checkOpen();
    return this.synced.divide(span, parts);
  }

  /** Keeps leaf boundaries at these positions, in place of those last given. */
  align(boundaries: readonly Position[]): void {
    this.checkOpen();
    this.synced.align(boundaries);
  }

  readState(name: string): Buffer | undefined {
    this.checkOpen();
    if (!this.states.has(name)) this.states.set(name, this.disk.readState(name));
    const bytes = this.states.get(name);
    return bytes && Buffer.from(bytes);
  }

  /** Atomic, and in call order. After an error, a restart may find either value. */
  async writeState(name: string, bytes: Buffer): Promise<void> {
    // Remembers the old value, since the file shows the new one before it is synced.
    this.readState(name);
    const copy = Buffer.from(bytes);
    const written = this.stateWrites.then(() => this.disk.writeState(name, copy));
    this.stateWrites = written.catch(() => {});
    try {
      await written;
    } catch (error) {
      throw diskFailure(messageOf(error));
    }
    this.states.set(name, copy);
  }

  /** Syncs what was applied. Later calls throw `unavailable`. */
  close(): Promise<void> {
    this.idle.stop();
    this.closing ??= Promise.all([this.flusher.stop(), this.journal.close(), this.stateWrites]).then(() =>
      this.disk.close(),
    );
    return this.closing;
  }

  /** An item and its entries share one frame of the journal, so a crash keeps both or neither. */
  private write(
    position: Position,
    held: RecordBytes | undefined,
    record: RecordBytes | undefined,
    isLeaving: boolean,
  ): void {
    const derived = this.derive(position, held, record, isLeaving);
    this.journal.append(position, held, record);
    if (derived) this.appendDerived(derived);
  }

  private appendDerived(entries: readonly Derived[]): void {
    for (const [position, record] of entries) {
      const held = this.peekLatest(position);
      if (held || record) this.journal.append(position, held, record);
    }
  }

  private copy(record: RecordBytes): RecordBytes {
    this.copiedBytes += record.length;
    return Buffer.from(record);
  }

  private get weight(): number {
    return this.synced.memtables.weight + this.journal.weight;
  }

  private peekLatest(position: Position): RecordBytes | undefined {
    this.checkPosition(position);
    const record = this.journal.unsynced(position);
    return record === undefined ? this.synced.peek(position, "write") : (record ?? undefined);
  }

  private async countReplayed(): Promise<void> {
    while (!this.synced.isCounted) {
      await nextTurn(this.clock);
      if (this.closing) return;
      // After a reboot every read goes to the disk, and a whole slice would hold up gossip for seconds.
      const until = this.clock.elapsed() + COUNT_STEP_MS;
      for (let items = 0; items < this.limits.sliceItems && this.clock.elapsed() < until && !this.synced.isCounted; ) {
        items += this.synced.countNext();
      }
    }
    this.flushIfDue();
  }

  private onFlushed(): void {
    this.idle.noteFlushed();
    this.flushIfDue();
  }

  private flushIfDue(): void {
    this.flusher.startIfDue();
    if (this.fill >= 1) this.rotate();
    else this.idle.watchWrites();
  }

  /** The active memtable is sealed at 1. */
  private get fill(): number {
    const { flushBytes, memtableBytes } = this.limits;
    return this.synced.memtables.active.weight / Math.min(flushBytes, memtableBytes / 2);
  }

  /** The memtables holds two files at most. */
  private rotate(): void {
    const { active, sealed } = this.synced.memtables;
    if (!sealed && active.file === this.journal.file) this.journal.rotate();
  }

  /** Throws if a write would be refused now. */
  checkRoom(): void {
    if (this.journal.failure) throw diskFailure(this.journal.failure);
    if (this.weight < this.limits.memtableBytes) return;
    if (this.flusher.failure) throw diskFailure(this.flusher.failure);
    throw new RingletError("overloaded", "Writes are arriving faster than this peer's disk takes them: try again soon");
  }

  private checkPosition({ length }: Position): void {
    this.checkOpen();
    if (length === 0 || length > MAX_POSITION_BYTES) {
      throw new RingletError("invalid", `A position has 1 to ${MAX_POSITION_BYTES} bytes, not ${length}`);
    }
  }

  private checkOpen(): void {
    if (this.closing) throw closedError();
  }
}

function closedError(): RingletError {
  return new RingletError("unavailable", "This peer has stopped");
}

/** A record to write, or `undefined` to drop the key. */
export type Derived = readonly [Position, RecordBytes | undefined];
