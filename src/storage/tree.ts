import type { Clock } from "../base/clock.js";
import { invariant } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { liveUntil, type RecordBytes } from "../model/record.js";
import { isEmpty, overlapOf, type Position, partsOutside, type Span, successor } from "../ring/position.js";
import { Digests, type Visitor } from "./digests.js";
import { ALL_POSITIONS, lendKey, MAX_POSITION_BYTES, recordIn } from "./entry.js";
import { EntryTable } from "./entry-table.js";
import { Fetcher } from "./fetcher.js";
import type { Files } from "./files.js";
import type { Changes } from "./frame.js";
import { Losses } from "./losses.js";
import { Memtable } from "./memtable.js";
import type { MerkleLeaves } from "./merkle-leaves.js";
import { ReadTimer } from "./read-timer.js";
import { RecordCache } from "./record-cache.js";
import type { FileWatcher, SortedFile } from "./sorted-file.js";
import type { StoreLimits } from "./store-limits.js";
import { filesIn, type Partition, partitionOf, Version } from "./version.js";

/** After this many deletion markers in a row, a scan asks the digests how far it may skip. */
const MARKERS_BEFORE_SKIP = 256;
const MAX_FINDINGS = 100;

/** Damage to one file, whether or not anything was lost with it. */
export interface Finding {
  readonly path: string;
  readonly problem: string;
}

/** A memtable that takes no more writes, with the Merkle leaves as they were after its last. */
export interface Sealed {
  readonly memtable: Memtable;
  readonly leaves: MerkleLeaves;
  /** The first journal file that it has nothing of. */
  readonly nextJournal: number;
}

/** What the tree asks of the store's background work. */
export interface TreeListener {
  onDigestWork(): void;
  onLoss(span: Span): void;
  onFlaw(): void;
  onUnreadable(file: SortedFile): void;
}

/** The log-structured merge tree in memory: all that a crash cannot take back, and what is known to be lost of it. */
export class Tree implements FileWatcher {
  version: Version;
  /** From its sealing until the manifest has its flush. */
  sealed: Sealed | undefined = undefined;
  /** The journal files that the memtables came from, each with its synced length. */
  readonly journals = new Map<number, number>();
  /** The memory of the last flushed memtable. Taking new memory for each would set off a full garbage collection. */
  readonly spares: EntryTable[] = [];
  readonly digests: Digests;
  readonly losses = new Losses();
  /** The latest, oldest first. */
  readonly findings: Finding[] = [];
  findingCount = 0;
  readonly cache: RecordCache;
  readonly timer: ReadTimer;
  readonly fetcher: Fetcher;
  /** Absent while the store opens. */
  listener: TreeListener | undefined = undefined;
  private unflushedEra = 1;

  constructor(
    private readonly files: Files,
    clock: Clock,
    private readonly log: Log,
    private readonly limits: StoreLimits,
  ) {
    this.version = new Version([this.newMemtable()], [partitionOf(ALL_POSITIONS, [])]);
    this.timer = new ReadTimer(clock);
    this.cache = new RecordCache(limits.cacheBytes, this.timer, new EntryTable(limits.memtableBytes));
    this.fetcher = new Fetcher(this, clock);
    const visit = (span: Span, visitor: Visitor): void => this.visit(span, false, visitor);
    this.digests = new Digests(visit, limits.leafItems, () => this.listener?.onDigestWork());
  }

  get active(): Memtable {
    return this.version.memtables[0] as Memtable;
  }

  get weight(): number {
    return this.active.weight + (this.version.memtables[1]?.weight ?? 0);
  }

  /** The active memtable is sealed at 1. */
  get fill(): number {
    const { flushBytes, flushKeys, memtableBytes } = this.limits;
    const { weight, entries } = this.active;
    return Math.max(weight / Math.min(flushBytes, memtableBytes / 2), entries.keys / flushKeys);
  }

  /** What is about to be overwritten is not worth caching. The result is valid until the next call. */
  peek(position: Position, purpose: "read" | "write"): RecordBytes | undefined {
    const key = lendKey(position);
    let record = this.version.inMemory(key);
    if (record === undefined) record = this.cache.get(key);
    if (record === undefined) {
      record = this.version.inFiles(position, key);
      if (purpose === "read") this.cache.offer(position, record);
    }
    return record ?? undefined;
  }

  prefetch(positions: readonly Position[]): void {
    const hashes: number[] = [];
    for (const position of positions) if (position.length <= MAX_POSITION_BYTES) hashes.push(lendKey(position).hash);
    for (const { entries } of this.version.memtables) entries.prefetch(hashes);
    this.cache.prefetch(hashes);
  }

