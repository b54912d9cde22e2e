import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { compare } from "../../../src/tools/compare/comparison.js";
import { generatedKeys, readKeys } from "../../../src/tools/compare/keys-file.js";
import { simulate } from "../../sim/cluster.js";

const read = async (text, options?) =>
  Object.fromEntries((await readKeys(Readable.from([Buffer.from(text)]), options)).requests);
const rowsOf = (requests, peers) => Object.fromEntries(compare(requests, peers).map((row) => [row.strategy, row]));

test.each([
  ["a log", "a\nb\n\na", { a: 2, b: 1 }],
  ["spaces", "a 5\nb\nnew york   7\n", { a: 5, b: 1, "new york": 7 }],
  ["tabs", "key\thits\norder 17\t5\norder 18\nc\t\n", { "order 17": 5, "order 18": 1, c: 1 }],
  ["a spreadsheet", '\ufeffkey,count\r\n"a, ""b""",3\r\né,0\r\nc,\r\n', { 'a, "b"': 3, é: 0, c: 1 }],
  ["semicolons", "a;2\nb; 3", { a: 2, b: 3 }],
  ["uniq -c", "     12 order 17\n      3 b\n", { "order 17": 12, b: 3 }],
  ["numbers as keys", "17\n18\n", { 17: 1, 18: 1 }],
])("keys are read from %s", async (_, text, expected) => {
  expect(await read(text)).toEqual(expected);
});

test("counts can be turned off, and a bad file is refused by line", async () => {
  expect(await read("order 17\n", { counts: false })).toEqual({ "order 17": 1 });
  await expect(read("\n \n")).rejects.toThrow(/no keys/);
  await expect(read("a\t1\nb\t-4\n")).rejects.toThrow(/Line 2: .*request count/);
  await expect(read(`a\n${"k".repeat(2049)}`)).rejects.toThrow(/Line 2: /);
  await expect(read(Buffer.from("a\nb", "utf16le").fill(0xff, 0, 1))).rejects.toThrow(/not UTF-8/);
});

test("the figures agree with theory", () => {
  const rows = rowsOf(generatedKeys(30_000).requests, 5);
  expect(Object.keys(rows)).toHaveLength(8);
  expect(rows["random placement"]).toMatchObject({ moved: 0, lookupPeers: 5, keySkewAfter: expect.closeTo(1.2, 1) });
  expect(rows["hash mod N"]).toMatchObject({ moved: expect.closeTo(5 / 6, 1), lookupPeers: 1, scanPeers: 5 });
  expect(rows["key range"]).toMatchObject({ keySkew: 1, moved: 0.1, scanPeers: expect.closeTo(1.04) });
  expect(rows["key range"].requestSkew).toBeCloseTo(5 * Math.sqrt(1 / 5), 1);
  expect(rows["one token a peer"].keySkew).toBeGreaterThan(rows["128 random tokens a peer"].keySkew);
  for (const name of ["dynamic", "fixed", "per-peer"]) {
    expect(Math.abs(rows[`Ringlet ${name}`].moved - 1 / 6)).toBeLessThan(0.02);
    expect(rows[`Ringlet ${name}`].keySkewAfter).toBeLessThan(1.1);
  }
});

test("one key, or no requests, still gives numbers", () => {
  for (const peers of [1, 100]) {
    const figures = compare(new Map([["a", 0]]), peers).flatMap(({ strategy: _, ...row }) => Object.values(row));
    expect(figures.filter((figure) => !Number.isFinite(figure))).toEqual([]);
  }
});

test("Ringlet's row is what a cluster does with the same keys", async () => {
  const { requests } = generatedKeys(2000);
  const sim = await simulate({ seed: 1, peers: ["a", "b", "c"] });
  await (await sim.client("app")).createTable("t", { replicas: 1 });
  const owners = () => [...requests.keys()].map((key) => sim.owners(key, "t")[0]);
  const before = owners();
  await sim.run(sim.add("d").started);
  await sim.settle();
  const moved = owners().filter((owner, at) => owner !== before[at]).length;
  expect(rowsOf(requests, 3)["Ringlet dynamic"].moved).toBe(moved / 2000);
});
