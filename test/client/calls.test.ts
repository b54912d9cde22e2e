import { describe, expect, test, vi } from "vitest";
import { connect, RingletError } from "../../src/index.js";
import { refusal, sandbox } from "../server/peers.js";

const { start, keep } = sandbox();
const peer = await start();
const db = keep(await connect(peer.address));
const merge = (values) => values[0];
const keysOf = (items) => items.map(({ key }) => key);
let tables = 0;

/** A table, and a client that has not heard of it. */
async function unknownTable(options = {}) {
  const client = keep(await connect(peer.address));
  const known = await db.createTable(`t${++tables}`, options);
  return { client, known, table: client.table(known.name) };
}

describe("arguments are read when the call is made", () => {
  test.each([
    ["put", (table, key) => table.put(key, 1)],
    ["increment", (table, key) => table.increment(key)],
    ["update", (table, key) => table.update(key, () => 1)],
    ["putMany", (table, key) => table.putMany([[key, 1]])],
  ])("the key of %s", async (_, write) => {
    const { table, known } = await unknownTable({ sort: "number", strong: true });
    const key = ["k", 0];
    const written = [];
    for (; key[1] < 3; key[1]++) written.push(write(table, key));
    await Promise.all(written);
    expect((await known.query("k").toArray()).map(({ sort }) => sort)).toEqual([0, 1, 2]);
  });

  test("the key and options of get, delete and where", async () => {
    const { client, table, known } = await unknownTable({ sort: "number" });
    await known.putMany([1, 2].map((n) => [["k", n], n]));
    const [key, options] = [["k", 1], { raw: false }];
    const calls = [table.get(key, options), client.where(key, table.name)];
    key[1] = 2;
    calls.push(table.delete(key));
    key.length = 0;
    options.raw = true;
    expect((await Promise.all(calls))[0].value).toBe(1);
    expect(await known.get(["k", 2])).toBeUndefined();
  });

  test("the values, keys and options of a long batch", async () => {
    const { table } = await unknownTable({ sort: "number" });
    const [key, bytes, options] = [["k", 0], new Uint16Array(1), { ttl: "1h" }];
    function* entries() {
      for (bytes[0] = key[1] = 0; key[1] < 600; bytes[0] = ++key[1]) yield [key, new Uint8Array(bytes.buffer)];
    }
    const written = table.putMany(entries(), options);
    options.ttl = undefined;
    await written;
    const keys = Array.from({ length: 600 }, (_, n) => ["k", n]);
    const read = table.getMany(keys);
    for (const each of keys) each[1] = 0;
    const found = (await read).map((item) => item?.expiresAt && new Uint16Array(item.value.buffer)[0]);
    expect(found).toEqual(keys.map((_, n) => n));
  });

  test("the conditions and options of a listing that is iterated later", async () => {
    const { table, known } = await unknownTable({ ordered: true });
    await known.putMany(["a", "b", "c"].map((key, n) => [key, { n }]));
    await known.createIndex("n", { type: "number" });
    const [where, options] = [{ n: { gte: 1 } }, { from: "b", limit: 1 }];
    const [found, scanned] = [table.find(where), table.scan(options)];
    where.n.gte = 2;
    Object.assign(options, { from: "a", limit: 3 });
    expect(keysOf(await found.toArray())).toEqual(["b", "c"]);
    expect(keysOf(await scanned.toArray())).toEqual(["b"]);
  });

  test("a table's options, when the request has to wait for a connection", async () => {
    const client = keep(await connect(peer.address));
    client.session.links.drop(peer.id, "the test drops it");
    const options = { replicas: 1 };
    const created = client.createTable("shaped", options);
    options.replicas = 2;
    await created;
    expect(await db.describeTable("shaped")).toMatchObject({ replicas: 1 });
  });
});

describe("close waits for", () => {
  const entries = Array.from({ length: 5000 }, (_, n) => [`k${n}`, { n }]);
  const filled = db.createTable("filled").then(async (table) => (await table.putMany(entries)) && table);

  test.each([
    ["putMany", ({ table }) => table.putMany(entries), { length: 5000 }],
    ["a put to a table that it does not know", ({ table }) => table.put("k", 1), { version: expect.any(String) }],
    ["update", ({ table }) => table.update("k", async () => 1, { merge }), { value: 1 }],
    ["createIndex", ({ table }) => table.createIndex("n").then(() => ({})), {}],
    ["dropTable", ({ client, table }) => client.dropTable(table.name).then(() => ({})), {}],
    ["getMany", ({ client }) => client.table("filled").getMany(entries.map(([key]) => key)), { length: 5000 }],
    ["toArray", ({ client }) => client.table("filled").scan().toArray(), { length: 5000 }],
    ["page", ({ client }) => client.table("filled").scan().page(), { items: { length: 1000 } }],
    ["repair", ({ client }) => client.repair(), { problems: [] }],
  ])("%s, and refuses the same call afterwards", async (_, call, expected) => {
    await filled;
    const world = await unknownTable();
    const settled = call(world).catch((error) => error);
    let hasEnded = false;
    void settled.then(() => {
      hasEnded = true;
    });
    const closed = world.client.close();
    await expect(call(world)).rejects.toMatchObject(refusal("invalid", /closed/));
    await closed;
    await expect.poll(() => hasEnded).toBe(true);
    const outcome = await settled;
    expect(outcome).not.toBeInstanceOf(Error);
    expect(Array.isArray(outcome) ? { length: outcome.length } : outcome).toMatchObject(
      expected.items ? { items: expect.objectContaining(expected.items) } : expected,
    );
  });

  test("no iterator that was left half-way, which then says that it was closed", async () => {
    await filled;
    const client = await connect(peer.address);
    const items = client.table("filled").scan()[Symbol.asyncIterator]();
    await items.next();
    await client.close();
    const rest = async () => {
      for await (const _ of items);
    };
    await expect(rest()).rejects.toMatchObject(refusal("invalid", /closed/));
  });
});

test("a get or put that is refused for a full queue names its table and key", async () => {
  const db = keep(await connect(peer.address));
  vi.spyOn(db.origin.pacer, "isFull", "get").mockReturnValue(true);
  const errors = await Promise.all(
    [db.get("one"), db.put("two", 1), db.get("three", { timeout: "1s" })].map((call) => call.catch((error) => error)),
  );
  for (const [at, key] of ["one", "two", "three"].entries()) {
    expect(errors[at]).toBeInstanceOf(RingletError);
    expect({ ...errors[at] }).toMatchObject({ code: "overloaded", table: "default", key });
    expect(errors[at].stack).toMatch(/requests or 512 MiB waiting/);
  }
});

test("table can be passed to map", async () => {
  const [table] = ["default"].map(db.table, db);
  await table.put("mapped", 1);
  expect((await db.get("mapped")).value).toBe(1);
});
