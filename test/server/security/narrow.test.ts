import { describe, expect, test, vi } from "vitest";
import { connect } from "../../../src/index.js";
import { ANY_VERSION, commandOf } from "../../../src/model/command.js";
import { TOMBSTONE } from "../../../src/model/content.js";
import { keyIn, stampIn } from "../../../src/model/namespace.js";
import { packPositions } from "../../../src/model/work.js";
import { leaseCutCall, takeCutCall } from "../../../src/protocol/cuts.js";
import { commitCall } from "../../../src/protocol/decisions.js";
import { putCall } from "../../../src/protocol/items.js";
import { pageCall, strongPageCall } from "../../../src/protocol/listings.js";
import { searchCall } from "../../../src/protocol/searches.js";
import { strongGetCall } from "../../../src/protocol/strong-items.js";
import { lookCall, prepareCall, releaseCall } from "../../../src/protocol/transactions.js";
import { DECISIONS_TABLE, tableNamed } from "../../../src/ring/cluster-map.js";
import { positionIn } from "../../../src/ring/keys.js";
import { positionOf, tableSpan } from "../../../src/ring/position.js";
import { topologyFor } from "../../../src/server/access/views.js";
import { backUp } from "../../../src/tools/transfer/backup.js";
import { Cut } from "../../../src/tools/transfer/cut.js";
import { Link } from "../../../src/transport/link.js";
import { call, refusal } from "../peers.js";
import { securedBy } from "./tokens.js";

const { keep, secrets, peer, ports, linkAs, bearer } = await securedBy({
  reports: "client read-only tables=orders",
  shop: "client tables=orders,carts",
  backups: "client read-only",
});
const as = async (name, address = peer.address) => keep(await connect(address, { token: secrets[name] }));
const root = await as("root");
const orders = await root.createTable("orders", { strong: true, changes: "1h" });
await orders.createIndex("n", { type: "number" });
await orders.createIndex("who", { global: "hashed" });
const payroll = await root.createTable("payroll", {
  ordered: true,
  strong: true,
  changes: "1h",
  splitAt: ["salary-m"],
});
await payroll.createIndex("salary");
await payroll.createIndex("salaryOf", { global: "hashed" });
await payroll.put("salary-ada", { salary: "high", salaryOf: "ada" });
const idOf = (name) => root.origin.map.tables.find((table) => table.name === name).id;

test("a read-only transaction that starves takes intents, even as the cluster's first", async () => {
  await orders.putMany([
    ["a", 0],
    ["b", 0],
  ]);
  const db = await as("reports");
  const calls = vi.spyOn(Link.prototype, "call");
  let runs = 0;
  const read = await db.transaction(async (tx) => {
    const items = await tx.table("orders").getMany(["a", "b"]);
    if (++runs <= 2) await orders.put("a", runs);
    return items.map(({ value }) => value);
  });
  const names = calls.mock.calls.map(([{ name }]) => name);
  calls.mockRestore();
  expect(read).toEqual([2, 0]);
  expect(names).toEqual(expect.arrayContaining(["provide-decisions", "transaction-prepare", "transaction-release"]));
});

