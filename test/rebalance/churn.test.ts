import { expect, test } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { randomBelow } from "../../src/base/random.js";
import { at, FOUR, filled, holdersOf, missing, missOneEach, operatorOf, traffic } from "./stories.js";

/** Set CHURN_SEEDS=500 for a longer search. */
const SEEDS = Array.from({ length: Number(process.env.CHURN_SEEDS ?? 3) }, (_, seed) => seed);

test.each(SEEDS)("orders and faults at random moments lose nothing and come to rest (seed %i)", async (seed) => {
  const { sim, db, keys } = await filled(seed, FOUR, 100, 100);
  await db.createTable("rising", { strong: seed % 2 === 1 });
  const callers = await traffic(sim, { callers: 2, restMs: 100, table: "rising" });
  await missOneEach(sim, keys);
  const pick = <T>(items: T[]) => items[randomBelow(sim.random, items.length)];
  const serving = () => sim.running().filter((name) => sim.machine(name).peer?.member);
  const moment = () => sim.advance(2000 * sim.random() ** 4);
  const add = (settings = {}) => sim.add(`n${sim.machines.size}`, { join: serving().map(at), ...settings }).started;
  const operator = await operatorOf(sim);
  const steps = {
    join: () => sim.run(add()),
    leave: () => operator.leave(sim.id(pick(serving()))),
    replicas: async () =>
      (await sim.client("admin", serving())).alterTable(pick(["default", "rising"]), { replicas: pick([3, 4, 5]) }),
    limit: () => operator.limit(pick(["none", "20KiB/s"])),
    cancel: () => operator.cancel().finally(() => moment().then(operator.resume)),
    reset: async () => sim.network.reset(pick(serving())),
    async restart() {
      const name = pick(serving());
      sim.crash(name);
      await moment();
      await sim.run(sim.restart(name).started);
    },
    async replace() {
      // One loss at a time is what three copies are good for.
      await sim.poll(() => sim.map().members.every(({ state }) => state !== "removed"));
      const name = pick(serving());
      sim.crash(name);
      await sim.advance(2000);
      if (sim.map().members.some(({ id }) => id === sim.id(name))) await sim.run(add({ replace: sim.id(name) }));
    },
  };
  for (let step = 0; step < 12; step++) {
    await pick(Object.values(steps))().catch((error) => {
      if (!(error instanceof RingletError && ["invalid", "removed"].includes(error.code))) throw error;
    });
    await moment();
  }
  await sim.settle();
  await callers.expectFlawless();
  expect(await missing(await sim.client("last", serving()), keys)).toEqual([]);
  for (const key of keys) expect(sim.owners(key)).toEqual(expect.arrayContaining(holdersOf(sim, key)));
});
