import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** With none of the developer's settings. NODE_EXTRA_CA_CERTS would slow every start of Node, and add to its memory. */
export const PLAIN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(RINGLET_|NODE_|npm_)/.test(name)),
);

const children: ChildProcess[] = [];
const scratch = mkdtempSync(join(tmpdir(), "ringlet-bench-"));

process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));

export function scratchDirectory(): string {
  return mkdtempSync(join(scratch, "server-"));
}

/** Starts a server that ends with this process. */
export async function startServer(command: string, args: string[], env: NodeJS.ProcessEnv = {}): Promise<void> {
  const child = spawn(command, args, { stdio: "ignore", env: { ...PLAIN_ENV, ...env } });
  children.push(child);
  await once(child, "spawn").catch(() => {
    throw new Error(`Cannot run ${command}. On Debian: apt-get install redis-server etcd-server`);
  });
}

export async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Repeats `attempt` until it stops throwing, for 30 s at most. */
export async function eventually<T>(attempt: () => Promise<T>): Promise<T> {
  const deadline = Date.now() + 30_000;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(100);
    }
  }
}
