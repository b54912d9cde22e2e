// What a log of changes costs its table's writes, and how fast a consumer that is behind reads it.
import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "../../dist/client/index.js";
import type { LocalCluster } from "../local-cluster.js";
import { figure, verdict } from "../markdown.js";
import type { Watchable } from "./arrivals.js";

const WRITERS = 256;
/** A key that is written again within 0.6 s is spared the clearing of its change. */
const KEY_COUNTS = [1000, 10_000, 50_000];
/** Peers spend about their first 20 s of load compiling. */
const WARM_UP = { turns: 4, turnMs: 2500 };
const VALUE = "x".repeat(100);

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

/** Gives how many puts it made. */
async function write(db: Database, name: string, nextKey: () => number | undefined): Promise<number> {
  const table = db.table(name);
  let count = 0;
  const writer = async (): Promise<void> => {
    for (let key = nextKey(); key !== undefined; key = nextKey(), count++) await table.put(`key-${key}`, VALUE);
  };
  await Promise.all(Array.from({ length: WRITERS }, writer));
  return count;
}

function atRandom(keys: number, durationMs: number): () => number | undefined {
  const endAt = performance.now() + durationMs;
  return () => (performance.now() < endAt ? Math.floor(Math.random() * keys) : undefined);
}

/** A key's first put takes a round more, so both tables are filled first. They take turns, so neither has warmer peers. */
export async function logRows(cluster: LocalCluster, turnMs: number): Promise<string[][]> {
  const { db } = cluster;
  await db.createTable("unlogged", { strong: true });
  await db.createTable("busy", { strong: true, changes: "1h" });
  await cluster.untilHealthy();
  const fill = (name: string, keys = Array(Math.max(...KEY_COUNTS)).keys()): Promise<number> =>
    write(db, name, () => keys.next().value);
  await fill("unlogged");
  let total = await fill("busy");
  for (let turn = 0; turn < WARM_UP.turns; turn++) {
    await write(db, "unlogged", atRandom(Math.max(...KEY_COUNTS), WARM_UP.turnMs));
    total += await write(db, "busy", atRandom(Math.max(...KEY_COUNTS), WARM_UP.turnMs));
  }
  const rows: string[][] = [];
  const rate = (count: number): string => figure((1000 * count) / turnMs);
  for (const keys of KEY_COUNTS) {
    // The last records are cleared after their table's turn, which must not slow the other's.
    await sleep(1000);
    const plain = await write(db, "unlogged", atRandom(keys, turnMs));
    const logged = await write(db, "busy", atRandom(keys, turnMs));
    total += logged;
    rows.push(
      [`Puts to ${figure(keys)} keys of a strong table`, rate(plain), ""],
      [`With changes: ${figure(logged / plain, 2)}×`, rate(logged), verdict("0.4×", logged >= 0.4 * plain)],
    );
  }
  await sleep(1000);
  const startedAt = performance.now();
  let left = total;
  for await (const _ of db.table("busy").changes({ from: "start" })) if (--left === 0) break;
  const readRate = (1000 * total) / (performance.now() - startedAt);
  return [
    ...rows,
    [`A consumer that is ${figure(total)} behind`, figure(readRate), verdict("100,000", readRate >= 100_000)],
  ];
}
