import { expect, test } from "vitest";
import { connect, startGateway } from "../../src/index.js";
import { call, refusal, sandbox } from "../server/peers.js";

const { newDir, keep, start } = sandbox();
const PATIENCE = { timeout: 50_000 };
const dirs = [newDir(), newDir(), newDir()];
const peers = [await start({ dir: dirs[0] })];
for (const dir of dirs.slice(1)) peers.push(await start({ dir, join: peers[0].address }));
const join = peers.map(({ address }) => address);
const direct = keep(await connect(join));
const untilHealthy = () => expect.poll(async () => (await direct.status()).healthy, PATIENCE).toBe(true);
while (!(await direct.status()).settled) await direct.listTables();

const open = async (options = {}) => keep(await startGateway({ port: 0, join, ...options }));
const portOf = ({ address }) => Number(address.split(":")[1]);
const gateway = await open();
const db = keep(await connect(gateway.address));

async function keysIn(listing) {
  const keys = [];
  for await (const { key } of listing) keys.push(key);
  return keys.sort();
}

test("every kind of request works through it, and its client dials nothing else", async () => {
  for (const strong of [false, true]) {
    const table = await db.createTable(`guitars-${strong}`, { strong });
    await table.put("a", { colour: "red" });
    await table.put("b", { colour: "blue" });
    await table.createIndex("colour");
    expect((await table.get("a")).value).toEqual({ colour: "red" });
    expect(await keysIn(table.scan())).toEqual(["a", "b"]);
    expect(await keysIn(table.find({ colour: "red" }))).toEqual(["a"]);
  }
  const strong = db.table("guitars-true");
  expect(await strong.increment("sold", 2)).toBe(2);
  await expect(strong.put("a", 1, { ifAbsent: true })).rejects.toMatchObject({ code: "condition-failed" });
  expect((await call(gateway.address, "GET", "/v1/kv/guitars-true/sold")).text).toBe("2");
  expect((await db.status()).members).toHaveLength(3);
  expect(db.session.connection.peers).toEqual([gateway.address]);
});

test("transactions work through it, from the library and over HTTP, and rivals lose no update", async () => {
  const bank = await db.createTable("bank", { strong: true });
  const move = async (tx) => {
    const [from, to] = await tx.table(bank).getMany(["ada", "bob"]);
    tx.table(bank).put("ada", (from?.value ?? 0) - 1);
    tx.table(bank).put("bob", (to?.value ?? 0) + 1);
  };
  await Promise.all(Array.from({ length: 8 }, (_, at) => db.transaction(move, { idempotencyKey: `move ${at % 6}` })));
  const post = (...requests) =>
    call(gateway.address, "POST", "/v1/transaction", {
      body: JSON.stringify({ requests: requests.map((request) => ({ op: "increment", table: "bank", ...request })) }),
    });
  expect((await post({ key: "ada", by: -1 }, { key: "bob" })).status).toBe(200);
  expect((await post({ key: "ada", by: -1, min: 0 }, { key: "bob" })).json().failures).toMatchObject([{ key: "ada" }]);
  const items = await db.transaction((tx) => tx.table(bank).getMany(["ada", "bob"]));
  expect(items.map(({ value }) => value)).toEqual([-7, 7]);
  expect(db.session.connection.peers).toEqual([gateway.address]);
});

test("it follows tables that are made, remade and dropped behind its back", async () => {
  await (await direct.createTable("brief")).put("k", "first");
  expect((await db.table("brief").get("k")).value).toBe("first");
  await direct.dropTable("brief");
  await (await direct.createTable("brief", { strong: true })).put("k", "second");
  await expect.poll(async () => (await db.table("brief").get("k"))?.value, PATIENCE).toBe("second");
  await direct.dropTable("brief");
  await expect
    .poll(
      () =>
        db
          .table("brief")
          .get("k")
          .catch(({ code }) => code),
      PATIENCE,
    )
    .toBe("no-such-table");
});

test("no request fails while each peer restarts, and then the gateway", async () => {
  const counters = await db.createTable("counters", { strong: true });
  let rounds = 0;
  let stopping = false;
  const patient = keep(await connect(gateway.address, { retryFor: "10s" })).table(counters.name);
  const load = (async () => {
    while (!stopping) expect(await patient.increment("n", 1)).toBe(++rounds);
  })();
  const progress = () => Promise.race([load, expect.poll(() => rounds, PATIENCE).toBeGreaterThan(rounds + 5)]);
  for (const [index, peer] of peers.entries()) {
    await untilHealthy();
    await peer.close();
    await progress();
    await start({ dir: dirs[index], port: portOf(peer) });
  }
  await gateway.close();
  await open({ port: portOf(gateway) });
  await progress();
  stopping = true;
  await load;
  expect((await direct.table("counters").get("n")).value).toBe(rounds);
});

test("one that is told to stop fails the readiness probe first, and still serves", async () => {
  for (const stopping of [await open({ drain: "2s" }), await start({ drain: "2s" })]) {
    const closed = stopping.close();
    const [ready, put] = await Promise.all([
      call(stopping.address, "GET", "/v1/ready"),
      call(stopping.address, "PUT", "/v1/kv/default/late", { body: "1" }),
    ]);
    expect([ready.status, put.status, put.headers.connection]).toEqual([503, 204, "close"]);
    await closed;
  }
});

test("calls under way on a WebSocket are answered before a peer stops", async () => {
  const lone = await start();
  const client = keep(await connect(lone.address, { retryFor: "1ms" }));
  const puts = Array.from({ length: 2000 }, (_, i) =>
    client.put(`k${i}`, "x".repeat(1000)).then(
      () => "stored",
      ({ code }) => code,
    ),
  );
  await puts[0];
  await lone.close();
  expect(await Promise.all(puts)).not.toContain("outcome-unknown");
});

test("it needs a cluster to start", async () => {
  await expect(startGateway({ port: 0 })).rejects.toMatchObject(refusal("invalid", /needs peers/));
  await expect(open({ join: "127.0.0.1:1" })).rejects.toMatchObject(refusal("unavailable", /Cannot reach/));
});
