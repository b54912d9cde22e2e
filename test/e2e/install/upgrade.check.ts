// Release 0.1.0, built from this repository's history, against this one. OLD_RINGLET may name a folder where it is built.
import { cpSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect } from "vitest";
import { systemClock } from "../../../src/base/clock.js";
import { silentLog } from "../../../src/base/log.js";
import { openDataDirectory } from "../../../src/storage/data-directory.js";
import { ALL_POSITIONS } from "../../../src/storage/entry.js";
import { Store } from "../../../src/storage/store.js";
import { BATCHES, fill } from "../../releases/contents.js";
import { expectFilled } from "../../releases/expectations.js";
import { expectStored, items, Traffic, test } from "../fixtures.js";
import { ROOT, Sandbox, statusAt, until } from "../harness.js";
import { Shell } from "./steps.js";

const OLD_COMMIT = "07d62c3";
const PEERS = [0, 1, 2];
const BULK = items("bulk", 20_000);
let oldFolder = process.env.OLD_RINGLET;

beforeAll(async () => {
  if (oldFolder) return;
  const box = await Sandbox.open();
  const old = new Shell(box, "old");
  await old.run(
    `git -C "${ROOT}" archive ${OLD_COMMIT} | tar -x && npm ci --include=dev --ignore-scripts && npm run build`,
  );
  oldFolder = old.path(".");
  return () => box.close();
});

const runOld = (box, args) => box.spawn(process.execPath, [join(oldFolder, "bin/ringlet.js"), ...args]);

/** Leaves some items in each peer's LMDB, and others in its journal alone. */
async function fillOld(box, directories) {
  const db = await box.connect(PEERS);
  await fill(db, BATCHES[0]);
  await db.putMany(BULK, { w: 3 });
  // Freeing a dropped table makes a store flush.
  await (await db.createTable("dropped")).put("k", "v", { w: 3 });
  await db.dropTable("dropped");
  const isFlushed = (dir) => !readdirSync(join(dir, "journal")).includes("00000001.journal");
  await until("every peer has flushed", () => directories.every(isFlushed));
  await fill(db, BATCHES[1]);
  await db.putMany(items("last", 500), { w: 3 });
  return db;
}

async function expectWhole(db) {
  for (const batch of BATCHES) await expectFilled(db, batch);
  await expectStored(db, [...BULK, ...items("last", 500)], { r: 3 });
}

test("three peers that were killed with unflushed journals open whole, and so does their backup", async ({ box }) => {
  const up = await runOld(box, ["up", "--port", box.port(0)]).prints("Ctrl-C");
  const folders = readdirSync(box.path(".ringlet")).map((name) => box.path(`.ringlet/${name}`));
  const directories = folders.filter((path) => statSync(path).isDirectory());
  await (await fillOld(box, directories)).close();
  expect(await runOld(box, ["backup", box.path("backup")]).done).toMatchObject({ code: 0 });
  await up.killGroup("SIGKILL");
  expect(directories).toHaveLength(3);
  for (const dir of directories)
    expect(readFileSync(join(dir, "base/data.mdb")).includes("value 499 of last")).toBe(false);

  // Alone, a peer cannot be refilled by the others, so this shows what its own migration kept.
  for (const [at, dir] of directories.entries()) {
    cpSync(dir, box.path(`copy-${at}`), { recursive: true });
    const store = await Store.open({
      disk: await openDataDirectory(box.path(`copy-${at}`)),
      clock: systemClock,
      log: silentLog,
    });
    const held = Buffer.concat(store.scan(ALL_POSITIONS, { limit: Infinity }).map(({ record }) => record));
    await store.close();
    expect(new Set(held.toString("latin1").match(/value \d+ of (bulk|last)/g)).size).toBe(BULK.length + 500);
  }

  const { run } = await box.up();
  expect(run.stderr.match(/: Migrating to storage format 2: 100%/g)).toHaveLength(3);
  await box.healthy(PEERS);
  const db = await box.connect(PEERS);
  await expectWhole(db);
  await db.close();
  await run.kill("SIGTERM");
  const refused = await runOld(box, ["start", "--dir", directories[0], "--port", box.port(0)]).done;
  expect(refused.stderr).toMatch(/has format 2, newer than/);

  await box.cluster(3);
  expect(await box.ringlet("restore", box.path("backup"), "--yes")).toMatchObject({ code: 0 });
  await expectWhole(await box.connect(PEERS));
});

test("a rolling upgrade under load fails no request, and allows long keys at its end", async ({ box }) => {
  for (const peer of PEERS) {
    box.peers[peer] = await runOld(box, [...box.startFlags(peer), ...(peer ? ["--join", box.address(0)] : [])]).prints(
      "Serving",
    );
  }
  await box.healthy(PEERS);
  const db = await fillOld(box, PEERS.map(box.path));
  const old = await (await import(join(oldFolder, "dist/client/index.js"))).connect(PEERS.map(box.address));
  const loads = [new Traffic([db, old]), new Traffic([db.table("stock"), old.table("stock")])];
  const flows = () => Promise.all(loads.map((traffic) => traffic.flows(200)));
  const longKey = "k".repeat(2048);
  try {
    for (const peer of PEERS) {
      await flows();
      await expect(db.put(longKey, 1)).rejects.toThrow(/needs feature level 2.*first upgrade/);
      await box.peers[peer].kill("SIGTERM");
      await box.start(peer).prints("Serving");
      expect(box.peers[peer].stdout).toContain("Migrating to storage format 2: 100%");
      await box.healthy(PEERS);
    }
    await flows();
  } finally {
    await Promise.all(loads.map((traffic) => traffic.stop()));
    await old.close();
  }
  expect(loads.flatMap(({ faults }) => faults)).toEqual([]);
  await expectStored(db, loads[0].acknowledged, { r: 3 });
  await expectStored(db.table("stock"), loads[1].acknowledged);
  await expectWhole(db);
  await until("the level has risen", async () => (await statusAt(box.address(0))).level === 2);
  await db.put(longKey, 1, { w: 3 });
});
