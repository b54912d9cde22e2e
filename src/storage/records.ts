import { Buffer } from "node:buffer";
import { RingletError } from "../base/errors.js";
import { mergeRecords, type RecordBytes, type StoredItem } from "../model/record.js";
import { type Position, type Span, successor } from "../ring/position.js";
import { MAX_POSITION_BYTES } from "./entry.js";
import type { Journal, Trailer, Waiter } from "./journal.js";
import type { Totals } from "./range-digest.js";
import { type Collected, collect, type ScanOptions } from "./scan.js";
import type { Tree } from "./tree.js";

/** Fewer lookups have too few cache misses to wait for together. */
const MIN_PREFETCHED = 8;

/** A record to write, or `undefined` to drop the key. */
export type Derived = readonly [Position, RecordBytes | undefined];

/** Runs once the item is in the journal's open frame. */
export type OnAppend = () => void;

/** Gives the entries that change with an item. `isLeaving`: it is dropped here, with its span, and may live on elsewhere. */
export type Derive = (
  position: Position,
  before: RecordBytes | undefined,
  after: RecordBytes | undefined,
  isLeaving: boolean,
) => readonly (Derived | OnAppend)[] | undefined;

export interface Engine {
  readonly tree: Tree;
  readonly journal: Journal;
  /** Throws once the store is closed. */
  checkOpen(): void;
  /** Throws if a write would be refused now. */
  checkRoom(): void;
}

/**
 * Reads and writes of records. Every read but `latest` shows only what a crash cannot take back.
 *
 * If it is guarded, whatever touches a lost span throws `unavailable`. That includes writes, since an acknowledgement
 * also reports what the replica holds. A read is what finds damage, so the guard comes after it.
 */
export class Records {
  /** Goes up by the length of each record that a read hands out, and of each block that a fetch is to read. */
  copiedBytes = 0;
  derive: Derive = () => undefined;

  constructor(
    private readonly engine: Engine,
    private readonly isGuarded: boolean,
  ) {}

  get(position: Position): RecordBytes | undefined {
    const record = this.peek(position);
    return record && this.copy(record);
  }

  /** As `get`, with no copy: valid only until the next call to any store, or the next `await`. */
  peek(position: Position): RecordBytes | undefined {
    this.checkPosition(position);
    return this.guarded(position, this.engine.tree.peek(position, "read"));
  }

  /** Makes the lookups of a batch faster, and changes nothing else. */
  prefetch(positions: readonly Position[]): void {
    if (positions.length >= MIN_PREFETCHED) this.engine.tree.prefetch(positions);
  }

  /** As `get`, but with unsynced writes, so no reply may reveal it before `whenDurable`. */
  latest(position: Position): RecordBytes | undefined {
    const record = this.guarded(position, this.peekLatest(position));
    return record && this.copy(record);
  }

  /** The one write path. Returns the merged record: `record` itself if they are equal, else valid as for `peek`. */
  apply(position: Position, record: RecordBytes): RecordBytes {
    const held = this.guarded(position, this.peekLatest(position));
    this.engine.checkRoom();
    const merged = mergeRecords(held, record);
    if (merged === held) return held.equals(record) ? record : held;
    this.write(position, held, merged, false);
    return merged;
  }

  /** For items that were stored before `derive` knew of an index. Refuses as `apply` does, but never for a loss. */
  addDerived(entries: readonly (Derived | OnAppend)[]): void {
    this.engine.checkOpen();
    this.engine.checkRoom();
    this.appendAll(entries, this.readAll(entries));
  }

  /** Removes a key outright, in order with `apply`, and refuses as it does. */
  drop(position: Position): void {
    const held = this.guarded(position, this.peekLatest(position));
    this.engine.checkRoom();
    if (held) this.write(position, held, undefined, false);
  }

  /**
   * Calls back, perhaps at once, when everything applied so far is synced. Call it before yielding to the event loop:
   * of writes from earlier turns, only an unchanged `Store.losses` proves that none was rolled back.
   */
  whenDurable(waiter: Waiter): void {
    this.engine.journal.whenDurable(waiter);
  }

  /** Call it in the turn of a write, to add to that write's frame. */
  endFrameWith(trailer: Trailer): void {
    this.engine.journal.endFrameWith(trailer);
  }

  sync(): Promise<void> {
    return new Promise((durable, lost) => this.whenDurable({ durable, lost }));
  }

  scan(span: Span, options: ScanOptions): StoredItem[] {
    return this.collect(span, options).items;
  }

  /** As `scan`, and says how much of the span the items are all of. */
  collect(span: Span, options: ScanOptions): Collected {
    const { tree } = this.engine;
    this.engine.checkOpen();
    const collected = collect(span, options, (reverse, visitor) => tree.visit(span, reverse, visitor));
    this.copiedBytes += collected.bytes;
    if (this.isGuarded) tree.losses.check(collected.seen);
    return collected;
  }

