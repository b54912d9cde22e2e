// What callers feel when a peer dies or freezes, on three real processes behind loopback proxies.
//   npm run build && npx tsx bench/failover.ts [--only quorum|strong] [--rounds 3] [--items 500000]
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { printTable } from "../src/cli/terminal.js";
import { closedLoop } from "../src/tools/bench/closed-loop.js";
import { figuresOf, formatMs } from "../src/tools/chaos/figures.js";
import type { Operation } from "../src/tools/chaos/history.js";
import { type PeerName, startCluster } from "../src/tools/testing/index.js";

const CALLERS = 16;
const KEYS = 1000;
const WARM_UP_MS = 500;
const OUTAGE_MS = 3000;
const LOAD_BATCH = 10_000;
const VALUE = "x".repeat(100);

const { values: flags } = parseArgs({
  options: {
    only: { type: "string" },
    rounds: { type: "string", default: "3" },
    items: { type: "string", default: "500000" },
  },
});
const [rounds, largeItems] = [Number(flags.rounds), Number(flags.items)];
if (!(rounds >= 1 && largeItems >= 1) || ![undefined, "quorum", "strong"].includes(flags.only)) {
  console.error("Usage: failover.ts [--only quorum|strong] [--rounds N] [--items N]");
  process.exit(2);
}

const cluster = await startCluster({ peers: 3 });
const { db } = cluster;
const FAULTS = {
  "kill -9": { strike: (peer: PeerName) => cluster.kill(peer), undo: (peer: PeerName) => cluster.restart(peer) },
  freeze: { strike: (peer: PeerName) => cluster.freeze(peer), undo: (peer: PeerName) => cluster.thaw(peer) },
};

type Timing = Pick<Operation, "start" | "end" | "outcome">;

/** Times `request` in a loop on each of `callers`, from a warm-up until `during` ends. */
async function timed(
  callers: number,
  request: () => Promise<unknown>,
  during: (timings: Timing[]) => Promise<void>,
): Promise<Timing[]> {
  const timings: Timing[] = [];
  const timeOne = async (): Promise<void> => {
    const start = performance.now();
    const outcome = await request().then(
      () => "ok",
      (error) => error.code,
    );
    timings.push({ start, end: performance.now(), outcome });
    await sleep(1);
  };
  const over = new AbortController();
  const load = closedLoop(timeOne, { callers, durationMs: Number.POSITIVE_INFINITY, signal: over.signal });
  await sleep(WARM_UP_MS);
  await during(timings).finally(() => over.abort());
  await load;
  return timings;
}

/** Each peer in turn is out for a while. The figures cover its return too. */
async function quorumTable(): Promise<void> {
  const request = (): Promise<unknown> => {
    const key = `key-${Math.floor(Math.random() * KEYS)}`;
    return Math.random() < 0.5 ? db.put(key, VALUE) : db.get(key);
  };
  const rows = [["quorum table", "requests", "failed", "p99", "worst"]];
  for (const [name, { strike, undo }] of Object.entries(FAULTS)) {
    const timings = await timed(CALLERS, request, async () => {
      for (let round = 0; round < rounds; round++) {
        await strike(round % 3);
        await sleep(OUTAGE_MS);
        await undo(round % 3);
        await cluster.waitUntilHealthy();
      }
    });
    const { p99Ms, maxMs } = figuresOf(timings);
    const failed = timings.filter(({ outcome }) => outcome !== "ok").length;
    rows.push([name, String(timings.length), String(failed), formatMs(p99Ms), formatMs(maxMs)]);
  }
  printTable(rows);
}

/** The pause runs from the fault to the first acknowledgement of a write that began after it. */
async function strongTable(): Promise<void> {
  const table = await db.createTable("strong", { strong: true });
  const rows = [["strong key's owner", "items", "failed", "median pause", "worst pause"]];
  let loaded = 0;
  for (const items of [KEYS, largeItems]) {
    while (loaded < items) {
      await table.putMany(
        Array.from({ length: Math.min(LOAD_BATCH, items - loaded) }, () => [`key-${loaded++}`, VALUE] as const),
      );
    }
    for (const [name, { strike, undo }] of Object.entries(FAULTS)) {
      const pauses: Timing[] = [];
      let failed = 0;
      for (let round = 0; round < rounds; round++) {
        await cluster.waitUntilHealthy();
        const key = `key-${round}`;
        const owner = (await db.where(key, "strong")).replicas[0] as PeerName;
        const timings = await timed(
          1,
          () => table.put(key, VALUE),
          async (sofar) => {
            const start = performance.now();
            const resumed = (): Timing | undefined =>
              sofar.find((write) => write.start > start && write.outcome === "ok");
            await strike(owner);
            while (!resumed()) {
              if (performance.now() - start > 30_000) throw new Error("Writes did not resume within 30 s");
              await sleep(10);
            }
            pauses.push({ ...(resumed() as Timing), start });
          },
        );
        failed += timings.filter(({ outcome }) => outcome !== "ok").length;
        await undo(owner);
      }
      const { p50Ms, maxMs } = figuresOf(pauses);
      rows.push([name, String(loaded), String(failed), formatMs(p50Ms), formatMs(maxMs)]);
    }
  }
  printTable(rows);
}

try {
  if (flags.only !== "strong") await quorumTable();
  if (flags.only !== "quorum") await strongTable();
} finally {
  await cluster.close();
}
