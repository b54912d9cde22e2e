import { BackgroundTask } from "../base/background-task.js";
import { nextTurn, sleep } from "../base/clock.js";
import type { Span } from "../ring/position.js";
import type { Background } from "./background.js";
import { Compactor } from "./compaction.js";
import { sparePairs } from "./entry-order.js";
import { Flusher } from "./flush.js";
import type { Journal } from "./journal.js";
import { freeSpares } from "./memory.js";
import { Scrubber } from "./scrub.js";
import type { SortedFile } from "./sorted-file.js";
import type { States } from "./states.js";
import type { TreeListener } from "./tree.js";

const TICK_MS = 10_000;
/** A store whose memtable grows by less than this part in a tick is resting, once that has lasted two ticks. */
const QUIET_GROWTH = 1 / 512;
/** A resting store flushes a memtable that is this full, which frees memory and shortens a restart. */
const RESTING_FILL = 1 / 32;
/** After a reboot every read goes to the disk, so the work on the digests is cut by time and not by count. */
const DIGEST_SLICE_MS = 2;
const DIGEST_SLICE_LEAVES = 32;
const POLL_MS = 10;

/** Decides when the store's background jobs run. */
export class Upkeep implements TreeListener {
  readonly flusher: Flusher;
  readonly compactor: Compactor;
  readonly scrubber: Scrubber;
  readonly lossListeners: (() => void)[] = [];
  private readonly counting: BackgroundTask;
  private readonly recording: BackgroundTask;
  /** The active memtable is to be flushed however little it holds. */
  private isFlushWanted = false;
  private hasSealed = false;
  private quietTicks = 0;
  private lastFill = 0;

  constructor(
    private readonly parts: Background,
    private readonly journal: Journal,
    states: States,
  ) {
    this.flusher = new Flusher(parts, () => {
      this.compactor.onFlushed();
      this.rotateIfDue();
    });
    this.compactor = new Compactor(parts, () => this.flusher.task.wake());
    this.scrubber = new Scrubber(
      parts,
      states,
      () => this.flushSoon(),
      () => this.onFlaw(),
    );
    this.counting = new BackgroundTask(parts, "count the items", () => this.count());
    this.recording = new BackgroundTask(parts, "record a loss", () => parts.catalog.save());
    const ticking: BackgroundTask = new BackgroundTask(parts, "tend the store", async () => {
      ticking.wake(TICK_MS);
      await this.tick();
    });
    ticking.wake(TICK_MS);
    for (const task of [this.flusher.task, this.compactor.task, this.counting]) task.wake();
    parts.tree.listener = this;
  }

  /** Why flushes fail, or wait for a compaction that does. Writes are then refused for that, and not as `overloaded`. */
  get failure(): string | undefined {
    const { tree, limits } = this.parts;
    const { failure } = this.compactor;
    return this.flusher.failure ?? (failure && tree.version.depth >= limits.maxDepth ? failure : undefined);
  }

  /** The journal has begun a new file. */
  seal(file: number): void {
    this.isFlushWanted = false;
    this.hasSealed = true;
    this.parts.tree.seal(file);
    this.flusher.task.wake();
  }

  rotateIfDue(): void {
    const { tree, limits } = this.parts;
    const isFull = tree.fill >= 1 || (!this.hasSealed && tree.active.weight >= limits.firstFlushBytes);
    if (!(isFull || this.isFlushWanted) || tree.sealed || !tree.journals.has(this.journal.file)) return;
    this.journal.rotate();
  }

  flushSoon(): void {
    this.isFlushWanted = true;
    this.rotateIfDue();
  }

  /** Never resolves if the store closes first. */
  async until(condition: () => boolean): Promise<void> {
    while (!condition()) await sleep(this.parts.clock, POLL_MS);
  }

  onDigestWork(): void {
    this.counting.wake();
  }

  onLoss(span: Span): void {
    const { tree, clock } = this.parts;
    // Writes that wait for their sync were counted against what could be read before.
    this.journal.whenDurable({ durable: () => tree.digests.invalidate(span), lost: () => {} });
    this.recording.wake();
    // Later, since a read is under way.
    for (const listener of this.lossListeners) clock.soon(listener);
  }

  onFlaw(): void {
    this.compactor.task.wake();
  }

  onUnreadable(file: SortedFile): void {
    this.scrubber.suspect(file);
  }

  private async count(): Promise<void> {
    const { tree, clock } = this.parts;
    let [began, steps] = [clock.elapsed(), 0];
    for (const _ of tree.digests.catchUp()) {
      if (++steps < DIGEST_SLICE_LEAVES && clock.elapsed() - began < DIGEST_SLICE_MS) continue;
      await nextTurn(clock);
      [began, steps] = [clock.elapsed(), 0];
    }
  }

  private async tick(): Promise<void> {
    const { tree, catalog } = this.parts;
    const { cache, fill } = tree;
    const growth = fill - this.lastFill;
    this.quietTicks = growth >= 0 && growth < QUIET_GROWTH ? this.quietTicks + 1 : 0;
    this.compactor.isResting = this.quietTicks >= 2;
    this.lastFill = fill;
    cache.review();

    if (this.compactor.isResting) {
      for (const spare of tree.spares.splice(0)) spare.free();
      freeSpares();
      sparePairs.length = 0;
      if (fill >= RESTING_FILL || tree.active.entries.isLarge) {
        this.flushSoon();
        this.lastFill = 0;
      }
    }
    if (!tree.sealed && tree.active.entries.keys > 0 && this.compactor.needsFlush) this.flushSoon();
    this.compactor.task.wake();
    this.scrubber.checkNames();
    if (catalog.hasObsolete) await catalog.save();
  }
}
