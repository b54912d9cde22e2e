import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { silentLog } from "../../src/base/log.js";
import { connect } from "../../src/index.js";
import { launchPeer, startPeer } from "../../src/server/start-peer.js";
import { beforeFileChanges } from "../storage/file-changes.js";
import { sandbox } from "./peers.js";

const { newDir } = sandbox();

async function withPeer(options, use) {
  const peer = await startPeer({ port: 0, ...options });
  const db = await connect(peer.address, { direct: false });
  try {
    return await use(db, peer);
  } finally {
    await db.close();
    await peer.close();
  }
}

test("a first start that runs out of space at any write starts once there is space", async () => {
  for (let room = 0, hasFailed = true; hasFailed; room++) {
    const dir = newDir();
    const full = {};
    const filled = new Promise((resolve) => Object.assign(full, { resolve }));
    let left = room;
    const undo = beforeFileChanges((name, [, flags]) => {
      const takesSpace = ["mkdir", "write", "writeFile"].includes(name) || (name === "open" && flags !== "r");
      if (!takesSpace || left-- > 0) return;
      full.resolve();
      throw Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC" });
    });
    const peer = await launchPeer({ dir, port: 0 }).catch((error) => void expect(error.message).toMatch(/ENOSPC/));
    await Promise.race([peer?.serving.catch(() => {}), filled]);
    await peer?.close();
    undo();
    hasFailed = left < 0;
    await withPeer({ dir, port: Number(peer?.address.split(":")[1] ?? 0) }, async (db) => {
      await db.put("key", room);
      expect((await db.status()).problems).toEqual([]);
    });
  }
}, 300_000);

test.each([
  ["missing", rmSync],
  ["empty", (path) => writeFileSync(path, "")],
  ["garbage", (path) => writeFileSync(path, Buffer.from([0xff, 0, 0x33]))],
  ["a number in another notation", (path) => writeFileSync(path, "9e9")],
  ["a lower number", (path) => writeFileSync(path, "1\n")],
])("a format file that is %s is mended, and the log says so", async (_, harm) => {
  const dir = newDir();
  const port = await withPeer({ dir }, (db, peer) => db.put("key", 1).then(() => Number(peer.address.split(":")[1])));
  harm(join(dir, "ringlet-format"));
  rmSync(join(dir, "ringlet.lock"));
  const warnings = [];
  const log = { ...silentLog, warn: (_, message) => warnings.push(message) };
  expect(await withPeer({ dir, port, log }, (db) => db.get("key"))).toMatchObject({ value: 1 });
  expect(warnings).toEqual(["Mended a damaged or missing format file"]);
  expect(readFileSync(join(dir, "ringlet-format"), "utf8")).toBe("2\n");
});
