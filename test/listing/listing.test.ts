import { expect, test } from "vitest";
import { simulate } from "../sim/cluster.js";

test.each([false, true])("query, scan and find on a table with strong: %s", async (strong) => {
  const sim = await simulate({ seed: 1, peers: ["a", "b", "c", "d"] });
  const story = async () => {
    const db = await sim.connect("app", ["a"]);
    const shop = await db.createTable<object>("shop", { sort: "number", spread: 3, strong });
    const guitar = (i: number) => ({ colour: i % 2 ? "red" : "blue", brand: i % 3 ? "Gibson" : "Fender", price: i });
    await shop.putMany(Array.from({ length: 600 }, (_, i) => [[`tenant${i % 2}`, i - 300], guitar(i)]));
    const latest = await shop.query("tenant1", { reverse: true, limit: 3 }).toArray();
    expect(latest.map(({ sort }) => sort)).toEqual([299, 297, 295]);
    expect(await shop.scan().toArray()).toHaveLength(600);
    await shop.createIndex("colour");
    await shop.createIndex("price", { type: "number", global: "ordered" });
    await shop.createIndex("brand", { global: "hashed" });
    const prices = async (where) =>
      (await shop.find(where).toArray()).map(({ value }) => value.price).sort((a, b) => a - b);
    expect(await prices({ colour: "red", brand: "Fender", price: { lt: 20 } })).toEqual([3, 9, 15]);
    expect(await prices(["colour=blue", "price<=4"])).toEqual([0, 2, 4]);
    expect(await prices({ price: { gt: 597 } })).toEqual([598, 599]);
  };
  await sim.run(story());
});
