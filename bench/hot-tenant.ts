// Four real peers, one copy a range, and three tenants at 480, 160 and 160 requests a second, left alone for a minute.
//   npm run bench:hot
import { setTimeout as sleep } from "node:timers/promises";
import { print, printTable } from "../src/cli/terminal.js";
import { fixedRate } from "../src/tools/bench/fixed-rate.js";
import { startCluster } from "../src/tools/testing/index.js";

/** One request in turn to each of these. */
const TURNS = ["acme", "bolt", "acme", "cask", "acme"];
const RATE = 800;
const ITEMS = 1000;
const WRITES = 0.1;
const LIMIT = 240;
const STEP_MS = 10_000;
const STEPS = 6;

const cluster = await startCluster({ peers: 4 });
try {
  const table = await cluster.db.createTable<number>("tasks", { sort: "number", replicas: 1 });
  const sorts = Array.from({ length: ITEMS }, (_, sort) => sort);
  for (const tenant of new Set(TURNS)) await table.putMany(sorts.map((sort) => [[tenant, sort], sort]));

  let sent = 0;
  const request = (): Promise<unknown> => {
    const key = [TURNS[sent++ % TURNS.length] as string, Math.floor(Math.random() * ITEMS)] as const;
    return Math.random() < WRITES ? table.put(key, key[1]) : table.get(key);
  };
  const over = new AbortController();
  const endless = { durationMs: Number.POSITIVE_INFINITY, signal: over.signal };
  const load = fixedRate(request, { perSecond: RATE, callers: RATE, ...endless });
  const steps: number[][] = [];
  try {
    while (steps.length < STEPS) steps.push(await ratesOver(STEP_MS));
  } finally {
    over.abort();
  }
  const { errors: failed, rateKept } = await load;

  const listed: unknown[] = [];
  for await (const { value } of table.query("acme")) listed.push(value);
  const isWhole = listed.join() === sorts.join();
  const busiest = Math.round(Math.max(...(steps.at(-1) ?? [])));
  printTable([
    ["UNTIL", ...cluster.addresses],
    ...steps.map((rates, at) => [`${((at + 1) * STEP_MS) / 1000}s`, ...rates.map(Math.round)]),
  ]);
  print(
    `The busiest peer ends at ${busiest} requests a second, against a limit of ${LIMIT}.`,
    `${failed} of ${sent} requests failed. The big tenant's list is ${isWhole ? "complete and in order" : "WRONG"}.`,
  );
  if (!rateKept) print(`The rate of ${RATE} a second was NOT kept.`);
  if (busiest > LIMIT || !rateKept || failed > 0 || !isWhole) process.exitCode = 1;
} finally {
  await cluster.close();
}

/** From each peer's exact counters, and not from the sample that the cluster steers by. */
function ratesOver(durationMs: number): Promise<number[]> {
  const rateAt = async (address: string): Promise<number> => {
    const [before, from] = [await requestsAt(address), performance.now()];
    await sleep(durationMs);
    return (((await requestsAt(address)) - before) * 1000) / (performance.now() - from);
  };
  return Promise.all(cluster.addresses.map(rateAt));
}

async function requestsAt(address: string): Promise<number> {
  const metrics = await (await fetch(`http://${address}/metrics`)).text();
  const counts = [...metrics.matchAll(/^ringlet_requests_total\{call="(?:get|put)"\} (\d+)$/gm)];
  if (counts.length === 0) throw new Error(`${address} gave no request counts`);
  return counts.reduce((sum, [, count]) => sum + Number(count), 0);
}
