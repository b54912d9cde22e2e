import { chmodSync, lstatSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { expect } from "vitest";
import { expectRefusal, items, test } from "./fixtures.js";
import { BIN, type Sandbox, until } from "./harness.js";

async function filled(box: Sandbox) {
  await box.cluster(1);
  const db = await box.connect([0]);
  // Far more than a pipe holds.
  await db.putMany(items("k", 500).map(([key, value]) => [key, value.padEnd(2000)]));
  const shell = (script: string) =>
    box.spawn("bash", ["-c", `set -o pipefail; ringlet() { "${process.execPath}" "${BIN}" "$@"; }; ${script}`]).done;
  return { db, shell };
}

const WHOLE_BACKUP = /^\{"ringlet":"backup".*\n(\{.*\n){501}\{"items":500,"sha256":"\w+"\}\n$/;

test("a backup streams to standard output, with nothing else in the stream", async ({ box }) => {
  const { shell } = await filled(box);
  const { stdout, stderr, code } = await box.ringlet("backup", "-", "--json");
  expect(readdirSync(box.dir)).toEqual(["peer-0"]);
  expect([code, WHOLE_BACKUP.test(stdout)]).toEqual([0, true]);
  expect(stderr).toContain('"items":500');
  // A link of the test's own stands for /dev/stdout, so that a fault cannot replace the real one.
  symlinkSync("/dev/stdout", box.path("stdout"));
  for (const script of [
    "ringlet backup stdout | cat >out",
    "ringlet backup stdout >out",
    "ringlet backup - >out 2>&1",
  ]) {
    expect((await shell(script)).code).toBe(0);
    expect(WHOLE_BACKUP.test(readFileSync(box.path("out"), "utf8"))).toBe(true);
  }
  expect((await shell("ringlet export 2>&1")).stdout.match(/^[^{\n].*/gm)).toBe(null);
});

test("a backup goes through a named pipe into a restore, and the pipe stays", async ({ box }) => {
  const { db, shell } = await filled(box);
  await shell("mkfifo pipe");
  const reader = box.spawn("cat", ["pipe"]);
  expect((await box.ringlet("backup", "pipe", "--overwrite")).code).toBe(0);
  expect(lstatSync(box.path("pipe")).isFIFO()).toBe(true);
  writeFileSync(box.path("copy"), (await reader.done).bytes);
  await db.delete("k:1");
  expect((await shell("cat copy >pipe & ringlet restore pipe --overwrite --yes")).stdout).toMatch(/Restored 500 items/);
  expect(await db.get("k:1")).toBeDefined();
  await db.createTable("copy");
  const piped = await shell("ringlet export >pipe & ringlet import pipe --format jsonl --table copy");
  expect(piped.stdout).toMatch(/Imported 500 rows/);
});

test("a backup keeps links and folders, and an overwritten file ends up private", async ({ box }) => {
  await filled(box);
  writeFileSync(box.path("file"), "old");
  chmodSync(box.path("file"), 0o644);
  mkdirSync(box.path("folder"));
  const links = { link: "file", dangling: "nowhere", null: "/dev/null" };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, box.path(name));
  expect((await box.ringlet("backup", "link", "--overwrite")).code).toBe(0);
  expect(WHOLE_BACKUP.test(readFileSync(box.path("file"), "utf8"))).toBe(true);
  expect(lstatSync(box.path("file")).mode & 0o777).toBe(0o600);
  expectRefusal(await box.ringlet("backup", "link"), 2, /exists: add --overwrite/);
  expectRefusal(await box.ringlet("backup", "folder", "--overwrite"), 2, /folder: it is a folder/);
  expectRefusal(await box.ringlet("backup", "dangling", "--overwrite"), 2, /link to nothing/);
  expectRefusal(await box.ringlet("backup", ""), 2, /empty/);
  expect((await box.ringlet("backup", "null")).code).toBe(0);
  for (const name of Object.keys(links)) expect(lstatSync(box.path(name)).isSymbolicLink()).toBe(true);
  expect(readdirSync(box.dir).sort()).toEqual(["dangling", "file", "folder", "link", "null", "peer-0"]);
});

test("output that did not all arrive is a failure", async ({ box }) => {
  const { db, shell } = await filled(box);
  for (const command of ["export", "backup -"])
    expectRefusal(await shell(`ringlet ${command} | head -c 1`), 3, /closed before the end/);
  // The file takes a part of the only write, which the system reports as a success.
  await (await db.createTable("small")).put("k", "v".repeat(3000));
  for (const command of ["export --table small", "get k --table small", "scan --table small --json"])
    expectRefusal(await shell(`trap "" XFSZ; ulimit -f 1; ringlet ${command} >out`), 3, /EFBIG/);
});

test("a backup that is stopped leaves the old file, and no other", async ({ box }) => {
  await box.cluster(1);
  box.peers[0].child.kill("SIGSTOP");
  writeFileSync(box.path("file"), "old");
  const run = box.launch(["backup", "file", "--overwrite"]);
  await until("it has begun its file", () => readdirSync(box.dir).length === 3);
  await run.kill("SIGINT");
  expect([readdirSync(box.dir).sort(), readFileSync(box.path("file"), "utf8")]).toEqual([["file", "peer-0"], "old"]);
});

test("up refuses a file, and founds no cluster inside a peer's data directory", async ({ box }) => {
  await box.cluster(1);
  writeFileSync(box.path("file"), "");
  const up = (dir) => box.ringlet("up", "--dir", dir, "--port", box.port(1));
  expectRefusal(await up("file"), 2, /Cannot use file as the cluster's folder/);
  expectRefusal(await up("peer-0"), 2, /one peer's data directory/);
});

test("an import exits with 2 only if it stored nothing", async ({ box }) => {
  await box.cluster(1);
  const load = (input) => box.launch(["import", "-", "--format", "jsonl"], { input }).done;
  const [good, bad] = ['{"key":"k","value":1}\n', '{"key":"","value":1}\n'];
  expectRefusal(await load(bad), 2, /so far: 0/);
  expectRefusal(await load(good + bad), 3, /so far: 1/);
});

test("secrets go to standard output when asked, and never to a file named -", async ({ box }) => {
  expect((await box.ringlet("secrets", "-")).stdout).toMatch(/^admin \w+/m);
  expectRefusal(await box.ringlet("secrets", "missing/file"), 2, /Cannot write missing\/file/);
  expectRefusal(await box.ringlet("chaos", "--report", "-", "--duration", "1s", "--peers", "3"), 2, /name a file/);
  expect(readdirSync(box.dir)).toEqual([]);
});
