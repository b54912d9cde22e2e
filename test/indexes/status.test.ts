import { expect, test } from "vitest";
import { shopOn } from "../replication/listing/stories.js";

test.each([undefined, "hashed"])("an index's status counts its entries, so an empty one shows: %s", async (global) => {
  const { sim, shop } = await shopOn({ peers: ["a", "b", "c", "d"] });
  await sim.run(shop.put("one", { colour: ["red", "blue"] }, { w: 3 }));
  await sim.run(shop.put("two", { colour: "red" }, { w: 3 }));
  for (const field of ["colour", "Colour"]) await sim.run(shop.createIndex(field, { global }));
  const entries = async () => {
    await sim.advance(3000);
    return (await sim.run(shop.listIndexes())).map((index) => index.entries);
  };
  expect(await entries()).toEqual([3, 0]);
  await sim.run(shop.delete("one", { w: 3 }));
  expect(await entries()).toEqual([1, 0]);
});

test.each([undefined, "hashed"])("a dead peer's copies are not missed from the count: %s", async (global) => {
  const { sim, shop } = await shopOn({ peers: ["a", "b", "c"] });
  await sim.run(shop.put("one", { colour: ["red", "blue", "green"] }, { w: 3 }));
  await sim.run(shop.createIndex("colour", { global }));
  await sim.advance(3000);
  sim.crash("c");
  await sim.advance(3000);
  expect(await sim.run(shop.listIndexes())).toMatchObject([{ entries: 3 }]);
});
