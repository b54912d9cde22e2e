import { expect, test } from "vitest";
import { connect, startGateway } from "../../src/index.js";
import { call, expectError, sandbox } from "../server/peers.js";

const { start, keep } = sandbox();
const peer = await start();
const gateway = keep(await startGateway({ port: 0, join: [peer.address] }));
const send = (method, path, body = undefined, headers = {}) => call(gateway.address, method, path, { body, headers });
const item = (method, path, body = undefined, headers = {}) => send(method, `/v1/kv/docs/${path}`, body, headers);
const MERGE = { "Content-Type": "application/merge-patch+json; charset=utf-8" };
await send("PUT", "/v1/tables/docs", '{"strong": true}');

test("PATCH keeps every digit, and a failed condition gives the current version", async () => {
  await item("PUT", "a", '{"id":9007199254740993,"price":1.10,"2":0,"1":0}');
  const patched = await item("PATCH", "a?ttl=1h", '{"add":{"id":2,"price":0.1},"if":{"id":9007199254740993}}');
  expect([patched.status, patched.text]).toEqual([200, '{"id":9007199254740995,"price":1.20,"2":0,"1":0}']);
  expect(patched.headers["ringlet-expires-at"]).toBeDefined();
  const failed = await item("PATCH", "a?if=id=9007199254740996", '{"remove":["id"]}');
  expectError(failed, 412, "condition-failed", /does not meet/);
  expect([failed.headers.etag, `"${failed.json().version}"`]).toEqual([patched.headers.etag, patched.headers.etag]);
  expectError(await item("PATCH", "absent", '{"set":{"a":1}}'), 404, "not-found", /upsert/);
});

test("a merge patch follows RFC 7396, and a repeat under its key gets the first result", async () => {
  await item("PUT", "m", '{"a":{"b":1,"c":2},"d":3,"e":[1]}');
  const once = { ...MERGE, "Idempotency-Key": "once" };
  const body = '{"a":{"b":null},"d":{"x":null,"y":1},"e":[null],"f.g":1}';
  const expected = '{"a":{"c":2},"d":{"y":1},"e":[null],"f.g":1}';
  expect((await item("PATCH", "m", body, once)).text).toBe(expected);
  await item("PATCH", "m", '{"a":null}', MERGE);
  expect((await item("PATCH", "m", body, once)).text).toBe(expected);
  expectError(await item("PATCH", "m", "{}", once), 400, "invalid", /different request/);
});

test.each([
  ["", /A patch is an object/],
  ["{}", /empty/],
  ['{"name":"Ada"}', /no "name"/],
  ['{"add":{"n":1,"n":2}}', /repeated/],
  ['{"add":{"n":1},"if":null}', /option if/],
  ['{"add":{"n":1},"if":{}}', /1 to 32/],
  ['{"add":{"n":1},"upsert":true}', /both the query and the body/],
])("the patch %s is refused", async (body, cause) => {
  expectError(await item("PATCH", "bad?upsert=true", body), 400, "invalid", cause);
  expect((await item("GET", "bad")).status).toBe(404);
});

test("conditions, bounds and touch in the query", async () => {
  await item("PUT", "s", '{"state":"draft","zip":"10115"}');
  expect((await item("PUT", "s?if=state=draft&if=zip=10115", "{}")).status).toBe(412);
  expect((await item("POST", "s?touch=1h&if=zip=%2210115%22")).headers["ringlet-expires-at"]).toBeDefined();
  expect((await item("DELETE", "s?if=state^=dr")).headers["ringlet-existed"]).toBe("true");
  expect((await item("DELETE", "s")).headers["ringlet-existed"]).toBe("false");
  expect((await item("POST", "s?touch=1h")).status).toBe(404);
  expect((await item("POST", "n?increment=2&max=3&initialTtl=1m")).text).toBe("2");
  expectError(await item("POST", "n?increment=2&max=3"), 412, "condition-failed", /above the max of 3/);
  expectError(await item("POST", "n?increment=1&if=a=1"), 400, "invalid", /Unknown option "if"/);
  expectError(await send("PUT", "/v1/kv/default/q?if=a=1", "1"), 400, "invalid", /strong table/);
});

test("a batch never reports as failed a patch whose result it has no room for", async () => {
  await item("PUT", "large", JSON.stringify({ n: 0, text: "x".repeat(1_000_000) }));
  const requests = Array(20).fill({ op: "patch", table: "docs", key: "large", add: { n: 1 } });
  const { results } = (await send("POST", "/v1/batch", JSON.stringify({ requests }))).json();
  expect(results.map(({ status }) => status)).toEqual([...Array(16).fill(200), 204, 413, 413, 413]);
  expect((await item("GET", "large")).json().n).toBe(17);
});

test("a lock over HTTP excludes the library's, and the other way round", async () => {
  const db = keep(await connect(gateway.address));
  const { holder, fence } = (await send("POST", "/v1/locks/a%2Fb?ttl=1m")).json();
  await expect(db.lock("a/b", { wait: false })).rejects.toMatchObject({ code: "condition-failed" });
  expect((await send("DELETE", "/v1/locks/a%2Fb?holder=another")).status).toBe(412);
  expect((await send("DELETE", `/v1/locks/a%2Fb?holder=${holder}`)).status).toBe(204);
  const lock = await db.lock("a/b");
  expect(lock.fence).toBeGreaterThan(fence);
  expect((await send("POST", "/v1/locks/a%2Fb")).status).toBe(412);
  expect((await send("PUT", `/v1/locks/a%2Fb?holder=${holder}`)).status).toBe(412);
  await lock.release();
});
