import { expect, test } from "vitest";
import { MAX_SURVEYED_RANGES } from "../../src/rebalance/progress.js";
import { tableSpan } from "../../src/ring/position.js";
import { simulate } from "../sim/cluster.js";
import { keysOf, moving, operatorOf, THREE } from "./stories.js";

test("a peer joins a cluster of many small tables in a few epochs, and progress counts the bytes of them all", async () => {
  const sim = await simulate({ seed: 1, peers: THREE });
  const db = await sim.run(sim.connect("app", THREE));
  const operator = await operatorOf(sim);
  const names = Array.from({ length: 60 }, (_, at) => `table${at}`);
  const items = keysOf(30).map((key): [string, string] => [key, key]);
  for (const [at, name] of names.entries()) {
    await sim.run(db.createTable(name, { strong: at % 2 === 1 }).then((table) => table.putMany(items)));
  }
  await operator.mode("manual");
  await operator.limit(1);
  await sim.run(sim.add("d").started);
  await sim.advance(2000);
  const planned = await operator.plan();
  await operator.apply(planned.epoch);
  expect(moving(sim).length).toBeGreaterThan(MAX_SURVEYED_RANGES + 100);
  const { totalBytes, ranges } = (await operator.progress()).peers.find(({ id }) => id === sim.id("d"));
  expect(ranges).toBeGreaterThan(MAX_SURVEYED_RANGES + 100);
  expect(totalBytes / planned.bytes).toBeCloseTo(1, 1);

  const { epoch } = sim.map();
  await operator.limit(0);
  await operator.mode("auto");
  await sim.settle();
  expect(sim.map().epoch - epoch).toBeLessThan(25);
  for (const { id, name } of sim.map().tables.filter(({ name }) => names.includes(name))) {
    const found = await sim.run(db.table(name).getMany(keysOf(30)));
    expect(found.map((item) => item?.value)).toEqual(keysOf(30));
    const copies = sim.running().map((peer) => sim.parts(peer).store.totals(tableSpan(id)).count);
    expect(copies.reduce((sum, count) => sum + count)).toBe(3 * items.length);
  }
});
