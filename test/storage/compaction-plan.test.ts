import { expect, test } from "vitest";
import { seededRandom } from "../../src/base/random.js";
import { sum } from "../../src/base/sum.js";
import { planCompaction, TIER_FILES, urgencyOf } from "../../src/storage/compaction-plan.js";

const limits = { flushBytes: 64_000, partitionBytes: 128_000 };
const BUSY = { limits, isResting: false, roomBytes: Infinity };
const partitionOf = (files, live = sum(files)) => ({ files, live, hasMarkers: false, isFlawed: false });

/** Carries out plans on sizes alone until there is none, and returns the bytes that they wrote. */
function compact(partitions, now) {
  let written = 0;
  for (let plans = 0, plan = planCompaction(partitions, now); plan; plan = planCompaction(partitions, now)) {
    expect(++plans).toBeLessThan(1000);
    if (plan.kind === "tier") {
      const { files } = partitions[plan.partition];
      const bytes = sum(files.slice(plan.first, plan.end));
      files.splice(plan.first, plan.end - plan.first, bytes);
      written += bytes;
      continue;
    }
    const live = sum(partitions.slice(plan.partition, plan.partition + plan.count).map(({ live }) => live));
    const pieces = [];
    for (let left = live; left > 0; left -= plan.fileBytes) pieces.push(partitionOf([Math.min(left, plan.fileBytes)]));
    partitions.splice(plan.partition, plan.count, ...(pieces.length > 0 ? pieces : [partitionOf([])]));
    written += live;
  }
  return written;
}

test.each([
  ["new keys", () => 1],
  ["overwrites", (flush) => (flush < 20 ? 1 : 0)],
  ["growth and then deletions", (flush) => (flush < 60 ? 1 : -1)],
])("under %s, depth, space and writing stay bounded", (_, growthAt) => {
  const random = seededRandom(1);
  const partitions = [partitionOf([])];
  const onDisk = () => sum(partitions.flatMap(({ files }) => files));
  const live = () => sum(partitions.map(({ live }) => live));
  let [flushed, written] = [0, 0];
  for (let flush = 0; flush < 150; flush++) {
    const bytes = limits.flushBytes * (random() < 0.2 ? random() ** 4 : 1);
    for (const partition of partitions) {
      partition.files.unshift(bytes / partitions.length);
      partition.live = Math.max(0, partition.live + partition.files[0] * growthAt(flush));
    }
    flushed += bytes;
    written += compact(partitions, BUSY);
    expect(Math.max(...partitions.map(({ files }) => files.length))).toBeLessThan(3 * TIER_FILES);
    expect(Math.max(...partitions.map(({ live }) => live))).toBeLessThanOrEqual(limits.partitionBytes);
    expect(onDisk()).toBeLessThanOrEqual(1.8 * live() + limits.flushBytes);
  }
  expect(written / flushed).toBeLessThan(5);
  compact(partitions, { ...BUSY, isResting: true });
  expect(onDisk()).toBeLessThanOrEqual(1.25 * live() + limits.flushBytes / 64);
  expect(partitions.length).toBeLessThanOrEqual(1 + (8 * onDisk()) / limits.partitionBytes);
});

test("files whose sizes keep tripling are merged before they stop flushes", () => {
  const partitions = [partitionOf(Array.from({ length: 20 }, (_, at) => 3 ** (at - 10)))];
  compact(partitions, BUSY);
  expect(partitions[0].files.length).toBeLessThan(3 * TIER_FILES);
});

test("a damaged file goes first, and no plan writes more than there is room for", () => {
  const partitions = [partitionOf([100, 100, 100, 100, 50_000]), { ...partitionOf([50_000]), isFlawed: true }];
  expect(planCompaction(partitions, BUSY)).toMatchObject({ kind: "whole", partition: 1 });
  expect(planCompaction(partitions, { ...BUSY, roomBytes: 400 })).toMatchObject({ kind: "tier", partition: 0 });
  expect(planCompaction(partitions, { ...BUSY, roomBytes: 399 })).toBeUndefined();
});

test("a partition whose items are all dropped is emptied with no room at all", () => {
  expect(planCompaction([partitionOf([5000, 100_000], 0)], { ...BUSY, roomBytes: 0 })).toMatchObject({ kind: "whole" });
});

test("at rest, the space of removed items is won back sooner than that of overwritten ones", () => {
  const [overwritten, resting] = [partitionOf([15_000, 100_000], 100_000), { ...BUSY, isResting: true }];
  expect(planCompaction([overwritten], resting)).toBeUndefined();
  expect(planCompaction([{ ...overwritten, hasMarkers: true }], resting)).toMatchObject({ kind: "whole" });
});

const stackOf = (length, isFlawed = false) => ({ files: Array.from({ length }, () => ({ isFlawed })) });

test.each([
  ["keeps up", {}, 0.3],
  ["keeps up, and the memtable is nearly full", { fill: 0.9 }, 0.9],
  ["is two flushes behind", { flushes: 2 }, 1],
  ["meets the next flush", { isFlushing: true }, 1],
  ["has a deep partition", { partitions: [stackOf(1), stackOf(2 * TIER_FILES + 1)] }, 1],
  ["has a damaged file to replace", { partitions: [stackOf(1, true)] }, 1],
])("the urgency of a compaction that %s", (_, change, urgency) => {
  const calm = { partitions: [stackOf(2 * TIER_FILES)], flushes: 1, isFlushing: false, fill: 0.3 };
  expect(urgencyOf({ ...calm, ...change })).toBe(urgency);
});
