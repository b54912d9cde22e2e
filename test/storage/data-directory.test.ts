import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../src/base/clock.js";
import { silentLog } from "../../src/base/log.js";
import { openDataDirectory } from "../../src/storage/data-directory.js";
import { Store } from "../../src/storage/store.js";
import { plain, positionsIn, temporaryDirectory } from "./fixtures.js";

const openStore = async (path) =>
  Store.open({ disk: await openDataDirectory(path), clock: systemClock, log: silentLog });

test("a directory is private, and has one opener at a time", async () => {
  const path = join(temporaryDirectory(), "new", "peer");
  const disk = await openDataDirectory(path);
  expect(statSync(path).mode & 0o077).toBe(0);
  await expect(openDataDirectory(path)).rejects.toThrow("in use by another peer");
  await disk.close();
  await (await openDataDirectory(path)).close();
});

test.each([
  ["ringlet-format", "3\n", "upgrade Ringlet"],
  ["notes.txt", "", "not a Ringlet data directory"],
])("a directory with %s is refused untouched", async (name, content, message) => {
  const path = temporaryDirectory();
  writeFileSync(join(path, name), content);
  await expect(openDataDirectory(path)).rejects.toThrow(message);
  expect(readdirSync(path)).toEqual([name]);
});

test("a torn tail is trimmed, and damage in the middle is reported", async () => {
  const path = temporaryDirectory();
  mkdirSync(join(path, "lost+found"));
  const journal = join(path, "store", "00000001.journal");
  for (const position of ["a", "b"]) {
    const store = await openStore(path);
    store.apply(position, plain(1));
    await store.sync();
    expect(positionsIn(store).join("")).toBe(position === "a" ? "a" : "ab");
    await store.close();
    appendFileSync(journal, "half a write");
  }
  writeFileSync(journal, readFileSync(journal).fill(0xff, 4, 8));
  const store = await openStore(path);
  expect(store.damage.findings.latest).toEqual([{ path: journal, problem: "is damaged at offset 0" }]);
  expect(() => store.get("b")).toThrow("damaged");
  await store.close();
});

test.each([
  ["the journal cannot grow", 50_000_000],
  ["a sorted file cannot grow", 400_000],
])("when %s, the error is clear and kill -9 loses nothing acknowledged", async (_, flushBytes) => {
  const path = temporaryDirectory();
  const writer = [
    process.execPath,
    "--import",
    "tsx",
    join(import.meta.dirname, "writer-process.ts"),
    path,
    flushBytes,
  ];
  const child = spawn("sh", ["-c", 'ulimit -f 2000; exec "$@"', "sh", ...writer], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exited = once(child, "exit");
  onTestFinished(() => void child.kill("SIGKILL"));
  const acknowledged = [];
  const refusals = [];
  for await (const line of createInterface(child.stdout)) {
    if (/^\d+$/.test(line)) acknowledged.push(`k${line}`);
    else if (line.startsWith("unavailable") && refusals.push(line) === 60) {
      await expect(openDataDirectory(path)).rejects.toThrow("in use by another peer");
      child.kill("SIGKILL");
    }
  }
  expect(await exited).toEqual([null, "SIGKILL"]);
  expect(refusals[0]).toMatch(/cannot write to its disk \(.*(too large|output error)/i);
  expect(acknowledged.length).toBeGreaterThan(50);
  const store = await openStore(path);
  expect(acknowledged.filter((position) => !store.get(position))).toEqual([]);
  await store.close();
});
