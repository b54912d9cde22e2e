/**
 * A process that outlives a test cluster's owner just long enough to clean up. Its input closes however the owner
 * ends, `kill -9` included, and a frozen peer could not notice that for itself.
 *
 * The argument is the folder to remove. Each line of input is the list of the peers' pids.
 */
import { rm } from "node:fs/promises";
import { createInterface } from "node:readline";

let pids: number[] = [];
for await (const line of createInterface({ input: process.stdin })) pids = JSON.parse(line);
for (const pid of pids) {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It had already noticed, and ended.
  }
}
await rm(process.argv[2] as string, { recursive: true, force: true, maxRetries: 10 });
