// Keeps a data directory and a backup as this code writes them: under the release's number, or once that is taken, as
// `unreleased`, which each run replaces.
import { cpSync, existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { RELEASE } from "../../src/base/release.js";
import { Sandbox, until } from "../e2e/harness.js";
import { BATCHES, fill } from "./contents.js";
import { fillNewer } from "./since-0.2.0.js";

const [released, unreleased] = [RELEASE, "unreleased"].map((name) => join(import.meta.dirname, name));
const folder = existsSync(released) ? unreleased : released;
rmSync(unreleased, { recursive: true, force: true });
mkdirSync(folder);
const box = await Sandbox.open();
await box.cluster(1);
const db = await box.connect([0]);
await fill(db, BATCHES[0]);
// Freeing a dropped table makes the store flush.
await (await db.createTable("dropped")).put("k", "v");
await db.dropTable("dropped");
const has = (ending: string) => readdirSync(join(box.path(0), "store")).some((name) => name.endsWith(ending));
await until("the first batch is in a sorted file", () => has(".sorted") && !has("00000001.journal"));
await fill(db, BATCHES[1]);
await fillNewer(db, box.address(0));
await box.ringlet("backup", join(folder, "backup"));
await box.peers[0].kill();
cpSync(box.path(0), join(folder, "data"), { recursive: true, filter: (path) => !path.endsWith(".lock") });
await box.close();
