import { type Sim, simulate } from "../../sim/cluster.js";
import { SimProcess } from "../../sim/scheduler.js";

export const FOUR = ["a", "b", "c", "d"];
export const ringOf = (sim: Sim, name = "t") => sim.map().tables.find((table) => table.name === name).ring;
export const upTo = (count: number) => Array.from({ length: count }, (_, i) => i);

/** A settled cluster with the table "t". `app` is for use while the simulation runs, and `db` runs it. */
export async function withTable(seed: number, options, peers = FOUR) {
  const sim = await simulate({ seed, peers });
  const db = await sim.client("operator");
  const table = await db.createTable("t", options);
  const app = (await sim.run(sim.connect("app", peers))).table("t");
  return { sim, db, table, app };
}

/** Makes `rate` requests a second until stopped, twenty at a time. */
export function steadily(sim: Sim, rate: number, request: (number: number) => Promise<unknown>) {
  const clock = new SimProcess(sim.scheduler, "callers");
  const failures: string[] = [];
  let made = 0;
  const tick = () => {
    for (let i = 0; i < 20; i++) request(made++).catch((error) => failures.push(error.message));
    clock.after(20_000 / rate, tick);
  };
  tick();
  return { failures, stop: () => clock.kill() };
}

/** Counts every request that each peer coordinates, apart from the sample that the cluster steers by. */
export async function ratesOver(sim: Sim, durationMs: number) {
  const counts = sim.running().map(() => 0);
  const meters = sim.running().map((name) => sim.parts(name).meter);
  for (const [at, meter] of meters.entries()) {
    meter.watch = (...args) => {
      counts[at]++;
      return Object.getPrototypeOf(meter).watch.apply(meter, args);
    };
  }
  await sim.advance(durationMs);
  return counts.map((count) => (count * 1000) / durationMs);
}

export async function listed(sim: Sim, listing) {
  const items = [];
  await sim.run(
    (async () => {
      for await (const item of listing) items.push(item);
    })(),
  );
  return items;
}
