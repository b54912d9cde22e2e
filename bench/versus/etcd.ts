import { Etcd3 } from "etcd3";
import { anyKey, checkValue, memoized, ownKey, preload, type System, VALUE } from "./load.js";
import { eventually, freePorts, scratchDirectory, startServer } from "./servers.js";

const KEYS = 10_000;

/** Three members with their defaults. The client talks to the leader, which spares etcd a hop. */
export async function startEtcd(): Promise<System> {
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
  const etcd = await eventually(async () => {
    for (const { client: hosts } of members) {
      const client = new Etcd3({ hosts });
      const status = await client.maintenance.status().catch(() => undefined);
      if (status && status.leader === status.header.member_id) return client;
      client.close();
    }
    throw new Error("etcd elected no leader");
  });
  const loaded = memoized(() => preload(KEYS, (key) => etcd.put(key).value(VALUE).exec()));
  const revisions = new Map<string, string>();
  const guarded = memoized(() =>
    preload(KEYS, async (key) => revisions.set(key, (await etcd.put(`if:${key}`).value(VALUE)).header.revision)),
  );
  // etcd's reads are linearizable by default, so one request serves both workloads.
  const get = () => loaded().then(() => async () => checkValue(await etcd.get(anyKey(KEYS)).string()));
  return {
    name: "etcd",
    workloads: {
      put: () => loaded().then(() => () => etcd.put(anyKey(KEYS)).value(VALUE).exec()),
      get,
      "linearizable-get": get,
      async "conditional-put"() {
        await guarded();
        return async (caller, callers) => {
          const key = ownKey(KEYS, caller, callers);
          const condition = etcd.if(`if:${key}`, "Mod", "==", Number(revisions.get(key)));
          const { succeeded, header } = await condition.then(etcd.put(`if:${key}`).value(VALUE)).commit();
          if (!succeeded) throw new Error("An etcd transaction failed its condition");
          revisions.set(key, header.revision);
        };
      },
    },
  };
}
