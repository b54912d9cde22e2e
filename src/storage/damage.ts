import { overlaps, type Span } from "../ring/position.js";
import type { Background } from "./background.js";
import { ALL_POSITIONS } from "./entry.js";
import type { Loss } from "./losses.js";
import type { Finding } from "./tree.js";
import type { Upkeep } from "./upkeep.js";

/**
 * What a store has lost, for the code that mends it from other replicas. The steps are `settle`, then whatever makes a
 * span right through `Store.unguarded`, then `regain`.
 */
export class Damage {
  /** The count of losses at the last `settle`. */
  private settled = 0;

  constructor(
    private readonly parts: Background,
    private readonly upkeep: Upkeep,
    private readonly sync: () => Promise<void>,
  ) {}

  /** In order. */
  get lost(): readonly Loss[] {
    return this.parts.tree.losses.spans;
  }

  /** Why the states may be missing or out of date, until `regainState`. It outlasts restarts. */
  get stateLoss(): string | undefined {
    return this.parts.catalog.stateLoss;
  }

  /** The latest damaged files since the store opened, and how many there were in all. */
  get findings(): { readonly latest: readonly Finding[]; readonly count: number } {
    return { latest: this.parts.tree.findings, count: this.parts.tree.findingCount };
  }

  /** The lost parts of a span. */
  within(span: Span): Loss[] {
    return this.parts.tree.losses.within(span);
  }

  touches(span: Span): boolean {
    return this.lost.some((loss) => overlaps(loss, span));
  }

  /** Throws if any of the span is lost. */
  check(span: Span): void {
    this.parts.tree.losses.check(span);
  }

  onLoss(listener: () => void): void {
    this.upkeep.lossListeners.push(listener);
  }

  /** For a directory that turns out to be out of date. It takes effect at once, and resolves when that is on disk. */
  loseAll(cause: string): Promise<void> {
    this.parts.catalog.stateLoss = cause;
    this.parts.tree.lose(ALL_POSITIONS, cause);
    return this.parts.catalog.save();
  }

  regainState(): Promise<void> {
    this.parts.catalog.stateLoss = undefined;
    return this.parts.catalog.save();
  }

  /**
   * Resolves once the losses are on disk and no damaged file is in use, so that a restart will not find the same damage
   * again. The result names these losses, for `regain`.
   */
  async settle(): Promise<number> {
    const { tree, catalog } = this.parts;
    const { upkeep } = this;
    while (this.settled !== tree.losses.count) {
      await upkeep.until(() => ![...tree.version.files].some((file) => file.isFlawed));
      const { count } = tree.losses;
      // The journal says what each write replaced, and after damage that is no longer what the files hold.
      await this.sync();
      const file = Math.max(...tree.journals.keys());
      upkeep.flushSoon();
      await upkeep.until(() => !tree.journals.has(file) && tree.digests.isCounted);
      await catalog.save();
      this.settled = count;
    }
    return this.settled;
  }

  /** Serves a span again, once all that was written to it is synced. False if there is new damage since `settle`. */
  async regain(span: Span, settled: number): Promise<boolean> {
    const { tree, catalog } = this.parts;
    await this.sync();
    if (settled !== tree.losses.count) return false;
    tree.losses.remove(span);
    await catalog.save();
    return true;
  }
}
