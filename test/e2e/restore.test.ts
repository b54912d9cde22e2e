import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { expect } from "vitest";
import { expectRefusal, expectStored, items, test } from "./fixtures.js";
import { until } from "./harness.js";

const table = (name, options = {}, indexes = []) => ({ table: name, options, indexes });
const rows = (entries) => entries.map(([key, value]) => ({ key, value }));

function backupOf(...lines) {
  const body = [{ ringlet: "backup", format: 1 }, ...lines].map((line) => `${JSON.stringify(line)}\n`).join("");
  const sha256 = createHash("sha256").update(body).digest("hex");
  return `${body}${JSON.stringify({ items: lines.filter(({ key }) => key).length, sha256 })}\n`;
}

test("a key with far more than 100 conflicts restores and imports", async ({ box }) => {
  await box.cluster(3);
  const db = await box.connect([0]);
  const values = Array.from({ length: 1600 }, (_, i) => `value ${i}`);
  const large = Array.from({ length: 3 }, (_, i) => String(i).repeat(2 ** 20));
  const conflict = (key, all) => ({ key, conflicts: all.map((value) => ({ value })) });
  writeFileSync(box.path("few"), backupOf(table("default"), conflict("k", values.slice(0, 300))));
  expect(await box.ringlet("restore", "few")).toMatchObject({ code: 0 });
  await expect(db.get("k")).rejects.toMatchObject({ values: values.slice(0, 300) });

  const input = [conflict("k", values), conflict("large", large)].map((line) => JSON.stringify(line)).join("\n");
  expect(await box.launch(["import", "-", "--format", "jsonl"], { input }).done).toMatchObject({ code: 0 });
  await expect(db.get("k")).rejects.toMatchObject({ values });
  expect((await db.get("large").catch((error) => error.values)).join() === large.join()).toBe(true);
  await expect(db.put("k", "one more", { after: null })).rejects.toMatchObject({ code: "too-large" });
  await db.update("k", (count) => count, { merge: (all) => all.length });
  expect((await db.get("k"))?.value).toBe(1600);
});

test("a restore that fails part-way leaves every old table whole", async ({ box }) => {
  await box.cluster(1);
  const db = await box.connect([0]);
  const old = items("old", 50);
  for (const each of [db, await db.createTable("t")]) await each.putMany(old);
  const start = [table("default"), ...rows(items("new", 50)), table("t")];
  const faulty = {
    "The key is empty|sort key": backupOf(...start, { key: "k", sort: 1, value: 1 }),
    "A field is a dotted path": backupOf(...start, table("u", {}, [{ field: "a=b" }])),
    "cut short": backupOf(...start).slice(0, -10),
    twice: backupOf(...start, table("t")),
  };
  for (const [cause, input] of Object.entries(faulty)) {
    writeFileSync(box.path("faulty"), input);
    for (const source of ["faulty", "-"]) {
      const result = await box.launch(["restore", source, "--overwrite", "--yes"], { input }).done;
      for (const each of [db, db.table("t")]) await expectStored(each, old);
      expectRefusal(result, 2, new RegExp(cause));
      expect((await db.status()).self.items).toBe(100);
    }
  }
});

test("a restore that is stopped or killed changes nothing, and leaves nothing after a rerun", async ({ box }) => {
  await box.cluster(1);
  const db = await box.connect([0]);
  await db.put("old", "kept");
  const whole = backupOf(table("default"), ...rows(items("new", 100)));
  await box.spawn("mkfifo", ["pipe"]).done;
  const stored = async () => (await db.status()).self.items;
  for (const signal of ["SIGINT", "SIGKILL"] as const) {
    const pipe = await open(box.path("pipe"), "r+");
    await pipe.write(whole.slice(0, -10));
    const run = box.launch(["restore", "pipe", "--overwrite", "--yes"]);
    await until("it has loaded", async () => !run.running || (await stored()) === 101);
    await run.kill(signal);
    await pipe.close();
    expect(await stored()).toBe(signal === "SIGINT" ? 1 : 101);
    expect((await db.scan().toArray()).map(({ key }) => key)).toEqual(["old"]);
  }
  expect((await db.listTables()).map(({ name }) => name)).toEqual(["default"]);
  expect((await box.ringlet("table", "list")).stderr).toMatch(/restore is under way, or was killed/);
  expect((await box.ringlet("backup", "-")).stdout).not.toContain("new:");

  expect((await box.launch(["restore", "-", "--overwrite", "--yes"], { input: whole }).done).code).toBe(0);
  await expectStored(db, [["old", undefined], ...items("new", 100)]);
  expect(await stored()).toBe(100);
});

test("clients and HTTP follow restored tables, whose old versions and cursors are refused", async ({ box }) => {
  await box.cluster(1);
  const db = await box.connect([0]);
  const strong = await db.createTable("strong", { strong: true });
  await db.putMany(items("k", 5));
  await db.put("doc", { n: 1 });
  await db.createIndex("n", { type: "number", global: "ordered" });
  const versions = [await db.put("k:0", "then"), await strong.put("k", "then")].map(({ version }) => version);
  const { cursor } = await db.scan({ limit: 2 }).page();
  const overHttp = async () => (await fetch(`http://${box.address(0)}/v1/kv/default/k:0`)).text();
  await box.ringlet("backup", "all");
  await db.put("k:0", "now");
  expect(await overHttp()).toBe("now");
  const idle = await Promise.all([1, 2, 3].map(() => box.connect([0])));

  const input = readFileSync(box.path("all"));
  expectRefusal(await box.launch(["restore", "-"], { input }).done, 2, /default.*--overwrite/);
  expectRefusal(await box.launch(["restore", "-", "--overwrite"], { input }).done, 2, /--yes/);
  for (const _ of [1, 2]) expect((await box.ringlet("restore", "all", "--overwrite", "--yes")).code).toBe(0);
  expect([await overHttp(), (await db.get("k:0"))?.value]).toEqual(["then", "then"]);
  expect((await db.find({ n: { gt: 0 } }).toArray()).map(({ key }) => key)).toEqual(["doc"]);
  await expect(idle[0].put("k:0", "stale", { after: versions[0] })).rejects.toThrow(/not a version/);
  await expect(idle[1].table("strong").put("k", "stale", { ifVersion: versions[1] })).rejects.toThrow(/version/);
  await expect(idle[2].scan({ cursor }).page()).rejects.toThrow(/cursor/);
  expect((await strong.get("k"))?.value).toBe("then");
});
