import { readdirSync, statSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { connect, type Database } from "../../dist/client/index.js";
import { tableStore } from "../../src/tools/bench/table-store.js";
import { requestOf } from "../../src/tools/bench/workloads.js";
import { eventually, freePorts, scratchDirectory, startServer } from "./servers.js";
import {
  conditionalPuts,
  FEW_ITEMS,
  ITEMS,
  loaded,
  memoized,
  type Preparations,
  type System,
  standardWorkloads,
} from "./system.js";

const BIN = fileURLToPath(new URL("../../bin/ringlet.js", import.meta.url));
/** Between two writes of a compaction. */
const LONGEST_PAUSE_MS = 300;

const directories: string[] = [];

export const ringlet: System = {
  name: "Ringlet",
  cannot: {},
  start,
  isRewriting: () => directories.some((directory) => isRewriting(`${directory}/store`)),
};

/** Whether it is flushing, which takes a second journal file, or has just written to a sorted file. */
function isRewriting(store: string): boolean {
  const names = readdirSync(store);
  const isFresh = (name: string): boolean =>
    Date.now() - (statSync(`${store}/${name}`, { throwIfNoEntry: false })?.mtimeMs ?? 0) < LONGEST_PAUSE_MS;
  return (
    names.filter((name) => name.endsWith(".journal")).length > 1 ||
    names.some((name) => name.endsWith(".sorted") && isFresh(name))
  );
}

/** Three peers with the shipped defaults. */
export async function startRinglet(): Promise<Database> {
  const ports = await freePorts(3);
  const founder = `127.0.0.1:${ports[0]}`;
  for (const port of ports) {
    const join = port === ports[0] ? [] : ["--join", founder];
    const directory = scratchDirectory();
    directories.push(directory);
    await startServer(process.execPath, [BIN, "start", "--dir", directory, "--port", String(port), ...join]);
  }
  const db = await eventually(() => connect(founder));
  await eventually(async () => {
    const { settled, members } = await db.status();
    if (!settled || members.length < ports.length) throw new Error("Ringlet did not settle");
  });
  return db;
}

async function start(): Promise<Preparations> {
  const db = await startRinglet();
  const hashed = memoized(() => loaded(tableStore(db), ITEMS));
  const ordered = memoized(async () => loaded(tableStore(await db.createTable("ordered", { ordered: true })), ITEMS));
  const strong = memoized(() => db.createTable("strong", { strong: true }));
  const strongData = memoized(async () => loaded(tableStore(await strong(), { strong: true }), FEW_ITEMS));
  const table = db.table("strong");
  const conditional = conditionalPuts(
    async (key, value, ifVersion) => (await table.put(key, value, ifVersion ? { ifVersion } : {})).version,
  );
  return {
    ...standardWorkloads((name) => (name === "e" ? ordered() : hashed())),
    "conditional-put": (callers) => strong().then(() => conditional(callers)),
    "linearizable-get": async () => requestOf("get", await strongData()),
    "hot-counter": () => strong().then(() => () => table.increment("counter")),
  };
}
