import { execFile } from "node:child_process";
import { promisify } from "node:util";
import slotOf from "cluster-key-slot";
import { Redis } from "ioredis";
import { Dataset } from "../../src/tools/bench/dataset.js";
import { Shard } from "./redis-shard.js";
import { eventually, freePorts, scratchDirectory, startServer } from "./servers.js";
import {
  ITEMS,
  loaded,
  memoized,
  type Preparations,
  type System,
  standardWorkloads,
  withPlainUpdates,
} from "./system.js";

const run = promisify(execFile);
const NOT_LINEARIZABLE = "it is not linearizable";

export const redis: System = {
  name: "Redis Cluster",
  cannot: {
    e: "it keeps keys in no order",
    "conditional-put": NOT_LINEARIZABLE,
    "linearizable-get": NOT_LINEARIZABLE,
    "hot-counter": NOT_LINEARIZABLE,
  },
  start,
};

/** Three shards of three copies, each syncing every write. */
async function start(): Promise<Preparations> {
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
    const shard = new Shard(port);
    await shard.connected();
    shardBySlot.fill(shard, first, last + 1);
  }
  const shardOf = (key: string): Shard => shardBySlot[slotOf(key)] as Shard;
  const store = withPlainUpdates({
    read: (key) => shardOf(key).get(key),
    write: (key, value) => shardOf(key).set(key, value),
  });
  const dataset = memoized(() => loaded(store, ITEMS));
  const alone = new Dataset({ ...store, read: (key) => shardOf(key).getAtOnce(key) }, ITEMS);
  return standardWorkloads((name, callers) =>
    dataset().then((data) => (name === "get" && callers === 1 ? alone : data)),
  );
}
