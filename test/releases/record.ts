// Keeps a data directory and a backup as this release writes them.
import { cpSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { RELEASE } from "../../src/base/release.js";
import { Sandbox, until } from "../e2e/harness.js";
import { BATCHES, fill } from "./contents.js";

const folder = join(import.meta.dirname, RELEASE);
// Fails if this release has been recorded.
mkdirSync(folder);
const box = await Sandbox.open();
await box.cluster(1);
const db = await box.connect([0]);
await fill(db, BATCHES[0]);
// Freeing a dropped table makes the store flush.
const lmdbBytes = () => statSync(join(box.path(0), "base/data.mdb")).size;
const before = lmdbBytes();
await (await db.createTable("dropped")).put("k", "v");
await db.dropTable("dropped");
await until("the first batch is in LMDB", () => lmdbBytes() > before);
await fill(db, BATCHES[1]);
await box.ringlet("backup", join(folder, "backup"));
await box.peers[0].kill();
cpSync(box.path(0), join(folder, "data"), { recursive: true, filter: (path) => !/lock(\.mdb)?$/.test(path) });
await box.close();
