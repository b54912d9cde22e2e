import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { temporaryDirectory } from "./fixtures.js";

const PROGRAM = `
  let [made, held, most] = [0, 0, 0];
  const freed = new FinalizationRegistry((bytes) => (held -= bytes));
  globalThis.SharedArrayBuffer = class extends SharedArrayBuffer {
    constructor(bytes) {
      super(bytes);
      [made, held, most] = [made + bytes, held + bytes, Math.max(most, held)];
      freed.register(this, bytes);
    }
  };
  const { LmdbBase } = await import("./dist/storage/lmdb-base.js");
  const base = new LmdbBase(process.argv[1]);
  const changes = Array.from({ length: 200 }, (_, i) => [String(i).padEnd(1000), Buffer.from("v")]);
  for (let commit = 0; commit < 500; commit++) await base.commit(changes, []);
  await base.close();
  console.log(made >> 20, most >> 20);
`;

test("the buffers in which LMDB queued its changes do not pile up", { timeout: 120_000 }, async () => {
  const flags = ["--no-memory-reducer", "--input-type=module", "--eval", PROGRAM, temporaryDirectory()];
  const { stdout } = await promisify(execFile)(process.execPath, flags, { timeout: 110_000 });
  const [madeMib, mostMib] = stdout.split(" ").map(Number);
  expect(madeMib).toBeGreaterThan(90);
  expect(mostMib).toBeLessThan(40);
});

// Dropping an absent key costs the writer thread less than it costs to queue, so the thread is always catching up.
const DROPS = `
  const { LmdbBase } = await import("./dist/storage/lmdb-base.js");
  const base = new LmdbBase(process.argv[1]);
  const changes = Array.from({ length: 2000 }, (_, i) => [String(i).padStart(22, "k"), undefined]);
  let commits = 0;
  for (; commits < 1500; commits++) await base.commit(changes, []);
  await base.close();
  console.log(commits);
`;

test("long runs of drops do not abort the process", { timeout: 120_000 }, async () => {
  const flags = ["--input-type=module", "--eval", DROPS, temporaryDirectory()];
  const { stdout } = await promisify(execFile)(process.execPath, flags, { timeout: 110_000 });
  expect(stdout.trim()).toBe("1500");
});
