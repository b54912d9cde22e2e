import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { invalid, messageOf, PartlyDone } from "../base/errors.js";
import type { Database } from "../client/database.js";
import type { LockOptions } from "../client/lock/acquire.js";

const FORWARDED = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Runs a program while holding a lock, and ends with the program's status. If the lock is lost, it gets SIGTERM. */
export async function runLocked(
  db: Database,
  name: string,
  [program = "", ...args]: string[],
  flags: LockOptions,
): Promise<void> {
  const lock = await db.lock(name, { ttl: flags.ttl, wait: flags.wait, timeout: flags.timeout });
  // Closing the connection releases the lock, so this process must outlive the program.
  const child = spawn(program, args, { stdio: "inherit", env: { ...process.env, RINGLET_FENCE: String(lock.fence) } });
  const forward = (signal: NodeJS.Signals): void => void child.kill(signal);
  for (const signal of FORWARDED) process.on(signal, forward);
  lock.signal.addEventListener("abort", () => forward("SIGTERM"));
  const [status, signal] = await once(child, "exit").catch((error: unknown) => {
    throw invalid(`Could not run ${program}: ${messageOf(error)}`);
  });
  for (const each of FORWARDED) process.off(each, forward);
  if (lock.signal.aborted) throw new PartlyDone("unavailable", messageOf(lock.signal.reason));
  process.exitCode = status ?? 128 + constants.signals[signal as NodeJS.Signals];
}
