// Two peers join three that have 500 small tables: how long that takes, and what an idle peer costs before and after.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { forEachIndex } from "../src/tools/bench/closed-loop.js";
import { keyOf, SMALL_BYTES, textOf } from "./kept-cluster.js";
import { LocalCluster, Server } from "./local-cluster.js";
import { figure, printMarkdownTable, printParagraph, reportFault, verdict } from "./markdown.js";
import { freePorts, scratchDirectory } from "./versus/servers.js";

const TABLES = Number(process.argv[2] ?? 500);
/** A folder whose three peers have the tables already saves making them. The run leaves five peers in it. */
const FOLDER = process.argv[3] ?? scratchDirectory();
const ITEMS_EACH = 100;
/** Covers two of each periodic job. */
const IDLE_MS = 20_000;
const TARGETS = { joinSeconds: 30, idlePercent: 3 };

const cluster = await LocalCluster.open(FOLDER);
const { db } = cluster;
const nameOf = (at: number): string => `table-${at % TABLES}`;
const keyAt = (at: number): string => keyOf(Math.floor(at / TABLES));
const rows: string[][] = [];

async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

async function measureIdle(peers: readonly Server[]): Promise<void> {
  await cluster.rest();
  const before = peers.map((peer) => peer.cpuMs());
  await sleep(IDLE_MS);
  const percent = (100 * Math.max(...peers.map((peer, at) => peer.cpuMs() - (before[at] as number)))) / IDLE_MS;
  const met = verdict(`${TARGETS.idlePercent}%`, percent < TARGETS.idlePercent);
  rows.push([`The busiest of ${peers.length} idle peers, % of a core`, figure(percent, 1), met]);
}

const made = (await db.listTables()).filter(({ name }) => name.startsWith("table-")).length;
const creating = await secondsOf(async () => {
  for (let at = made; at < TABLES; at++) await db.createTable(nameOf(at), { strong: at % 2 === 1 });
});
if (made < TABLES) rows.push([`Creating ${TABLES - made} tables one by one, s`, figure(creating, 1), ""]);
await forEachIndex(TABLES * ITEMS_EACH, { callers: 256 }, (at) =>
  db.table(nameOf(at)).put(keyAt(at), textOf(keyAt(at), SMALL_BYTES)),
);
await cluster.untilHealthy();
await measureIdle(cluster.peers);

const joiners = (await freePorts(2)).map((port, at) => new Server(join(cluster.dir, `joiner-${at + 1}`), port));
const { epoch: firstEpoch } = await db.status();
const joining = await secondsOf(async () => {
  for (const joiner of joiners) cluster.launch(joiner);
  for (let isOver = false; !isOver; ) {
    await sleep(1000);
    const { settled, peers } = await db.cluster.progress();
    isOver = settled && peers.length === cluster.peers.length + joiners.length;
  }
});
const met = verdict(`${TARGETS.joinSeconds} s`, joining <= TARGETS.joinSeconds);
rows.push(["From the start of two peers until all is settled, s", figure(joining, 1), met]);
await cluster.untilHealthy(cluster.peers.length + joiners.length);
rows.push(["Epochs that this took", figure((await db.status()).epoch - firstEpoch), ""]);
await forEachIndex(TABLES * ITEMS_EACH, { callers: 256 }, async (at) => {
  if (!(await db.table(nameOf(at)).get(keyAt(at)))) reportFault(`${nameOf(at)} lacks ${keyAt(at)}`);
});
await measureIdle([...cluster.peers, ...joiners]);

printParagraph(`${TABLES} tables of ${ITEMS_EACH} items each. Half of them are strong.`);
printMarkdownTable(["Measure", "Figure", "Target"], rows);
await db.close();
process.exit();
