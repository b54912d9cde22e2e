import { expect, test } from "vitest";
import { connect } from "../../src/index.js";
import { call, refusal, sandbox } from "../server/peers.js";

const { keep, start } = sandbox();

async function open() {
  const { address } = await start();
  return { address, db: keep(await connect([address])) };
}

test("creating a table again compares only the options given", async () => {
  const { address, db } = await open();
  await db.createTable("t", { sort: "number", spread: 4, splitAt: ["m", "c"] });
  await db.alterTable("t", { splitSize: "64MiB", replicas: 5, sloppy: true });
  const before = await db.describeTable("t");
  const agreeing = [{}, { sort: "number" }, { spread: 4 }, { splitSize: "65536KiB" }, { splitAt: ["c", "m", "c"] }];
  for (const options of [...agreeing, { r: 3, w: 3 }, { strong: false }]) await db.createTable("t", options);
  expect((await call(address, "PUT", "/v1/tables/t", { body: '{"sort":"number"}' })).status).toBe(200);
  expect(await db.describeTable("t")).toEqual(before);
});

test("an option that is given and differs is refused, also when it is the default", async () => {
  const { db } = await open();
  await db.createTable("quorum", { replicas: 5, sloppy: true, splitSize: "1MiB" });
  await db.createTable("strong", { strong: true });
  const differing = [{ strong: true }, { replicas: 3 }, { sloppy: false }, { splitSize: "256MiB" }, { w: 5 }];
  for (const options of [...differing, { sort: "string" }, { ordered: true }, { splitAt: ["a"] }, { ranges: 2 }]) {
    const cause = new RegExp(`differs in ${Object.keys(options)[0]}:`);
    await expect(db.createTable("quorum", options)).rejects.toMatchObject(refusal("invalid", cause));
  }
  for (const options of [{ strong: false }, { r: 2 }])
    await expect(db.createTable("strong", options)).rejects.toMatchObject(refusal("invalid", /differs in/));
});

test("the refusal advises altering the table only for options that can be altered", async () => {
  const { db } = await open();
  await db.createTable("t");
  for (const options of [{ replicas: 5 }, { r: 3 }, { w: 3 }, { sloppy: true }, { splitSize: "1MiB" }])
    await expect(db.createTable("t", options)).rejects.toMatchObject(refusal("invalid", /ringlet table alter/));
  for (const options of [{ strong: true }, { ordered: true }, { ranges: 2 }, { replicas: 5, sort: "string" }])
    await expect(db.createTable("t", options)).rejects.toMatchObject(refusal("invalid", /cannot be altered/));
});

test("creating an index again compares only the options given", async () => {
  const { address, db } = await open();
  await db.createIndex("n", { type: "number", global: "ordered" });
  for (const options of [{}, { type: "number" }, { global: "ordered" }]) await db.createIndex("n", options);
  expect((await call(address, "PUT", "/v1/tables/default/indexes/n", { body: "{}" })).status).toBe(200);
  for (const options of [{ type: "string" }, { global: "hashed" }])
    await expect(db.createIndex("n", options)).rejects.toMatchObject(refusal("invalid", /another kind of index/));
  expect(await db.listIndexes()).toMatchObject([{ type: "number", global: "ordered" }]);
});
