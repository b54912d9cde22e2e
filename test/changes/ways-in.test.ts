import { once } from "node:events";
import superjson from "superjson";
import * as v from "valibot";
import { expect, test } from "vitest";
import { connect, startGateway } from "../../src/index.js";
import { call, expectError, sandbox, wire } from "../server/peers.js";
import { eventsAt, PATIENCE } from "./events.js";

const { keep, start } = sandbox();
const peer = await start();
const gateway = keep(await startGateway({ port: 0, join: peer.address }));
const db = keep(await connect(peer.address));
const WAYS = [
  { way: "peer", address: peer.address },
  { way: "gateway", address: gateway.address },
];
const metric = async (address, name) =>
  Number(new RegExp(`^ringlet_${name}(?:{.*})? (\\d+)`, "m").exec((await call(address, "GET", "/metrics")).text)[1]);

const stream = (address, path, headers = {}) => eventsAt(`http://${address}/v1/watch/${path}`, { headers });

test.each(WAYS)("a client of a $way watches with a sort key, a schema and a codec", async ({ way, address }) => {
  await db.createTable(`dated-${way}`, { strong: way === "peer", sort: "number" });
  const client = await connect(address);
  const table = client.table(`dated-${way}`, { schema: v.object({ at: v.date() }), codec: superjson });
  const feed = table.watch(["k", 2]);
  expect(await feed.next()).toEqual({ done: false, value: undefined });
  expect(await metric(address, "watchers")).toBe(1);
  await table.put(["k", 1], { at: new Date(1) });
  await table.put(["k", 2], { at: new Date(2) });
  expect((await feed.next()).value.value).toEqual({ at: new Date(2) });
  await db.table(`dated-${way}`).put(["k", 2], superjson.stringify({ at: "never" }));
  await expect(feed.next()).rejects.toMatchObject({ name: "SchemaError", key: ["k", 2] });
  await expect.poll(() => metric(address, "watchers"), PATIENCE).toBe(0);
  await client.close();
});

test.each(WAYS)("a $way sends events whose values stay text, and honours Last-Event-ID", async ({ way, address }) => {
  const first = await stream(address, `default/${way}`);
  expect(first.response.headers).toMatchObject({ "content-type": "text/event-stream" });
  expect((await first.nth(0)).data).toEqual({ key: way, version: expect.any(String) });
  const posing = 'x\r\n\nevent: error\ndata: {"a": 1}\n\n';
  await db.put(way, posing);
  expect((await first.nth(1)).data).toMatchObject({ kind: "text", value: posing });
  await db.put(way, Buffer.from('{\r\n\r\n"n":\n\n1}'), { kind: "json" });
  const { id, data } = await first.nth(2);
  expect(data.value).toEqual({ n: 1 });

  const resumed = await stream(address, `default/${way}`, { "Last-Event-ID": id });
  const behind = await stream(address, `default/${way}`, { "Last-Event-ID": (await first.nth(1)).id });
  expect((await behind.nth(0)).id).toBe(id);
  await db.delete(way);
  expect((await resumed.nth(0)).id).toBe("absent");
  expect(await metric(address, "event_streams")).toBe(3);
  for (const { response } of [first, resumed, behind]) response.destroy();
  await expect.poll(() => metric(peer.address, "watchers"), PATIENCE).toBe(0);
});

test("a bad request is an HTTP error, and a dropped table the last event", async () => {
  expectError(await call(peer.address, "GET", "/v1/watch/missing/k"), 404, "no-such-table", /no table "missing"/);
  expectError(await call(peer.address, "GET", "/v1/watch/default/k?sort=1"), 400, "invalid", /sort/);
  await db.createTable("brief");
  const { response, nth } = await stream(peer.address, "brief/k");
  const ended = once(response, "end");
  await db.dropTable("brief");
  expect(await nth(1)).toMatchObject({ event: "error", data: { error: { code: "no-such-table" } } });
  await ended;
});

test("a reader that stalls is not sent what it missed, and ends on the latest state", async () => {
  const { socket, until } = wire(peer.address);
  socket.write("GET /v1/watch/default/large HTTP/1.1\r\nHost: localhost\r\n\r\n");
  await until(/id: absent/);
  socket.pause();
  const WRITES = 40;
  for (let n = 0; n < WRITES; n++) await db.put("large", "x".repeat(1_000_000));
  await db.put("large", "the last");
  socket.resume();
  expect((await until(/the last/)).match(/^data: /gm).length).toBeLessThan(WRITES / 2);
  socket.destroy();
});

test("a gateway that stops ends its streams, and its clients' watchers move to another", async () => {
  const leaving = await startGateway({ port: 0, join: peer.address });
  const client = keep(await connect(leaving.address));
  const feed = client.table("default").watch("moving");
  await feed.next();
  const { response } = await stream(leaving.address, "default/moving");
  await Promise.all([once(response, "end"), leaving.close()]);
  await db.put("moving", 1);
  keep(await startGateway({ port: Number(leaving.address.split(":")[1]), join: peer.address }));
  expect((await feed.next()).value.value).toBe(1);
});
