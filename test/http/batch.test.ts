import fc from "fast-check";
import { expect, test } from "vitest";
import { childSources, memberSources } from "../../src/http/json-source.js";
import { call, expectError, sandbox } from "../server/peers.js";

const { start } = sandbox();
const peer = await start();
const post = (body) => call(peer.address, "POST", "/v1/batch", { body });
const batch = async (...requests) => (await post(JSON.stringify({ requests }))).json().results;

test("the source of each child is found, whatever it holds", () => {
  fc.assert(
    fc.property(fc.array(fc.jsonValue()), fc.constantFrom(0, 2), (values, indent) => {
      const sources = values.map((value) => JSON.stringify(value, null, indent));
      expect(childSources(` [ ${sources.join(" ,\n")}] `)).toEqual(sources);
      const members = sources.map((source, index) => [`${index}:${source}`, source]);
      const object = members.map(([name, source]) => `${JSON.stringify(name)} : ${source}`).join();
      expect([...memberSources(`{${object} }`)]).toEqual(members);
    }),
    { seed: 7 },
  );
});

test("JSON goes in and out byte for byte", async () => {
  const value = '{ "id":12345678901234567890, "n":[1.10,1e999,-0], "s":"\\u00e9\\"]}", "id":2 }';
  const { text } = await post(
    `{"requests":[{"op":"put","value": ${value} ,"key":"exact"},{"op":"get","key":"exact"}]}`,
  );
  expect(text).toContain(`"value":${value}}`);
  expect((await call(peer.address, "GET", "/v1/kv/default/exact")).text).toBe(value);
});

test.each([
  [{ value: 'é"\n' }, "text", Buffer.from('é"\n')],
  [{ value: "word", kind: "json" }, "json", Buffer.from('"word"')],
  [{ value: null }, "json", Buffer.from("null")],
  [{ value: "/wAB", kind: "binary" }, "binary", Buffer.from([255, 0, 1])],
])("%j is stored as %s", async (given, kind, bytes) => {
  const [written, read] = await batch({ op: "put", key: "k", ...given }, { op: "get", key: "k" });
  expect(written).toEqual({ status: 204, version: expect.any(String) });
  expect(read).toEqual({ status: 200, kind, value: given.value, version: written.version });
  expect((await call(peer.address, "GET", "/v1/kv/default/k")).bytes).toEqual(bytes);
});

test("one key's requests take effect in order, conflicts and absence included", async () => {
  const key = "story";
  const results = await batch(
    { op: "put", key, value: 1, after: null },
    { op: "put", key, value: 2, after: null },
    { op: "get", key },
    { op: "delete", key },
    { op: "get", key },
    { op: "put", key, value: 3, ttl: "1h" },
    { op: "get", key },
  );
  expect(results.map(({ status }) => status)).toEqual([204, 204, 409, 204, 404, 204, 200]);
  expect(results[2].values.toSorted()).toEqual([1, 2]);
  expect(results[4]).toMatchObject({ error: { code: "not-found" }, version: expect.any(String) });
  expect(Date.parse(results[6].expiresAt)).toBeGreaterThan(Date.now());
});

test("increments and conditions work on a strong table", async () => {
  await call(peer.address, "PUT", "/v1/tables/counts", { body: '{"strong":true}' });
  const item = { table: "counts", key: "n" };
  expect(
    await batch(
      { op: "increment", ...item },
      { op: "increment", ...item, by: 4 },
      { op: "increment", ...item, by: null },
      { op: "put", ...item, value: 0, ifAbsent: true },
    ),
  ).toMatchObject([{ status: 200, value: 1 }, { status: 200, value: 5 }, { status: 400 }, { status: 412 }]);
});

test.each([
  ['{"op":"put","key":"kept","value":1,"afer":"x"}', 400, /Unknown option "afer"/],
  ['{"op":"put","key":"kept","value":1,"__proto__":{}}', 400, /Unknown option "__proto__"/],
  ['{"op":"put","key":"kept","value":1,"after":""}', 400, /after/],
  ['{"op":"put","key":"kept","value":1,"ifVersion":null}', 400, /ifVersion/],
  ['{"op":"put","key":"kept","value":1,"value":2}', 400, /"value" is repeated/],
  ['{"op":"put","key":"kept"}', 400, /needs a value/],
  ['{"op":"put","key":"kept","value":"a b!","kind":"binary"}', 400, /base64/],
  ['{"op":"put","key":"kept","value":1,"kind":"text"}', 400, /must be a string/],
  ['{"op":"put","key":"kept","value":1,"kind":"yaml"}', 400, /kind/],
  ['{"op":"put","key":"kept","value":"\\ud800"}', 400, /surrogate/],
  ['{"op":"get","key":"\\ud800"}', 400, /surrogate/],
  ['{"op":"get","key":"kept","table":"nope"}', 404, /nope/],
  ['{"op":"drop","key":"kept"}', 400, /op must be/],
  ['{"op":"get"}', 400, /key/],
  ["[]", 400, /op/],
  ["null", 400, /op/],
])("%s fails alone", async (request, status, cause) => {
  const body = `{"requests":[{"op":"put","key":"kept","value":"safe"},${request},{"op":"get","key":"kept"}]}`;
  expect((await post(body)).json().results).toMatchObject([
    { status: 204 },
    { status, error: { message: expect.stringMatching(cause) } },
    { status: 200, value: "safe" },
  ]);
});

test("what is no batch, or too big a one, is refused whole", async () => {
  const put = { op: "put", key: "never", value: 1 };
  expectError(await post('{"requests":['), 400, "invalid", /not valid JSON/);
  expectError(await post(""), 400, "invalid", /requests/);
  expectError(await post(JSON.stringify({ requests: [put], atomic: true })), 400, "invalid", /requests/);
  expectError(await post(JSON.stringify({ requests: Array(1001).fill(put) })), 413, "too-large", /1,000/);
  expectError(await post(JSON.stringify({ requests: [put] }).padEnd(4 * 2 ** 20 + 1)), 413, "too-large", /4 MiB/);
  expect(await batch({ op: "get", key: "never" })).toMatchObject([{ status: 404 }]);
  expect(await batch()).toEqual([]);
});

test("a thousand requests get their results in order", async () => {
  const numbers = Array.from({ length: 1000 }, (_, n) => n);
  await batch(...numbers.map((n) => ({ op: "put", key: `n${n}`, value: n })));
  const results = await batch(...numbers.map((n) => ({ op: "get", key: `n${n}` })));
  expect(results.map(({ value }) => value)).toEqual(numbers);
});

test("gets stop at 16 MiB of results, and writes still go through", async () => {
  await batch({ op: "put", key: "big", value: "x".repeat(2 ** 20) });
  const results = await batch(...Array(999).fill({ op: "get", key: "big" }), { op: "put", key: "last", value: 1 });
  expect(results.map(({ status }) => status)).toEqual([...Array(15).fill(200), ...Array(984).fill(413), 204]);
});
