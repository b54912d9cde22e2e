import { expect, test } from "vitest";
import { randomBelow, seededRandom } from "../../../../src/base/random.js";
import { describeViolation } from "../../../../src/tools/chaos/history.js";
import { shortestCycles } from "../../../../src/tools/chaos/transactions/cycles.js";
import { Graph } from "../../../../src/tools/chaos/transactions/graph.js";
import type { Step, Transaction } from "../../../../src/tools/chaos/transactions/history.js";
import { checkSerializable } from "../../../../src/tools/chaos/transactions/serializable.js";
import { historyOf } from "./stores.js";

const read = (key: string, ...list: string[]): Step => ({ type: "read", table: "t", key, list });
const append = (key: string, element: string): Step => ({ type: "append", table: "t", key, element });
const ending =
  (outcome: Transaction["outcome"]) =>
  (start: number, end: number, ...steps: Step[]): Transaction => ({ caller: 1, start, end, outcome, steps });
const [ok, unknown, failed] = [ending("ok"), ending("outcome-unknown"), ending("unavailable")];

/** The kind of each violation, or for a cycle the kinds of its edges. */
const verdict = (...history: Transaction[]) =>
  checkSerializable(history).map(({ kind, explanation }) =>
    kind === "dependency cycle" ? [...explanation.matchAll(/\((.+?)\):/g)].map(([, edge]) => edge).join() : kind,
  );

test("a lost update is rejected, whether or not a read shows either append", () => {
  const rivals = [ok(0, 5, read("x"), append("x", "a")), ok(1, 6, read("x"), append("x", "b"))];
  expect(verdict(...rivals)).toEqual(["rw,rw"]);
  expect(verdict(...rivals, ok(7, 8, read("x", "a", "b")))).toEqual(["ww,rw"]);
  expect(verdict(...rivals, ok(7, 8, read("x", "b")))).toEqual(["rw,ww"]);
});

test("write skew is rejected, and its cycle is printed", () => {
  const [found, ...others] = checkSerializable([
    ok(0, 5, read("x"), append("y", "a")),
    ok(1, 6, read("y"), append("x", "b")),
    ok(7, 8, read("x", "b"), read("y", "a")),
  ]);
  expect(others).toEqual([]);
  expect(describeViolation(found).split("\n  ")).toEqual([
    "dependency cycle in t/x: Each of these 2 transactions must come before the next",
    `T1 before T2 (rw): T1 read t/x as [], without T2's "b"`,
    `T2 before T1 (rw): T2 read t/y as [], without T1's "a"`,
    `T1  0.0000s to 0.0050s  caller 1  read t/x as []; append "a" to t/y -> ok`,
    `T2  0.0010s to 0.0060s  caller 1  read t/y as []; append "b" to t/x -> ok`,
  ]);
});

test("a read of an aborted write is rejected, and one of a write in doubt is not", () => {
  const reader = ok(2, 3, read("x", "a"));
  expect(verdict(failed(0, 1, append("x", "a")), reader)).toEqual(["aborted read"]);
  expect(verdict(unknown(0, 1, append("x", "a")), reader)).toEqual([]);
  expect(verdict(unknown(0, 1, append("x", "a")), ok(2, 3, read("x")), ok(4, 5, read("x", "a")))).toEqual([]);
});

test("a stale read is rejected, but not one that overlaps the write", () => {
  expect(verdict(ok(0, 1, append("x", "a")), ok(2, 3, read("x")))).toEqual(["real time,rw"]);
  expect(verdict(ok(0, 2, append("x", "a")), ok(2, 3, read("x")))).toEqual([]);
  const backwards = [unknown(0, 1, append("x", "a")), ok(2, 3, read("x", "a")), ok(4, 5, read("x"))];
  expect(verdict(...backwards)).toEqual(["wr,real time,rw"]);
});

