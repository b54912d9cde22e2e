import { writeFileSync } from "node:fs";
import { expect } from "vitest";
import { test } from "./fixtures.js";
import { until } from "./harness.js";

const KEY = "é".repeat(1024);
const sortOf = (n: number) => String(n).padStart(4, "0") + "é".repeat(510);
const TERM = "t".repeat(200);
const COUNT = 2500;

test("the longest keys work in indexes, hints, cursors, URLs, exports and backups", async ({ box }) => {
  await box.cluster(3);
  const db = await box.connect([0, 1]);
  const table = await db.createTable("long", { ordered: true, sort: "string" });
  await table.createIndex("local");
  await table.createIndex("global", { global: "ordered" });
  await expect(table.put([KEY, `${sortOf(0)}s`], 1)).rejects.toThrow("1025 bytes of UTF-8: the limit is 1,024");
  await box.peers[2].kill();
  const sorts = Array.from({ length: COUNT }, (_, n) => sortOf(n));
  await table.putMany(sorts.map((sort) => [[KEY, sort], { local: TERM, global: TERM }]));
  box.start(2);
  await box.healthy([0, 1, 2]);
  expect((await table.getMany(sorts.map((sort) => [KEY, sort]))).filter(Boolean)).toHaveLength(COUNT);

  for (const field of ["local", "global"]) {
    await until(
      `the ${field} index is whole`,
      async () => (await table.find({ [field]: TERM }).toArray()).length === COUNT,
    );
    const { cursor } = await table.find({ [field]: TERM }, { limit: 2 }).page();
    const { items } = await table.find({ [field]: TERM }, { limit: 1, cursor }).page();
    expect(items).toMatchObject([{ key: KEY, sort: sortOf(2) }]);
  }

  const get = async (path, query) =>
    (await fetch(`http://${box.address(2)}/v1/${path}?${new URLSearchParams(query)}`)).json();
  expect(await get(`kv/long/${encodeURIComponent(KEY)}`, { sort: sortOf(7) })).toMatchObject({ local: TERM });
  const bounds = { from: KEY, to: `${KEY.slice(1)}ê`, limit: "1" };
  const { cursor } = await get("kv/long", bounds);
  expect(await get("kv/long", { ...bounds, cursor })).toMatchObject({ items: [{ key: KEY, sort: sortOf(1) }] });

  const succeeds = async (...args) => expect(await box.ringlet(...args)).toMatchObject({ code: 0 });
  writeFileSync(box.path("long.jsonl"), (await box.ringlet("export", "--table", "long")).bytes);
  await succeeds("backup", box.path("backup"));
  await db.dropTable("long");
  await succeeds("restore", box.path("backup"), "--yes");
  await db.createTable("copy", { sort: "string", strong: true });
  await succeeds("import", box.path("long.jsonl"), "--table", "copy");
  for (const name of ["long", "copy"]) {
    expect((await db.table(name).query(KEY).toArray()).map(({ sort }) => sort)).toEqual(sorts);
  }
});
