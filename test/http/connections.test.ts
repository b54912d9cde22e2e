import { once } from "node:events";
import { connect as connectTls } from "node:tls";
import { expect, test } from "vitest";
import { call, sandbox, wire } from "../server/peers.js";
import { credentialsIn } from "../server/security/fixtures.js";

const { start, newDir } = sandbox();
const { address } = await start();
const head = (line, ...headers) => [line, "Host: localhost", ...headers, "", ""].join("\r\n");

async function untilClosed(text) {
  const { socket, until } = wire(address);
  socket.write(text);
  await once(socket, "close");
  return until(/^/);
}

test("an unused connection is closed quietly, and half a request is told that it was too slow", async () => {
  const { options, ca } = credentialsIn(newDir());
  const [host, port] = (await start(options)).address.split(":");
  const [unused, unusedTls, half] = await Promise.all([
    untilClosed(""),
    connectTls({ host, port: Number(port), ca }).toArray(),
    untilClosed("GET /v1/live HTTP/1.1\r\nHost: loc"),
  ]);
  expect([unused, unusedTls.join("")]).toEqual(["", ""]);
  expect(half).toMatch(/^HTTP\/1.1 408.*did not arrive in time/s);
});

test.each([
  ["GET /v1/kv/default/a b HTTP/1.1\r\n\r\n", /percent-encoded/],
  ["GET /v1/kv/default/a\x01 HTTP/1.1\r\n\r\n", /percent-encoded/],
  ["\x16\x03\x01 hello", /does not speak TLS/],
  ["PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", /HTTP\/1\.1, not HTTP\/2/],
  ["FETCH / HTTP/1.1\r\n\r\n", /method/],
  [head("GET / HTTP/1.1", "Bad(Name: 1"), /header/],
  [head("PUT /v1/kv/default/k HTTP/1.1", "Content-Length: many"), /Content-Length/],
  [`${head("PUT /v1/kv/default/k HTTP/1.1", "Transfer-Encoding: chunked")}zz\r\n`, /chunk size/],
])("%j is refused with its own cause", async (text, cause) => {
  const answer = await untilClosed(text);
  expect(answer).toMatch(/^HTTP\/1.1 400/);
  expect(answer).toMatch(cause);
  expect(/percent/.test(answer)).toBe(cause.source.includes("percent"));
});

test.each([
  ["with its length", "Content-Length: 5", "hello"],
  ["in chunks", "Transfer-Encoding: chunked", "5\r\nhello\r\n0\r\n\r\n"],
])("a body that follows an offer of HTTP/2 %s is stored", async (key, framing, body) => {
  const path = `/v1/kv/default/${encodeURIComponent(key)}`;
  const offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"];
  const { socket, until } = wire(address);
  socket.write(head(`PUT ${path} HTTP/1.1`, framing, ...offer) + body);
  await until(/^HTTP\/1.1 204/);
  socket.write(head(`PUT ${path} HTTP/1.1`, framing, "Expect: 100-continue", ...offer));
  await until(/HTTP\/1.1 100/);
  socket.write(body);
  await until(/100 Continue.*HTTP\/1.1 204/s);
  socket.destroy();
  expect((await call(address, "GET", path)).text).toBe("hello");
});

test("nonsense after a whole write is not refused in that write's place", async () => {
  const answers = await untilClosed(`${head("PUT /v1/kv/default/whole HTTP/1.1", "Content-Length: 2")}hi there\r\n`);
  expect(answers).toMatch(/^HTTP\/1.1 204.*HTTP\/1.1 400/s);
});
