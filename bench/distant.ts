// Puts on three peers with 1 ms for each sync and 1 ms for each round trip between them, as on real servers.
import { fork } from "node:child_process";
import { once } from "node:events";
import { connect } from "../dist/client/index.js";
import { sum } from "../src/base/sum.js";
import { closedLoop } from "../src/tools/bench/closed-loop.js";
import type { Delays } from "./distant-peer.js";
import { flawless } from "./flawless.js";
import { keyOf, SMALL_BYTES, textOf } from "./kept-cluster.js";
import { figure, printMarkdownTable, printParagraph, verdict } from "./markdown.js";
import { eventually, freePorts, PLAIN_ENV, scratchDirectory } from "./versus/servers.js";

const CALLERS = [1, 4, 16, 64, 256, 1024];
const [WARM_UP_MS, RUN_MS] = [5000, 1000];
/** One round makes a sync on each of the three peers, and a trip to two of them. The rest is room for gossip. */
const LONE = { syncs: 3.5, trips: 2.5 };

const ports = await freePorts(3);
const addresses = ports.map((port) => `127.0.0.1:${port}`);
const peers = ports.map((port, at) => {
  const options = { dir: scratchDirectory(), port, join: at === 0 ? undefined : addresses[0] };
  return fork(new URL("distant-peer.ts", import.meta.url), [JSON.stringify(options)], { env: PLAIN_ENV });
});
// Before the scratch folder is removed from under them.
process.prependListener("exit", () => {
  for (const peer of peers) peer.kill("SIGKILL");
});
for (const peer of peers) peer.once("exit", () => process.exit(1));
await Promise.all(peers.map((peer) => once(peer, "message")));

/** Since the last call, over all the peers. */
async function totalDelays(): Promise<Delays> {
  for (const peer of peers) peer.send("report");
  const reports: Delays[] = await Promise.all(peers.map(async (peer) => (await once(peer, "message"))[0]));
  const totalOf = (kind: keyof Delays): Delays["sync"] => ({
    count: sum(reports.map((report) => report[kind].count)),
    ms: sum(reports.map((report) => report[kind].ms)),
  });
  return { sync: totalOf("sync"), trip: totalOf("trip") };
}

const db = await connect(addresses);
await eventually(async () => {
  const { healthy, problems } = await db.status();
  if (!healthy) throw new Error(problems.join(". "));
});
const rows: string[][] = [];
for (const kind of ["quorum", "strong"]) {
  const table = await db.createTable(kind, { strong: kind === "strong" });
  let made = 0;
  const put = (): Promise<unknown> => table.put(keyOf(++made), textOf(keyOf(made), SMALL_BYTES));
  flawless(await closedLoop(put, { callers: 64, durationMs: WARM_UP_MS }));
  for (const callers of CALLERS) {
    await totalDelays();
    const { perSecond, medianMs, succeeded } = flawless(await closedLoop(put, { callers, durationMs: RUN_MS }));
    const { sync, trip } = await totalDelays();
    const [syncs, trips] = [sync.count / succeeded, trip.count / succeeded];
    const target = callers === 1 ? verdict("One of each", syncs < LONE.syncs && trips < LONE.trips) : "";
    const figures = [medianMs, syncs, sync.ms / sync.count, trips, trip.ms / trip.count].map((each) => figure(each, 2));
    rows.push([kind, figure(callers), figure(perSecond), ...figures, target]);
  }
}
printParagraph(
  `Puts of ${SMALL_BYTES} bytes to new keys, for ${RUN_MS / 1000} s each. The client has no delay of its own.`,
);
printMarkdownTable(
  ["Table", "Callers", "A second", "Median, ms", "Syncs a put", "Added ms", "Trips a put", "Added ms", "Target"],
  rows,
);
await db.close();
process.exit();
