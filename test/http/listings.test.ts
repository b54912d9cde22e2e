import { expect, test } from "vitest";
import { call, expectError, sandbox } from "../server/peers.js";

const peer = await sandbox().start();
const send = (method, path, body) => call(peer.address, method, path, { body });
const list = async (query) => (await send("GET", `/v1/kv/shop?${query}`)).json();
const sorts = async (query) => (await list(query)).items.map(({ sort }) => sort);

await send("PUT", "/v1/tables/shop", '{"sort": "number", "strong": true}');
for (const sort of [-1.5, 2, 10]) {
  await send("PUT", `/v1/kv/shop/a%2Fb?sort=${sort}`, `{"colour": "${sort > 0 ? "dark red" : "blue"}", "n": ${sort}}`);
}

test("items are named by key and sort key, singly and in batches", async () => {
  expect((await send("POST", "/v1/kv/shop/hits?sort=1&increment=2")).text).toBe("2");
  const requests = [1, 2].map((sort) => ({ op: "get", table: "shop", key: "hits", sort }));
  const { results } = (await send("POST", "/v1/batch", JSON.stringify({ requests }))).json();
  expect(results).toMatchObject([{ status: 200, value: 2 }, { status: 404 }]);
  expect((await send("DELETE", "/v1/kv/shop/hits?sort=1")).status).toBe(204);
  expect((await send("GET", "/v1/kv/shop/hits?sort=1")).status).toBe(404);
  const rounded = '{"requests": [{"op": "get", "table": "shop", "key": "k", "sort": 9007199254740993}]}';
  expect((await send("POST", "/v1/batch", rounded)).json().results).toMatchObject([{ status: 400 }]);
});

test("a list comes in pages, and the last has no cursor", async () => {
  const first = await list("key=a/b&reverse=true&limit=2");
  expect(first.items).toMatchObject([{ key: "a/b", sort: 10, kind: "json", value: { n: 10 } }, { sort: 2 }]);
  expect((await send("GET", "/v1/kv/shop/a/b?sort=10")).headers.etag).toBe(`"${first.items[0].version}"`);
  const second = await list(`key=a/b&reverse=true&limit=2&cursor=${first.cursor}`);
  expect(second).toEqual({ items: [expect.objectContaining({ sort: -1.5 })] });
  expect(await sorts("key=a/b&from=-1.5&to=10")).toEqual([-1.5, 2]);
  expect(await list("prefix=z")).toEqual({ items: [] });
});

test("stored JSON is passed on as it is, and binary as base64", async () => {
  await send("PUT", "/v1/kv/default/big", '{"id": 12345678901234567890}');
  await send("PUT", "/v1/kv/default/bytes", Buffer.from([255, 0]));
  const { text } = await send("GET", "/v1/kv/default");
  expect(text).toContain('"value":{"id": 12345678901234567890}');
  expect(text).toContain('"kind":"binary","value":"/wA="');
});

test("indexes are created, searched, listed and dropped", async () => {
  expectError(await send("GET", "/v1/kv/shop?where=colour=blue"), 400, "invalid", /index create colour/);
  const path = "/v1/tables/shop/indexes";
  const isBuilt = async (field, body) => (await send("PUT", `${path}/${field}`, body)).status === 200;
  await expect.poll(() => isBuilt("colour", '{"global": "hashed"}'), { timeout: 30_000 }).toBe(true);
  await expect.poll(() => isBuilt("n", '{"type": "number"}'), { timeout: 30_000 }).toBe(true);
  expect(await list("where=colour=dark+red&where=n%3C10&explain=true")).toMatchObject({
    items: [{ sort: 2 }],
    explain: { ranges: 1, peers: 1, index: "colour" },
  });
  expect((await send("GET", path)).json().indexes).toHaveLength(2);
  expect((await send("DELETE", `${path}/n`)).status).toBe(204);
  expectError(await send("GET", `${path}/n`), 404, "not-found", /no index on "n"/);
  expectError(await send("PUT", `${path}/n`, '{"global": true}'), 400, "invalid", /hashed or ordered/);
});

test("a compound index orders a find, which can be counted, and a key's items can be deleted", async () => {
  for (const sort of [1, 2, 3])
    await send("PUT", `/v1/kv/shop/c?sort=${sort}`, `{"open": ${sort !== 2}, "at": ${9 - sort}}`);
  expectError(await send("GET", "/v1/kv/shop?where=open=true&orderBy=at"), 400, "invalid", /--fields open,at/);
  const create = async () => (await send("PUT", "/v1/tables/shop/indexes/byOpen", '{"fields": ["open", "at"]}')).json();
  await expect.poll(create, { timeout: 30_000 }).toMatchObject({ name: "byOpen", fields: ["open", "at"], built: true });
  expect(await sorts("where=open=true&orderBy=at")).toEqual([3, 1]);
  expect(await sorts("where=open+in+[true,false]&orderBy=at&reverse=true")).toEqual([1, 2, 3]);
  expect(await list("where=open=true&count=true&explain=true")).toMatchObject({
    count: 2,
    explain: { index: "byOpen", order: "at, hash ascending" },
  });
  expectError(await send("DELETE", "/v1/kv/shop"), 400, "invalid", /needs \?key=/);
  expect((await send("DELETE", "/v1/kv/shop?key=c")).json()).toEqual({ deleted: 3 });
  expect([await list("key=c&count=true"), await list("key=a/b&count=true")]).toEqual([{ count: 0 }, { count: 3 }]);
});

test.each([
  ["/v1/kv/shop/k", /has a number sort key/],
  ["/v1/kv/shop/k?sort=", /must be a number/],
  ["/v1/kv/shop/k?sort=%ff", /percent-encoded/],
  ["/v1/kv/default/k?sort=1", /no sort key/],
  ["/v1/kv/shop?key=k&from=soon", /must be a number/],
  ["/v1/kv/shop?key=", /key/],
  ["/v1/kv/shop?limit=0", /limit/],
  ["/v1/kv/shop?cursor=", /cursor/],
  ["/v1/kv/shop?cursor=AAAA", /cursor is damaged/],
  ["/v1/kv/shop?where=colour", /not a condition/],
  ["/v1/kv/shop?where=colour=red&from=a", /do not go with where/],
])("GET %s is invalid", async (path, cause) => expectError(await send("GET", path), 400, "invalid", cause));
