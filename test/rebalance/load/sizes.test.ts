import { expect, test } from "vitest";
import { tableNamed } from "../../../src/ring/cluster-map.js";
import { tableSpan } from "../../../src/ring/position.js";
import { listed, ratesOver, ringOf, steadily, upTo, withTable } from "./stories.js";

const VALUE = "x".repeat(16_000);
const keyOf = (i) => `k${10_000 + i}`;

function fullest(sim) {
  const span = tableSpan(tableNamed(sim.map(), "t").id);
  const held = sim.running().map((name) => sim.parts(name).store.totals(span).bytes);
  return (Math.max(...held) * held.length) / held.reduce((a, b) => a + b);
}

async function expectRest(sim) {
  await sim.advance(90_000);
  const { epoch } = sim.map();
  await sim.advance(30_000);
  expect(sim.map().epoch).toBe(epoch);
}

test("an ordered table starts as its splitAt ranges, dealt evenly", async () => {
  const { sim, db } = await withTable(1, { ordered: true, replicas: 1, splitAt: ["g", "n", "t"] });
  await db.createTable("plain", { ordered: true });
  await expectRest(sim);
  expect(
    ringOf(sim)
      .map(({ replicas }) => sim.nameOf(replicas[0]))
      .sort(),
  ).toEqual(sim.running());
  expect(ringOf(sim, "plain")).toHaveLength(1);
});

test.each([1, 3])(
  "an ordered table with %i copies spreads by size, also to a joiner, and merges as it empties",
  async (replicas) => {
    const { sim, table, app } = await withTable(2, { ordered: true, replicas, splitSize: "64MiB" });
    const keys = upTo(2000).map(keyOf);
    await table.putMany(keys.map((key) => [key, VALUE]));
    await expectRest(sim);
    expect(fullest(sim)).toBeLessThan(1.08);
    await sim.run(sim.add("e").started);
    await expectRest(sim);
    expect(fullest(sim)).toBeLessThan(1.08);
    await table.putMany(keys.map((key) => [key, ""]));
    await expectRest(sim);
    expect(ringOf(sim).length).toBeLessThanOrEqual(4);
    expect((await listed(sim, app.scan())).map(({ key }) => key)).toEqual(keys);
  },
  60_000,
);

test("a tenant that holds most of a hashed table spreads by size", async () => {
  const { sim, table, app } = await withTable(3, { sort: "number", replicas: 1, splitSize: "32MiB" });
  await table.putMany(upTo(2000).map((i) => [[i < 1500 ? "big" : keyOf(i), i], VALUE]));
  await expectRest(sim);
  expect(fullest(sim)).toBeLessThan(1.08);
  expect((await listed(sim, app.query("big"))).map(({ sort }) => sort)).toEqual(upTo(1500));
}, 60_000);

test("balancing by size and by load come to rest together", async () => {
  const { sim, table, app } = await withTable(4, { ordered: true, replicas: 1, splitSize: "64MiB" });
  await table.putMany(upTo(2000).map((i) => [keyOf(i), VALUE]));
  await sim.advance(90_000);
  // The busy keys lie among a twentieth of the data, and are absent so that no values travel.
  steadily(sim, 400, (number) => app.get(`${keyOf(700 + ((number * 37) % 100))}+`));
  await expectRest(sim);
  expect(Math.max(...(await ratesOver(sim, 5000)))).toBeLessThan(120);
  expect(fullest(sim)).toBeLessThan(1.08);
});

test("an ordered global index spreads by size too", async () => {
  const { sim, table } = await withTable(5, { replicas: 1 });
  await table.createIndex("tags", { global: "ordered" });
  await table.putMany(upTo(200).map((i) => [keyOf(i), { tags: upTo(60).map((tag) => `${tag} ${i}`.padEnd(120)) }]));
  await expectRest(sim);
  expect(new Set(ringOf(sim, "t/tags").map(({ replicas }) => replicas[0])).size).toBeGreaterThan(1);
});
