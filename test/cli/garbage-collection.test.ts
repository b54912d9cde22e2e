import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";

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
  const flags = ["--no-memory-reducer", "--input-type=module", "--eval", PROGRAM];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, flags, { timeout: 50_000 });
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
  const flags = [permission, "--allow-fs-read=*", "--input-type=module", "--eval", program];
  expect((await promisify(execFile)(process.execPath, flags, { timeout: 50_000 })).stdout).toBe("alive\n");
});
