// Each folder here was written by a release, with `npm run record:release`. None with a number may ever change or go.
import { cpSync, createReadStream, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, onTestFinished, test } from "vitest";
import { connect } from "../../src/index.js";
import { launchPeer } from "../../src/server/start-peer.js";
import { restore } from "../../src/tools/transfer/restore.js";
import { BATCHES } from "./contents.js";
import { expectFilled } from "./expectations.js";
import { expectLog, expectNewer } from "./since-0.2.0.js";

const RELEASES = readdirSync(import.meta.dirname).filter((name) => /^\d|^unreleased$/.test(name));

async function open(copyOf?: string) {
  const dir = mkdtempSync(join(tmpdir(), "ringlet-release-"));
  if (copyOf) cpSync(copyOf, dir, { recursive: true });
  // At a new address it would dial its old one to look for a twin, and that port is not this test's.
  const addresses = ["state/addresses", "store/addresses.state"].map((name) => join(dir, name)).find(existsSync);
  const advertise = copyOf && readFileSync(addresses, "latin1").match(/127\.0\.0\.1:\d+/)?.[0];
  const peer = await launchPeer({ dir, port: 0, advertise });
  await peer.serving;
  const db = await connect(peer.listensAt, { direct: false });
  onTestFinished(async () => {
    await db.close();
    await peer.close();
    rmSync(dir, { recursive: true });
  });
  return { db, address: peer.listensAt };
}

describe.each(RELEASES)("what release %s wrote", (release) => {
  const path = (name: string) => join(import.meta.dirname, release, name);

  test("its data directory opens whole", async () => {
    const { db, address } = await open(path("data"));
    for (const batch of BATCHES) await expectFilled(db, batch);
    if (release === "0.1.0") return;
    await expectNewer(db, address);
    await expectLog(db);
  });

  test("its backup restores whole", async () => {
    const { db, address } = await open();
    await restore(db, createReadStream(path("backup")), { approve() {}, onProgress() {} });
    for (const batch of BATCHES) await expectFilled(db, batch);
    if (release !== "0.1.0") await expectNewer(db, address);
  });
});
