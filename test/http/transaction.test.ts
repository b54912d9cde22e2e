import { expect, test } from "vitest";
import { call, expectError, sandbox } from "../server/peers.js";

const peer = await sandbox().start();
await call(peer.address, "PUT", "/v1/tables/s", { body: '{"strong":true}' });
const send = (requests, headers = {}) =>
  call(peer.address, "POST", "/v1/transaction", {
    body: JSON.stringify({ requests: requests.map((request) => ({ table: "s", ...request })) }),
    headers,
  });
const text = async (key) => (await call(peer.address, "GET", `/v1/kv/s/${key}`)).text;

test("each request gets its result, and a get sees the writes before it", async () => {
  const response = await send([
    { op: "get", key: "doc" },
    { op: "patch", key: "doc", add: { n: 2 }, upsert: true },
    { op: "get", key: "doc" },
    { op: "increment", key: "count", by: 3, ttl: "1h" },
    { op: "put", key: "name", value: "Ada", ifAbsent: true },
    { op: "delete", key: "none" },
    { op: "check", key: "frozen", ifAbsent: true },
  ]);
  const { results } = response.json();
  expect(results).toMatchObject([
    { status: 404 },
    { status: 200, value: { n: 2 } },
    { status: 200, value: { n: 2 } },
    { status: 200, value: 3, expiresAt: expect.any(String) },
    { status: 204 },
    { status: 204, existed: false },
    { status: 204 },
  ]);
  const next = await send([
    { op: "put", key: "name", value: "Bob", ifVersion: results[4].version },
    { op: "touch", key: "doc", ttl: "1h", ifVersion: results[1].version },
  ]);
  expect([next.status, await text("name")]).toEqual([200, "Bob"]);
});

test("a failure names each request that failed, and nothing is written", async () => {
  await send([{ op: "put", key: "taken", value: 1 }]);
  const response = await send([
    { op: "get", key: "free" },
    { op: "put", key: "free", value: 1 },
    { op: "put", key: "taken", value: 2, ifAbsent: true },
    { op: "increment", key: "empty", by: -1, min: 0 },
  ]);
  expect(response.status).toBe(412);
  expect(response.json().failures).toMatchObject([
    { index: 2, table: "s", key: "taken", code: "condition-failed", version: expect.any(String) },
    { index: 3, table: "s", key: "empty", code: "condition-failed" },
  ]);
  expect((await call(peer.address, "GET", "/v1/kv/s/free")).status).toBe(404);
});

test("a repeat under one idempotency key writes nothing, and another body under it is refused", async () => {
  const requests = [
    { op: "increment", key: "once" },
    { op: "get", key: "once" },
  ];
  const headers = { "Idempotency-Key": "k" };
  expect((await send(requests, headers)).json().repeated).toBeUndefined();
  expect((await send(requests, headers)).json()).toMatchObject({ repeated: true, results: [{}, { value: 1 }] });
  expectError(await send(requests.slice(0, 1), headers), 400, "invalid", /different transaction/);
  expect(await text("once")).toBe("1");
});

test("a bad request refuses the whole transaction, and says why", async () => {
  const first = { op: "put", key: "first", value: 1 };
  const many = Array.from({ length: 100 }, (_, at) => ({ op: "get", key: `k${at}` }));
  for (const [requests, status, code, message] of [
    [[{ op: "scan", key: "k" }], 400, "invalid", /Request 1: op must be one of .*check/],
    [[{ op: "get", key: "k", r: 1 }], 400, "invalid", /Unknown option "r"/],
    [[{ op: "put", key: "k", value: 1, ifAbsent: "yes" }], 400, "invalid", /ifAbsent must be/],
    [[{ op: "get", key: "k", table: "default" }], 400, "invalid", /needs a strong table/],
    [[{ op: "delete", key: "first" }], 400, "invalid", /each item once/],
    [[{ op: "touch", key: "k", ttl: "1h" }], 404, "not-found", /nothing to touch/],
    [many, 413, "too-large", /100 items/],
  ]) {
    expectError(await send([first, ...requests]), status, code, message);
  }
  expect((await call(peer.address, "GET", "/v1/kv/s/first")).status).toBe(404);
});
