import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, cpSync, openSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../../src/base/log.js";
import { openDataDirectory } from "../../../src/storage/data-directory.js";
import { RealFiles } from "../../../src/storage/real-files.js";
import { beforeFileChanges } from "../file-changes.js";
import { temporaryDirectory } from "../fixtures.js";
import { contentsOf, filesOf, oldDirectory } from "./old-directory.js";

const FORMAT_2 = ["ringlet-format", "ringlet.lock", "store"];
const edit = (path, change) => writeFileSync(path, change(readFileSync(path)));

function copyOf(path) {
  const copy = temporaryDirectory();
  cpSync(path, copy, { recursive: true });
  return copy;
}

async function expectRefusedUntouched(path, message, watcher = undefined) {
  const before = filesOf(path);
  await expect(openDataDirectory(path, watcher)).rejects.toThrow(message);
  expect(filesOf(path)).toEqual(before);
  expect(readdirSync(path)).not.toContain(".store.draft");
}

test("a migration keeps every record and state, tells of its progress, and removes the old files", async () => {
  const { path, expected } = await oldDirectory(20_000);
  const [logged, heard] = [[], []];
  const log = { ...silentLog, info: (_, message) => logged.push(message) };
  expect(await contentsOf(path, { log, onProgress: (message) => heard.push(message) })).toEqual(expected);
  expect([heard[0], heard.at(-1)]).toEqual([
    expect.stringMatching(/^Migrating \d MiB/),
    expect.stringMatching(/100%$/),
  ]);
  expect(logged).toEqual(heard);
  expect(readdirSync(path).sort()).toEqual(FORMAT_2);
});

test("killed before any change to a file, it leaves format 1 intact until the switch, and then ends whole", async () => {
  const { path: original, expected } = await oldDirectory();
  const seen = new Set();
  // Each kill takes three processes, so up to the switch only some changes get one. MIGRATION_STRIDE=1 tries them all.
  let stride = Number(process.env.MIGRATION_STRIDE ?? 9);
  for (let change = 0, signal = "SIGKILL"; signal; change += stride) {
    const path = copyOf(original);
    const child = spawn(process.execPath, [join(import.meta.dirname, "killed-process.js"), path, String(change)]);
    const ending = await once(child, "exit");
    signal = ending[1];
    expect(ending).toEqual(signal ? [null, "SIGKILL"] : [0, null]);
    const format = readFileSync(join(path, "ringlet-format"), "utf8").trim();
    if (format === "1") expect(filesOf(path)).toEqual(filesOf(original));
    seen.add([format, ...["base", "store"].filter((name) => readdirSync(path).includes(name))].join(" "));
    expect(await contentsOf(path)).toEqual(expected);
    expect(readdirSync(path).sort()).toEqual(FORMAT_2);
    if (format !== "1" && stride > 1) [change, stride, signal] = [change - stride, 1, "SIGKILL"];
  }
  expect([...seen].sort()).toEqual(["1 base", "2 base", "2 base store", "2 store"]);
}, 300_000);

test("whichever write fails, once or for good, nothing is lost", async () => {
  const { path: original, expected } = await oldDirectory();
  for (let failing = 0, writes = Infinity; failing < writes; failing++) {
    for (const isLasting of [false, true]) {
      const path = copyOf(original);
      writes = 0;
      const undo = beforeFileChanges((name) => {
        if (name.startsWith("write") && (isLasting ? writes++ >= failing : writes++ === failing))
          throw new Error("ENOSPC");
      });
      await openDataDirectory(path)
        .then(
          (files) => files.close(),
          (error) => expect(error.message).toMatch(/ENOSPC/),
        )
        .finally(undo);
      expect(await contentsOf(path)).toEqual(expected);
    }
  }
}, 300_000);

