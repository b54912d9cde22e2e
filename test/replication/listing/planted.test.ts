// The chaos checker can fail on listings. Each test breaks one rule, and searches a few seeds.
import { afterEach, expect, test, vi } from "vitest";
import { Delivery } from "../../../src/indexes/delivery.js";
import { Store } from "../../../src/storage/store.js";
import { runSeed } from "../../sim/run-seed.js";

const AIM = { peers: 3, tables: ["quorum"], haste: 1, strikes: 0, durationMs: 300, operations: 150, listingShare: 0.2 };

afterEach(() => void vi.restoreAllMocks());

const SEEDS = 6;

async function expectCaught(sign: RegExp) {
  const problems = [];
  let seed = 0;
  while (seed < SEEDS && !problems.some((one) => sign.test(one)))
    problems.push(...(await runSeed(++seed, AIM)).problems);
  expect(problems).toContainEqual(expect.stringMatching(sign));
  vi.restoreAllMocks();
  expect((await runSeed(seed, AIM)).problems).toEqual([]);
}

test.each([
  ["scan", (position) => position < "\xfc"],
  ["local find by \\w+", (position) => position >= "\xfd"],
])("a %s that omits an item is caught", async (listing, isAffected) => {
  const { collect } = Store.prototype;
  vi.spyOn(Store.prototype, "collect").mockImplementation(function (span, options) {
    const all = collect.call(this, span, options);
    return { ...all, items: all.items.filter(({ position }) => !isAffected(position) || !/kept-/.test(position)) };
  });
  await expectCaught(new RegExp(`${listing} -> absent`));
});

test("an outbox that drops its notes undelivered is caught", async () => {
  vi.spyOn(Delivery.prototype, "run").mockImplementation(async () => new Set());
  await expectCaught(/global find by \w+ -> absent/);
});
