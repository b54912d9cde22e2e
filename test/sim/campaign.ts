// npm run sim:campaign -- [--from 1] [--seeds 100 | --operations 5000000] [--workers 2] [--crowded]
import { fork } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { build } from "esbuild";
import { describeFailure, type Outcome } from "./run-seed.js";
import { isCrowdedWithTransactions } from "./scenario.js";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));
const option = { type: "string" } as const;
const numbers = { from: option, seeds: option, operations: option, workers: option };
const { crowded, ...values } = parseArgs({ options: { ...numbers, crowded: { type: "boolean" } } }).values;
for (const [name, text] of Object.entries(values)) {
  if (Number.isSafeInteger(Number(text)) && Number(text) > 0) continue;
  console.error(`--${name} takes a whole number above 0`);
  process.exit(2);
}
const from = Number(values.from ?? 1);
const workers = Number(values.workers ?? 2);
// Whichever is reached first ends the campaign.
const seeds = Number(values.seeds ?? (values.operations ? Infinity : 100));
const operations = Number(values.operations ?? Infinity);

// A bundle runs faster than transformed modules, and edits to the tree do not reach a campaign under way.
// It sits two folders down, as the source does, to find package.json.
const outfile = here(`../../node_modules/.cache/sim-${process.pid}.mjs`);
process.on("exit", () => rmSync(outfile, { force: true }));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));
const bundling = { bundle: true, platform: "node", format: "esm", packages: "external", sourcemap: "inline" } as const;
await build({ ...bundling, entryPoints: [here("campaign-worker.ts")], outfile });

const coverage = new Map<string, { total: number; seeds: number }>();
const failed: number[] = [];
let next = from;
const done = { seeds: 0, operations: 0, simulatedMs: 0, cpuMs: 0 };

async function work() {
  const execArgv = process.env.SIM_LOG ? ["--enable-source-maps"] : ["--max-semi-space-size=64"];
  const worker = fork(outfile, { execArgv });
  let seed = next;
  worker.on("exit", (code) => {
    if (code === 0) return;
    console.log(describeFailure({ seed, problems: ["Its process died"] }));
    process.exit(1);
  });
  while (next < from + seeds && done.operations < operations) {
    seed = next++;
    if (crowded && !isCrowdedWithTransactions(seed)) continue;
    worker.send(seed);
    record((await once(worker, "message"))[0]);
  }
  worker.disconnect();
}

function record(outcome: Outcome & { cpuMs: number }) {
  for (const sum of ["operations", "simulatedMs", "cpuMs"] as const) done[sum] += outcome[sum];
  for (const [what, count] of Object.entries(outcome.counts)) {
    const sum = coverage.get(what) ?? { total: 0, seeds: 0 };
    coverage.set(what, { total: sum.total + count, seeds: sum.seeds + 1 });
  }
  if (outcome.problems.length > 0) {
    failed.push(outcome.seed);
    console.log(`${describeFailure(outcome)}\n`);
  }
  if (++done.seeds % (crowded ? 5 : 100) === 0)
    console.log(`${done.seeds} seeds, ${describeWork()}, ${failed.length} failed`);
}

function describeWork() {
  const [hours, cpuSeconds] = [(done.simulatedMs / 3_600_000).toFixed(2), (done.cpuMs / 1000).toFixed(0)];
  return `${done.operations.toLocaleString("en-US")} operations in ${hours} simulated hours and ${cpuSeconds} s of CPU`;
}

await Promise.all(Array.from({ length: Math.min(workers, seeds) }, work));
console.log(`${"".padEnd(40)}${"in all".padStart(12)}${"in seeds".padStart(10)}`);
for (const [what, sum] of [...coverage].sort()) {
  console.log(`${what.padEnd(40)}${String(sum.total).padStart(12)}${String(sum.seeds).padStart(10)}`);
}
const verdict = failed.length > 0 ? `${failed.length} failed: ${failed.join(" ")}` : "all passed";
console.log(`\nSeeds ${from} to ${next - 1}: ${describeWork()}, ${verdict}`);
process.exitCode = failed.length > 0 ? 1 : 0;
