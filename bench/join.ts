// A fourth peer joins three: how long its share takes on an idle cluster, and what that does to requests under load.

import { setTimeout as sleep } from "node:timers/promises";
import { closedLoop } from "../src/tools/bench/closed-loop.js";
import { Dataset } from "../src/tools/bench/dataset.js";
import { fixedRate } from "../src/tools/bench/fixed-rate.js";
import { tableStore } from "../src/tools/bench/table-store.js";
import { requestOf } from "../src/tools/bench/workloads.js";
import { Sandbox, until } from "../test/e2e/harness.js";
import { flawless } from "./flawless.js";

const ITEMS = Number(process.argv[2] ?? 1_000_000);
/** Long enough to span several flushes, as the move does. */
const RESTING_SECONDS = 60;
const LIMIT_MS = 600_000;

const box = await Sandbox.open();
await box.cluster(3);
const db = await box.connect([0, 1, 2]);
const data = new Dataset(tableStore(db), ITEMS);
await data.load();
await box.healthy([0, 1, 2]);
const request = requestOf("a", data, "uniform");

/** From the start of the process until the cluster has settled, clean-up included. */
async function join(peer: number): Promise<string> {
  const start = performance.now();
  await box.start(peer, ["--join", box.address(0)]).prints("Serving");
  while (!(await db.cluster.progress()).settled) {
    if (performance.now() - start > LIMIT_MS) throw new Error("The join did not settle");
    await sleep(500);
  }
  const seconds = (performance.now() - start) / 1000;
  const { members } = await db.status();
  return `${seconds.toFixed(1)} s for ${members.find(({ address }) => address === box.address(peer))?.items} items`;
}

async function p99While<T>(perSecond: number, work: Promise<T>): Promise<[number, T]> {
  const over = new AbortController();
  const load = { perSecond, callers: 2048, durationMs: Number.POSITIVE_INFINITY, signal: over.signal };
  const [measurement, result] = await Promise.all([fixedRate(request, load), work.finally(() => over.abort())]);
  if (!flawless(measurement).rateKept) throw new Error("The cluster did not keep up with the rate");
  return [measurement.p99Ms, result];
}

console.log(`Idle: ${await join(3)}`);
await db.cluster.leave(box.address(3));
await until("the fourth peer has left", () => !box.peers[3]?.running);
await box.healthy([0, 1, 2]);

const { perSecond: capacity } = flawless(await closedLoop(request, { callers: 256, durationMs: 8000 }));
await sleep(3000);
const [resting] = await p99While(capacity / 4, sleep(RESTING_SECONDS * 1000));
const [moving, joined] = await p99While(capacity / 4, join(4));
// A fourth process on the same cores slows requests by itself.
const [after] = await p99While(capacity / 4, sleep(RESTING_SECONDS * 1000));
console.log(`Under a quarter of ${Math.round(capacity)} requests a second, half of them puts: ${joined}`);
console.log(`p99: ${resting.toFixed(1)} ms at rest, ${moving.toFixed(1)} ms during, ${(moving / resting).toFixed(2)}×`);
console.log(`With four peers at rest, ${after.toFixed(1)} ms: ${(moving / after).toFixed(2)}×`);
await box.close();
