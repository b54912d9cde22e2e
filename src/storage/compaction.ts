import { BackgroundTask } from "../base/background-task.js";
import { messageOf } from "../base/errors.js";
import { sum } from "../base/sum.js";
import type { Span } from "../ring/position.js";
import { type Background, pacer, unlessClosed } from "./background.js";
import {
  type Circumstances,
  canShrink,
  isWasteful,
  type PartitionSize,
  type Plan,
  planCompaction,
  urgencyOf,
} from "./compaction-plan.js";
import { FileMerger, type MergeInput } from "./merge-files.js";
import type { SortedFile } from "./sorted-file.js";
import { filesIn, type Partition, partitionOf } from "./version.js";

const RETRY_MS = 1000;

/** Merges sorted files, one plan at a time and beside any flush. */
export class Compactor {
  isResting = false;
  readonly task: BackgroundTask;
  /** Why it cannot do what is due. */
  failure: string | undefined = undefined;
  /** The flushes since it last had nothing to do. */
  private flushesBehind = 0;

  constructor(
    private readonly parts: Background,
    private readonly onCompacted: () => void,
  ) {
    this.task = new BackgroundTask(
      parts,
      "compact",
      () => this.run(),
      () => RETRY_MS,
    );
  }

  /** Whether a memtable hides much of what some partition holds. */
  get needsFlush(): boolean {
    const [sizes, now] = [this.sizes(), this.circumstances()];
    return sizes.some((size) => !canShrink(size) && isWasteful(size, sizes.length, now));
  }

  onFlushed(): void {
    this.flushesBehind++;
    this.task.wake();
  }

  private async run(): Promise<void> {
    const plan = planCompaction(this.sizes(), this.circumstances());
    if (!plan) {
      this.flushesBehind = 0;
      const isTooDeep = this.parts.tree.version.depth >= this.parts.limits.maxDepth;
      this.failure = isTooDeep ? "there is no room for a compaction" : undefined;
      return;
    }
    try {
      await (plan.kind === "tier" ? this.mergeTier(plan) : this.mergeWhole(plan));
      this.onCompacted();
      await this.parts.catalog.save();
    } catch (error) {
      await unlessClosed(this.parts);
      if (!this.failure) this.parts.log.warn({ error: messageOf(error) }, "Cannot compact; trying again each second");
      this.failure = messageOf(error);
      throw error;
    }
    this.failure = undefined;
    this.task.wake();
  }

  private async mergeTier({ partition: index, first, end }: Plan & { kind: "tier" }): Promise<void> {
    const partition = this.partitions[index] as Partition;
    const inputs = partition.files.slice(first, end);
    const outputs = await this.merge([{ ...partition, files: inputs, isBottom: false }], Infinity);
    // A flush may have put newer files on top meanwhile, but only a compaction changes the partitions.
    const { files } = this.partitions[index] as Partition;
    const replaced = files.toSpliced(files.indexOf(inputs[0] as SortedFile), inputs.length, ...outputs);
    this.install(partition, [partitionOf(partition, replaced)], inputs);
  }

  /** Each new file becomes the bottom of a partition of its own. */
  private async mergeWhole({ partition: index, count, fileBytes }: Plan & { kind: "whole" }): Promise<void> {
    const old = this.partitions.slice(index, index + count);
    const span = { start: (old[0] as Partition).start, end: (old.at(-1) as Partition).end };
    const inputs = old.flatMap(({ files }) => files);
    const outputs = await this.merge(
      old.map((partition) => ({ ...partition, isBottom: true })),
      fileBytes,
    );
    const current = this.partitions.slice(index, index + count).flatMap(({ files }) => files);
    // These were flushed meanwhile. Two partitions may share one, so only their numbers tell which is the newest.
    const newer = [...new Set(current)].filter((file) => !inputs.includes(file));
    newer.sort((a, b) => b.info.number - a.info.number);
    const partitions = [span.start, ...outputs.slice(1).map(({ info }) => info.start)].map((start, at) => {
      const piece = { start, end: outputs[at + 1]?.info.start ?? span.end };
      return partitionOf(piece, [...filesIn(piece, newer), ...outputs.slice(at, at + 1)]);
    });
    this.install(span, partitions, inputs);
  }

  private merge(inputs: readonly MergeInput[], fileBytes: number): Promise<readonly SortedFile[]> {
    const { tree, catalog, limits } = this.parts;
    const pause = pacer(this.parts, "merge", () => this.urgency);
    const merger = new FileMerger(catalog, tree, { fileBytes, sliceBytes: limits.sliceBytes, pause });
    return merger.complete(async () => {
      for (const input of inputs) await merger.add(input);
    });
  }

  private get urgency(): number {
    const { tree, spareTime } = this.parts;
    if (this.isResting && !spareTime.isBusy()) return 1;
    const { partitions, flushesBehind: flushes } = this;
    return urgencyOf({ partitions, flushes, isFlushing: tree.sealed !== undefined, fill: tree.fill });
  }

  private install(span: Span, outputs: Partition[], inputs: readonly SortedFile[]): void {
    const { tree, catalog } = this.parts;
    const before = tree.version.files;
    tree.installCompaction(span, outputs, inputs);
    const after = tree.version.files;
    for (const file of before) if (!after.has(file)) catalog.retire(file);
  }

  private get partitions(): readonly Partition[] {
    return this.parts.tree.version.partitions;
  }

  private sizes(): PartitionSize[] {
    return this.partitions.map((partition) => {
      const files = partition.files.map((file) => file.bytesIn(partition));
      return {
        files,
        live: this.parts.tree.digests.estimate(partition) ?? sum(files),
        hasMarkers: partition.files.some(({ info }) => info.hasMarkers),
        isFlawed: partition.files.some((file) => file.isFlawed),
      };
    });
  }

  /** A compaction that filled the disk would make the journal fail. */
  private circumstances(): Circumstances {
    const { limits, catalog } = this.parts;
    return { limits, isResting: this.isResting, roomBytes: catalog.files.freeBytes() / 2 };
  }
}
