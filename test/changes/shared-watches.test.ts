import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { ItemLooks } from "../../src/client/watch/item-looks.js";
import { connect } from "../../src/index.js";
import { call, sandbox, wire } from "../server/peers.js";
import { credentialsIn } from "../server/security/fixtures.js";
import { eventsAt, PATIENCE } from "./events.js";

const { keep, start, newDir } = sandbox();
const peer = await start();
const db = keep(await connect(peer.address));
const stream = (path) => eventsAt(`http://${peer.address}/v1/watch/${path}`);
const metric = async (name) =>
  Number(new RegExp(`^ringlet_${name} (\\d+)`, "m").exec((await call(peer.address, "GET", "/metrics")).text)[1]);
const allClosed = () =>
  expect.poll(() => Promise.all(["event_streams", "watchers"].map(metric)), PATIENCE).toEqual([0, 0]);

/** Holds up the result of each look, until `release`. */
function holdLooks() {
  const { look } = ItemLooks.prototype;
  const state = { held: 0, release() {} };
  const released = new Promise((release) => Object.assign(state, { release }));
  const spy = vi.spyOn(ItemLooks.prototype, "look").mockImplementation(function (...given) {
    return look.apply(this, given).finally(() => ++state.held && released);
  });
  onTestFinished(() => spy.mockRestore());
  return state;
}

test("the streams of a key share one subscription, which ends with the last", async () => {
  const streams = await Promise.all(Array.from({ length: 20 }, () => stream("default/shared")));
  expect([await metric("event_streams"), await metric("watchers")]).toEqual([20, 1]);
  streams.shift().response.destroy();
  await db.put("shared", 1);
  for (const { nth } of streams) expect((await nth(1)).data.value).toBe(1);
  for (const { response } of streams) response.destroy();
  await allClosed();
});

test("a newcomer is not shown what was read before it came", async () => {
  await db.put("late", 1);
  const looks = holdLooks();
  const early = stream("default/late");
  await expect.poll(() => looks.held, PATIENCE).toBe(1);
  await db.put("late", 2);
  const late = stream("default/late");
  await expect.poll(() => metric("event_streams"), PATIENCE).toBe(2);
  looks.release();
  expect((await (await late).nth(0)).data.value).toBe(2);
  expect((await (await early).nth(1)).data.value).toBe(2);
  for (const { response } of [await early, await late]) response.destroy();
  await allClosed();
});

test("a newcomer gets a table that was made again, while the earlier streams end", async () => {
  await db.createTable("again");
  const early = await stream("again/k");
  const looks = holdLooks();
  await db.dropTable("again");
  await (await db.createTable("again")).put("k", 1);
  const late = stream("again/k");
  await expect.poll(() => metric("event_streams"), PATIENCE).toBe(2);
  looks.release();
  expect(await early.nth(1)).toMatchObject({ event: "error", data: { error: { code: "no-such-table" } } });
  expect((await (await late).nth(0)).data.value).toBe(1);
  (await late).response.destroy();
  await allClosed();
});

test("a client of HTTP/1.0 gets no chunks, what it sends later is dropped, and its half-close ends the stream", async () => {
  const { socket, until } = wire(peer.address);
  socket.write("GET /v1/watch/default/old HTTP/1.0\r\nHost: localhost\r\n\r\n");
  await until(/id: absent/);
  socket.write("GET /v1/live HTTP/1.1\r\nHost: localhost\r\n\r\nnot HTTP at all");
  await db.put("old", 1);
  expect(await until(/"value":1/)).toMatch(/\r\n\r\nretry: 500\n\nid: absent\ndata: .*\n\nid: .*\ndata: .*\n\n$/);
  await once(socket.end(), "close");
  await allClosed();
});

test("a stream may follow a refusal on one connection, and HEAD leaves none open", async () => {
  const { socket, until } = wire(peer.address);
  const ask = (path) => socket.write(`GET /v1/watch/${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`);
  ask("missing/k");
  ask("default/piped");
  ask("default/never");
  expect(await until(/id: absent/)).toMatch(/^HTTP\/1.1 404.*HTTP\/1.1 200.*Transfer-Encoding: chunked/s);
  socket.resetAndDestroy();
  expect(await call(peer.address, "HEAD", "/v1/watch/default/k")).toMatchObject({ status: 200, text: "" });
  await allClosed();
});

test("a stream over TLS carries a large event, and ends whole when its peer stops", async () => {
  const { options, ca, as, bearer } = credentialsIn(newDir());
  const secure = await start(options);
  const client = await connect(secure.address, as("client"));
  const url = `https://${secure.address}/v1/watch/default/k`;
  const { response, nth } = await eventsAt(url, { ca, headers: bearer("client") });
  await client.put("k", "x".repeat(1_000_000));
  expect((await nth(1)).data.value).toHaveLength(1_000_000);
  await client.put("k", "last");
  expect((await nth(2)).data.value).toBe("last");
  await client.close();
  await Promise.all([once(response, "end"), secure.close()]);
});
