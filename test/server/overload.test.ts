import { once } from "node:events";
import { connect as connectTcp, createServer } from "node:net";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { connect } from "../../src/index.js";
import { Connections } from "../../src/server/connections.js";
import { type LaunchedPeer, launchPeer } from "../../src/server/start-peer.js";
import { pack } from "../../src/transport/call.js";
import { call, expectError, sandbox, wire } from "./peers.js";

const MIB = 1024 * 1024;
const PATIENTLY = { timeout: 30_000, interval: 10 };
const { newDir, keep } = sandbox();
let peer: LaunchedPeer;

beforeAll(async () => {
  peer = keep(await launchPeer({ dir: newDir(), port: 0 }));
  await peer.serving;
  await call(peer.address, "PUT", "/v1/kv/default/large", { body: Buffer.alloc(MIB, 0xff) });
});

function bare() {
  const connection = wire(peer.address);
  onTestFinished(() => void connection.socket.destroy());
  return connection;
}

test("bursts of large values succeed", async () => {
  const db = keep(await connect(peer.address));
  const keys = Array.from({ length: 100 }, (_, i) => `large ${i}`);
  await Promise.all(keys.map((key, i) => db.put(key, new Uint8Array(MIB).fill(i))));
  expect((await db.getMany(keys)).map(({ value }) => value.at(-1))).toEqual([...keys.keys()]);
});

test("a client behind a slow link gets every large value, each fetched once, though all take longer than its timeout", async () => {
  const slowLink = createServer(async (near) => {
    const far = connectTcp(Number(peer.address.split(":")[1]), "127.0.0.1");
    near.on("error", () => {}).pipe(far);
    for await (const chunk of far.on("error", () => {})) await sleep(chunk.length / 16_000, near.write(chunk));
    near.end();
  });
  await once(slowLink.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void slowLink.close());
  const db = await connect(`127.0.0.1:${slowLink.address().port}`, { direct: false, timeout: "1s" });
  // Reads of one key would share a fetch once it counted as hot.
  const keys = Array.from({ length: 40 }, (_, i) => `slow ${i}`);
  await keep(await connect(peer.address)).putMany(keys.map((key, i) => [key, new Uint8Array(MIB).fill(i)]));
  const before = peer.store.copiedBytes;
  expect((await db.getMany(keys)).map(({ value }) => value.at(-1))).toEqual([...keys.keys()]);
  expect(Math.round((peer.store.copiedBytes - before) / MIB)).toBe(40);
  await db.close();
});

test("pipelined requests run one at a time, so a caller that does not read holds one response", async () => {
  const { socket } = bare();
  const before = peer.store.copiedBytes;
  socket.pause().write("GET /v1/kv/default/large HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(3000));
  await expect.poll(() => peer.store.copiedBytes, PATIENTLY).toBeGreaterThan(before);
  for (let i = 0; i < 50; i++) expect((await call(peer.address, "GET", "/v1/kv/default/absent")).status).toBe(404);
  // The kernel's buffers take a few.
  expect(peer.store.copiedBytes - before).toBeLessThan(32 * MIB);
});

test("pipelined requests are answered in order, and those past the limit are refused", async () => {
  const { socket, until } = bare();
  const request = (line: string, body = "") =>
    `${line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
  const gets = request("GET /v1/kv/default/piped").repeat(300);
  socket.write(`${request("PUT /v1/kv/default/piped", "first")}${gets}${request("GET /v1/live")}`);
  await expect.poll(async () => (await until(/HTTP/)).match(/HTTP\/1.1 \d+/g).length, PATIENTLY).toBe(302);
  const statuses = (await until(/HTTP/)).match(/(?<=HTTP\/1.1 )\d+/g);
  expect(statuses.slice(0, 258)).toEqual(["204", ...Array(256).fill("200"), "429"]);
});

test("uploads that dawdle fill the room for bodies, and shut out neither small requests nor probes", async () => {
  const dawdlers = Array.from({ length: 32 }, bare);
  const head = `POST /v1/batch HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: ${4 * MIB}\r\n\r\n`;
  for (const { socket } of dawdlers) socket.write(head);
  for (const { until } of dawdlers) await until(/100 Continue/);
  const put = (bytes: number) => call(peer.address, "PUT", "/v1/kv/default/key", { body: Buffer.alloc(bytes) });
  const refused = await put(100_000);
  expectError(refused, 429, "overloaded", /too many requests/);
  expect(refused.headers["retry-after"]).toBe("1");
  expect([(await put(100)).status, (await call(peer.address, "GET", "/v1/ready")).status]).toEqual([204, 200]);
  dawdlers[0].socket.destroy();
  await expect.poll(async () => (await put(100_000)).status, PATIENTLY).toBe(204);
});

test("frames that are never finished cost the oldest their connections", async () => {
  const sockets = [];
  for (let i = 0; i < 40; i++) {
    const socket = new WebSocket(`ws://${peer.address}/v1/ws/client`, { generateMask: (mask) => mask.fill(0) });
    onTestFinished(() => socket.terminate());
    await once(socket, "open");
    socket.on("error", () => {}).send(pack({ protocols: [1], from: {} }));
    await new Promise((sent) => socket.send(Buffer.alloc(4 * MIB - 1), { fin: false }, sent));
    sockets.push(socket);
  }
  await expect.poll(() => sockets[0].readyState, PATIENTLY).toBe(WebSocket.CLOSED);
  expect(sockets.at(-1).readyState).toBe(WebSocket.OPEN);
});

test("each kind of connection has its own allowance, and a newcomer takes the place of the longest unused", async () => {
  const connections = new Connections({ plain: 2, clients: 1, peers: 1 });
  let remotePort = 0;
  const open = () => {
    const socket = Object.assign(new PassThrough(), { remotePort: ++remotePort });
    connections.add(socket);
    return socket;
  };
  const client = open();
  connections.upgrade(client, "client");
  const [busy, idle] = [open(), open()];
  connections.use(busy);
  const newcomer = open();
  expect([client, busy, idle].map(({ destroyed }) => destroyed)).toEqual([false, false, true]);
  expect(() => connections.upgrade(newcomer, "client")).toThrow(expect.objectContaining({ code: "overloaded" }));
  connections.upgrade(newcomer, "gossip");
  await once(client.destroy(), "close");
  connections.upgrade(open(), "client");
});
