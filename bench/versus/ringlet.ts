import { fileURLToPath } from "node:url";
import { connect } from "../../dist/client/index.js";
import { anyKey, checkValue, memoized, ownKey, preload, type System, VALUE } from "./load.js";
import { eventually, freePorts, scratchDirectory, startServer } from "./servers.js";

const KEYS = 100_000;
/** As many as etcd has, since these workloads are compared with it. */
const STRONG_KEYS = 10_000;
const BIN = fileURLToPath(new URL("../../bin/ringlet.js", import.meta.url));

/** Three peers with the shipped defaults. */
export async function startRinglet(): Promise<System> {
  const ports = await freePorts(3);
  const founder = `127.0.0.1:${ports[0]}`;
  for (const port of ports) {
    const join = port === ports[0] ? [] : ["--join", founder];
    await startServer(process.execPath, [BIN, "start", "--dir", scratchDirectory(), "--port", String(port), ...join]);
  }
  const db = await eventually(() => connect(founder));
  await eventually(async () => {
    const { settled, members } = await db.status();
    if (!settled || members.length < ports.length) throw new Error("Ringlet did not settle");
  });
  const loaded = memoized(() => preload(KEYS, (key) => db.put(key, VALUE)));
  const versions = new Map<string, string>();
  const strong = memoized(async () => {
    const table = await db.createTable<string>("strong", { strong: true });
    await preload(STRONG_KEYS, async (key) => versions.set(key, (await table.put(key, VALUE)).version));
    return table;
  });
  return {
    name: "Ringlet",
    workloads: {
      put: () => loaded().then(() => () => db.put(anyKey(KEYS), VALUE)),
      get: () => loaded().then(() => async () => checkValue((await db.get(anyKey(KEYS)))?.value)),
      async "conditional-put"() {
        const table = await strong();
        return async (caller, callers) => {
          const key = ownKey(STRONG_KEYS, caller, callers);
          versions.set(key, (await table.put(key, VALUE, { ifVersion: versions.get(key) as string })).version);
        };
      },
      "linearizable-get": () =>
        strong().then((table) => async () => checkValue((await table.get(anyKey(STRONG_KEYS)))?.value)),
      "hot-counter": () => strong().then((table) => () => table.increment("counter")),
    },
  };
}