describe.each(ports)("on %s", (where, { address, lines }) => {
  test("a limited token uses its tables in every way, with their indexes and logs", async () => {
    const db = await as("shop", address);
    const carts = await db.createTable("carts");
    await carts.put("ada", where);
    expect((await carts.get("ada")).value).toBe(where);
    const own = db.table("orders");
    await db.transaction((tx) => void tx.table("orders").put(where, { n: 7, who: where }));
    const viewed = (await as("reports", address)).table("orders");
    expect((await viewed.find({ n: 7 }).toArray()).map(({ key }) => key)).toContain(where);
    await expect.poll(() => viewed.find({ who: where }).count()).toBe(1);
    for await (const change of viewed.changes({ from: "start" })) if (change.key === where) break;
    for await (const item of viewed.watch(where)) {
      if (!item) break;
      await own.delete(where);
    }
  });

  test("a transaction with one write too many changes nothing", async () => {
    const both = (tx) => {
      tx.table("orders").put("half", 1);
      tx.table("payroll").put("half", 1);
    };
    await expect((await as("shop", address)).transaction(both)).rejects.toMatchObject(
      refusal("unauthorized", /token "shop" may not use the table "payroll"/),
    );
    expect(await orders.get("half")).toBeUndefined();
    expect(lines).toContain(
      'warn Refused check-table to the token "shop": The token "shop" may not use the table "payroll"',
    );
  });

  test("an idempotency key holds for its token, and gives it nobody else's result", async () => {
    const db = await as("shop", address);
    const options = { idempotencyKey: where };
    expect(await root.transaction(() => "root's", options)).toBe("root's");
    expect(await db.transaction(() => "shop's", options)).toBe("shop's");
    expect(await (await as("shop")).transaction(() => "again", options)).toBe("shop's");
  });

  test("a client written by hand reaches neither others' transactions nor hidden tables", async () => {
    const link = await linkAs("shop", address);
    const { namespace } = link.remote;
    await root.latestMap();
    const decisions = idOf(DECISIONS_TABLE);
    const foreign = { time: Date.now() * 1024, origin: 1 };
    const stamp = stampIn(namespace, foreign);
    const [decider, others] = [positionOf(decisions, keyIn(namespace, "d1")), positionOf(decisions, "d1")];
    const item = { position: positionOf(idOf("orders"), "k"), hops: 0 };
    const prepare = { ...item, settledThrough: 0, readVersion: ANY_VERSION, returnsItem: true, commands: [] };
    const commit = { hops: 0, generation: 0, settledThrough: 0, positions: packPositions([]) };
    const page = (id, lastId = id) => ({
      position: tableSpan(id).start,
      end: tableSpan(lastId).end,
      hops: 0,
      limit: 9,
    });
    const entry = { position: positionOf(idOf("orders/who"), "k"), hops: 0, stamp, ttlMs: 0, content: TOMBSTONE };
    for (const [made, request] of [
      [releaseCall, { ...item, stamp: foreign, generation: 0 }],
      [prepareCall, { ...prepare, attempt: { stamp: foreign, age: 1, decider } }],
      [prepareCall, { ...prepare, attempt: { stamp, age: 1, decider: others } }],
      [
        prepareCall,
        {
          ...prepare,
          position: others,
          attempt: { stamp, age: 1, decider },
          commands: [commandOf({ kind: "delete" })],
        },
      ],
      [commitCall, { ...commit, position: others, stamp }],
      [commitCall, { ...commit, position: decider, stamp: foreign }],
      [lookCall, { position: positionOf(decisions, `i"${where}"`), hops: 0, withValue: true }],
      [strongGetCall, { position: others, hops: 0 }],
      [strongPageCall, page(decisions)],
      [strongPageCall, page(idOf("/changes/payroll"))],
      [strongPageCall, page(idOf("orders"), idOf("payroll"))],
      [pageCall, page(idOf("payroll/salaryOf"))],
      [putCall, entry],
    ]) {
      await expect(link.ask(made, request), made.name).rejects.toMatchObject(refusal("unauthorized", /token "shop"/));
    }
    const walkOf = (name) => {
      const [{ id: index }] = root.origin.map.tables.find((table) => table.name === name).indexes;
      return { index, fixed: 0, prefixes: [""], places: { start: "", end: "\xff" } };
    };
    const search = {
      table: idOf("orders"),
      walks: [walkOf("orders"), walkOf("payroll")],
      driver: 0,
      conditions: [],
      from: "",
      limit: 1,
    };
    await expect(link.ask(searchCall, search)).rejects.toMatchObject({ code: "stale-map" });
  });

  test("the map, status, hot keys and metrics show a limited token nothing of other tables", async () => {
    await Promise.all(Array.from({ length: 400 }, (_, n) => (n % 2 ? payroll.get("salary-ada") : orders.get("a"))));
    const db = await as("reports", address);
    const shown = async (name) => {
      const paths = ["/v1/tables", "/v1/status", "/v1/hot", "/v1/moves", "/metrics"];
      return Promise.all(paths.map(async (path) => (await call(address, "GET", path, { headers: bearer(name) })).text));
    };
    const texts = [
      ...(await shown("reports")),
      JSON.stringify([await db.latestMap(), await db.status(), await db.hot()]),
    ];
    expect(texts.filter((text) => /payroll|salary/.test(text))).toEqual([]);
    expect(texts.slice(0, 2).filter((text) => text.includes("orders"))).toHaveLength(2);
    expect((await shown("backups")).slice(0, 3).filter((text) => text.includes("payroll"))).toHaveLength(3);
  });

  test("a read-only token backs up everything, and a limited one its own tables", async () => {
    const backup = async (name, options) => {
      const pieces = [];
      await backUp(
        await as(name, address),
        async (more) => pieces.push(more),
        () => {},
        options,
      );
      return pieces.join("");
    };
    expect(await backup("backups")).toContain("salary-ada");
    await expect(backup("reports")).rejects.toMatchObject(refusal("unauthorized", /--no-snapshot/));
    expect((await backup("reports", { snapshot: false })).match(/"table":"\w+"/g)).toEqual(['"table":"orders"']);
  });

  test("only whoever took a snapshot can end it", async () => {
    const pins = async () => (await root.status()).members[0].pins;
    await expect.poll(pins).toBe(0);
    const [cut, db] = [await Cut.take(root.origin), await as("backups", address)];
    const own = await db.origin.view(takeCutCall);
    const lease = { epoch: cut.map.epoch, ticket: own.ticket };
    await expect(db.origin.ask(leaseCutCall, { ...lease, action: "claim" })).rejects.toMatchObject({ code: "invalid" });
    await db.origin.ask(leaseCutCall, { ...lease, action: "release" });
    await db.origin.ask(leaseCutCall, { ...lease, epoch: own.map.epoch, action: "release" });
    await expect.poll(pins).toBe(1);
    expect(await cut.get(positionIn(tableNamed(cut.map, "payroll"), "salary-ada"))).toBeDefined();
    await cut.release();
    await expect.poll(pins).toBe(0);
  });

  test("orders and refusals are logged by name, over HTTP too, and no secret is", async () => {
    await root.createTable("doomed");
    await call(address, "DELETE", "/v1/tables/doomed", { headers: bearer("full") });
    await call(address, "DELETE", "/v1/tables/doomed", { headers: bearer("root") });
    await (await as("root", address)).cluster.pause();
    await call(address, "GET", `/v1/kv/t/${secrets.shop}`, { headers: { authorization: `Bearer ${secrets.shop}x` } });
    for (const line of [
      /^warn Refused drop-table to the token "full": drop-table needs an admin token/m,
      /^info Order from the token "root": drop-table {"name":"doomed"/m,
      /^info Order from the token "root": steer {"paused":true}/m,
      /^warn Refused a GET request to callers with no valid token: The token is not in/m,
    ]) {
      expect(lines.join("\n")).toMatch(line);
    }
    expect(lines.join()).not.toMatch(/[\da-f]{64}/);
    await root.cluster.resume();
  });
});

test("the shared table's ranges do not end at others' idempotency keys", async () => {
  const { map, peers } = root.origin.topology;
  const table = map.tables.find(({ name }) => name === DECISIONS_TABLE);
  const { start, end } = tableSpan(table.id);
  const key = positionOf(table.id, "secret");
  const ring = [
    [start, key],
    [key, `${key}2`],
    [`${key}2`, end],
  ].map(([start, end]) => ({ ...table.ring[0], start, end }));
  const [shown] = topologyFor({ map: { ...map, tables: [{ ...table, ring }] }, peers }, []).map.tables;
  expect(shown.ring.map(({ start, end }) => [start, end])).toEqual([
    [start, key.slice(0, 8)],
    [key.slice(0, 8), end],
  ]);
});
