import fc from "fast-check";
import { expect, test } from "vitest";
import { seededRandom } from "../../src/base/random.js";
import { newcomersOf, rangesOf, votersOf } from "../../src/ring/cluster-map.js";
import { createTable } from "../../src/ring/map-edits.js";
import { leaveMember, removeMember } from "../../src/ring/member-edits.js";
import { beginPlan, isEmptyPlan, isSettled, plan, shares } from "../../src/ring/planner.js";
import { positionOf } from "../../src/ring/position.js";
import { weigh } from "../../src/ring/range-weight.js";
import { planResizing, resize } from "../../src/ring/resizing.js";
import {
  clusterOf,
  copied,
  fullest,
  join,
  leastByFlow,
  leastByShares,
  loads,
  peer,
  settle,
  zonesOf,
} from "./placement.js";
import { splitRanges } from "./single-edits.js";

/** Settles a change in one plan, and holds the result to the promises. */
function change(before, ordered) {
  const after = settle(ordered);
  expect(fullest(after)).toBeLessThanOrEqual(1.02);
  const moved = copied(before, after);
  if (moved > 1.05 * leastByShares(before, after) + 1e-9)
    expect(moved).toBeLessThanOrEqual(1.05 * leastByFlow(before, after));
  const { zones, length, perZone } = zonesOf(after, 3);
  const zoneOf = new Map(zones.flatMap((zone, at) => zone.map(({ id }) => [id, at])));
  const isSpread = (list) => list.every((a) => list.filter((b) => zoneOf.get(a) === zoneOf.get(b)).length <= perZone);
  const wrong = after.tables[0].ring.filter(({ replicas }) => new Set(replicas).size !== length || !isSpread(replicas));
  expect(wrong).toEqual([]);
  return after;
}

test.each([
  ["equal peers", 0, [1]],
  ["mixed weights", 0, [0.5, 1, 1, 2, 3]],
  ["mixed weights in three zones", 3, [0.5, 1, 1, 2, 3]],
])("%s stay balanced with little movement from 3 to 100 and back", (_, zones, weights) => {
  const random = seededRandom(1);
  const any = (items) => items[Math.floor(random() * items.length)];
  let made = 0;
  const fresh = () => peer(`p${++made}`, zones ? `z${made % zones}` : "", any(weights));
  let map = clusterOf(fresh(), fresh(), fresh());
  while (map.members.length < 100) {
    map = change(map, join(map, fresh()));
    if (map.members.length === 5) expect(rangesOf(map).length).toBeLessThan(60);
  }
  expect(rangesOf(map).length).toBeLessThan(2000);
  while (map.members.length > 3) map = change(map, leaveMember(map, any(map.members).id));
});

test("any joins, bursts and departures keep the promises", () => {
  const kind = fc.record({ zone: fc.nat(11), weight: fc.constantFrom(0.5, 1, 1, 2, 3) });
  const step = fc.oneof(fc.array(kind, { minLength: 1, maxLength: 4 }), fc.nat());
  fc.assert(
    fc.property(fc.nat(5), fc.array(step, { maxLength: 8, size: "max" }), (zones, steps) => {
      let made = 0;
      const fresh = ({ zone, weight }) => peer(`p${++made}`, zones ? `z${zone % zones}` : "", weight);
      let map = clusterOf(...[0, 1, 2].map((zone) => fresh({ zone, weight: 1 })));
      for (const step of steps) {
        if (Array.isArray(step)) map = change(map, join(map, ...step.map(fresh)));
        else if (map.members.length > 3) map = change(map, leaveMember(map, map.members[step % map.members.length].id));
      }
    }),
    { seed: 2, numRuns: Number(process.env.RUNS ?? 150) },
  );
});

test("three peers become a hundred in one plan", () => {
  const three = clusterOf("a", "b", "c");
  const map = change(three, join(three, ...Array.from({ length: 97 }, (_, at) => peer(at))));
  expect([...shares(map).values()].reduce((a, b) => a + b)).toBeCloseTo(1);
  const firsts = loads(map.tables[0], (range) => range.replicas.slice(0, 1));
  expect(Math.max(...firsts.values()) * 100).toBeLessThan(1.25);
});

test("the ring stops growing under churn", () => {
  let map = clusterOf(..."abcdefgh");
  const sizes = [];
  for (let turn = 0; turn < 600; turn++) {
    map = settle(join(map, peer(turn)));
    map = settle(leaveMember(map, map.members[(turn * 7) % 9].id));
    sizes.push(rangesOf(map).length);
  }
  expect(sizes[599]).toBeLessThan(200);
  expect(sizes[599]).toBeLessThan(sizes[299] * 1.1);
});

