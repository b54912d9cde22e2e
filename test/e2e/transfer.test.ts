import { readFileSync, statSync, writeFileSync } from "node:fs";
import { appendFile } from "node:fs/promises";
import { expect } from "vitest";
import { backUp } from "../../src/tools/transfer/backup.js";
import { expectRefusal, items, test } from "./fixtures.js";
import type { Sandbox } from "./harness.js";

const TABLES = ["default", "orders", "stock"];

/** Every kind of table, value, index, conflict and expiry. */
async function fill(db) {
  await db.putMany(items("many", 20_000));
  await db.put("bytes", new Uint8Array([0, 255, 10]), { ttl: "1h" });
  await db.put("exact", Buffer.from('{\n "n": 12345678901234567890 }'), { kind: "json" });
  await db.put("conflict", "left", { after: null });
  await db.put("conflict", { right: true }, { after: null, ttl: "2h" });
  const orders = await db.createTable("orders", {
    ordered: true,
    sort: "number",
    splitSize: "64MiB",
    replicas: 2,
    w: 1,
  });
  await orders.putMany([1, -2.5, 3].map((n) => [["ada", n], { total: n }]));
  await orders.createIndex("total", { type: "number", global: "ordered" });
  await db.alterTable("orders", { replicas: 3, w: 2 });
  const stock = await db.createTable("stock", { strong: true });
  await stock.put("guitar", { colour: "red" }, { ttl: "3h" });
  await stock.createIndex("colour");
}

async function contents(box: Sandbox, peer: number) {
  const exports = TABLES.map((table) => box.ringlet("export", "--table", table, "--peer", box.address(peer)));
  const db = await box.connect([peer]);
  return {
    lines: (await Promise.all(exports)).map(({ stdout }) => stdout),
    tables: (await db.listTables()).map(({ ranges: _, ...definition }) => definition),
    found: [
      await db
        .table("orders")
        .find({ total: { gt: 0 } })
        .toArray(),
      await db.table("stock").find({ colour: "red" }).toArray(),
    ].map((found) => found.map(({ value }) => value)),
  };
}

test("a backup taken while a peer is killed restores exactly, elsewhere and over later changes", async ({ box }) => {
  await box.cluster(3);
  const db = await box.connect([0, 1]);
  await fill(db);
  await box.healthy([0, 1, 2]);
  const before = await contents(box, 0);
  expect(before.lines[0].split("\n")).toHaveLength(20_004);
  expect(before.found).toEqual([[{ total: 1 }, { total: 3 }], [{ colour: "red" }]]);

  // The kill comes once the first items are in the file.
  const backup = await backUp(
    db,
    (text) => appendFile(box.path("all.backup"), text),
    () => void box.peers[2].kill(),
  );
  expect(backup).toMatchObject({ items: 20_007, tables: 3, asOf: expect.any(Date) });
  expect((await box.ringlet("backup", "again.backup")).stdout).toMatch(/^Backed up 20,007 items of 3 tables/);
  expect(statSync(box.path("again.backup")).mode & 0o777).toBe(0o600);
  expectRefusal(await box.ringlet("backup", "all.backup"), 2, /exists: add --overwrite/);

  await box.start(5).prints("Serving");
  const whole = readFileSync(box.path("all.backup"), "utf8");
  const spoilt = {
    cut: whole.slice(0, whole.lastIndexOf("\n", whole.length / 2) + 1),
    torn: whole.slice(0, -20),
    altered: whole.replace("value 77 of", "value 78 of"),
    extended: `${whole}{"key":"more","value":1}\n`,
  };
  for (const [name, text] of Object.entries(spoilt)) {
    writeFileSync(box.path(name), text);
    expectRefusal(await box.ringlet("restore", name, "--peer", box.address(5)), 2, /cut short or altered/);
  }
  const alone = await box.connect([5]);
  expect([(await alone.listTables()).length, (await alone.status()).self.items]).toEqual([1, 0]);
  expect((await box.ringlet("restore", "all.backup", "--peer", box.address(5))).code).toBe(0);
  expect(await contents(box, 5)).toEqual(before);

  await alone.delete("many:1");
  await alone.put("many:2", "overwritten");
  await alone.put("added", "later");
  await alone.table("stock").delete("guitar");
  await alone.table("orders").put(["bo", 9], { total: 9 });
  const restore = (...flags: string[]) => box.ringlet("restore", "all.backup", "--peer", box.address(5), ...flags);
  expectRefusal(await restore(), 2, /default, orders.*--overwrite/);
  expectRefusal(await restore("--overwrite"), 2, /destroys.*--yes/s);
  expect((await restore("--overwrite", "--yes")).code).toBe(0);
  expect(await contents(box, 5)).toEqual(before);
});

test("import takes CSV and JSON Lines, reports repeats and bad lines, and reads what export writes", async ({
  box,
}) => {
  await box.cluster(1);
  const db = await box.connect([0]);
  writeFileSync(box.path("a.csv"), "SKU,price\n00123,5\nb,6\n00123,7\n");
  const csv = await box.ringlet("import", "a.csv", "--key", "sku", "--number", "price");
  expect(csv.stderr).toMatch(/1 row repeated an earlier key.*line 4: "00123"/s);
  expect((await db.get("00123"))?.value).toEqual({ sku: "00123", price: 7 });

  writeFileSync(box.path("b.jsonl"), '{"id":12345678901234567890, "x":1}\r\n\r\n{"id":""}\n');
  expectRefusal(await box.ringlet("import", "b.jsonl", "--key", "id"), 3, /Line 3: The key is empty.*so far: 1/);
  expect((await box.ringlet("get", "12345678901234567890")).stdout).toBe('{"id":12345678901234567890, "x":1}');
  expectRefusal(await box.ringlet("import", "b.jsonl"), 2, /Line 1: .*--key/);
  expectRefusal(await box.ringlet("import", "missing.csv"), 2, /Cannot read missing.csv/);

  await db.put("=cmd", "left", { after: null });
  await db.put("=cmd", new Uint8Array([1]), { after: null, ttl: "1h" });
  await db.createTable("copy");
  const { stdout } = await box.ringlet("export");
  await box.launch(["import", "-", "--format", "jsonl", "--table", "copy"], { input: stdout }).done;
  expect((await box.ringlet("export", "--table", "copy")).stdout).toBe(stdout);
  expect((await box.ringlet("export", "--format", "csv")).stdout).toContain("\r\n'=cmd,text,left,\r\n");
});
