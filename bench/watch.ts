// How soon a watcher sees a write, beside etcd's watch, and what idle watchers cost a peer. `--short` takes under a minute.
// With `--changes`: how soon a consumer of changes sees one, what the log costs, and how fast it is read.

import { once } from "node:events";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { STREAM_MS } from "../src/base/timings.js";
import { LocalCluster, MIB } from "./local-cluster.js";
import { figure, printMarkdownTable, verdict } from "./markdown.js";
import { startEtcd } from "./versus/etcd.js";
import { scratchDirectory } from "./versus/servers.js";
import { type Arrivals, timeArrivals, type Watchable } from "./watch/arrivals.js";
import { followed, logRows } from "./watch/changes.js";

const isShort = process.argv.includes("--short");
const LOAD_MS = isShort ? 3000 : 20_000;
/** A whole number of heartbeats, or the share would depend on where they fell. */
const IDLE_MS = isShort ? 4000 : 2 * STREAM_MS.heartbeat;
const IDLE_WATCHERS = 10_000;
const OPENED_AT_ONCE = 200;

const cluster = await LocalCluster.open(scratchDirectory());
const [peer] = cluster.peers;
await cluster.db.createTable("strong", { strong: true });
await cluster.untilHealthy();

async function ringlet(name: string): Promise<Watchable> {
  const [writer, watcher] = [cluster.db.table(name), await cluster.connect()];
  return {
    put: (key, value) => writer.put(key, value),
    async watch(key, onValue) {
      const feed = watcher.table<string>(name).watch(key);
      await feed.next();
      void (async () => {
        for await (const item of feed) if (item) onValue(item.value);
      })();
    },
    close: () => watcher.close(),
  };
}

async function etcd(): Promise<Watchable> {
  const client = await startEtcd();
  return {
    put: (key, value) => client.put(key).value(value).exec(),
    async watch(key, onValue) {
      (await client.watch().key(key).create()).on("put", ({ value }) => onValue(value.toString()));
    },
    close: async () => client.close(),
  };
}

function arrivalRow(name: string, { perSecond, fromAck, fromSend }: Arrivals, isJudged = true): string[] {
  const target = isJudged ? verdict("10 and 100", fromAck.median < 10 && fromAck.p99 < 100) : "";
  const times = [fromAck.median, fromAck.p99, fromSend.median, fromSend.p99].map((ms) => figure(ms, 1));
  return [name, figure(perSecond), ...times, target];
}

/** All of them wait on one peer, which is the worst case. Gives the cost to that peer, and how to end them. */
async function idleRow(name: string, open: (key: string) => Promise<() => unknown>): Promise<string[]> {
  const before = peer.memoryBytes();
  const ends: (() => unknown)[] = [];
  while (ends.length < IDLE_WATCHERS) {
    const keys = Array.from({ length: OPENED_AT_ONCE }, (_, at) => `idle-${ends.length + at}`);
    ends.push(...(await Promise.all(keys.map(open))));
  }
  await sleep(1000);
  const cpuMs = peer.cpuMs();
  await sleep(IDLE_MS);
  const [share, mib] = [(peer.cpuMs() - cpuMs) / IDLE_MS, (peer.memoryBytes() - before) / MIB];
  const waiting = (await cluster.db.status()).members.find(({ address }) => address === peer.address)?.watchers ?? 0;
  for (const end of ends) end();
  const isMet = waiting === IDLE_WATCHERS && share < 0.02 && mib < 50;
  return [name, figure(waiting), `${figure(100 * share, 1)}%`, figure(mib), verdict("2% and 50", isMet)];
}

function printArrivals(rows: string[][]): void {
  const times = ["Median ms from ack", "p99", "Median ms from send", "p99"];
  printMarkdownTable(["Watched", "Writes/s", ...times, "Target, from ack"], rows);
}

if (process.argv.includes("--changes")) {
  await cluster.db.createTable("logged", { strong: true, changes: "1h" });
  const rates = await logRows(cluster, isShort ? 3000 : 10_000);
  const changes = arrivalRow("Changes, 100 keys", await timeArrivals(await followed(cluster, "logged"), 100, LOAD_MS));
  await cluster.stop();
  printArrivals([changes, arrivalRow("etcd, 100 keys", await timeArrivals(await etcd(), 100, LOAD_MS), false)]);
  printMarkdownTable(["Changes", "A second", "Target"], rates);
  process.exit();
}

const viaPeer = await cluster.connect({ direct: false }, [peer.address]);
const idle = [
  await idleRow("Library", async (key) => {
    const feed = viaPeer.table("default").watch(key);
    await feed.next();
    void feed.next();
    return () => feed.return();
  }),
];
await viaPeer.close();

const arrivals = [
  arrivalRow("Quorum table, 100 keys", await timeArrivals(await ringlet("default"), 100, LOAD_MS)),
  arrivalRow("Strong table, 100 keys", await timeArrivals(await ringlet("strong"), 100, LOAD_MS)),
  arrivalRow("Strong table, one key", await timeArrivals(await ringlet("strong"), 1, LOAD_MS)),
];
// Memory that a process has once used would hide the cost of the next watchers.
await cluster.restart();
idle.push(
  await idleRow("Server-sent events", async (key) => {
    const request = get(`http://${peer.address}/v1/watch/default/${key}`, { agent: false });
    const [response] = await once(request, "response");
    response.resume().on("error", () => {});
    return () => request.destroy();
  }),
);
await cluster.stop();
arrivals.push(arrivalRow("etcd, 100 keys", await timeArrivals(await etcd(), 100, LOAD_MS), false));

printArrivals(arrivals);
printMarkdownTable(["Idle on one peer", "Watchers", "Of a core, in all", "MiB more", "Target"], idle);
process.exit();
