import superjson from "superjson";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { ConflictError, connect, RingletError, SchemaError } from "../../src/index.js";
import { sandbox } from "../server/peers.js";

const { start, keep } = sandbox();
const peer = await start();
const db = keep(await connect(peer.address));
await db.createTable("quorum");
await db.createTable("strong", { strong: true });
const failureOf = (call) =>
  call.then(
    () => expect.unreachable(),
    (error) => error,
  );

const fields = { owner: v.object({ name: v.string() }), views: v.optional(v.number(), 0) };
const ADA = { owner: { name: "Ada" } };
const BAD = { owner: { name: 7 } };

describe.each([
  ["a schema", v.object(fields)],
  ["an asynchronous schema", v.objectAsync(fields)],
])("%s", (name, schema) => {
  const [typed, plain] = [db.table("strong", { schema }), db.table("strong")];
  const misfit = (key) => ({ code: "invalid", table: "strong", key, message: expect.stringMatching(/owner\.name: /) });

  test("stores its output, with defaults and without unknown fields", async () => {
    await typed.put("put", { ...ADA, admin: true });
    await typed.putMany([["many", ADA]]);
    expect((await typed.update("update", () => ADA)).value).toEqual({ ...ADA, views: 0 });
    for (const item of await plain.getMany(["put", "many", "update"])) expect(item.value).toEqual({ ...ADA, views: 0 });
  });

  test("refuses a write that does not fit, and names the field", async () => {
    const writes = [
      typed.put("bad", BAD),
      typed.update("bad", () => BAD),
      typed.putMany([
        ["good", ADA],
        ["bad", BAD],
      ]),
    ];
    for (const error of await Promise.all(writes.map(failureOf))) {
      expect(error).toBeInstanceOf(SchemaError);
      expect(error).toMatchObject({ ...misfit("bad"), issues: [expect.anything()] });
    }
    expect(await plain.getMany(["good", "bad"])).toEqual([undefined, undefined]);
  });

  test("checks every way of reading, except raw", async () => {
    await plain.putMany([
      ["old", ADA],
      [name, BAD],
    ]);
    expect((await typed.get("old")).value.views).toBe(0);
    const loop = async () => {
      for await (const _ of typed.scan());
    };
    const reads = [typed.get(name), typed.getMany([name]), typed.update(name, () => ADA), typed.scan().page(), loop()];
    for (const error of await Promise.all(reads.map(failureOf))) expect(error).toMatchObject(misfit(name));
    expect((await typed.get(name, { raw: true })).kind).toBe("json");
    await typed.delete(name);
  });

  test("checks each value of a conflict", async () => {
    await Promise.all(
      ["Ada", "Bo"].map((who) => db.table("quorum").put(name, { owner: { name: who } }, { after: null })),
    );
    const error = await failureOf(db.table("quorum", { schema }).get(name));
    expect(error).toBeInstanceOf(ConflictError);
    expect(error).toMatchObject({ table: "quorum", key: name, values: [{ views: 0 }, { views: 0 }] });
  });
});

test("a schema that would change a value again on reading it is refused", async () => {
  const cents = db.table("quorum", {
    schema: v.pipe(
      v.number(),
      v.transform((euros) => euros * 100),
    ),
  });
  await expect(cents.put("price", 5)).rejects.toThrow(/read back as another/);
});

test.each(["quorum", "strong"])("a codec carries what JSON cannot, through every call on a %s table", async (kind) => {
  const schema = v.object({ at: v.date(), ids: v.set(v.bigint()) });
  const table = await db.createTable(`${kind}-codec`, { strong: kind === "strong", codec: superjson, schema });
  const value = { at: new Date(5), ids: new Set([1n]) };
  await table.put("a", value);
  await table.putMany([["b", value]]);
  await table.update("b", (old) => ({ ...old, ids: new Set(old.ids) }), { merge: ([first]) => first });
  const items = [await table.get("a"), ...(await table.getMany(["b"])), ...(await table.scan().toArray())];
  expect(items.map((item) => item.value)).toEqual([value, value, value, value]);
  expect((await table.get("a", { raw: true })).kind).toBe("json");
});