test("half of a transaction in doubt is rejected, and its reads count once it is seen", () => {
  const both = unknown(0, 1, append("x", "a"), append("y", "b"));
  expect(verdict(both, ok(2, 3, read("x", "a"), read("y")))).toEqual(["wr,rw"]);
  const misled = unknown(0, 1, read("y", "z"), append("x", "a"));
  expect(verdict(misled, ok(2, 3, read("x")))).toEqual([]);
  expect(verdict(misled, ok(2, 3, read("x", "a")))).toEqual(["phantom value"]);
});

test("reads that are wrong in themselves are named", () => {
  const [a, b] = [ok(0, 9, append("x", "a")), ok(0, 9, append("x", "b"))];
  const twice = ok(0, 9, append("x", "a"), append("x", "b"));
  expect(verdict(twice, ok(1, 2, read("x", "a")))).toEqual(["intermediate read"]);
  expect(verdict(twice, ok(1, 2, read("x", "b", "a")))).toEqual(["incompatible orders"]);
  expect(verdict(a, ok(1, 2, read("x", "a", "a")))).toEqual(["duplicate append"]);
  expect(verdict(a, ok(1, 2, read("x", "a")), ok(3, 4, read("x", "a", "a")))).toEqual(["duplicate append"]);
  expect(verdict(a, b, ok(1, 2, read("x", "a", "b")), ok(1, 2, read("x", "b")))).toEqual(["incompatible orders"]);
  expect(verdict(ok(0, 1, append("x", "a"), read("x")))).toEqual(["read that missed its own writes"]);
  expect(verdict(ok(0, 1, read("x", "a"), append("x", "a")))).toEqual(["read that missed its own writes"]);
  expect(verdict(ok(0, 1, read("x", "a")), ok(2, 3, append("x", "a")))).toEqual(["real time,wr"]);
});

test("the cycle given is as short as any that trying every edge finds", () => {
  const random = seededRandom(1);
  const lengths = new Set<number>();
  for (let round = 0; round < 500; round++) {
    const size = 12;
    const graph = new Graph<null, number>(size);
    const distance = Array.from({ length: size }, () => Array<number>(size).fill(Infinity));
    for (let chains = 0; chains < 6; chains++) {
      const targets = Array.from({ length: 3 }, () => randomBelow(random, size));
      const chain = graph.addChain(targets, (vertex) => vertex);
      for (let arrows = 0; arrows < 2; arrows++) {
        const [from, skipped] = [randomBelow(random, size), randomBelow(random, 4)];
        graph.addEdges(from, chain, skipped, null);
        for (const to of targets.slice(skipped)) if (to !== from) distance[from][to] = 1;
      }
    }
    const cycles = shortestCycles(graph);
    for (const cycle of cycles) {
      for (const [at, { from, to }] of cycle.entries())
        expect([distance[from][to], to]).toEqual([1, cycle[(at + 1) % cycle.length].from]);
    }
    for (const via of distance.keys())
      for (const row of distance)
        for (const to of row.keys()) row[to] = Math.min(row[to], row[via] + distance[via][to]);
    const shortest = Math.min(...distance.map((row, vertex) => row[vertex]));
    expect(cycles[0]?.length ?? Infinity).toBe(shortest);
    lengths.add(shortest);
  }
  expect([...lengths]).toEqual(expect.arrayContaining([2, 3, 4, Infinity]));
});

test("every history of a serial store is accepted, with overlap, failures and doubt", () => {
  for (let seed = 1; seed <= 60; seed++) expect(checkSerializable(historyOf("strict", seed, 150))).toEqual([]);
  expect(checkSerializable(historyOf("strict", 0, 10_000))).toEqual([]);
});

test.each(["snapshot", "read committed", "stale reads", "torn commits", "lost commits"] as const)(
  "every history of a store with %s is rejected",
  (isolation) => {
    for (let seed = 1; seed <= 5; seed++) expect(checkSerializable(historyOf(isolation, seed, 1000))).not.toEqual([]);
  },
);
