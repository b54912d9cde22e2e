// The pure decisions, on samples that are made here.
import { expect, test } from "vitest";
import { seededRandom } from "../../../src/base/random.js";
import { RequestSample } from "../../../src/forwarding/request-sample.js";
import { heatOf } from "../../../src/rebalance/heat.js";
import { reportHot } from "../../../src/rebalance/hot-spots.js";
import { planLoadBalancing, warmRanges } from "../../../src/rebalance/load-balancing.js";
import { tableNamed } from "../../../src/ring/cluster-map.js";
import { positionIn } from "../../../src/ring/keys.js";
import { createTable } from "../../../src/ring/map-edits.js";
import { beginPlan } from "../../../src/ring/planner.js";
import { clusterOf, fullest, peer, settle } from "../../ring/placement.js";
import { upTo } from "./stories.js";

const DRAWS = 4000;
const random = seededRandom(1);
const below = (bound) => Math.floor(random() * bound);
const mapWith = (options, peers = [..."abcd"]) => createTable(clusterOf(...peers), "t", { replicas: 1, ...options });

function hitsOn(map, rate, keyAt) {
  const table = tableNamed(map, "t");
  return upTo(DRAWS).map((i) => ({
    position: positionIn(table, keyAt(i)),
    rate: rate / DRAWS,
    isLate: i >= DRAWS / 2,
  }));
}

const spotsOf = (map, hits) => reportHot(map, { hits, seconds: 20, isComplete: true }).spots;
const worst = (map, hits) => Math.max(...[...heatOf(map, hits).peers.values()].map(({ load, fair }) => load / fair));

/** Balances by load and by data in turn, on a fresh sample each time, and counts the plans. */
function balanceLoad(start, sample) {
  let [map, plans] = [start, 0];
  for (let look = 0; look < 15; look++) {
    const byLoad = planLoadBalancing(map, sample(map));
    if (!byLoad) continue;
    map = settle(beginPlan(map, byLoad), 2);
    plans++;
  }
  return { map, plans };
}

test.each([
  ["equal peers", [..."abcd"], 1],
  ["many peers", upTo(40).map((i) => `p${i}`), 1],
  ["uneven zones and weights", upTo(9).map((i) => peer(i, `z${Math.min(i, 3)}`, 1 + (i % 3))), 3],
])("even load moves nothing and shows no hot spot: %s", (_, peers, replicas) => {
  const map = mapWith({ replicas }, peers);
  const sample = () => hitsOn(map, 50_000, () => `k${below(1e6)}`);
  expect(balanceLoad(map, sample).plans).toBe(0);
  expect(spotsOf(map, sample())).toEqual([]);
});

test("ordinary traffic keeps no range marked as hot", () => {
  const map = mapWith({});
  const warmWith = (keyAt) => warmRanges(map, hitsOn(map, 5000, keyAt));
  expect(warmWith(() => `k${below(1e6)}`)).toEqual([]);
  expect(warmWith((i) => (i % 5 ? `k${below(1e6)}` : "star"))).toHaveLength(1);
});

test("a nearly idle cluster, and a burst that is over, are left alone", () => {
  const map = mapWith({ sort: "number" });
  const tenant = (rate) => hitsOn(map, rate, () => ["big", below(500)]);
  expect(planLoadBalancing(map, tenant(800))).toBeDefined();
  expect(planLoadBalancing(map, tenant(60))).toBeUndefined();
  expect(planLoadBalancing(map, tenant(800).slice(0, DRAWS / 2))).toBeUndefined();
});

test("a hot item is named with its limit, and is not passed from peer to peer", () => {
  const start = mapWith({});
  const sample = (map) => hitsOn(map, 2000, (i) => (i % 2 ? "star" : `k${below(1e6)}`));
  expect(spotsOf(start, sample(start))).toMatchObject([
    { kind: "item", key: "star", rate: expect.closeTo(1000), advice: expect.stringMatching(/No ring divides/) },
  ]);
  expect(balanceLoad(start, sample).plans).toBe(0);
});

test.each([
  [{ sort: "number" }, (i) => ["log", i], { kind: "tenant", key: "log", remedy: "spread" }],
  [{ ordered: true }, (i) => `at${10_000 + i}`, { kind: "range", remedy: "change-keys" }],
])("appends are not chased with splits: %j", (options, keyAt, spot) => {
  const map = mapWith(options);
  expect(planLoadBalancing(map, hitsOn(map, 800, keyAt))).toBeUndefined();
  expect(spotsOf(map, hitsOn(map, 800, keyAt))).toMatchObject([spot]);
});

test("a hot range of an ordered table is told from a tenant, and divides", () => {
  const start = mapWith({ ordered: true, splitAt: ["g", "n", "t"] });
  const sample = (map) => hitsOn(map, 800, () => `h${below(1000)}`);
  expect(spotsOf(start, sample(start))).toMatchObject([{ kind: "range", remedy: "split" }]);
  const { map, plans } = balanceLoad(start, sample);
  expect(plans).toBeLessThanOrEqual(2);
  expect(worst(map, sample(map))).toBeLessThan(1.15);
});

test.each([
  [{}, 6],
  [{ replicas: 3 }, 8],
  [{ replicas: 3, strong: true }, 3],
])("a hot tenant among many is spread out, and the data stays even: %j on %i peers", (options, count) => {
  const start = mapWith({ sort: "number", ...options }, upTo(count).map(String));
  const sample = (map) => hitsOn(map, 5000, (i) => [i % 2 ? "big" : `k${below(1e6)}`, below(1000)]);
  expect(worst(start, sample(start))).toBeGreaterThan(1.2);
  const { map, plans } = balanceLoad(start, sample);
  expect(plans).toBeLessThanOrEqual(3);
  expect(worst(map, sample(map))).toBeLessThan(1.17);
  expect(fullest(map, tableNamed(map, "t"))).toBeLessThanOrEqual(1.02);
});

test("the sample stays small at any rate, and sees every step of a caller's loop", () => {
  let now = 0;
  const sample = new RequestSample({ elapsed: () => now }, seededRandom(2));
  const steps = upTo(16).map(String);
  for (let i = 0; i < 4096 * 1000; i++) {
    now += 1000 / 65_536;
    sample.note(steps[i % 16]);
  }
  const draws = sample.draws(Infinity);
  expect(draws.length).toBeLessThan(7000);
  for (const step of steps) {
    const requests = draws.reduce((sum, draw) => sum + (draw.position === step ? draw.requests : 0), 0);
    expect(Math.abs(requests / 20 / 4096 - 1)).toBeLessThan(0.2);
  }
  now += 20_000;
  expect(sample.draws(Infinity)).toEqual([]);
});

test("a hot spot is spread out without putting two copies on one host", () => {
  const map = mapWith(
    { replicas: 3 },
    upTo(9).map((i) => ({ ...peer(i), address: `host-${i % 3}:${7100 + i}` })),
  );
  const sample = () => hitsOn(map, 20_000, (i) => (i % 2 ? `k${below(1e6)}` : `star${i % 6}`));
  const moves = planLoadBalancing(map, sample())?.moves ?? [];
  expect(moves).not.toEqual([]);
  for (const { to } of moves) expect(to.map((id) => Number(id) % 3).sort()).toEqual([0, 1, 2]);
});
