import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";

const run = (program, ...flags) =>
  promisify(execFile)(process.execPath, [...flags, "--input-type=module", "--eval", program], { timeout: 50_000 });

const PROGRAM = `
  import { tuneGarbageCollection } from "./dist/cli/garbage-collection.js";
  tuneGarbageCollection(1000);
  const held = () => process.memoryUsage().arrayBuffers >> 20;
  globalThis.load = Buffer.alloc(40 << 20);
  globalThis.objects = Array.from({ length: 1e6 }, () => ({}));
  setTimeout(() => {
    globalThis.load = undefined;
    console.log(held());
    const watch = setInterval(() => held() < 8 && (console.log(held()), clearInterval(watch)), 500);
  }, 200);
`;

test("an idle peer frees a buffer that V8 would keep", { timeout: 60_000 }, async () => {
  const { stdout, stderr } = await run(PROGRAM, "--no-memory-reducer");
  const [before, after] = stdout.trim().split("\n").map(Number);
  expect([before >= 40, after < 8, stderr]).toEqual([true, true, ""]);
});

test("under Node's permission model, an idle peer goes on", { timeout: 60_000 }, async () => {
  const program = `
    import { tuneGarbageCollection } from "./dist/cli/garbage-collection.js";
    tuneGarbageCollection(100);
    globalThis.load = Buffer.alloc(40 << 20);
    setTimeout(() => console.log("alive"), 1500);
  `;
  const permission = process.allowedNodeEnvironmentFlags.has("--permission")
    ? "--permission"
    : "--experimental-permission";
  expect((await run(program, permission, "--allow-fs-read=*")).stdout).toBe("alive\n");
});

const hasGlibc = process.report.getReport().header.glibcVersionRuntime !== undefined;

test.runIf(hasGlibc)("an idle peer gives back the holes in the allocator's heap", { timeout: 60_000 }, async () => {
  const program = `
    import { readFileSync } from "node:fs";
    import { tuneGarbageCollection } from "./dist/cli/garbage-collection.js";
    tuneGarbageCollection(1000);
    const own = () => /RssAnon:\\s*(\\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1] >> 10;
    globalThis.load = Array.from({ length: 3000 }, () => Buffer.alloc(65536, 1));
    console.log(own());
    load = load.filter((_, index) => index % 20 === 19);
    const watch = setInterval(() => own() < 60 && (console.log(own()), clearInterval(watch)), 500);
  `;
  const { stdout } = await run(program);
  const [before, after] = stdout.trim().split("\n").map(Number);
  expect([before > 180, after < 60]).toEqual([true, true]);
});
