import { expect, test } from "vitest";
import { tableSpan } from "../../src/ring/position.js";
import { delivered, PATIENT, shopOn } from "./stories.js";

const CASES = [
  { global: undefined, strong: false, items: 50, fillers: 0 },
  { global: undefined, strong: true, items: 50, fillers: 0 },
  { global: undefined, strong: false, items: 600, fillers: 0 },
  { global: undefined, strong: false, items: 50, fillers: 3000 },
  { global: "ordered", strong: false, items: 50, fillers: 0 },
  { global: "ordered", strong: true, items: 50, fillers: 0 },
  { global: "ordered", strong: false, items: 300, fillers: 0 },
];

test.each(CASES)(
  "an item that matches throughout is found once, in order, while it is rewritten: %j",
  async (shape) => {
    const { global, strong, items, fillers } = shape;
    const { sim, shop } = await shopOn({ peers: ["a", "b", "c", "d"] }, { strong }, PATIENT);
    const all = Array.from({ length: items }, (_, at) => `key${at}`);
    const draw = () => ({ n: Math.floor(sim.random() * 1e6), m: 1 });
    await sim.run(shop.createIndex("n", { type: "number", global }));
    await sim.run(shop.putMany(all.map((key) => [key, draw()])));
    // Entries between the bounds that the second condition rules out, and more that make its own index the dearer one.
    const filler = (_, at) => [`filler${at}`, at % 3 ? { m: 1 } : { ...draw(), m: 0 }];
    if (fillers) await sim.run(shop.createIndex("m", { type: "number" }));
    await sim.run(shop.putMany(Array.from({ length: fillers * 3 }, filler)));
    await delivered(sim);

    let isOver = false;
    const rewrite = async (key) => {
      while (!isOver) {
        await shop.put(key, draw());
        await new Promise((resolve) => sim.scheduler.after(8 * sim.random(), resolve));
      }
    };
    const writers = Promise.all(all.slice(0, 10).map(rewrite));
    const where = { n: { gte: 0 }, ...(fillers && { m: 1 }) };
    for (let round = 0; round < (global ? 60 : 12); round++) {
      const limit = round % 2 ? items : undefined;
      const found = await sim.run(shop.find(where, { limit }).toArray());
      expect(found.map(({ key }) => key).sort()).toEqual(all.toSorted());
      const numbers = found.map(({ value }) => value.n);
      expect(numbers).toEqual(numbers.toSorted((a, b) => a - b));
    }
    isOver = true;
    await sim.run(writers);
    if (!global) return;
    await delivered(sim);
    await sim.advance(1000);
    const entries = tableSpan(sim.map().tables.find(({ indexOf }) => indexOf).id);
    expect(sim.running().reduce((sum, name) => sum + sim.parts(name).store.summarize(entries).live, 0)).toBe(3 * items);
  },
);