test("it checks for room first", async () => {
  const { path } = await oldDirectory();
  const spy = vi.spyOn(RealFiles.prototype, "freeBytes").mockReturnValue(100_000);
  onTestFinished(() => spy.mockRestore());
  await expectRefusedUntouched(path, /needs 2 MiB of free space, and the disk has 0 MiB/);
});

test("it can be called off", async () => {
  const stopping = new AbortController();
  const watcher = { log: silentLog, signal: stopping.signal, onProgress: () => stopping.abort() };
  await expectRefusedUntouched((await oldDirectory()).path, /aborted/, watcher);
});

test("it is refused while a peer of release 0.1.0 runs, and keeps one out", async () => {
  const { tryLock } = await import("fs-native-extensions");
  const { path } = await oldDirectory();
  const running = openSync(join(path, "ringlet.lock"), "a");
  tryLock(running);
  await expectRefusedUntouched(path, "in use by another peer");
  closeSync(running);
  const starting = openSync(join(path, "ringlet.lock"), "a");
  const attempts = [];
  await contentsOf(path, { log: silentLog, onProgress: () => attempts.push(tryLock(starting)) });
  closeSync(starting);
  expect(new Set(attempts)).toEqual(new Set([false]));
});

const zeroPageOf = (text) => (bytes) => {
  const page = bytes.indexOf(text) & ~16_383;
  return bytes.fill(0, page, page + 16_384);
};

test.each([
  ["state/map", "is damaged", (path) => edit(path, (bytes) => bytes.fill(7, 9, 10))],
  ["state/identity", "is damaged", (path) => truncateSync(path, 3)],
  ["journal/00000004.journal", "is missing", rmSync],
  ["journal/00000005.journal", "is missing", rmSync],
  ["journal/00000004.journal", "is damaged at offset", (path) => edit(path, (bytes) => bytes.subarray(0, -1))],
  ["journal/00000005.journal", "is damaged at offset 0", (path) => edit(path, (bytes) => bytes.fill(7, 20, 21))],
  ["base/data.mdb", "(is damaged|cannot be read)", (path) => truncateSync(path, 50_000)],
  ["base/data.mdb", "(is damaged|cannot be read)", (path) => edit(path, (bytes) => bytes.fill(0, 0, 40_000))],
  ["base/data.mdb", "(is damaged|cannot be read)", (path) => edit(path, zeroPageOf("key 0000300"))],
  [
    "base/data.mdb",
    "is damaged",
    (path) => edit(path, (bytes) => bytes.fill("K", bytes.indexOf("key 0000300"), bytes.indexOf("key 0000300") + 1)),
  ],
])("damage is named, and nothing changes: %s %s (%#)", async (name, problem, harm) => {
  const { path } = await oldDirectory();
  harm(join(path, name));
  await expectRefusedUntouched(path, new RegExp(`${name} ${problem}.*cannot be migrated`));
});

test("a lost base is not taken for an empty one", async () => {
  const { path } = await oldDirectory();
  rmSync(join(path, "base/data.mdb"));
  await expectRefusedUntouched(path, "the base that took its writes is lost");
});

test("a directory whose first start was cut short migrates", async () => {
  const path = temporaryDirectory();
  writeFileSync(join(path, "ringlet-format"), "1\n");
  expect((await contentsOf(path)).records).toEqual([]);
});

test("an old copy that is put over a migrated directory is refused", async () => {
  const { path: old } = await oldDirectory();
  const path = copyOf(old);
  await contentsOf(path);
  cpSync(old, path, { recursive: true });
  await expectRefusedUntouched(path, /format 1 beside a "store" of format 2/);
});

test("where LMDB does not load, a migration says so and a new directory opens", async () => {
  const { path } = await oldDirectory();
  vi.stubEnv("NODE_OPTIONS", "--no-addons");
  onTestFinished(() => vi.unstubAllEnvs());
  await expectRefusedUntouched(path, "needs the optional package lmdb");
  expect((await contentsOf(temporaryDirectory())).records).toEqual([]);
});