test("calls that look inside a value are refused under a codec", async () => {
  const table = db.table("strong", { codec: superjson });
  const calls = [
    table.increment("n"),
    table.patch("n", { set: { a: 1 } }),
    table.put("n", 1, { if: { a: 1 } }),
    table.find({ a: 1 }).page(),
  ];
  for (const error of await Promise.all(calls.map(failureOf))) expect(error.message).toMatch(/has a codec/);
});

test("a patch's result passes through the schema, and one that does not fit is not said to have failed", async () => {
  const table = db.table("strong", { schema: v.object(fields) });
  expect((await table.patch("patched", { set: ADA }, { upsert: true })).value).toEqual({ ...ADA, views: 0 });
  expect(await failureOf(table.patch("patched", { set: BAD }))).toMatchObject({ code: "invalid", key: "patched" });
  expect((await table.get("patched")).value).toEqual({ ...ADA, views: 0 });
  // A repeat must give the first result, so this one is not tried beforehand.
  const error = await failureOf(table.patch("patched", { set: BAD }, { idempotencyKey: "once" }));
  expect(error).toMatchObject({ code: "outcome-unknown", table: "strong", key: "patched" });
});

test("a codec may give bytes, and its failures are invalid", async () => {
  const codec = { stringify: (n) => Uint8Array.of(n), parse: (bytes) => bytes.subarray(0)[0] };
  const table = db.table("quorum", { codec });
  await table.put("byte", 7);
  expect((await table.get("byte")).value).toBe(7);
  await db.table("quorum").put("text", "seven");
  expect(await failureOf(table.get("text"))).toMatchObject({
    code: "invalid",
    key: "text",
    cause: expect.any(TypeError),
  });
  expect(await failureOf(table.put("big", 7n))).toMatchObject({ code: "invalid", key: "big" });
});

test("what is no schema, codec or logger is refused, before a table is made", async () => {
  expect(() => db.table("t", { schema: {} })).toThrow(/Standard Schema/);
  await expect(db.createTable("never", { codec: { parse() {} } })).rejects.toThrow(/stringify and parse/);
  await expect(db.describeTable("never")).rejects.toMatchObject({ code: "no-such-table", table: "never" });
  await expect(connect(peer.address, { log: console.log })).rejects.toThrow(/logger/);
});

describe("an error names its table and key, and its stack the caller", () => {
  const strong = db.table("strong");
  const long = "k".repeat(3000);
  test.each([
    ["a peer's refusal", "strong", "taken", () => strong.put("taken", 1, { ifAbsent: true })],
    ["one with a timeout", "strong", "taken", () => strong.put("taken", 1, { ifAbsent: true, timeout: "1m" })],
    ["a bad option", "strong", "k", () => strong.get("k", { tll: 1 })],
    ["a bad key", "strong", long, () => strong.get(long)],
    ["a missing table", "none", "k", () => db.table("none").get("k")],
    ["a patch", "strong", "absent", () => strong.patch("absent", { set: { a: 1 } })],
    ["deleteAll", "strong", "k", () => strong.deleteAll("k")],
    ["an increment", "strong", "taken", () => strong.increment("taken")],
    ["a batch", "strong", long, () => strong.getMany(["k", long])],
    ["a listing", "none", undefined, () => db.table("none").scan().toArray()],
    ["a timeout", "strong", "k", () => strong.get("k", { timeout: "0ms" })],
  ])("%s", async (_, table, key, call) => {
    await strong.put("taken", "text");
    async function applicationCode() {
      await call();
    }
    const error = await failureOf(applicationCode());
    expect(error).toBeInstanceOf(RingletError);
    expect([error.table, error.key]).toEqual([table, key]);
    expect(error.stack).toContain("applicationCode");
    expect(error.stack).toContain(error.message);
  });
});

test("await using closes the connection, after its calls", async () => {
  let [kept, written] = [];
  {
    await using own = await connect(peer.address);
    [kept, written] = [own, own.put("last", 1)];
  }
  await written;
  await expect(kept.get("last")).rejects.toThrow(/closed/);
});
