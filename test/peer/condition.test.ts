import { expect, test } from "vitest";
import { formatShare } from "../../src/base/units.js";
import { peerMetrics } from "../../src/peer/metrics.js";
import { unavailableTables } from "../../src/peer/outage.js";
import { statusCall, statusSchema, whyNotHealthy } from "../../src/protocol/status.js";
import { availabilityOf } from "../../src/ring/availability.js";
import { positionAtHash } from "../../src/ring/position.js";
import { packed } from "../../src/transport/call.js";
import { simulate } from "../sim/cluster.js";

const KEYS = Array.from({ length: 400 }, (_, at) => `key-${at}`);

/** Every condition that status gives on the way to `healthy`. */
async function conditionsUntilHealthy(sim) {
  const seen = new Map();
  for (;;) {
    const status = await sim.via("a").status();
    seen.set(status.condition, status);
    if (status.healthy) return seen;
    await sim.advance(10);
  }
}

async function healthy(seed, ...peers) {
  const sim = await simulate({ seed, peers });
  await conditionsUntilHealthy(sim);
  return sim;
}

async function gaugeOf(sim) {
  const metrics = await sim.run(peerMetrics(sim.machine("a").peer.member));
  const { values } = metrics.find(({ name }) => name === "ringlet_unavailable_keys_ratio");
  return Object.fromEntries(values.map(({ labels, value }) => [labels.table, value]));
}

test("with three of five dead, status and the metric give the share of keys that really fail", async () => {
  const sim = await healthy(1, "a", "b", "c", "d", "e");
  await sim.via("a").createTable("names", { ordered: true, splitAt: ["f", "m", "t"] });
  await conditionsUntilHealthy(sim);
  sim.crash("c");
  await sim.advance(5000);
  expect(await sim.via("a").status()).toMatchObject({ condition: "degraded", unavailable: [] });
  expect(await gaugeOf(sim)).toEqual({ default: 0, names: 0 });

  for (const name of ["d", "e"]) sim.crash(name);
  await sim.advance(10_000);
  const { condition, unavailable, problems } = await sim.via("a").status();
  const shares = Object.fromEntries(unavailable.map(({ table, share }) => [table, share]));
  const lacksQuorum = (key, table) => sim.owners(key, table).filter((name) => name < "c").length < 2;
  expect(condition).toBe("outage");
  expect(shares.default).toBeCloseTo(KEYS.filter((key) => lacksQuorum(key)).length / KEYS.length, 1);
  expect(shares.names).toBe(["a", "g", "n", "u"].filter((key) => lacksQuorum(key, "names")).length / 4);
  expect(problems[0]).toContain(`${formatShare(shares.default)} of the keys of table "default"`);
  expect(await gaugeOf(sim)).toEqual(shares);
});

test("damage that overlaps on two replicas makes only those keys unavailable", async () => {
  const sim = await healthy(2, "a", "b", "c");
  const [a, b, c] = ["a", "b", "c"].map((name) => sim.id(name));
  const at = (part) => positionAtHash(sim.map().tables[0].id, Math.floor(part * 2 ** 32));
  const lost = new Map([
    [b, [{ start: at(0.1), end: at(0.3) }]],
    [c, [{ start: at(0.29), end: at(0.6) }]],
  ]);
  const availability = availabilityOf(sim.map(), new Map([a, b, c].map((id) => [id, []])), lost);
  expect(unavailableTables(sim.map(), availability)).toEqual([{ table: "default", share: 0.01 }]);
});

test.each([1, 2, 3])("a join and an index build are work under way, and never a problem (seed %i)", async (seed) => {
  const sim = await healthy(seed, "a", "b", "c");
  await sim.run((await sim.client("app")).putMany(KEYS.map((key) => [key, { colour: key }])));
  await sim.run(sim.add("d").started);
  const building = (await sim.client("builder")).table("default").createIndex("colour");
  const seen = await conditionsUntilHealthy(sim);
  expect(seen.get("degraded")?.problems).toBeUndefined();
  expect([...seen.keys()]).toEqual(["busy", "healthy"]);
  expect(seen.get("busy")).toMatchObject({
    healthy: false,
    problems: [],
    underWay: expect.arrayContaining([expect.any(String)]),
  });
  await sim.run(building);
});

test("a share is never rounded to none or to all", () => {
  expect([0, 0.0001, 0.694, 0.999, 1].map(formatShare)).toEqual(["0%", "under 1%", "69%", "99%", "100%"]);
});

test("the peers remember five minutes of their rate and p99, and then forget them", async () => {
  const sim = await healthy(3, "a", "b", "c");
  const db = await sim.client("app");
  await sim.run(db.putMany(KEYS.map((key) => [key, "value"])));
  await sim.run(db.getMany(KEYS));
  await sim.advance(60_000);
  const { slotSeconds, slots } = (await sim.via("b").hot()).traffic;
  const requests = slots.reduce((sum, { rate }) => sum + rate * slotSeconds, 0);
  expect(slots.length * slotSeconds).toBe(300);
  expect(Math.abs(requests - 2 * KEYS.length)).toBeLessThan(80);
  expect(slots.slice(-10)).toEqual(Array(10).fill({ rate: 0 }));
  expect(slots.find(({ rate }) => rate > 0).p99Ms).toBeGreaterThan(0);
  await sim.advance(250_000);
  expect((await sim.via("b").hot()).traffic.slots.filter(({ rate }) => rate > 0)).toEqual([]);
});

test("a certificate that will expire is a problem, and does not hold up a wait for healthy", async () => {
  const sim = await healthy(4, "a");
  sim.machine("a").peer.member.securityProblems = () => ["has a certificate that expires soon"];
  const status = await sim.via("a").status();
  expect(status).toMatchObject({ condition: "degraded", healthy: true });
  expect(status.problems).toEqual(["a:7100 has a certificate that expires soon"]);
  expect(whyNotHealthy(status)).toEqual([]);
});

test("a client of release 0.1.0, which knows no underWay, still finds routine work among the problems", async () => {
  const sim = await healthy(3, "a", "b", "c");
  const db = await sim.client("operator");
  await db.table("default").createIndex("n", { wait: false });
  const ask = (call) => db.origin.ask(call, undefined);
  const [old, current] = await sim.run(
    Promise.all([{ ...statusCall, reply: packed(statusSchema) }, statusCall].map(ask)),
  );
  expect(current).toMatchObject({ healthy: false, problems: [], underWay: [expect.stringContaining("being built")] });
  expect(old.problems).toEqual(current.underWay);
});
