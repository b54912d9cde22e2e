// Three peers whose every read of a sorted file takes 1 ms, as when the data is far larger than memory.

import { fork } from "node:child_process";
import { once } from "node:events";
import { connect } from "../dist/client/index.js";
import { whyNotHealthy } from "../src/protocol/status.js";
import { closedLoop, forEachIndex } from "../src/tools/bench/closed-loop.js";
import { flawless } from "./flawless.js";
import { keyOf, SMALL_BYTES, textOf } from "./kept-cluster.js";
import { figure, printMarkdownTable, printParagraph, verdict } from "./markdown.js";
import { CALLERS, Items } from "./scale/subject.js";
import type { PeerReport } from "./slow-disk-peer.js";
import { eventually, freePorts, PLAIN_ENV, scratchDirectory } from "./versus/servers.js";

const ITEMS = 60_000;
const RUN_MS = 2000;
const TARGETS = { ratio: 3, turnMs: 50 };

const ports = await freePorts(3);
const addresses = ports.map((port) => `127.0.0.1:${port}`);
const peers = ports.map((port, at) => {
  const options = { dir: scratchDirectory(), port, join: at === 0 ? undefined : addresses[0] };
  return fork(new URL("slow-disk-peer.ts", import.meta.url), [JSON.stringify(options)], { env: PLAIN_ENV });
});
// Before the scratch folder is removed from under them.
process.prependListener("exit", () => {
  for (const peer of peers) peer.kill("SIGKILL");
});
for (const peer of peers) peer.once("exit", () => process.exit(1));
await Promise.all(peers.map((peer) => once(peer, "message")));

/** The first call also makes the disks slow. */
function reports(): Promise<PeerReport[]> {
  for (const peer of peers) peer.send("report");
  return Promise.all(peers.map(async (peer) => (await once(peer, "message"))[0]));
}

const db = await connect(addresses);
await eventually(async () => {
  const status = await db.status();
  if (!status.healthy) throw new Error(whyNotHealthy(status).join(". "));
});
const kinds = ["quorum", "strong"];
for (const kind of kinds) {
  await db.createTable(kind, { strong: kind === "strong" });
  const table = db.table(kind);
  await forEachIndex(ITEMS, { callers: CALLERS }, (at) => table.put(keyOf(at), textOf(keyOf(at), SMALL_BYTES)));
}

await reports();
const rows: string[][] = [];
for (const kind of kinds) {
  const items = new Items(db.table(kind), ITEMS, SMALL_BYTES);
  for (const verb of ["get", "put"] as const) {
    const rateOf = async (callers: number): Promise<number> =>
      flawless(await closedLoop(items[verb], { callers, durationMs: RUN_MS })).perSecond;
    const [many, one] = [await rateOf(CALLERS), await rateOf(1)];
    const seen = await reports();
    const total = (field: keyof PeerReport): number => seen.reduce((sum, report) => sum + report[field], 0);
    const turnMs = Math.max(...seen.map(({ longestTurnMs }) => longestTurnMs));
    const isMet = many >= TARGETS.ratio * one && turnMs <= TARGETS.turnMs && total("suspicions") === 0;
    rows.push([
      ...[`${verb}, ${kind}`, figure(one), figure(many), `${figure(many / one, 1)}×`],
      ...[figure(turnMs), figure(total("suspicions")), figure(total("readMs") / total("reads"), 2)],
      verdict(`${TARGETS.ratio}×, ${TARGETS.turnMs} ms, 0`, isMet),
    ]);
  }
}
printParagraph(
  `Requests a second, for ${RUN_MS / 1000} s each, on uniform keys of two tables of ${figure(ITEMS)} items.`,
  "Each peer has 1 MiB of cache and flushes at 1 MiB. A turn includes any time for which the process had no core.",
);
printMarkdownTable(
  ["Request", "1 caller", `${CALLERS} callers`, "Ratio", "Longest turn, ms", "Suspicions", "Mean read, ms", "Target"],
  rows,
);
await db.close();
process.exit();
