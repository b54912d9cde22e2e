import { once } from "node:events";
import { connect as connectTcp, createServer } from "node:net";
import { promisify } from "node:util";
import { pack, unpack } from "msgpackr";
import { afterEach, expect, test } from "vitest";
import { WebSocket } from "ws";
import { randomBelow, seededRandom } from "../../src/base/random.js";
import { connect } from "../../src/index.js";
import { call, expectError, sandbox, wire } from "../server/peers.js";

const { start, keep } = sandbox();
const KEPT = "/v1/kv/default/kept";
const MIB = 2 ** 20;
const send = (method, path, options) => call(peer.address, method, path, options);

const peer = await start();
const etag = (await send("PUT", KEPT, { body: "safe" })).headers.etag;
afterEach(async () => {
  expect(await send("GET", KEPT)).toMatchObject({ status: 200, text: "safe", headers: { etag } });
});

test.each([
  ["?tll=1h", /Unknown query parameter "tll"/],
  ["?__proto__=1", /Unknown query parameter/],
  ["?w=1&w=1", /repeated/],
  ["?w=", /w must be a whole number/],
  ["?w=0", /w must be/],
  ["?w=9", /3 replicas/],
  ["?ttl=30", /unit/],
  ["?ttl=", /unit/],
  ["?sloppy=yes", /true or false/],
  ["%zz", /percent-encoded/],
  ["%FF", /UTF-8/],
])("PUT with %s is invalid", async (suffix, cause) => {
  expectError(await send("PUT", KEPT + suffix, { body: "lost" }), 400, "invalid", cause);
});

test.each([
  [{ "ringlet-after": "" }, /Ringlet-After is empty/],
  [{ "ringlet-after": '""' }, /Ringlet-After is empty/],
  [{ "ringlet-after": "undefined" }, /not a version/],
  [{ "ringlet-afer": "x" }, /ringlet-afer/],
  [{ "if-match": "" }, /If-Match is empty/],
  [{ "if-match": "x" }, /strong/],
  [{ "if-none-match": "" }, /must be \*|if-none-match/],
  [{ "if-none-match": "*" }, /strong|if-none-match/],
  [{ "if-unmodified-since": new Date(0).toUTCString() }, /if-unmodified-since/],
  [{ "idempotency-key": "" }, /idempotencyKey/],
  [{ "idempotency-key": "x" }, /strong/],
])("a write with %j is invalid", async (headers, cause) => {
  expectError(await send("PUT", KEPT, { body: "lost", headers }), 400, "invalid", cause);
  expectError(await send("DELETE", KEPT, { headers }), 400, "invalid", cause);
});

test.each([
  [{ "content-type": "application/json" }, '{"a":', /not valid JSON/],
  [{ "content-type": "application/json" }, "", /not valid JSON/],
  [{ "content-type": "text/plain" }, Buffer.from([0xe9]), /not UTF-8/],
  [{ "content-type": "text/plain; charset=iso-8859-1" }, Buffer.from([0xc3, 0xa9]), /charset "iso-8859-1"/],
  [{ "content-type": 'text/plain; charset="UTF-16LE"' }, Buffer.from("hi", "utf16le"), /charset "utf-16le"/],
  [{ "content-type": "text/plain; charset=klingon" }, "hi", /charset "klingon"/],
  [{ "content-encoding": "gzip" }, "x", /Content-Encoding/],
])("a body with %j, %j, is invalid", async (headers, body, cause) => {
  expectError(await send("PUT", KEPT, { body, headers }), 400, "invalid", cause);
});

test("keys and values are taken up to their limits and no further", async () => {
  const put = (key, body, headers) => send("PUT", `/v1/kv/default/${key}`, { body, headers });
  expect((await put("%C3%A9".repeat(1024), Buffer.alloc(MIB))).status).toBe(204);
  expectError(await put(`${"%C3%A9".repeat(1024)}k`, "x"), 413, "too-large", /2049 bytes/);
  expectError(await put("k".repeat(40_000), "x"), 413, "too-large", /32 KiB.*2,048/);
  expectError(await put("", "x"), 400, "invalid", /key is empty/);
  expectError(await put("kept", Buffer.alloc(MIB + 1)), 413, "too-large", /1 MiB/);
  expectError(await put("kept", Buffer.alloc(8 * MIB), { "transfer-encoding": "chunked" }), 413, "too-large", /1 MiB/);
});

