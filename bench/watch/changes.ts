// What a log of changes costs its table's writes, and how fast a consumer that is behind reads it.
import type { Database } from "../../dist/client/index.js";
import type { LocalCluster } from "../local-cluster.js";
import { figure, verdict } from "../markdown.js";
import type { Watchable } from "./arrivals.js";

const WRITERS = 256;
const KEYS = 100_000;
const VALUE = "x".repeat(100);
const WARM_UP_MS = 1500;

/** One consumer of the whole table stands for all of its keys' watchers. */
export async function followed(cluster: LocalCluster, name: string): Promise<Watchable> {
  const [writer, consumer] = [cluster.db.table(name), await cluster.connect()];
  const listeners = new Map<string, (value: string) => void>();
  const feed = consumer.table<string>(name).changes({ cursor: await writer.changesCursor() });
  void (async () => {
    for await (const { type, key, value } of feed) if (type === "put") listeners.get(key)?.(value);
  })();
  return {
    put: (key, value) => writer.put(key, value),
    watch: async (key, onValue) => void listeners.set(key, onValue),
    close: () => consumer.close(),
  };
}

async function write(db: Database, name: string, durationMs: number): Promise<number> {
  const table = db.table(name);
  const endAt = performance.now() + durationMs;
  let count = 0;
  const writer = async (): Promise<void> => {
    for (; performance.now() < endAt; count++) await table.put(`key-${Math.floor(Math.random() * KEYS)}`, VALUE);
  };
  await Promise.all(Array.from({ length: WRITERS }, writer));
  return count;
}

/** The two tables take turns, so that neither has the warmer peers. */
export async function logRows(cluster: LocalCluster, turnMs: number): Promise<string[][]> {
  const { db } = cluster;
  await db.createTable("unlogged", { strong: true });
  await db.createTable("busy", { strong: true, changes: "1h" });
  await cluster.untilHealthy();
  await write(db, "unlogged", WARM_UP_MS);
  let left = await write(db, "busy", WARM_UP_MS);
  let [plain, logged] = [0, 0];
  for (let turn = 0; turn < 2; turn++) {
    // The last records are cleared after their table's turn, which must not slow the other's.
    await new Promise((resolve) => setTimeout(resolve, 500));
    plain += await write(db, "unlogged", turnMs);
    logged += await write(db, "busy", turnMs);
  }
  left += logged;
  const total = left;
  const startedAt = performance.now();
  for await (const _ of db.table("busy").changes({ from: "start" })) if (--left === 0) break;
  const readRate = (1000 * total) / (performance.now() - startedAt);
  const rate = (count: number): string => figure((1000 * count) / (2 * turnMs));
  return [
    ["Puts to a strong table", rate(plain), ""],
    [`With changes: ${figure(logged / plain, 2)}×`, rate(logged), verdict("0.4×", logged >= 0.4 * plain)],
    [`A consumer that is ${figure(total)} behind`, figure(readRate), verdict("100,000", readRate >= 100_000)],
  ];
}
