import { afterEach, expect, test, vi } from "vitest";
import { Write } from "../../src/client/session/quorum-operations.js";
import { EntryWrites } from "../../src/indexes/entry-writes.js";
import { pageCall } from "../../src/protocol/listings.js";
import { tableSpan } from "../../src/ring/position.js";
import { delivered, PATIENT, shopOn } from "../replication/listing/stories.js";
import { intercept } from "../sim/frames.js";
import { SimProcess } from "../sim/scheduler.js";

afterEach(() => void vi.restoreAllMocks());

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

test("a global index keeps an item's old entry until it has written the new one", async () => {
  const { sim, shop, keys } = await shopOn({});
  await sim.run(shop.createIndex("n", { type: "number", global: "ordered" }));
  await sim.run(shop.put("guitar", { n: 1 }));
  await delivered(sim);
  vi.spyOn(EntryWrites.prototype, "write").mockImplementation(async (entries) => entries);
  const { run } = Write.prototype;
  vi.spyOn(Write.prototype, "run").mockImplementation(function (restart) {
    return this.intent.content.kind === "binary"
      ? Promise.reject(new Error("No new entries"))
      : run.call(this, restart);
  });
  await sim.run(shop.put("guitar", { n: 2 }));
  await sim.advance(1000);
  expect(await keys(shop.find({ n: { gte: 0 } }))).toEqual(["guitar"]);
});

test("an item that moves from ahead of a global index's walk to behind it is found", async () => {
  const { sim, shop } = await shopOn({});
  await sim.run(shop.createIndex("n", { type: "number", global: "ordered" }));
  await sim.run(shop.putMany(Array.from({ length: 300 }, (_, at) => [`key${at}`, { n: 1 + at }])));
  await delivered(sim);
  const reader = new SimProcess(sim.scheduler, "reader");
  const db = await sim.run(sim.connect("reader", sim.running(), PATIENT, reader));
  const pages = intercept(sim, { from: "reader", call: pageCall }, "deliver");
  const listed = db
    .table("shop")
    .find({ n: { gte: 0 } })
    .toArray();
  await sim.until(() => pages.hits.length > 0);
  reader.freeze();
  await sim.advance(20);
  await sim.run(shop.put("key299", { n: 0 }));
  await sim.advance(20);
  await delivered(sim);
  reader.thaw();
  const found = await sim.run(listed);
  expect([found.length, found[0].key]).toEqual([300, "key299"]);
});