const putHead = (path, ...headers) => [`PUT ${path} HTTP/1.1`, "Host: localhost", ...headers, "", ""].join("\r\n");

test.each([[[]], [["Expect: 100-continue"]]])("a huge body is refused before it is sent, given %j", async (extra) => {
  const { socket, until } = wire(peer.address);
  socket.write(putHead(KEPT, "Content-Length: 9000000000", ...extra));
  expect(await until(/1 MiB/)).toMatch(/^HTTP\/1.1 413/);
  socket.destroy();
});

test("a client that sends all of a refused body before it reads still gets the refusal", async () => {
  const { socket, until } = wire(peer.address);
  socket.write(putHead(KEPT, `Content-Length: ${32 * MIB}`, "Connection: close"));
  await promisify(socket.write).call(socket, Buffer.alloc(32 * MIB));
  await until(/^HTTP\/1.1 413/);
});

test("a key sent as unescaped UTF-8 is the same key, or is refused", async () => {
  const { socket, until } = wire(peer.address);
  socket.write(putHead("/v1/kv/default/café"));
  // Newer releases of Node refuse such a request themselves.
  const isStored = (await until(/^HTTP\/1.1 (204|400)/)).includes("204 No Content");
  socket.destroy();
  expect((await send("GET", "/v1/kv/default/caf%C3%A9")).status).toBe(isStored ? 200 : 404);
});

test("a body that fits is invited", async () => {
  const { socket, until } = wire(peer.address);
  socket.write(putHead("/v1/kv/default/invited", "Content-Length: 2", "Expect: 100-continue"));
  await until(/^HTTP\/1.1 100/);
  socket.write("hi");
  await until(/HTTP\/1.1 204/);
  socket.destroy();
});

test("half a body is not stored", async () => {
  const { socket } = wire(peer.address);
  socket.end(`${putHead(KEPT, "Content-Length: 10")}half`);
  await once(socket, "close");
});

test("an offer of HTTP/2 is passed over, on every request of a connection", async () => {
  const { socket, until } = wire(peer.address);
  const offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"];
  for (let count = 1; count <= 12; count++) {
    socket.write(`${putHead("/v1/kv/default/java", "Content-Length: 2", ...offer)}hi`);
    await until(new RegExp(`(HTTP/1.1 204[^]*?){${count}}`));
  }
  socket.destroy();
  expect((await send("GET", "/v1/kv/default/java")).text).toBe("hi");
});

test.each(["\x16\x03\x01 nonsense\r\n\r\n", putHead("/v1/kv/default/a b")])(
  "%j is not HTTP, and is told so",
  async (text) => {
    const { socket, until } = wire(peer.address);
    socket.write(text);
    expect(await until(/valid HTTP/)).toMatch(/^HTTP\/1.1 400/);
    socket.destroy();
  },
);

test("unknown routes, methods and parameters are named", async () => {
  expectError(await send("GET", "/v2/kv"), 404, "not-found", /no such route/);
  expectError(await send("GET", "/v1/status?verbose=1"), 400, "invalid", /"verbose"/);
  expectError(await send("GET", `${KEPT}?ttl=1h`), 400, "invalid", /"ttl"/);
  for (const [method, path, allow] of [
    ["PROPFIND", KEPT, "GET, HEAD, PUT, DELETE, POST, PATCH"],
    ["GET", "/v1/batch", "POST"],
    ["DELETE", "/v1/live", "GET, HEAD"],
  ]) {
    const response = await send(method, path);
    expectError(response, 405, "invalid", new RegExp(method));
    expect(response.headers.allow).toBe(allow);
  }
});

const openSocket = (options, channel = "client") =>
  new WebSocket(`ws://${peer.address}/v1/ws/${channel}`, options).on("error", () => {});

