// How soon all of five real peers know that one was killed or frozen, and whether full CPU load brings a false death or a
// fight between owners.
// Usage: npm run bench:detection -- [rounds] [seconds of load]

import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { closedLoop } from "../src/tools/bench/closed-loop.js";
import { type Run, Sandbox, until } from "../test/e2e/harness.js";
import { flawless } from "./flawless.js";
import { showTargets } from "./targets.js";

const [rounds = 10, loadSeconds = 30] = process.argv.slice(2).map(Number);
const ALL = [0, 1, 2, 3, 4];
const SPINNERS_A_CORE = 2;
const CALLERS = 256;

const box = await Sandbox.open();

/** Read from a peer's log, since polling its status would add load and delay. */
function verdicts(peer: number, liveness: string, since: number): { time: number; address: string }[] {
  const lines = (box.peers[peer] as Run).stdout.split("\n").slice(0, -1);
  return lines
    .map((line) => JSON.parse(line))
    .filter(({ msg, time }) => msg === `A peer is ${liveness}` && time >= since);
}

async function timeToKnow(victim: number, signal: NodeJS.Signals): Promise<number> {
  // Or the fault would always strike at the same point between two probes.
  await sleep(300 + Math.random() * 500);
  const struckAt = Date.now();
  box.peers[victim]?.child.kill(signal);
  const knows = (peer: number): Promise<{ time: number }> =>
    until("the death is known", () => verdicts(peer, "dead", struckAt).find((v) => v.address === box.address(victim)));
  const known = await Promise.all(ALL.filter((peer) => peer !== victim).map(knows));
  if (signal === "SIGSTOP") box.peers[victim]?.child.kill("SIGCONT");
  else box.start(victim);
  await box.healthy(ALL);
  return Math.max(...known.map(({ time }) => time)) - struckAt;
}

async function termsWon(): Promise<number> {
  const pages = await Promise.all(ALL.map(async (peer) => (await fetch(`http://${box.address(peer)}/metrics`)).text()));
  return pages.reduce((sum, page) => sum + Number(/^ringlet_terms_won_total (\d+)/m.exec(page)?.[1]), 0);
}

async function underLoad(): Promise<void> {
  const db = await box.connect(ALL);
  const counters = await db.createTable("counters", { strong: true });
  // Every range has its owner from here on.
  await counters.scan().toArray();
  const termsBefore = await termsWon();
  const [startedAt, endsAt] = [Date.now(), Date.now() + loadSeconds * 1000];
  const spinners = SPINNERS_A_CORE * availableParallelism();
  for (let i = 0; i < spinners; i++) box.spawn(process.execPath, ["-e", `while (Date.now() < ${endsAt});`]);
  let puts = 0;
  const request = async (): Promise<void> => {
    await db.put(`load:${puts++}`, "x".repeat(100));
    await counters.increment(`counter:${puts % 10_000}`);
  };
  flawless(await closedLoop(request, { callers: CALLERS, durationMs: endsAt - Date.now() }));
  const deaths = ALL.flatMap((peer) => verdicts(peer, "dead", startedAt)).length;
  const takeovers = (await termsWon()) - termsBefore;
  console.log(`\n${loadSeconds} s with ${spinners} spinning processes, ${puts} puts and as many increments:`);
  console.log(`${deaths} false deaths, ${takeovers} new terms`);
  if (deaths > 0 || takeovers !== 0) process.exitCode = 1;
}

try {
  await box.cluster(ALL.length);
  const killed: number[] = [];
  const frozen: number[] = [];
  for (let round = 0; round < rounds; round++) {
    killed.push(await timeToKnow(round % ALL.length, "SIGKILL"));
    frozen.push(await timeToKnow((round + 2) % ALL.length, "SIGSTOP"));
  }
  showTargets([
    { name: "all know of a kill -9", times: killed, limitMs: 1000 },
    { name: "all know of a SIGSTOP", times: frozen, limitMs: 2500 },
  ]);
  await underLoad();
} finally {
  await box.close();
}
