// Three real peers: their peak rate, then four times that for 20 s, offered whether or not it is answered.
// `wire` (the default) sends ready-made frames, and tests the peers' limits. `library` tests the client's.
// A second argument sets the seconds.
import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { printTable } from "../src/cli/terminal.js";
import { Sandbox } from "../test/e2e/harness.js";
import { KEYS, keyAt, libraryLoad, Tally, VALUE, wireLoad } from "./overload-generators.js";
import { median } from "./targets.js";

const PEERS = [0, 1, 2];
const FACTOR = 4;
const OVERLOAD_SECONDS = Number(process.argv[3] ?? 20);
const WARM_UP_MS = 2000;
/** Long enough to span several flushes, as the overload does. */
const PEAK_MS = 8000;
/** Requests under way at the peak: enough to keep every peer busy, and too few for any to be refused. */
const DEPTH = 2048;
const TICK_MS = 5;
const MIN_GOODPUT = 0.8;
/** The last quarter's highest memory, over the second's. In the first, the queues and the overlay are filling. */
const MAX_GROWTH = 1.15;

const box = await Sandbox.open();
try {
  await box.cluster(PEERS.length);
  const db = await box.connect(PEERS);
  const watchers = await Promise.all(PEERS.map(box.via));
  await db.putMany(Array.from({ length: KEYS }, (_, i) => [keyAt(i), VALUE]));
  const tally = new Tally();
  const offer =
    process.argv[2] === "library" ? libraryLoad(db, tally) : await wireLoad(db, PEERS.map(box.address), tally);

  const closedLoop = async (durationMs: number): Promise<number> => {
    const [startedAt, served] = [performance.now(), tally.served];
    tally.onAnswers = () => offer(DEPTH - tally.unanswered);
    tally.onAnswers();
    await sleep(durationMs);
    tally.onAnswers = () => {};
    return ((tally.served - served) * 1000) / (performance.now() - startedAt);
  };
  await closedLoop(WARM_UP_MS);
  const peak = await closedLoop(PEAK_MS);

  const memory: number[][] = [];
  const livenesses = new Set<string>();
  const observe = async (): Promise<void> => {
    const pids = [...box.peers.map(({ child }) => child.pid), process.pid];
    const { stdout } = await promisify(execFile)("ps", ["-o", "pid=,rss=", "-p", pids.join()]);
    memory.push(pids.map((pid) => Number(new RegExp(`^ *${pid} +(\\d+)`, "m").exec(stdout)?.[1]) / 1024));
    const seen = await Promise.all(watchers.map((watcher) => watcher.status().catch(() => undefined)));
    for (const status of seen)
      for (const { liveness } of status?.members ?? [{ liveness: "no status" }]) livenesses.add(liveness);
  };

  const before = { ...tally, cpu: process.cpuUsage() };
  tally.clearLatencies();
  const startedAt = performance.now();
  const observations: Promise<void>[] = [];
  for (let ms = 0; ms < OVERLOAD_SECONDS * 1000; ms = performance.now() - startedAt) {
    offer((FACTOR * peak * ms) / 1000 - (tally.offered - before.offered));
    if (ms >= observations.length * 1000) observations.push(observe());
    await sleep(TICK_MS);
  }
  const seconds = (performance.now() - startedAt) / 1000;
  const rate = (count: "offered" | "served" | "refused" | "failed"): number => (tally[count] - before[count]) / seconds;
  const [offered, goodput, refused, failed] = [rate("offered"), rate("served"), rate("refused"), rate("failed")];
  const { user, system } = process.cpuUsage(before.cpu);
  await Promise.all(observations);

  const highest = (who: number, quarter: number): number =>
    Math.max(...memory.filter((_, at) => Math.floor((at * 4) / memory.length) === quarter).map((row) => row[who] ?? 0));
  const growth = Math.max(...PEERS.map((peer) => highest(peer, 3) / highest(peer, 1)));
  const verdict = (isMet: boolean): string => {
    if (!isMet) process.exitCode = 1;
    return isMet ? "met" : "MISSED";
  };
  const spread = (times: number[]): string => {
    const p99 = times.toSorted((a, b) => a - b)[Math.floor(times.length * 0.99)];
    return p99 === undefined ? "none" : `median ${median(times).toFixed(1)} ms, p99 ${p99.toFixed(1)} ms`;
  };
  const share = (perSecond: number): string =>
    `${Math.round(perSecond)}/s, ${Math.round((100 * perSecond) / peak)}% of peak`;
  printTable([
    ["", "MEASURED", "TARGET"],
    ["peak", `${Math.round(peak)}/s`, ""],
    ["offered", share(offered), verdict(offered >= 0.95 * FACTOR * peak)],
    ["served", share(goodput), verdict(goodput >= MIN_GOODPUT * peak)],
    ["refused", `${Math.round(refused)}/s`, ""],
    ["failed otherwise", `${Math.round(failed)}/s`, ""],
    ["time to an answer", spread(tally.servedMs), ""],
    ["time to a refusal", spread(tally.refusedMs), ""],
    ["members seen as", [...livenesses].join(", "), verdict(!livenesses.has("dead") && !livenesses.has("no status"))],
    ["growth of memory", `${Math.round(100 * (growth - 1))}%`, verdict(growth <= MAX_GROWTH)],
    ...[...PEERS.map((peer) => `peer ${peer}`), "generator"].map((name, who) => [
      `${name}, MiB by quarter`,
      [0, 1, 2, 3].map((quarter) => Math.round(highest(who, quarter))).join(" "),
      "",
    ]),
    ["generator's CPU", `${((user + system) / 1e6 / seconds).toFixed(2)} cores`, ""],
  ]);
  while (tally.unanswered > 0) await sleep(50);
} finally {
  await box.close();
}
