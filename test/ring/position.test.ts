import fc from "fast-check";
import murmur from "murmurhash3js-revisited";
import { expect, test } from "vitest";
import { keyAt } from "../../src/ring/keys.js";
import { contains, hashBytes, hashOf, positionOf, tableIdOf, tableSpan } from "../../src/ring/position.js";
import { isQuorum, majority, quorumSize } from "../../src/ring/quorum.js";

test.each([
  ["hello", 0x248bfa47],
  ["test", 0xba6bd213],
  ["Hello, world!", 0xc0363e43],
  ["The quick brown fox jumps over the lazy dog", 0x2e4ff723],
  ["\0\0\0\0", 0x2362f9de],
  ["\0", 0x514e28b7],
])("the hash of %j is MurmurHash3's reference value", (key, hash) => {
  expect(hashOf(positionOf(1, key))).toBe(hash);
});

test("a position gives back its table and key, and lies in its table's span alone", () => {
  const keys = fc.string({ unit: "binary", minLength: 1, maxLength: 200 });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 2 ** 32 - 3 }), keys, (table, key) => {
      const position = positionOf(table, key);
      expect([tableIdOf(position), keyAt({ options: {} }, position).key]).toEqual([table, key]);
      expect([-1, 0, 1].map((by) => contains(tableSpan(table + by), position))).toEqual([false, true, false]);
    }),
    { seed: 1 },
  );
});

test("a key's hash is that of its UTF-8, whatever its length and whichever key came before", () => {
  for (const character of ["a", "é", "顧", "🎸"]) {
    for (const count of [512, 1, 25, 24, 12, 13, 2]) {
      const bytes = Buffer.from(character.repeat(count));
      const hashes = [hashOf(positionOf(1, character.repeat(count))), hashBytes(bytes.toString("latin1"))];
      expect(hashes).toEqual([murmur.x86.hash32(bytes), murmur.x86.hash32(bytes)]);
    }
  }
  expect(hashBytes("é".repeat(7000))).toBe(murmur.x86.hash32(Buffer.alloc(7000, "é", "latin1")));
});

test("keys that cannot be stored are refused", () => {
  expect(() => positionOf(1, "")).toThrow(/empty/);
  expect(() => positionOf(1, "é".repeat(1025))).toThrow(/2050 bytes/);
  expect(() => positionOf(1, "顧".repeat(2048))).toThrow(/6144 bytes/);
  expect(() => positionOf(1, "顧".repeat(2049))).toThrow(/6147 bytes/);
  expect(() => positionOf(1, "\ud800")).toThrow(/surrogate/);
});

test("a quorum follows the real length of its list", () => {
  expect([1, 2, 3, 4, 5].map(majority)).toEqual([1, 2, 2, 3, 3]);
  expect([undefined, 1, 3].map((asked) => quorumSize(["a", "b"], asked))).toEqual([2, 1, 2]);
});

test("a moving range needs a quorum of both lists", () => {
  const range = { replicas: ["a", "b", "c"], next: ["a", "b", "d"] };
  const answers = ["ab", "ac", "ad", "acd", "aa"].map((peers) => isQuorum(range, undefined, [...peers]));
  expect(answers).toEqual([true, false, false, true, false]);
});
