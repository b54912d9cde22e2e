import { expect, test } from "vitest";
import { call, expectError, sandbox, wire } from "../server/peers.js";

const { address } = await sandbox().start();
const send = (method, path, options) => call(address, method, path, options);
const batch = async (requests, headers) =>
  (await send("POST", "/v1/batch", { body: JSON.stringify({ requests }), headers })).json().results;

await send("PUT", "/v1/tables/x", { body: '{"strong": true, "changes": "1h"}' });
await send("PUT", "/v1/kv/x/x", { body: "7" });

/** Every route, from the description, which another test holds to the table of routes. */
const operations = Object.entries((await send("GET", "/v1/openapi.json")).json().paths).flatMap(
  ([template, { parameters: _, ...methods }]) =>
    Object.entries(methods).map(([method, { parameters = [], requestBody }]) => ({
      method: method.toUpperCase(),
      path:
        template.replace(/\{\w+\}/g, "x") + (parameters.some(({ name }) => name === "increment") ? "?increment=1" : ""),
      takes: parameters.filter((parameter) => parameter.in === "header").map(({ name }) => name),
      hasBody: requestBody !== undefined,
    })),
);

const DATE = new Date(0).toUTCString();
const MEANINGFUL = {
  "Idempotency-Key": "once",
  "If-Match": '"other"',
  "If-None-Match": "*",
  "If-Unmodified-Since": DATE,
  "Ringlet-After": '"other"',
  "Ringlet-Ttl": "1h",
  "Content-Encoding": "gzip",
  "Content-Range": "bytes 0-1/9",
  "Transfer-Encoding": "gzip, chunked",
  "X-HTTP-Method-Override": "PATCH",
};
const FROM_CACHES = { "If-None-Match": '"old"', "If-Modified-Since": DATE, "If-Range": '"old"', Range: "bytes=0-" };

async function expectRefusal({ method, path }, options, cause) {
  const response = await send(method, path, options);
  expect(response.status, `${method} ${path} with ${JSON.stringify(options)}`).toBe(400);
  expectError(response, 400, "invalid", new RegExp(cause, "i"));
}

test("a false If-Match does not drop a table", async () => {
  await send("PUT", "/v1/tables/precious");
  await send("DELETE", "/v1/tables/precious", { headers: { "If-Match": '"other"' } });
  expect((await send("GET", "/v1/tables/precious")).status).toBe(200);
});

test("a batch that is sent twice with one Idempotency-Key counts once", async () => {
  const requests = ["a", "a", "b"].map((key) => ({ op: "increment", table: "x", key }));
  const first = await batch(requests, { "Idempotency-Key": "order-1" });
  expect(first.map(({ value }) => value)).toEqual([1, 2, 1]);
  expect(await batch(requests, { "Idempotency-Key": '"order-1"' })).toEqual(first);
  expect(await batch(requests.slice(2), { "Idempotency-Key": "order-1" })).toEqual(first.slice(2));
  expect((await batch(requests, { "Idempotency-Key": "k".repeat(256) })).map(({ value }) => value)).toEqual([3, 4, 2]);
});

test("a batch's Idempotency-Key refuses the writes that it cannot cover", async () => {
  const headers = { "Idempotency-Key": "order-2" };
  const [put, get] = await batch(
    [
      { op: "put", key: "plain", value: 1 },
      { op: "get", key: "plain" },
    ],
    headers,
  );
  expect([put.status, put.error.message, get.status]).toEqual([400, expect.stringMatching(/strong/), 404]);
  await batch([{ op: "increment", table: "x", key: "c" }], headers);
  const [changed] = await batch([{ op: "increment", table: "x", key: "c", by: 2 }], headers);
  expect(changed.error.message).toMatch(/different request/);
  const empty = { body: '{"requests": []}', headers: { "Idempotency-Key": "" } };
  await expectRefusal({ method: "POST", path: "/v1/batch" }, empty, "1 to 256");
});

test("every route refuses the headers that it is not described as taking", async () => {
  for (const operation of operations) {
    const others = Object.entries({ ...(operation.method !== "GET" && FROM_CACHES), ...MEANINGFUL });
    for (const [name, value] of others.filter(([name]) => !operation.takes.includes(name))) {
      await expectRefusal(operation, { headers: { [name]: value } }, name);
    }
  }
});

test("every route refuses a header that is repeated", async () => {
  for (const operation of operations) {
    const single = operation.method === "GET" ? [] : operation.takes;
    for (const name of operation.hasBody ? [...single, "Content-Type"] : single) {
      await expectRefusal(operation, { headers: { [name]: ["a", "b"] } }, `${name} is repeated`);
    }
  }
});

test("every route that reads no body refuses one, and every other refuses a charset that it cannot keep", async () => {
  for (const operation of operations) {
    if (operation.hasBody) {
      const headers = { "Content-Type": "application/xml; charset=iso-8859-1" };
      await expectRefusal(operation, { body: Buffer.from([0xe9]), headers }, "charset|UTF-8");
    } else {
      await expectRefusal(operation, { body: "5", headers: { "Content-Length": 1 } }, "no body");
      await expectRefusal(operation, { body: "5", headers: { "Transfer-Encoding": "chunked" } }, "no body");
    }
  }
  expect((await send("GET", "/v1/kv/x/x")).text).toBe("7");
});

test("every read takes what browsers and proxies add by themselves", async () => {
  const headers = { ...FROM_CACHES, "Cache-Control": "max-age=0", "Transfer-Encoding": "chunked", Via: ["a", "b"] };
  await send("PUT", "/v1/tables/x/indexes/x");
  for (const { path } of operations.filter(({ method }) => method === "GET")) {
    expect((await send("GET", path, { headers, leavesFeeds: true })).status, path).toBe(200);
  }
});

test("If-None-Match: * on a read is 304 for a key that has a value", async () => {
  const headers = { "If-None-Match": "*" };
  expect((await send("GET", "/v1/kv/x/x", { headers })).status).toBe(304);
  expect((await send("GET", "/v1/kv/x/absent", { headers })).status).toBe(404);
});

test("a condition counts however many headers come before it", async () => {
  const { socket, until } = wire(address);
  socket.write(`DELETE /v1/kv/x/x HTTP/1.1\r\nHost: localhost\r\n${"a:\r\n".repeat(2100)}If-Match: "other"\r\n\r\n`);
  expect(await until(/^HTTP\/1.1 \d+/)).toMatch(/^HTTP\/1.1 400/);
  socket.destroy();
});
