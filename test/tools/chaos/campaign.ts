// Runs `ringlet chaos` on many seeds: npm run chaos:campaign [-- FIRST_SEED COUNT]
import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

const RINGLET = fileURLToPath(new URL("../../../bin/ringlet.js", import.meta.url));
const [first = 1, count = 20] = process.argv.slice(2).map(Number);
if (![first, count].every(Number.isInteger) || count < 1) {
  console.error("Usage: npm run chaos:campaign -- [FIRST_SEED] [COUNT]");
  process.exit(2);
}

const failed: number[] = [];
for (let seed = first; seed < first + count; seed++) {
  const { status, stdout, stderr } = spawnSync(process.execPath, [RINGLET, "chaos", "--seed", String(seed)], {
    encoding: "utf8",
  });
  if (status !== 0) failed.push(seed);
  console.log(status === 0 ? stdout.trim().split("\n").at(-1) : stderr + stdout);
}
console.log(failed.length === 0 ? `All ${count} seeds passed` : `These seeds failed: ${failed.join(", ")}`);
process.exitCode = failed.length === 0 ? 0 : 1;