  visit(span: Span, reverse: boolean, visitor: Visitor): void {
    for (let left: Span | undefined = span; left && !isEmpty(left); ) {
      const ahead: Span = this.digests.skipEmpty(left, reverse);
      let markers = 0;
      left = undefined;
      this.version.visit(ahead, reverse, (position, record) => {
        markers = record ? 0 : markers + 1;
        if (markers < MARKERS_BEFORE_SKIP) return record === null || visitor(position, record);
        left = reverse ? { start: ahead.start, end: position } : { start: successor(position), end: ahead.end };
        return false;
      });
    }
  }

  /** As the `live` of a summary, but the leaves that the span cuts through cost no fingerprint. */
  countLive(span: Span, now: number): number {
    const inner = this.digests.leavesWithin(span);
    let live = this.digests.summarize(inner, now).live;
    for (const edge of partsOutside(span, [inner])) {
      this.version.visitBytes(this.digests.skipEmpty(edge, false), false, (bytes, at) => {
        const record = recordIn(bytes, at);
        if (record && liveUntil(record) > now) live++;
        return true;
      });
    }
    return live;
  }

  /** Shows a synced frame. */
  addFrame(frame: Changes): void {
    this.active.add(frame);
    for (const change of frame.changes) this.digests.account(change);
  }

  seal(nextJournal: number): void {
    invariant(this.sealed === undefined, "one sealed memtable at a time");
    this.sealed = { memtable: this.active, leaves: this.digests.leaves.freeze(), nextJournal };
    this.version = new Version([this.newMemtable(), this.active], this.version.partitions);
  }

  /** Puts files in place of the sealed memtable. */
  installFlush({ memtable }: Sealed, files: readonly SortedFile[]): void {
    this.unflushedEra = this.digests.leaves.era;
    const partitions = this.version.partitions.map((old) => partitionOf(old, [...filesIn(old, files), ...old.files]));
    this.version = new Version([this.active], partitions);
    this.joinLeaves(partitions);
    memtable.order.free();
    const spare = this.cache.replaceWith(memtable.entries);
    if (spare) this.spares.push(spare);
  }

  /** Puts partitions in place of those in the same span. `inputs` are the files that a compaction read for them. */
  installCompaction(span: Span, outputs: readonly Partition[], inputs: readonly SortedFile[]): void {
    const { memtables, partitions } = this.version;
    const below = partitions.filter(({ end }) => end <= span.start);
    const above = partitions.filter(({ start }) => start >= span.end);
    this.version = new Version(memtables, [...below, ...outputs, ...above]);
    this.joinLeaves(outputs);
    // The compaction may have read a block before it became a hole, and has then brought its entries back.
    if (inputs.some(({ holes }) => holes.size > 0)) for (const loss of this.losses.within(span)) this.distrust(loss);
  }

  /** From now on, nothing in the span is served until it is regained. */
  lose(span: Span, cause: string): void {
    if (isEmpty(span)) return;
    this.losses.add(span, cause);
    this.distrust(span);
  }

  /** For a span that may now read differently, though nothing was written. */
  distrust(span: Span): void {
    this.cache.clear();
    this.digests.invalidate(span);
    this.listener?.onLoss(span);
  }

  report(name: string, problem: string): void {
    const path = this.files.pathOf(name);
    this.log.error({ path }, `${path} ${problem}`);
    this.findingCount++;
    if (this.findings.push({ path, problem }) > MAX_FINDINGS) this.findings.shift();
  }

  /** Older files may hold stale records of the keys that were in the hole, so all of its span is lost. */
  onHole(file: SortedFile, span: Span): void {
    if (file.holes.size === 1) this.report(file.name, "has a block that fails its checksum");
    this.loseFrom(file, span, `${file.name} fails a checksum`);
  }

  /** Loses a span wherever the file is in use. */
  loseFrom(file: SortedFile, span: Span, cause: string): void {
    for (const partition of this.version.partitions) {
      if (partition.files.includes(file)) this.lose(overlapOf(partition, span), cause);
    }
    this.listener?.onFlaw();
  }

  onUnreadable(file: SortedFile): void {
    this.listener?.onUnreadable(file);
  }

  private joinLeaves(partitions: readonly Partition[]): void {
    for (const partition of partitions) {
      if (!partition.files.some(({ info }) => info.hasMarkers)) this.digests.join(partition, this.unflushedEra);
    }
  }

  private newMemtable(): Memtable {
    return new Memtable(this.spares.pop() ?? new EntryTable(this.limits.memtableBytes));
  }
}