test.each([
  [{ origin: "http://shop.example" }, /Origin/],
  [{ origin: "null" }, /Origin/],
  [{ origin: "http://localhost:1" }, /Origin/],
  [{ host: "shop.example:7100" }, /Host/],
  [{ host: "127.0.0.1.shop.example" }, /Host/],
  [{ host: "shop.example", origin: "http://shop.example" }, /Host/],
])("%j is refused, over HTTP and as a WebSocket", async (headers, cause) => {
  expectError(await send("PUT", KEPT, { body: "lost", headers }), 401, "unauthorized", cause);
  expectError(await send("GET", KEPT, { headers }), 401, "unauthorized", cause);
  const [, response] = await once(openSocket({ headers }), "unexpected-response");
  expect(response.statusCode).toBe(401);
  expect(String(Buffer.concat(await response.toArray()))).toMatch(cause);
});

test("a proxy on another port works, for its own pages too", async () => {
  const proxy = createServer((near) => {
    const far = connectTcp(Number(peer.address.split(":")[1]), "127.0.0.1");
    near.on("error", () => far.destroy()).pipe(far);
    far.on("error", () => near.destroy()).pipe(near);
  });
  await once(keep(proxy).listen(0, "127.0.0.1"), "listening");
  const address = `127.0.0.1:${proxy.address().port}`;
  expect((await call(address, "GET", KEPT, { headers: { origin: `http://${address}` } })).text).toBe("safe");
  expect((await call(address, "GET", KEPT, { headers: { host: "[::1]:80" } })).text).toBe("safe");
  const db = keep(await connect(address, { direct: false }));
  expect((await db.get("kept")).value).toBe("safe");
});

test.each([Buffer.from([0xc1]), Buffer.from([0xdd, 255, 255, 255, 255]), Buffer.alloc(0), pack({ hello: 1 }), "text"])(
  "the greeting %j is answered with its fault",
  async (greeting) => {
    const socket = openSocket();
    await once(socket, "open");
    socket.send(greeting);
    const [[reply]] = await Promise.all([once(socket, "message"), once(socket, "close")]);
    expect(unpack(reply).error).toEqual({ code: "invalid", message: expect.stringMatching(/malformed/i) });
  },
);

async function greeted() {
  const socket = openSocket();
  await once(socket, "open");
  socket.send(pack({ protocols: [1], from: {} }));
  await once(socket, "message");
  return socket;
}

test.each([3, 50, 5 * MIB])("a garbage frame of %i bytes ends only its own socket", async (length) => {
  const socket = await greeted();
  socket.send(Buffer.alloc(length, 0xab));
  await new Promise((resolve) => socket.on("close", resolve));
});

test("a garbled message gets an answer, whatever call it names", async () => {
  const random = seededRandom(11);
  const socket = await greeted();
  for (let code = 2; code < 250; code++) {
    const body = Buffer.from(Array.from({ length: 1 + randomBelow(random, 40) }, () => randomBelow(random, 256)));
    const head = Buffer.alloc(13);
    head.writeUInt8(code, 4);
    head.writeUInt32BE(code, 5);
    head.writeUInt32BE(body.length, 9);
    socket.send(Buffer.concat([head, body]));
    const [reply] = await once(socket, "message");
    expect(reply.readUInt32BE(5)).toBe(code);
    expect(String(reply)).not.toMatch(/outcome-unknown|\bat .*:\d+:\d+/);
  }
  socket.close();
});

test("a reset during or after an upgrade harms nothing", async () => {
  const upgrade = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"];
  for (const path of ["/v1/ws/client", "/v1/ws/nothing"]) {
    const { socket, until } = wire(peer.address);
    socket.write(putHead(path, ...upgrade, `Sec-WebSocket-Key: ${"A".repeat(22)}==`).replace("PUT", "GET"));
    await until(path.endsWith("client") ? /^HTTP\/1.1 101/ : /^HTTP\/1.1 404/);
    socket.resetAndDestroy();
  }
});
