import { Etcd3 } from "etcd3";
import { eventually, freePorts, scratchDirectory, startServer } from "./servers.js";
import {
  conditionalPuts,
  FEW_ITEMS,
  loaded,
  memoized,
  type Preparations,
  type System,
  standardWorkloads,
  withPlainUpdates,
} from "./system.js";

const AFTER_ALL_KEYS = "~";
/** The client's tracing of each call is on by default, and nothing here reads it. */
const GRPC_OPTIONS = { "grpc.enable_channelz": 0 };

export const etcd: System = { name: "etcd", cannot: { "hot-counter": "it has no increment" }, start };

/** Three members with their defaults. The client talks to the leader, which spares etcd a hop. */
export async function startEtcd(): Promise<Etcd3> {
  const urls = (await freePorts(6)).map((port) => `http://127.0.0.1:${port}`);
  const members = [0, 1, 2].map((i) => ({ name: `m${i}`, client: urls[i] as string, peer: urls[i + 3] as string }));
  const cluster = members.map(({ name, peer }) => `${name}=${peer}`).join();
  for (const { name, client, peer } of members) {
    const flags = {
      name,
      "data-dir": scratchDirectory(),
      "listen-client-urls": client,
      "advertise-client-urls": client,
      "listen-peer-urls": peer,
      "initial-advertise-peer-urls": peer,
      "initial-cluster": cluster,
    };
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    await startServer("etcd", args, process.arch === "arm64" ? { ETCD_UNSUPPORTED_ARCH: "arm64" } : {});
  }
  return eventually(async () => {
    for (const { client: hosts } of members) {
      const client = new Etcd3({ hosts, grpcOptions: GRPC_OPTIONS });
      const status = await client.maintenance.status().catch(() => undefined);
      if (status && status.leader === status.header.member_id) return client;
      client.close();
    }
    throw new Error("etcd elected no leader");
  });
}

async function start(): Promise<Preparations> {
  const leader = await startEtcd();
  const store = withPlainUpdates({
    read: (key) => leader.get(key).string(),
    write: (key, value) => leader.put(key).value(value).exec(),
    async scan(start, limit) {
      const { kvs } = await leader.getAll().inRange({ start, end: AFTER_ALL_KEYS }).limit(limit).exec();
      return kvs.map(({ key, value }) => ({ key: key.toString(), value: value.toString() }));
    },
  });
  const workloads = standardWorkloads(memoized(() => loaded(store, FEW_ITEMS)));
  return {
    ...workloads,
    // etcd's reads are linearizable by default.
    "linearizable-get": workloads.get,
    "conditional-put": conditionalPuts(async (key, value, revision = "0") => {
      const condition = leader.if(key, "Mod", "==", Number(revision));
      const { succeeded, header } = await condition.then(leader.put(key).value(value)).commit();
      if (!succeeded) throw new Error("An etcd transaction failed its condition");
      return header.revision;
    }),
  };
}
