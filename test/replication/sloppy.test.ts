import { expect, test } from "vitest";
import { hintsOn, recordOn, untilInStep } from "../repair/stories.js";
import { simulate } from "../sim/cluster.js";

const FIVE = ["a", "b", "c", "d", "e"];
const merge = (carts: string[][]) => [...new Set(carts.flat())].sort();

async function shop(seed: number) {
  const sim = await simulate({ seed, peers: FIVE });
  await sim.via("a").createTable("carts", { sloppy: true });
  await sim.settle();
  for (const name of FIVE) await sim.via(name).table("carts").get("warm-up");
  const carts = (name: string) => sim.via(name).table<string[]>("carts");
  const add = (name: string, key: string, item: string) =>
    carts(name).update(key, (cart = []) => [...cart, item], { merge });
  const owners = sim.owners("cart", "carts");
  return { sim, carts, add, owners, strangers: FIVE.filter((name) => !owners.includes(name)) };
}

test("a cart takes reads and updates on both sides of every partition, and ends with every item", async () => {
  const { sim, carts, add } = await shop(11);
  const items = ["first"];
  await add("a", "cart", "first");
  for (let split = 1; split < 16; split++) {
    const left = FIVE.filter((_, at) => split & (1 << at));
    sim.network.partition(
      left,
      FIVE.filter((name) => !left.includes(name)),
    );
    // At once in half of the cases, and once each side has given the other up in the rest.
    if (split % 2 === 0) await sim.advance(8000);
    for (const name of FIVE) {
      const item = `${name}-${split}`;
      items.push(item);
      await add(name, "cart", item);
      expect((await carts(name).get("cart", { merge }))?.value).toContain(item);
    }
    sim.network.heal();
    await sim.settle();
    await untilInStep(sim);
    expect(merge([(await carts("a").get("cart", { merge, r: 1 }))?.value ?? []])).toEqual([...items].sort());
  }
});

test("stand-ins alone cannot say that a key is absent, and an update goes on", async () => {
  const { sim, carts, add, owners, strangers } = await shop(12);
  await add("a", "cart", "figs");
  sim.network.partition(owners, strangers);
  await expect(carts(strangers[0]).get("cart")).rejects.toMatchObject({ code: "unavailable" });
  expect(await add(strangers[0], "cart", "pears")).toMatchObject({ value: ["pears"], sloppy: true });
  sim.network.heal();
  await untilInStep(sim);
  expect((await carts("a").get("cart", { merge }))?.value).toEqual(["figs", "pears"]);
});

test("a stand-in keeps its copy through a restart, whatever the hint limit, until a majority has it", async () => {
  const { sim, carts, owners, strangers } = await shop(13);
  const [standIn, other] = strangers;
  await sim.run(sim.restart(standIn, { hintLimitBytes: 0 }).started);
  for (const name of [...owners, other]) sim.crash(name);
  expect(await carts(standIn).put("cart", ["figs"])).toMatchObject({ sloppy: true });
  await sim.run(Promise.all([sim.restart(standIn).started, sim.restart(owners[0]).started]));
  await sim.advance(15_000);
  expect(hintsOn(sim, standIn).count).toBe(1);

  await sim.run(sim.restart(owners[1]).started);
  sim.machine(owners[1]).disk.full = true;
  await sim.advance(5000);
  expect(hintsOn(sim, standIn).count).toBe(1);
  sim.machine(owners[1]).disk.full = false;
  await sim.poll(() => hintsOn(sim, standIn).count === 0, 10_000);
  for (const name of owners.slice(0, 2)) expect(recordOn(sim, name, "cart", "carts")).toBeDefined();
});
