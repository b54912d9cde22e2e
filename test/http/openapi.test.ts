import { Validator } from "@seriousme/openapi-schema-validator";
import { Ajv2020 } from "ajv/dist/2020.js";
import { beforeAll, expect, test } from "vitest";
import { ROUTES } from "../../src/http/routes.js";
import { call, sandbox } from "../server/peers.js";

const METHODS = ["GET", "PUT", "POST", "PATCH", "DELETE"];
const box = sandbox();
let address = "";
let description = {};
let operations = [];

beforeAll(async () => {
  ({ address } = await box.start());
  description = (await call(address, "GET", "/v1/openapi.json")).json();
  operations = Object.entries(description.paths).flatMap(([template, { parameters: _, ...methods }]) =>
    Object.entries(methods).map(([method, operation]) => ({
      ...operation,
      template,
      method: method.toUpperCase(),
      example: template.replace(/\{\w+\}/g, "x"),
    })),
  );
});

test("it is valid OpenAPI 3.1, and its references resolve", async () => {
  const validator = new Validator();
  expect(await validator.validate(structuredClone(description))).toEqual({ valid: true });
  expect(validator.version).toBe("3.1");
  validator.resolveRefs();
  expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(operations.length);
  expect((await new Validator().validate({ ...description, paths: { "/": { get: { tags: 1 } } } })).valid).toBe(false);
});

test("every route is described, and every description is of a route", () => {
  const routed = ROUTES.flatMap(({ path, methods }) => Object.keys(methods).map((method) => `${method} ${path}`));
  const described = operations.map(
    ({ method, example }) => `${method} ${ROUTES.find(({ path }) => path.test(example))?.path ?? example}`,
  );
  // The liveness probe and the dashboard are answered before the table, since they need no cluster.
  expect(described.sort()).toEqual([...routed, "GET /v1/live", "GET /"].sort());
});

test("a method that is not described is refused", async () => {
  for (const [template, methods] of Object.entries(description.paths)) {
    for (const method of METHODS.filter((name) => !methods[name.toLowerCase()])) {
      const { status } = await call(address, method, template.replace(/\{\w+\}/g, "x"));
      expect(status, `${method} ${template}`).toBe(405);
    }
  }
});

test("each operation takes the query parameters that are described, and no others", async () => {
  // The dashboard reads its own query.
  for (const { method, example, parameters = [] } of operations.filter(({ example }) => example !== "/")) {
    const { message } = (await call(address, method, `${example}?unheard=1`)).json().error;
    const taken = /this request takes ([^.]+)\./.exec(message)[1].split(", ");
    const described = parameters.filter((parameter) => parameter.in === "query").map(({ name }) => name);
    expect(taken.sort(), `${method} ${example}`).toEqual(described.length > 0 ? described.sort() : ["none"]);
  }
});

/** Closes every object, so that a member which the description leaves out fails too. */
function check(schema, value, what) {
  const closed = JSON.parse(JSON.stringify({ ...schema, components: description.components }), (_, part) =>
    part?.type === "object" && part.properties ? { additionalProperties: false, ...part } : part,
  );
  const validate = new Ajv2020({ strict: false, validateFormats: false }).compile(closed);
  expect(validate(value) || validate.errors, `${what}: ${JSON.stringify(value).slice(0, 500)}`).toBe(true);
}

