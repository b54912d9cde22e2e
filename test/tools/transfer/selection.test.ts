import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { connect } from "../../../src/index.js";
import { backUp } from "../../../src/tools/transfer/backup.js";
import { restore } from "../../../src/tools/transfer/restore.js";
import { refusal, sandbox } from "../../server/peers.js";

const { keep, start } = sandbox();

/** Three tables that were backed up holding "then", and that hold "now". Nothing may be destroyed unless it is named. */
async function story() {
  const db = keep(await connect((await start()).address));
  const orders = await db.createTable("orders", { strong: true, changes: "1h" });
  await orders.createIndex("state");
  await orders.createIndex("byAge", { fields: ["age"], global: "ordered" });
  const tables = [db, orders, await db.createTable("users")];
  const write = (state) => Promise.all(tables.map((table) => table.put("k", { state, age: 1 })));
  await write("then");
  const pieces = [];
  await backUp(
    db,
    async (text) => void pieces.push(text),
    () => {},
  );
  const backup = pieces.join("");
  await write("now");
  const states = async () => {
    const names = (await db.userTables()).map(({ name }) => name);
    const read = async (name) => [name, (await db.table(name).get("k"))?.value.state];
    return Object.fromEntries(await Promise.all(names.map(read)));
  };
  const run = (selection, mayDestroy = [], text = backup) => {
    const approve = (names) => {
      if (names.some((name) => !mayDestroy.includes(name))) throw new Error(`Not ${names}`);
    };
    return restore(db, Readable.from([Buffer.from(text)]), { ...selection, approve, onProgress() {} });
  };
  return { db, orders, backup, states, run };
}

const NOW = { default: "now", orders: "now", users: "now" };
const keysOf = async (listing) => (await listing.toArray()).map(({ key }) => key);

test("a table restored under another name has its own indexes and log, and the original goes on", async () => {
  const { db, orders, states, run } = await story();
  const cursor = await orders.changesCursor();
  expect(await run({ tables: ["orders"], as: "old" })).toMatchObject({ items: 1, definitions: [{ table: "old" }] });
  expect(await states()).toEqual({ ...NOW, old: "then" });
  const old = db.table("old");
  expect(await keysOf(old.find({ state: "then" }))).toEqual(["k"]);
  expect(await keysOf(old.find({ age: 1 }))).toEqual(["k"]);

  await old.put("in the copy", {});
  await orders.put("in the original", {});
  const firstOf = async (changes) => {
    for await (const { key } of changes) return key;
  };
  expect(await firstOf(old.changes({ from: "start" }))).toBe("in the copy");
  expect(await firstOf(orders.changes({ cursor }))).toBe("in the original");

  await db.dropTable("old");
  expect(await keysOf(orders.find({ age: 1 }))).toEqual(["k"]);
});

test("only the chosen tables are replaced, and only with leave", async () => {
  const { states, run } = await story();
  await expect(run({ tables: ["orders"], as: "users" }, ["orders"])).rejects.toThrow(/Not users/);
  expect(await states()).toEqual(NOW);
  await run({ tables: ["users", "default"] }, ["users", "default"]);
  expect(await states()).toEqual({ default: "then", orders: "now", users: "then" });
});

test("a bad choice, or damage in a table that was not chosen, changes nothing", async () => {
  const { backup, states, run } = await story();
  for (const [selection, cause, text] of [
    [{ tables: ["users", "order"] }, /no table order\. It has default, orders, users/],
    [{ as: "x" }, /name just that one/],
    [{ tables: ["users", "orders"], as: "x" }, /name just that one/],
    [{ tables: ["users"], as: "a/b" }, /A table's name/],
    [{ tables: ["users"], as: "ringlet-locks" }, /reserved/],
    [{ tables: ["users"], as: "x" }, /altered/, backup.replace("then", "when")],
  ]) {
    await expect(run(selection, ["users"], text)).rejects.toMatchObject(refusal("invalid", cause));
  }
  expect(await states()).toEqual(NOW);
});

test("no table can be given a name that the next restore would drop", async () => {
  const db = keep(await connect((await start()).address));
  await expect(db.createTable("ringlet-restore-0123456789abcdef-1")).rejects.toMatchObject(
    refusal("invalid", /reserved/),
  );
});
