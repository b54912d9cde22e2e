import { setTimeout as sleep } from "node:timers/promises";
import { closedLoop } from "../../src/tools/bench/closed-loop.js";
import { describeFailures } from "../../src/tools/bench/measurement.js";
import { checkText, SMALL_BYTES } from "../kept-cluster.js";
import { MIB, type Server } from "../local-cluster.js";
import { figure, medianAndSpread, printMarkdownTable, printParagraph, reportFault, verdict } from "../markdown.js";
import { CALLERS, type Plan, type Subject } from "./subject.js";

const POLL_MS = 10;
const PATIENCE_MS = 60_000;
const TARGET_MS = 2000;

export async function timeReturns({ large, runs, sustainedMs }: Plan): Promise<void> {
  const { peers } = large.kept.cluster;
  const times: number[] = [];
  for (let run = 0; run < runs; run++) {
    // At varying points between one flush and the next, which decide how much journal there is to replay.
    const killAfterMs = (sustainedMs / 24) * (1 + Math.random());
    times.push(await timeReturn(large, peers[run % peers.length] as Server, killAfterMs));
  }
  printParagraph(
    "A peer gets SIGKILL during puts, which go on, and is started again at once. The time runs from that start until",
    "it answers a get that needs its own copy.",
  );
  const target = verdict(`Worst within ${figure(TARGET_MS)}`, Math.max(...times) <= TARGET_MS);
  printMarkdownTable(
    ["Items", "MiB on its disk", "Median ms", "Spread", "Target"],
    [[figure(large.kept.items), figure(peers[0].diskBytes() / MIB), ...medianAndSpread(times), target]],
  );
}

async function timeReturn({ kept: { cluster }, items }: Subject, peer: Server, killAfterMs: number): Promise<number> {
  const ending = new AbortController();
  const load = closedLoop(items.put, { callers: CALLERS, durationMs: Infinity, signal: ending.signal });
  await sleep(killAfterMs);
  await peer.stop("SIGKILL");
  const startedAt = performance.now();
  cluster.launch(peer);
  while (!(await servesOwnCopy(peer, items.anyKey()))) {
    if (performance.now() - startedAt > PATIENCE_MS) throw new Error("The killed peer did not return");
    await sleep(POLL_MS);
  }
  const tookMs = performance.now() - startedAt;
  ending.abort();
  for (const failure of describeFailures(await load)) reportFault(`With a peer killed: ${failure}`);
  await cluster.untilHealthy();
  await cluster.rest();
  return tookMs;
}

/** With r=3, the peer cannot answer from the others' copies alone. */
async function servesOwnCopy({ address }: Server, key: string): Promise<boolean> {
  const response = await fetch(`http://${address}/v1/kv/default/${encodeURIComponent(key)}?r=3`).catch(() => {});
  const text = await response?.text();
  if (!response || response.status === 503 || response.status === 429) return false;
  checkText(key, SMALL_BYTES, text);
  return true;
}