test("real requests and responses of every operation fit it", async () => {
  const succeeded = new Set();
  async function send(status, method, path, body = undefined, headers = {}) {
    const what = `${method} ${path}`;
    const operation = operations.find(
      ({ template, method: its }) =>
        its === method && new RegExp(`^${template.replace(/\{\w+\}/g, "[^/]+")}$`).test(path.split("?")[0]),
    );
    const isJson = typeof body === "object";
    if (isJson) check(operation.requestBody.content["application/json"].schema, body, what);
    expect(operation.parameters?.map(({ name }) => name) ?? []).toEqual(
      expect.arrayContaining(Object.keys(headers).filter((name) => name !== "Content-Type")),
    );
    const response = await call(address, method, path, { body: isJson ? JSON.stringify(body) : body, headers });
    expect(response.status, `${what}: ${response.text.slice(0, 200)}`).toBe(status);
    const promised = operation.responses[status] ?? (status >= 400 && description.components.responses.Failure);
    expect(promised, what).toBeTruthy();
    const ownHeaders = Object.keys(response.headers).filter((name) => /^(etag|ringlet-)/.test(name));
    expect(Object.keys(promised.headers ?? {}).map((name) => name.toLowerCase())).toEqual(
      expect.arrayContaining(ownHeaders),
    );
    const type = response.headers["content-type"]?.split(";")[0];
    expect(promised.content ? Object.keys(promised.content) : [undefined], what).toContain(type);
    if (type === "application/json") check(promised.content[type].schema, response.json(), what);
    if (status < 300) succeeded.add(operation.operationId);
    return response;
  }

  await send(200, "PUT", "/v1/tables/orders", { ordered: true, sort: "number", splitAt: ["m"], splitSize: "1MiB" });
  await send(200, "PUT", "/v1/tables/counts", { strong: true, partitioning: "fixed", ranges: 4 });
  await send(200, "PATCH", "/v1/tables/orders", { splitSize: "2MiB" });
  await send(200, "GET", "/v1/tables/orders");
  await send(200, "GET", "/v1/tables");
  await send(404, "GET", "/v1/tables/missing");

  await send(204, "PUT", "/v1/kv/orders/ada?sort=1&ttl=1h", { price: 5 });
  await send(204, "PUT", "/v1/kv/orders/ada?sort=2", "words");
  await send(204, "PUT", "/v1/kv/orders/zoe?sort=1", "\0", { "Content-Type": "application/octet-stream" });
  const { etag } = (await send(200, "GET", "/v1/kv/orders/ada?sort=1")).headers;
  await send(304, "GET", "/v1/kv/orders/ada?sort=1", undefined, { "If-None-Match": etag });
  await send(200, "GET", "/v1/kv/orders/ada?sort=2");
  await send(200, "GET", "/v1/kv/orders/zoe?sort=1");
  await send(404, "GET", "/v1/kv/missing/cart");
  const after = { "Ringlet-After": (await send(404, "GET", "/v1/kv/default/cart")).headers.etag };
  await send(204, "PUT", "/v1/kv/default/cart", ["figs"], after);
  await send(204, "PUT", "/v1/kv/default/cart", "plums", after);
  await send(409, "GET", "/v1/kv/default/cart");
  await send(200, "POST", "/v1/kv/counts/visits?increment=2", undefined, { "Idempotency-Key": "first" });
  const requests = [
    { op: "increment", table: "counts", key: "visits", by: 0 },
    { op: "check", table: "counts", key: "none", ifAbsent: true },
  ];
  await send(200, "POST", "/v1/transaction", { requests }, { "Idempotency-Key": "both" });
  await send(200, "POST", "/v1/transaction", { requests }, { "Idempotency-Key": "both" });
  await send(412, "POST", "/v1/transaction", { requests: [{ ...requests[1], key: "visits" }] });
  await send(412, "PUT", "/v1/kv/counts/visits", "1", { "If-None-Match": "*" });
  await send(200, "PATCH", "/v1/kv/counts/doc", { add: { n: 1 }, if: { n: { exists: false } }, upsert: true });
  await send(412, "PATCH", "/v1/kv/counts/doc?if=n>1", { remove: ["n"] });
  await send(204, "POST", "/v1/kv/counts/doc?touch=1h");
  await send(204, "DELETE", "/v1/kv/counts/doc?if=n=1");
  const { holder } = (await send(200, "POST", "/v1/locks/nightly?ttl=1m")).json();
  await send(204, "PUT", `/v1/locks/nightly?holder=${holder}`);
  await send(204, "DELETE", `/v1/locks/nightly?holder=${holder}`);
  await send(400, "PUT", "/v1/kv/default/cart?ttl=soon", "1");
  await send(200, "POST", "/v1/batch", {
    requests: [
      { op: "put", key: "a", value: 1, ttl: "1h" },
      { op: "get", key: "a" },
      { op: "get", key: "cart" },
      { op: "get", table: "orders", key: "ada", sort: 3 },
      { op: "increment", table: "counts", key: "visits", by: 3 },
      { op: "patch", table: "counts", key: "doc", set: { a: 1 }, upsert: true },
      { op: "touch", table: "counts", key: "doc", ttl: "1h" },
      { op: "delete", table: "counts", key: "doc", if: { a: 1 } },
      { op: "delete", key: "a" },
    ],
  });

  // On a slow machine the build outlasts the wait, and the answer is 202.
  await call(address, "PUT", "/v1/tables/orders/indexes/price", { body: '{"type": "number"}' });
  await expect
    .poll(async () => (await send(200, "GET", "/v1/tables/orders/indexes/price")).json().built, { timeout: 30_000 })
    .toBe(true);
  await send(200, "PUT", "/v1/tables/orders/indexes/price", { type: "number" });
  await send(200, "GET", "/v1/tables/orders/indexes");
  await send(200, "GET", "/v1/kv/orders?limit=2&explain=true");
  await send(200, "GET", "/v1/kv/orders?where=price<9&explain=true");
  await send(200, "GET", "/v1/kv/orders?where=price%3E0&orderBy=price&reverse=true&count=true&explain=true");
  await send(200, "GET", "/v1/kv/default");
  await send(200, "DELETE", "/v1/kv/orders?key=nobody");

  const views = [
    "status",
    "ring/default",
    "ring/orders",
    "where/default/cart",
    "where/orders/zoe?sort=1",
    "moves",
    "hot",
  ];
  for (const path of [...views, "live", "ready", "openapi.json"]) await send(200, "GET", `/v1/${path}`);
  await send(200, "POST", "/v1/verify");
  await send(200, "GET", "/metrics");
  // A stream has no end, so only its head is read.
  const { headers } = await call(address, "HEAD", "/v1/watch/default/cart");
  const { content } = description.paths["/v1/watch/{table}/{key}"].get.responses[200];
  expect(Object.keys(content)).toEqual([headers["content-type"]]);
  succeeded.add("watchItem");
  await send(200, "PUT", "/v1/tables/logged", { strong: true, changes: "1h" });
  await send(400, "GET", "/v1/changes/logged?from=never");
  expect((await call(address, "HEAD", "/v1/changes/logged")).headers["content-type"]).toBe(headers["content-type"]);
  succeeded.add("followChanges");
  await send(200, "GET", "/");

  await send(204, "DELETE", "/v1/kv/default/cart");
  await send(204, "DELETE", "/v1/tables/orders/indexes/price");
  await send(204, "DELETE", "/v1/tables/orders");
  expect([...succeeded].sort()).toEqual(operations.map(({ operationId }) => operationId).sort());
});
