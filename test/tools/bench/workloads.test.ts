import { expect, test } from "vitest";
import { seededRandom } from "../../../src/base/random.js";
import { Dataset, keyAt, type Scanned } from "../../../src/tools/bench/dataset.js";
import { chooser, type Distribution } from "../../../src/tools/bench/distributions.js";
import { requestOf, type WorkloadName } from "../../../src/tools/bench/workloads.js";

const DRAWS = 200_000;

function sharesOf(distribution: Distribution, items: number, grownTo = items) {
  let count = items;
  const choose = chooser(distribution, () => count, seededRandom(items));
  count = grownTo;
  const shares = new Array<number>(grownTo).fill(0);
  for (let draw = 0; draw < DRAWS; draw++) shares[choose()] += 1 / DRAWS;
  return shares;
}

const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);

async function inMemory(items: number) {
  const stored = new Map<string, string>();
  const counts: Record<string, number> = {};
  const count = (operation: string) => {
    counts[operation] = (counts[operation] ?? 0) + 1;
  };
  const store = {
    async read(key: string): Promise<unknown> {
      count("read");
      return stored.get(key);
    },
    async write(key: string, value: string) {
      count(stored.has(key) ? "update" : "insert");
      stored.set(key, value);
    },
    async scan(from: string, limit: number): Promise<Scanned[]> {
      count("scan");
      const keys = [...stored.keys()].filter((key) => key >= from).sort();
      return keys.slice(0, limit).map((key) => ({ key, value: stored.get(key) }));
    },
    async readModifyWrite(key: string, change: (value: unknown) => string) {
      count("change");
      stored.set(key, change(stored.get(key)));
    },
  };
  const data = new Dataset(store, items);
  await data.load();
  expect(counts).toEqual({ insert: items });
  delete counts.insert;
  return { data, store, stored, counts };
}

test.each([1, 2, 3, 100, 100_000])("Zipfian choices among %i items follow the law", (items) => {
  const shares = sharesOf("zipfian", items);
  const law = shares.map((_, rank) => (rank + 1) ** -0.99);
  expect(sum(shares)).toBeCloseTo(1);
  for (const top of [1, 2, 10, 100, 1000, 10_000]) {
    const error = sum(shares.slice(0, top)) - sum(law.slice(0, top)) / sum(law);
    // The method is exact for the first two ranks.
    expect(Math.abs(error)).toBeLessThan(top <= 2 ? 0.004 : 0.02);
  }
});

test("uniform choices reach every item alike, and the latest favour the newest, as items are added", () => {
  for (const share of sharesOf("uniform", 10, 20)) expect(share).toBeCloseTo(1 / 20, 2);
  expect(sharesOf("latest", 100, 150).toReversed().slice(0, 100)).toEqual(sharesOf("zipfian", 100));
});

test("keys are distinct, and the favourites lie all over the key space", () => {
  const keys = Array.from({ length: 50_000 }, (_, index) => keyAt(index));
  expect(new Set(keys).size).toBe(keys.length);
  const sorted = keys.toSorted();
  const tenths = keys.slice(0, 30).map((key) => Math.floor((10 * sorted.indexOf(key)) / keys.length));
  expect(new Set(tenths).size).toBe(10);
});

test.each<[WorkloadName, Record<string, number>]>([
  ["put", { update: 1 }],
  ["get", { read: 1 }],
  ["a", { read: 0.5, update: 0.5 }],
  ["b", { read: 0.95, update: 0.05 }],
  ["c", { read: 1 }],
  ["d", { read: 0.95, insert: 0.05 }],
  ["e", { scan: 0.95, insert: 0.05 }],
  ["f", { read: 0.5, change: 0.5 }],
])("workload %s has its mix, and a sound store passes its checks", async (name, mix) => {
  const { data, counts } = await inMemory(100);
  const request = requestOf(name, data, undefined, seededRandom(8));
  const requests = 4000;
  for (let sent = 0; sent < requests; sent++) await request(0);
  expect(Object.keys(counts).sort()).toEqual(Object.keys(mix).sort());
  for (const [operation, share] of Object.entries(mix)) {
    const deviation = Math.sqrt(requests * share * (1 - share));
    expect(Math.abs(counts[operation] - share * requests)).toBeLessThanOrEqual(3 * deviation);
  }
});

test("a missing value and another item's value are errors", async () => {
  const { data, stored } = await inMemory(10);
  stored.delete(keyAt(1));
  stored.set(keyAt(2), data.valueAt(3));
  for (const request of [data.read, data.readModifyWrite]) {
    await expect(request.call(data, 1)).rejects.toThrow("found nothing");
    await expect(request.call(data, 2)).rejects.toThrow("wrong value");
  }
});

test.each<[string, (items: Scanned[]) => Scanned[]]>([
  ["first key", (items) => items.slice(1)],
  ["wrong number", (items) => items.slice(0, -1)],
  ["out of order", ([a, b, c]) => [a, c, b]],
  ["wrong value", ([a, b, c]) => [a, b, { ...c, value: b.value }]],
])("a faulty scan is an error: %s", async (message, spoil) => {
  const { data, store } = await inMemory(100);
  const { scan } = store;
  store.scan = (from, limit) => scan(from, limit).then(spoil);
  await expect(data.scan(0, 3)).rejects.toThrow(message);
});

test("no item is offered for reading until it and all before it are acknowledged", async () => {
  const { data, store, stored } = await inMemory(10);
  const { write } = store;
  store.write = () => Promise.reject(new Error("Refused"));
  const refused = data.insert();
  store.write = write;
  await Promise.all([expect(refused).rejects.toThrow("Refused"), data.insert()]);
  expect(data.count).toBe(10);
  await data.insert();
  expect([data.count, stored.size]).toEqual([12, 12]);
});
