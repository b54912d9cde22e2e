import { execFile } from "node:child_process";
import { promisify } from "node:util";
import slotOf from "cluster-key-slot";
import { Redis } from "ioredis";
import { anyKey, checkValue, memoized, preload, type System, VALUE } from "./load.js";
import { eventually, freePorts, scratchDirectory, startServer } from "./servers.js";

const KEYS = 100_000;
const CONNECTIONS_PER_SHARD = 4;
const run = promisify(execFile);

interface Queued {
  readonly key: string;
  readonly resolve: (value: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/** Sends each turn's commands to one primary as one pipeline. Writes end in `WAIT 1`, so two copies have them. */
class Shard {
  private readonly connections: Redis[];
  private readonly queues: Record<"get" | "set", Queued[]> = { get: [], set: [] };
  private turns = 0;

  constructor(port: number) {
    this.connections = Array.from({ length: CONNECTIONS_PER_SHARD }, () => new Redis(port, "127.0.0.1"));
  }

  send(command: "get" | "set", key: string): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.queues[command].push({ key, resolve, reject }) === 1) setImmediate(() => void this.flush(command));
    });
  }

  private async flush(command: "get" | "set"): Promise<void> {
    const batch = this.queues[command].splice(0);
    const pipeline = (this.connections[this.turns++ % CONNECTIONS_PER_SHARD] as Redis).pipeline();
    for (const { key } of batch) {
      if (command === "get") pipeline.get(key);
      else pipeline.set(key, VALUE);
    }
    if (command === "set") pipeline.wait(1, 0);
    const replies = (await pipeline.exec()) ?? [];
    for (const [index, { resolve, reject }] of batch.entries()) {
      const [error, value] = replies[index] ?? [new Error("Redis gave no reply")];
      if (error) reject(error);
      else resolve(value);
    }
  }
}

/** Three shards of three copies, each syncing every write. */
export async function startRedis(): Promise<System> {
  const all = await freePorts(18);
  const ports = all.slice(0, 9);
  for (const [index, port] of ports.entries()) {
    const settings = {
      port,
      bind: "127.0.0.1",
      dir: scratchDirectory(),
      "cluster-enabled": "yes",
      "cluster-port": all[index + 9],
      appendonly: "yes",
      appendfsync: "always",
      save: "",
      "repl-diskless-sync-delay": 0,
    };
    await startServer(
      "redis-server",
      Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]),
    );
  }
  const ask = async (port: number, ...words: string[]): Promise<string> =>
    (await run("redis-cli", ["-p", String(port), ...words])).stdout;
  for (const port of ports) await eventually(() => ask(port, "ping"));
  const addresses = ports.map((port) => `127.0.0.1:${port}`);
  await run("redis-cli", ["--cluster", "create", ...addresses, "--cluster-replicas", "2", "--cluster-yes"]);

  const shardBySlot = new Array<Shard>(16_384);
  for (const [first, last, [, port]] of await new Redis(ports[0] as number, "127.0.0.1").cluster("SLOTS")) {
    await eventually(async () => {
      const online = (await ask(port, "info", "replication")).match(/state=online/g)?.length === 2;
      if (!online || !(await ask(port, "cluster", "info")).includes("cluster_state:ok")) {
        throw new Error("Redis Cluster did not form");
      }
    });
    shardBySlot.fill(new Shard(port), first, last + 1);
  }
  const send = (command: "get" | "set", key: string): Promise<unknown> =>
    (shardBySlot[slotOf(key)] as Shard).send(command, key);
  const loaded = memoized(() => preload(KEYS, (key) => send("set", key)));
  return {
    name: "Redis Cluster",
    workloads: {
      put: () => loaded().then(() => () => send("set", anyKey(KEYS))),
      get: () => loaded().then(() => async () => checkValue(await send("get", anyKey(KEYS)))),
    },
  };
}
