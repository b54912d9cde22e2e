// Each folder here was written by a release, with `npx tsx test/releases/record.ts`. None may ever change or go.
import { cpSync, createReadStream, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../../src/index.js";
import { launchPeer } from "../../src/server/start-peer.js";
import { restore } from "../../src/tools/transfer/restore.js";
import { BATCHES } from "./contents.js";

const RELEASES = readdirSync(import.meta.dirname).filter((name) => /^\d/.test(name));

async function open(copyOf?: string) {
  const dir = mkdtempSync(join(tmpdir(), "ringlet-release-"));
  if (copyOf) cpSync(copyOf, dir, { recursive: true });
  // At a new address it would dial its old one to look for a twin, and that port is not this test's.
  const advertise = copyOf && readFileSync(join(dir, "state/addresses"), "latin1").match(/127\.0\.0\.1:\d+/)?.[0];
  const peer = await launchPeer({ dir, port: 0, advertise });
  await peer.serving;
  const db = await connect(peer.listensAt, { direct: false });
  onTestFinished(async () => {
    await db.close();
    await peer.close();
    rmSync(dir, { recursive: true });
  });
  return db;
}

async function expectFilled(db, batch: string) {
  const keys = async (listing) => (await listing.toArray()).map(({ key, sort }) => sort ?? key);
  expect(await keys(db.scan({ prefix: `${batch}:` }))).toHaveLength(151);
  expect([await db.get(`${batch}:0`), (await db.get(`${batch}:149`)).value]).toEqual([undefined, { i: 149 }]);
  expect(await db.get(`${batch}:bytes`)).toMatchObject({
    value: new Uint8Array([0, 255]),
    expiresAt: expect.any(Date),
  });
  await expect(db.get(`${batch}:conflict`)).rejects.toMatchObject({ values: ["left", "right"] });
  const [orders, stock] = [db.table("orders"), db.table("stock")];
  expect(await keys(orders.query(batch))).toEqual([-1.5, 2]);
  await expect.poll(() => keys(orders.find({ total: { lt: 0 } }, { key: batch })), { timeout: 30_000 }).toEqual([-1.5]);
  expect(await keys(stock.find({ colour: batch }))).toEqual([`${batch}:guitar é`]);
  expect(await stock.increment(`${batch}:count`)).toBe(8);
}

describe.each(RELEASES)("what release %s wrote", (release) => {
  const path = (name: string) => join(import.meta.dirname, release, name);

  test("its data directory opens whole", async () => {
    const db = await open(path("data"));
    for (const batch of BATCHES) await expectFilled(db, batch);
  });

  test("its backup restores whole", async () => {
    const db = await open();
    await restore(db, createReadStream(path("backup")), { approve() {}, onProgress() {} });
    for (const batch of BATCHES) await expectFilled(db, batch);
  });
});