  /** For comparing a span with another replica's copy. */
  digest(span: Span): Totals {
    const { tree } = this.engine;
    this.engine.checkOpen();
    // First too, since counting a lost span again may take long.
    if (this.isGuarded) tree.losses.check(span);
    const { fingerprint, count, bytes } = tree.digests.of(span);
    if (this.isGuarded) tree.losses.check(span);
    return { fingerprint, count, bytes };
  }

  /**
   * Of the Merkle leaf that has this position, or `undefined` while that is not counted. Replicas that give the same one
   * hold the same record there, wherever their leaves begin and end.
   */
  leafFingerprint(position: Position): number | undefined {
    this.checkPosition(position);
    this.guarded(position, undefined);
    return this.engine.tree.digests.leafFingerprint(position);
  }

  /** Up to `parts - 1` leaf boundaries that cut the span into pieces of about equal count. */
  divide(span: Span, parts: number): Position[] {
    this.engine.checkOpen();
    return this.engine.tree.digests.divide(span, parts);
  }

  /** Whether the latest reads were slow enough that `fetch` may return a promise. */
  get isSlow(): boolean {
    return this.engine.tree.timer.isSlow;
  }

  /** Whether this turn has waited on the disk long enough. A scan, or a loop of lookups, must then await `freshTurn`. */
  get isTurnSpent(): boolean {
    return this.engine.tree.timer.isTurnSpent;
  }

  /** Resolves in a turn that is not spent. Throws `overloaded` if too much waits for the disk. */
  freshTurn(): Promise<void> {
    return this.engine.tree.fetcher.freshTurn(0);
  }

  /** Whether a lookup would go to the disk. */
  needsDisk(position: Position): boolean {
    return this.engine.tree.fetcher.bytesToRead(position) > 0;
  }

  /**
   * Call it before a lookup or a write. While the disk is slow it returns a promise, which never fails, and after which
   * this position is in memory. Whatever the request checks must be checked after that, in the turn that applies it.
   * Throws `overloaded` if too much waits for the disk.
   *
   * `heldBytes` is what the request keeps in memory meanwhile. With `readsMore`, it will look up other positions too,
   * and so also waits for a turn that is not spent.
   */
  fetch(position: Position, heldBytes = 0, readsMore = false): Promise<void> | undefined {
    const { timer, fetcher } = this.engine.tree;
    if (!timer.isSlow) return undefined;
    const bytes = fetcher.bytesToRead(position);
    if (bytes === 0) return readsMore && timer.isTurnSpent ? fetcher.freshTurn(heldBytes) : undefined;
    // Admission control must know now. By the time that the record is copied, it would have let thousands more in.
    this.copiedBytes += bytes;
    return fetcher.fetch(position, heldBytes + bytes, readsMore);
  }

  /** An item and its entries share one frame of the journal, so a crash keeps both or neither. */
  protected write(
    position: Position,
    held: RecordBytes | undefined,
    record: RecordBytes | undefined,
    isLeaving: boolean,
  ): void {
    const derived = this.derive(position, held, record, isLeaving);
    // The reads of the entries overwrite the bytes that `held` borrows.
    const kept = derived && held ? Buffer.from(held) : held;
    const stored = derived && this.readAll(derived);
    this.engine.journal.append(position, kept, record);
    if (derived && stored) this.appendAll(derived, stored);
  }

  protected peekLatest(position: Position): RecordBytes | undefined {
    this.checkPosition(position);
    const record = this.engine.journal.unsynced(position);
    return record === undefined ? this.engine.tree.peek(position, "write") : (record ?? undefined);
  }

  /** A read may fail, so all come before the first write. */
  private readAll(entries: readonly (Derived | OnAppend)[]): (RecordBytes | undefined)[] {
    return entries.map((entry) => {
      const held = typeof entry === "function" ? undefined : this.peekLatest(entry[0]);
      return held && Buffer.from(held);
    });
  }

  private appendAll(entries: readonly (Derived | OnAppend)[], stored: readonly (RecordBytes | undefined)[]): void {
    const { journal } = this.engine;
    for (let at = 0; at < entries.length; at++) {
      const entry = entries[at] as Derived | OnAppend;
      if (typeof entry === "function") {
        entry();
        continue;
      }
      const [position, record] = entry;
      const unsynced = journal.unsynced(position);
      const held = unsynced === undefined ? stored[at] : (unsynced ?? undefined);
      if (held || record) journal.append(position, held, record);
    }
  }

  private guarded(position: Position, record: RecordBytes | undefined): RecordBytes | undefined {
    const { losses } = this.engine.tree;
    if (losses.spans.length > 0 && this.isGuarded) losses.check({ start: position, end: successor(position) });
    return record;
  }

  private copy(record: RecordBytes): RecordBytes {
    this.copiedBytes += record.length;
    return Buffer.from(record);
  }

  private checkPosition({ length }: Position): void {
    this.engine.checkOpen();
    if (length === 0 || length > MAX_POSITION_BYTES) {
      throw new RingletError("invalid", `A position has 1 to ${MAX_POSITION_BYTES} bytes, not ${length}`);
    }
  }
}
