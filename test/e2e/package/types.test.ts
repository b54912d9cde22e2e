import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../harness.js";

test.each([
  ["the types catch mistakes, and take what release 0.1.0 took", "tsconfig.json"],
  ["the programs of release 0.1.0 compile", "tsconfig.released.json"],
])("%s", (_, project) => {
  const args = ["node_modules/typescript/bin/tsc", "-p", join("test/e2e/package/types", project)];
  const { stdout, status } = spawnSync(process.execPath, args, { cwd: ROOT, encoding: "utf8" });
  expect([stdout, status]).toEqual(["", 0]);
});
