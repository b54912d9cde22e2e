// Runs the seeds that the campaign sends, one at a time.
import { runSeed } from "./run-seed.js";

// Faults make errors by the hundred, and their stacks cost more than all else in them. A replay keeps them.
if (!process.env.SIM_LOG) Error.stackTraceLimit = 0;

process.on("message", async (seed: number) => {
  const before = process.cpuUsage();
  const outcome = await runSeed(seed);
  const { user, system } = process.cpuUsage(before);
  process.send?.({ ...outcome, cpuMs: (user + system) / 1000 });
});
