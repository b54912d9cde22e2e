import { expect, test, vi } from "vitest";
import { call, expectError, sandbox } from "../server/peers.js";

const { start } = sandbox();
const peer = await start();
const send = (method, path, options) => call(peer.address, method, path, options);
const put = (key, body, headers) => send("PUT", `/v1/kv/default/${key}`, { body, headers });
const get = (key, headers) => send("GET", `/v1/kv/default/${key}`, { headers });

const JSON_TYPE = "application/json";
const TEXT = "text/plain; charset=utf-8";
const BINARY = "application/octet-stream";
const FORM = "application/x-www-form-urlencoded";

test.each([
  [JSON_TYPE, ' { "n": 12345678901234567890, "f": 1.10 }\n', JSON_TYPE],
  ["Application/JSON; charset=UTF-8", "true", JSON_TYPE],
  ["text/plain", '{"a":1}', TEXT],
  ["text/html", "<script>alert(1)</script>", TEXT],
  ["image/svg+xml", "<svg/>", TEXT],
  ["text/plain; charset=ISO-8859-1", "plain ASCII", TEXT],
  [BINARY, "42", BINARY],
  [FORM, '{"a":1}', JSON_TYPE],
  [FORM, "[1]", JSON_TYPE],
  [FORM, "-12.5\n", JSON_TYPE],
  [FORM, "{oops", TEXT],
  [FORM, "1e5", TEXT],
  [FORM, "01234", TEXT],
  [FORM, "true", TEXT],
  [FORM, '"quoted"', TEXT],
  [FORM, "\ufeffé", TEXT],
  [FORM, "", TEXT],
  [undefined, Buffer.from([0xff, 0, 1]), BINARY],
])("a body sent as %s, %j, comes back the same as %s", async (type, body, served) => {
  const written = await put("typed", body, type ? { "content-type": type } : {});
  expect(written.status).toBe(204);
  const { status, headers, bytes } = await get("typed");
  expect(status).toBe(200);
  expect(bytes).toEqual(Buffer.from(body));
  expect(headers).toMatchObject({ "content-type": served, "x-content-type-options": "nosniff" });
  expect(headers.etag).toBe(written.headers.etag);
});

test("the key is the rest of the path, decoded once, with dot segments left alone", async () => {
  const keys = ["a/b", "a//b", "a/../b", "b", "..", "a%252Fb", "a+b", "a%20b", "%C3%A9", "e%CC%81", "%3Fr=1", "%00"];
  for (const key of keys) await put(key, key);
  for (const key of keys) expect((await get(key)).text).toBe(key);
  expect((await get("a%2Fb")).text).toBe("a/b");
});

test("HEAD has GET's headers and no body, and a cached version gets 304", async () => {
  const { etag } = (await put("head", "hello")).headers;
  const head = await send("HEAD", "/v1/kv/default/head");
  expect(head).toMatchObject({ status: 200, text: "", headers: { etag, "content-length": "5" } });
  expect((await get("head", { "if-none-match": etag })).status).toBe(304);
  await put("head", "again");
  expect((await get("head", { "if-none-match": etag })).text).toBe("again");
});

test("two first writes after a 404 conflict, and a write after the 409 resolves them", async () => {
  const absent = await get("cart");
  expectError(absent, 404, "not-found", /no value/);
  const { version } = absent.json();
  expect(absent.headers.etag).toBe(`"${version}"`);
  await put("cart", '{"n":12345678901234567890}', { "ringlet-after": version });
  await put("cart", Buffer.from([0xff]), { "ringlet-after": absent.headers.etag });

  const conflict = await get("cart");
  expectError(conflict, 409, "conflict", /2 conflicting values/);
  expect(conflict.text).toContain('{"n":12345678901234567890}');
  const { values, kinds } = conflict.json();
  expect(kinds.toSorted()).toEqual(["binary", "json"]);
  expect(values[kinds.indexOf("binary")]).toBe("/w==");

  await put("cart", "merged", { "ringlet-after": conflict.json().version });
  expect((await get("cart")).text).toBe("merged");
  expect((await send("DELETE", "/v1/kv/default/cart")).status).toBe(204);
  expect((await get("cart")).status).toBe(404);
});

