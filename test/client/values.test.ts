import { expect, test } from "vitest";
import { connect } from "../../src/index.js";
import { refusal, sandbox } from "../server/peers.js";

const { start, keep } = sandbox();
const db = keep(await connect((await start()).address));
const strong = await db.createTable("strong", { strong: true });
const merge = (values) => values[0];
const store = (table, key, json) => table.put(key, Buffer.from(json), { kind: "json" });
const stored = async (table, key) => Buffer.from((await table.get(key, { raw: true })).value).toString();

const DEEP = `${"[".repeat(50_000)}1${"]".repeat(50_000)}`;
const WIDE = ["1234567890123456789", "1e400", "-1e-400"];
const READABLE = ["-0", "1e18", "1.2345678901234568e20", DEEP, '{"__proto__":{"a":-0},"toJSON":1}'];
const ROUNDED = ["-0.0", "1.0", "0.12345678901234567890123", "[0.1,0.10000000000000000001]", "9007199254740993.0"];
const named = (texts) => texts.map((json) => [json.slice(0, 30), json]);

test.each(named([...WIDE, ...READABLE, ...ROUNDED]))("an update leaves %s as it was written", async (_, json) => {
  for (const table of [db, strong]) {
    await store(table, "k", `{"x":${json},"n":0}`);
    await table.update("k", (value) => ({ ...value, n: value.n + 1 }), { merge });
    expect((await stored(table, "k")) === `{"x":${json},"n":1}`).toBe(true);
  }
});

test.each(named([...WIDE, ...READABLE]))("%s, as getMany gives it, can be put back", async (_, json) => {
  await store(db, "from", json);
  const [{ value }] = await db.getMany(["from"]);
  await db.put("to", value);
  expect((await stored(db, "to")) === json).toBe(true);
});

test("an update keeps a JSON string JSON, and lends one field's digits to no other", async () => {
  await store(db, "k", '"\\ud800"');
  await db.update("k", (text) => `${text}!`, { merge });
  expect(await stored(db, "k")).toBe('"\\ud800!"');
  await store(db, "k", '{"x":1.00000000000000000001,"n":0}');
  await db.update("k", ({ x }) => ({ n: 1, x }), { merge });
  expect(await stored(db, "k")).toBe('{"n":1,"x":1.00000000000000000001}');
});

test("an update is refused if it cannot be told which of two close numbers it kept", async () => {
  await store(db, "k", "[0.1,0.10000000000000000001]");
  const shortened = db.update("k", (list) => list.slice(1), { merge });
  await expect(shortened).rejects.toMatchObject(refusal("invalid", /"k".*raw: true/));
});

test("put takes a negative zero, which counts as an integer", async () => {
  await strong.put("zero", -1 * 0);
  expect((await strong.get("zero")).value).toBe(-0);
  expect(await strong.increment("zero")).toBe(1);
});

test.each(WIDE)("%s blocks no listing or getMany, and is never rounded", async (json) => {
  const table = await db.createTable("listed", { ordered: true });
  await Promise.all([table.put("a", { id: 1 }), store(table, "b", `{"id":${json}}`), table.put("c", { id: 3 })]);
  for (const items of [await table.scan().toArray(), await table.getMany(["a", "b", "c"])]) {
    expect(items.map(({ value }) => `${value.id}`)).toEqual(["1", json, "3"]);
    expect(() => items[1].value.id + 1).toThrow(/cannot hold/);
  }
  await expect(table.get("b")).rejects.toMatchObject(refusal("invalid", /"b".*raw: true/));
});

test("a batch's error names its item, and a bad value stops putMany before it writes", async () => {
  const entries = Object.entries({ good: 1, bad: Number.NaN });
  await expect(db.putMany(entries)).rejects.toMatchObject(refusal("invalid", /"bad".*NaN/));
  expect(await db.get("good")).toBeUndefined();
  for (const value of [1, 2]) await db.put("torn", value, { after: null });
  await expect(db.getMany(["good", "torn"])).rejects.toMatchObject({ values: [1, 2], key: "torn" });
  await expect(db.getMany(["good", "torn"])).rejects.toThrow(/"torn"/);
});
