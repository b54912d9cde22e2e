import { expect, test } from "vitest";
import { seededRandom } from "../../src/base/random.js";
import type { ClusterMap } from "../../src/ring/cluster-map.js";
import { withRingsAsBytes } from "../../src/ring/known-rings.js";
import { clusterMapSchema } from "../../src/ring/map-schema.js";
import { plan } from "../../src/ring/planner.js";
import { positionAtHash, tableSpan } from "../../src/ring/position.js";
import { readRing, writeRing } from "../../src/ring/ring-format.js";
import { optionsFor } from "../../src/ring/table-request.js";
import { pack, unpack } from "../../src/transport/call.js";

const IDS = ["a", "b", "c", "é"];

function ringOf(id: number, random = seededRandom(1)) {
  const maybe = (fields) => (random() < 0.3 ? fields : {});
  const starts = Array.from({ length: 32 }, (_, at) => positionAtHash(id, at * 2 ** 27));
  return starts.map((start, at) => ({
    ...{ start, end: starts[at + 1] ?? tableSpan(id).end, generation: id, replicas: ["a", "b"], former: [], mark: 0 },
    ...maybe({ next: ["c", "a"] }),
    ...maybe({ former: ["é"] }),
    ...maybe({ mark: 2 ** 50 }),
    ...maybe({ purged: { time: 5, expiredBy: 0 } }),
    ...maybe({ bytes: at % 2 }),
    ...maybe({ hot: true }),
  }));
}

function mapOf(rings, level = 2): ClusterMap {
  return {
    ...{ cluster: "c", epoch: 999, level, removed: [], changes: [] },
    members: IDS.map((id) => ({ id, address: id, zone: "", weight: 1, state: "active" })),
    tables: rings.map((ring) => ({
      id: ring[0].generation,
      name: ring[0].start,
      options: optionsFor({}),
      ring,
      indexes: [],
    })),
    rebalance: { mode: "auto", paused: false, limit: 0 },
  };
}

const sent = (map: ClusterMap) => unpack(clusterMapSchema, pack(withRingsAsBytes(map)));

test("every field of a range comes back from its bytes", () => {
  expect(readRing(writeRing(ringOf(1)))).toStrictEqual(ringOf(1));
});

test("a map arrives as it was, and shares its unchanged rings with the one before", () => {
  const first = sent(mapOf([ringOf(1), ringOf(2)]));
  const changed = mapOf([ringOf(1), ringOf(2, seededRandom(2))]);
  const second = sent(changed);
  expect(second).toEqual(changed);
  expect(second.tables[0].ring).toBe(first.tables[0].ring);
});

test("while a peer of release 0.1.0 may be a member, rings stay plain", () => {
  const map = mapOf([ringOf(1)], 1);
  expect(withRingsAsBytes(map)).toBe(map);
});

test.each([
  [{ replicas: ["a", "a"] }, /twice/],
  [{ replicas: [] }, /empty/],
  [{ former: ["stranger"] }, /not a member/],
  [{ generation: 0.5 }, /generation/],
  [{ mark: Number.NaN }, /mark/],
  [{ end: "" }, /sorted/],
])("bytes are held to the same rules as plain ranges: %o", (flaw, message) => {
  const ring = ringOf(1).map((range, at) => (at === 3 ? { ...range, ...flaw } : range));
  for (const level of [1, 2, 2]) expect(() => sent(mapOf([ring], level))).toThrow(message);
});

test("tables of one shape get the plans that each would get alone", () => {
  const atRest = (id: number) => ringOf(id, () => 1);
  const rings = () => [atRest(1), ringOf(2), atRest(255), ringOf(256), ringOf(300, seededRandom(2))];
  const together = plan(mapOf(rings()));
  const alone = rings().map((ring) => plan(mapOf([ring])));
  expect(together.moves.length).toBeGreaterThan(0);
  expect(together.moves).toEqual(alone.flatMap(({ moves }) => moves));
  expect(together.splits).toEqual(alone.flatMap(({ splits }) => splits));
});