test("an expiry shows in a header, is cleared by the next put, and ends the value", async () => {
  const before = Date.now();
  await put("brief?ttl=1h", "x");
  const expiresAt = Date.parse((await get("brief")).headers["ringlet-expires-at"]);
  expect(expiresAt - 3_600_000).toBeGreaterThanOrEqual(before);
  expect(expiresAt - 3_600_000).toBeLessThanOrEqual(Date.now());
  await put("brief", "x");
  expect((await get("brief")).headers).not.toHaveProperty("ringlet-expires-at");
  await put("brief?ttl=1ms", "x");
  await vi.waitFor(async () => expect((await get("brief")).status).toBe(404), 10_000);
});

test("tables are created, listed, altered and dropped", async () => {
  const table = (method, body) => send(method, "/v1/tables/carts", { body });
  expect((await table("PUT", '{"replicas":5}')).json()).toMatchObject({ name: "carts", replicas: 5, w: 3 });
  expect((await table("PUT", '{"replicas":5}')).status).toBe(200);
  expectError(await table("PUT", '{"replicas":2}'), 400, "invalid", /exists/);
  expectError(await table("PATCH", '{"replica":2}'), 400, "invalid", /no table option "replica"/);
  expectError(await table("PATCH", "{"), 400, "invalid", /not valid JSON/);
  expectError(await table("PATCH", "null"), 400, "invalid", /must be an object/);
  expect((await table("PATCH", '{"sloppy":true}')).json()).toMatchObject({ replicas: 5, sloppy: true });
  expect((await table("GET")).json().sloppy).toBe(true);
  expect((await send("GET", "/v1/tables")).json().tables.map(({ name }) => name)).toEqual(["carts", "default"]);
  await send("PUT", "/v1/kv/carts/ada", { body: "figs" });
  expect((await send("GET", "/v1/kv/carts/ada")).text).toBe("figs");

  expect((await table("DELETE")).status).toBe(204);
  expectError(await table("GET"), 404, "no-such-table", /carts/);
  expectError(await send("GET", "/v1/kv/carts/ada"), 404, "no-such-table", /carts/);
  expect((await table("PUT")).json().replicas).toBe(3);
  expect((await send("GET", "/v1/kv/carts/ada")).status).toBe(404);
});

test("a strong table checks conditions, and increments once for each idempotency key", async () => {
  expect((await send("PUT", "/v1/tables/strong", { body: '{"strong":true}' })).json().strong).toBe(true);
  const item = (method, rest, headers, body) => send(method, `/v1/kv/strong/${rest}`, { headers, body });
  const { etag } = (await item("PUT", "k", { "if-none-match": "*" }, "first")).headers;
  expectError(await item("PUT", "k", { "if-none-match": "*" }, "x"), 412, "condition-failed", /exists/);
  expect((await item("PUT", "k", { "if-match": etag.slice(1, -1) }, "second")).status).toBe(204);
  expectError(await item("DELETE", "k", { "if-match": etag }), 412, "condition-failed", /changed/);
  expect((await item("GET", "k")).text).toBe("second");

  expect((await item("POST", "n?increment=5", { "idempotency-key": "once" })).text).toBe("5");
  expect((await item("POST", "n?increment=5", { "idempotency-key": "once" })).text).toBe("5");
  const { text, headers } = await item("POST", "n?increment=-7&ttl=1h");
  expect(text).toBe("-2");
  expect((await item("GET", "n")).headers).toMatchObject({
    etag: headers.etag,
    "ringlet-expires-at": headers["ringlet-expires-at"],
  });
  expectError(await item("POST", "n?increment=1.5"), 400, "invalid", /whole number/);
  expectError(await item("POST", "n"), 400, "invalid", /increment=N/);
  expectError(await send("POST", "/v1/kv/default/n?increment=1"), 400, "invalid", /strong/);
});

test("status, liveness and readiness", async () => {
  expect((await send("GET", "/v1/live")).status).toBe(200);
  expect((await send("HEAD", "/v1/ready")).status).toBe(200);
  expect((await send("GET", "/v1/status")).json()).toMatchObject({
    self: { id: peer.id, pid: process.pid },
    members: [{ id: peer.id, address: peer.address, liveness: "alive", share: 1 }],
  });
});