test("lists grow with a small cluster, and first places are spread", () => {
  expect(rangesOf(clusterOf("a", "b")).every(({ replicas }) => replicas.length === 2)).toBe(true);
  const firsts = loads(clusterOf(..."abcde").tables[0], (range) => range.replicas.slice(0, 1));
  expect(Math.max(...firsts.values()) * 5).toBeLessThan(1.15);
});

test("a peer that is left out gets nothing and holds up nobody", () => {
  const joined = join(clusterOf(..."abcd"), peer("e"), peer("dead"));
  const map = settle(joined, 1, new Set(["dead"]));
  expect(votersOf(map)).toEqual([..."abcde"]);
  expect(isSettled(map)).toBe(false);
  const { moves } = plan(removeMember(map, "a"), new Set(["dead", "b"]));
  expect(moves.length).toBeGreaterThan(0);
  expect(moves.filter(({ from, to }) => from.includes("b") !== to.includes("b") || to.includes("dead"))).toEqual([]);
});

test("a joiner begins while other moves are under way, and disturbs none", () => {
  const first = join(clusterOf(..."abcdefgh"), peer("x"));
  const second = join(beginPlan(first, plan(first)), peer("y"));
  const both = beginPlan(second, plan(second));
  expect(rangesOf(both)).toEqual(expect.arrayContaining(rangesOf(second).filter(({ next }) => next)));
  expect(new Set(rangesOf(both).flatMap(newcomersOf))).toEqual(new Set(["x", "y"]));
  expect(fullest(settle(both, 2))).toBeLessThanOrEqual(1.02);
});

test("a plan says whether it is needed, and is refused when stale", () => {
  const map = join(clusterOf(..."abc"), peer("d"));
  expect(plan(map).needed).toBe(true);
  expect(() => beginPlan(join(map, peer("e")), plan(map))).toThrow(/plan" again/);
  const lopsided = settle(createTable(map, "t", {}), 1, new Set(["d"]));
  const evening = plan({ ...lopsided, members: lopsided.members.map((member) => ({ ...member, state: "active" })) });
  expect([isEmptyPlan(evening), evening.needed]).toEqual([false, false]);
});

test("fixed ranges move whole, and per-peer ones are split for a newcomer", () => {
  let map = createTable(clusterOf(..."abc"), "fixed", { partitioning: "fixed", ranges: 60 });
  map = settle(join(createTable(map, "each", { partitioning: "per-peer", ranges: 8 }), peer("d"), peer("e")));
  const [, fixed, each] = map.tables;
  expect([fixed.ring.length, each.ring.length]).toEqual([60, 40]);
  expect(fullest(map, fixed)).toBeCloseTo(1);
  expect(fullest(map, each)).toBeLessThan(1.05);
});

test("a joiner with nothing to take becomes a voter", () => {
  const three = createTable(clusterOf(..."abc"), "one", { partitioning: "fixed", ranges: 1 });
  const map = join({ ...three, tables: three.tables.slice(1) }, peer("d"));
  expect(plan(map)).toMatchObject({ moves: [], admitted: ["d"], needed: true });
  expect(isSettled(settle(map))).toBe(true);
});

test("ranges split as a table grows and merge as it empties, and the planner does not fight either", () => {
  const start = createTable(clusterOf(..."abcde"), "t", { splitAt: ["m"] });
  const rest = (from, tableBytes) => {
    let map = from;
    for (let round = 0; round < 10; round++) {
      const resized = resize(
        map,
        planResizing(map, (range) => ({ bytes: weigh(range) * tableBytes })),
      );
      if (!resized) return map;
      expect(plan(resized).splits).toEqual([]);
      map = settle(resized);
      expect(shares(map)).toEqual(shares(start));
    }
    throw new Error("Resizing did not come to rest");
  };
  const grown = rest(start, 2 ** 36);
  expect(Math.max(...rangesOf(grown).map(weigh))).toBe(2 ** -8);
  const emptied = rest(splitRanges(grown, [positionOf(1, "k"), `${positionOf(1, "k")}x`]), 0);
  expect(rangesOf(emptied).length).toBeLessThanOrEqual(rangesOf(start).length);
  expect(rangesOf(emptied).map(({ start }) => start)).toContain(positionOf(start.tables[1].id, "m"));
});

test.each([
  ["110000", []],
  ["230134203200", []],
  ["13323201", [3, 2, 3, 0.5, 1, 3, 0.5, 1]],
])("joins into the uneven zones %s move little", (zones, weights) => {
  const peers = [...zones].map((zone, at) => peer(`p${at + 1}`, `z${zone}`, weights[at]));
  peers.slice(3).reduce((map, joiner) => change(map, join(map, joiner)), clusterOf(...peers.slice(0, 3)));
});
