import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { systemClock } from "../../src/base/clock.js";
import { silentLog } from "../../src/base/log.js";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { Store } from "../../src/storage/store.js";
import type { Sandbox } from "./harness.js";

/** Stops a peer, and moves its items into sorted files. It would do that itself only after many more writes. */
export async function stopFlushed(box: Sandbox, peer: number) {
  await box.peers[peer].kill("SIGTERM");
  const store = await Store.open({ disk: await openDataDirectory(box.path(peer)), clock: systemClock, log: silentLog });
  await store.flush();
  await store.close();
}

export function filesOf(box: Sandbox, peer: number, suffix = "") {
  const folder = join(box.path(peer), "store");
  return readdirSync(folder)
    .filter((name) => name.endsWith(suffix))
    .map((name) => join(folder, name));
}

export function bytesOf(box: Sandbox, peer: number) {
  return filesOf(box, peer).reduce((sum, path) => sum + (statSync(path, { throwIfNoEntry: false })?.size ?? 0), 0);
}

/** Changes the newest file of this kind that holds the text, in place, and gives its path. */
export function damageAt(box: Sandbox, peer: number, text: string, change = flip, suffix = ".sorted") {
  const path = filesOf(box, peer, suffix).findLast((file) => readFileSync(file).includes(text));
  if (!path) throw new Error(`No ${suffix} file of peer ${peer} holds "${text}"`);
  const bytes = readFileSync(path);
  change(bytes, bytes.indexOf(text));
  writeFileSync(path, bytes, { flag: "r+" });
  return path;
}

function flip(bytes: Buffer, at: number) {
  bytes[at] ^= 1;
}

export function zeroPage(bytes: Buffer, at: number) {
  bytes.fill(0, at - (at % 4096), Math.min(bytes.length, at - (at % 4096) + 4096));
}
