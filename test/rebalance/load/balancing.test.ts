import { expect, test } from "vitest";
import { seededRandom } from "../../../src/base/random.js";
import { REBALANCE_MS } from "../../../src/base/timings.js";
import { contains } from "../../../src/ring/position.js";
import { weigh } from "../../../src/ring/range-weight.js";
import { listed, ratesOver, ringOf, steadily, upTo, withTable } from "./stories.js";

const ITEMS = 300;
const SEEDS = upTo(Number(process.env.HOT_SEEDS ?? 3));

/** 480, 160 and 160 requests a second, a tenth of them writes. The tenants' names, and so their peers, go by seed. */
async function threeTenants(seed, options = {}) {
  const world = await withTable(seed, { replicas: 1, sort: "number", ...options });
  const { sim, table, app } = world;
  const [big, ...small] = ["big", "second", "third"].map((name) => `${name}${seed}`);
  await table.putMany([big, ...small].flatMap((tenant) => upTo(ITEMS).map((i) => [[tenant, i], i])));
  await sim.advance(21_000);
  const random = seededRandom(seed);
  const turns = [big, small[0], big, small[1], big];
  const callers = steadily(sim, 800, (number) => {
    const i = Math.floor(random() * ITEMS);
    return random() < 0.1 ? app.put([turns[number % 5], i], i) : app.get([turns[number % 5], i]);
  });
  return { ...world, big, callers };
}

test.each([...SEEDS.map((seed) => [seed, {}]), [50, { strong: true }], [51, { ordered: true }]])(
  "within a minute no peer takes more than 240 of three tenants' 800 requests a second: seed %i %j",
  async (seed, options) => {
    const { sim, app, big, callers } = await threeTenants(seed, options);
    await sim.advance(40_000);
    const { epoch } = sim.map();
    const rates = await ratesOver(sim, 20_000);
    if (process.env.HOT_SEEDS) console.log(seed, rates.join(" "));
    expect(Math.max(...rates)).toBeLessThanOrEqual(240);
    expect(rates.reduce((a, b) => a + b)).toBeGreaterThan(795);
    expect(sim.map().epoch).toBe(epoch);
    expect((await listed(sim, app.query(big))).map(({ value }) => value)).toEqual(upTo(ITEMS));
    expect(callers.failures).toEqual([]);
  },
  60_000,
);

test("in manual mode load balancing waits in the plan, and once the load has gone its ranges merge again", async () => {
  const { sim, db, big, callers } = await threeTenants(7);
  const operator = (await sim.run(sim.connect("human", sim.running()))).cluster;
  await sim.run(operator.mode("manual"));
  const before = ringOf(sim);
  await sim.advance(25_000);
  expect(ringOf(sim)).toEqual(before);
  const [spot] = (await db.hot()).spots;
  expect(spot).toMatchObject({ kind: "tenant", key: big, remedy: "split", advice: expect.stringMatching(/plan/) });
  expect(Math.abs(spot.sort - ITEMS / 2)).toBeLessThan(20);

  const plan = await sim.run(operator.plan());
  expect(plan).toMatchObject({ due: true, relieves: true, waitsFor: "manual" });
  expect(Math.max(...plan.peers.map(({ load }) => load.now))).toBeGreaterThan(0.55);
  expect(Math.max(...plan.peers.map(({ load }) => load.after))).toBeLessThan(0.28);
  await sim.run(operator.apply(plan.epoch));
  await sim.settle();
  expect(Math.max(...(await ratesOver(sim, 5000)))).toBeLessThanOrEqual(240);
  expect((await db.hot()).spots[0]).toMatchObject({ key: big, remedy: "none" });

  callers.stop();
  await sim.run(operator.mode("auto"));
  await sim.advance(REBALANCE_MS.cooling + 90_000);
  expect(ringOf(sim).filter((range) => range.hot || weigh(range) === 0)).toEqual([]);
  // A small tenant that shares the big one's peer may have been split too. Only pieces on different peers may stay.
  const ring = ringOf(sim);
  const added = ring.filter(({ start }) => !before.some((range) => range.start === start));
  for (const range of added) expect(range.replicas).not.toEqual(ring[ring.indexOf(range) - 1].replicas);
  for (const old of before) expect(added.filter(({ start }) => contains(old, start)).length).toBeLessThanOrEqual(3);
}, 60_000);

test("a split by hand moves the upper half away and stays, and a joiner still gets its share", async () => {
  const { sim, db, table, app } = await withTable(8, { replicas: 1, sort: "number" });
  await table.putMany(upTo(50).map((i) => [["shop", i], i]));
  await db.split(["shop", 20], "t");
  await sim.advance(30_000);
  const ownerAt = async (sort) => (await db.where(["shop", sort], "t")).replicas[0].id;
  expect(await ownerAt(19)).not.toBe(await ownerAt(20));
  const { epoch } = sim.map();
  await db.split(["shop", 20], "t");
  expect(sim.map().epoch).toBe(epoch);
  expect((await listed(sim, app.query("shop"))).map(({ value }) => value)).toEqual(upTo(50));
  await db.createTable("rigid", { partitioning: "fixed" });
  await expect(db.split("k", "rigid")).rejects.toThrow(/only a dynamic table/);
  await expect(db.split(["shop", "x"], "t")).rejects.toThrow(/is a number/);

  const alone = await withTable(9, { replicas: 1 }, ["a"]);
  await alone.db.split("k", "t");
  await alone.sim.run(alone.sim.add("b").started);
  await alone.sim.settle();
  const given = ringOf(alone.sim).filter(({ replicas }) => replicas[0] === alone.sim.id("b"));
  expect(given.reduce((sum, range) => sum + weigh(range), 0)).toBeCloseTo(0.5, 1);
});
