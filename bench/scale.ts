// What the amount of data does to rates, to a peer's own memory, and to its return after `kill -9`.
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { randomBelow } from "../src/base/random.js";
import { positiveNumber, wholeNumber } from "../src/cli/flags.js";
import { closedLoop, type Request } from "../src/tools/bench/closed-loop.js";
import { describeFailures, type Measurement } from "../src/tools/bench/measurement.js";
import { checkText, commandWithKeep, KeptCluster, keyOf, MERGING_TWINS, SMALL_BYTES, textOf } from "./kept-cluster.js";
import { MIB, type Server } from "./local-cluster.js";
import { figure, medianAndSpread, printMarkdownTable, printParagraph, reportFault, verdict } from "./markdown.js";
import { median } from "./targets.js";

const CALLERS = 256;
const SAMPLE_MS = 100;
const RETURN_POLL_MS = 10;
const RETURN_PATIENCE_MS = 60_000;
const TARGETS = { ratio: 0.5, idleMib: 100, loadedMib: 400, returnMs: 2000 };

const flags = commandWithKeep("bench:scale")
  .option("--items <count>", "in the large cluster", wholeNumber(1000, 1e9), 10_000_000)
  .option("--against <count>", "in the small one", wholeNumber(1000, 1e9), 100_000)
  .option("--runs <count>", "of each measurement", wholeNumber(1, 99), 3)
  .option("--seconds <number>", "for a run of puts; other steps are in proportion", positiveNumber, 15)
  .option("--load-only", "stop once both clusters are loaded")
  .parse()
  .opts<{ keep?: string; items: number; against: number; runs: number; seconds: number; loadOnly?: true }>();
const PUT_MS = flags.seconds * 1000;
/** A quiet peer sweeps its journal after 20 s, at a gentle pace, and collects its garbage 30 s after that. */
const IDLE_MS = PUT_MS * 8;
const GET_MS = PUT_MS / 3;

type Workload = "Put" | "Get";

class Subject {
  readonly runs: Record<Workload, (Measurement & { restMs: number })[]> = { Put: [], Get: [] };
  readonly peakBytes = [0, 0, 0];

  constructor(readonly kept: KeptCluster) {}

  memory(): number[] {
    return this.kept.cluster.peers.map((peer) => peer.memoryBytes());
  }

  /** A kept cluster's files may have left it, and random reads take minutes to bring them back. */
  async fillPageCache(): Promise<void> {
    for (const { dir } of this.kept.cluster.peers) {
      await finished(createReadStream(join(dir, "base", "data.mdb"), { highWaterMark: MIB }).resume());
    }
  }

  anyKey(): string {
    return keyOf(randomBelow(Math.random, this.kept.items));
  }

  request(workload: Workload): Request {
    const { db } = this.kept.cluster;
    return () => {
      const key = this.anyKey();
      if (workload === "Put") return db.put(key, textOf(key, SMALL_BYTES));
      return db.get(key, MERGING_TWINS).then((item) => checkText(key, SMALL_BYTES, item?.value));
    };
  }

  async run(workload: Workload, durationMs: number): Promise<Measurement & { restMs: number }> {
    const sampling = setInterval(() => {
      for (const [peer, bytes] of this.memory().entries())
        this.peakBytes[peer] = Math.max(this.peakBytes[peer] ?? 0, bytes);
    }, SAMPLE_MS);
    const measured = await closedLoop(this.request(workload), { callers: CALLERS, durationMs });
    const restMs = await this.kept.cluster.rest();
    clearInterval(sampling);
    const label = `${workload} at ${figure(this.kept.items)} items`;
    console.error(`${label}: ${figure(measured.perSecond)} a second`);
    for (const failure of describeFailures(measured)) reportFault(`${label}: ${failure}`);
    return { ...measured, restMs };
  }

  /** The puts go on until the peer has answered. */
  async timeReturn(peer: Server): Promise<number> {
    const { cluster } = this.kept;
    const ending = new AbortController();
    const load = closedLoop(this.request("Put"), { callers: CALLERS, durationMs: Infinity, signal: ending.signal });
    // At varying points between one flush and the next, which decide how much journal there is to replay.
    await sleep(PUT_MS * (0.3 + 0.4 * Math.random()));
    await peer.stop("SIGKILL");
    const startedAt = performance.now();
    cluster.launch(peer);
    while (!(await servesOwnCopy(peer, this.anyKey()))) {
      if (performance.now() - startedAt > RETURN_PATIENCE_MS) throw new Error("The killed peer did not return");
      await sleep(RETURN_POLL_MS);
    }
    const tookMs = performance.now() - startedAt;
    ending.abort();
    for (const failure of describeFailures(await load)) reportFault(`With a peer killed: ${failure}`);
    await cluster.untilHealthy();
    await cluster.rest();
    return tookMs;
  }
}

/** With r=3, the peer cannot answer from the others' copies alone. */
async function servesOwnCopy({ address }: Server, key: string): Promise<boolean> {
  const response = await fetch(`http://${address}/v1/kv/default/${encodeURIComponent(key)}?r=3`).catch(() => {});
  const text = await response?.text();
  if (!response || response.status === 503 || response.status === 429) return false;
  checkText(key, SMALL_BYTES, text);
  return true;
}

async function compareRates(small: Subject, large: Subject): Promise<void> {
  const rows: string[][] = [];
  for (const [workload, durationMs, warmUpMs] of [
    // After a start, gets in the large cluster speed up for about 15 s.
    ["Get", GET_MS, GET_MS * 4],
    ["Put", PUT_MS, GET_MS / 2],
  ] as const) {
    await large.fillPageCache();
    for (const subject of [small, large]) await subject.run(workload, warmUpMs);
    for (let run = 0; run < flags.runs; run++) {
      for (const subject of [small, large]) subject.runs[workload].push(await subject.run(workload, durationMs));
    }
    const ratesOf = ({ runs }: Subject): number[] => runs[workload].map(({ perSecond }) => perSecond);
    const ratio = median(ratesOf(large)) / median(ratesOf(small));
    for (const subject of [small, large]) {
      const runs = subject.runs[workload];
      rows.push([
        ...[workload, figure(subject.kept.items), ...medianAndSpread(ratesOf(subject))],
        figure(median(runs.map(({ p99Ms }) => p99Ms)), 1),
        figure(median(runs.map(({ restMs }) => restMs / 1000))),
        ...(subject === large
          ? [`${figure(ratio, 2)}×`, verdict(`${TARGETS.ratio}×`, ratio >= TARGETS.ratio)]
          : ["", ""]),
      ]);
    }
  }
  printParagraph(
    `Two clusters of three peers, in turn: ${CALLERS} callers, uniform keys (UUIDs, long paths and non-ASCII) and`,
    `${SMALL_BYTES}-byte values. Medians of ${flags.runs} runs, of ${figure(PUT_MS / 1000, 1)} s for puts and`,
    `${figure(GET_MS / 1000, 1)} s for gets. Each run waits until the peers have finished the last one's flushing.`,
  );
  printMarkdownTable(["Workload", "Items", "Per second", "Spread", "p99 ms", "Busy after, s", "Ratio", "Target"], rows);
}

function memoryRow(subject: Subject, when: string, bytes: readonly number[], limitMib: number): string[] {
  const target = verdict(`Under ${limitMib}`, Math.max(...bytes) < limitMib * MIB);
  return [when, figure(subject.kept.items), ...bytes.map((own) => figure(own / MIB)), target];
}

if (flags.items === flags.against) throw new Error("--items and --against must differ");
const large = new Subject(await KeptCluster.open(flags.items, flags.keep));
const small = new Subject(await KeptCluster.open(flags.against, flags.keep));
const subjects = [small, large];
for (const { kept } of subjects) await kept.cluster.rest();

if (!flags.loadOnly) {
  // So that a run which has just loaded measures the same as one which has not.
  for (const { kept } of subjects) await kept.cluster.restart();
  for (const { kept } of subjects) await kept.cluster.rest();
  await sleep(IDLE_MS);
  const idle = `Idle for ${figure(IDLE_MS / 1000)} s after`;
  const memory = subjects.map((subject) => memoryRow(subject, `${idle} its start`, subject.memory(), TARGETS.idleMib));
  await compareRates(small, large);
  await sleep(IDLE_MS);
  memory.push(
    ...subjects.map((subject) => memoryRow(subject, "Peak under load", subject.peakBytes, TARGETS.loadedMib)),
    ...subjects.map((subject) => memoryRow(subject, `${idle} the load`, subject.memory(), TARGETS.idleMib)),
  );
  printMarkdownTable(["Own memory (RssAnon), MiB", "Items", "Peer 1", "Peer 2", "Peer 3", "Target"], memory);

  const { peers } = large.kept.cluster;
  const times: number[] = [];
  for (let run = 0; run < flags.runs; run++) times.push(await large.timeReturn(peers[run % peers.length] as Server));
  printParagraph(
    "A peer gets SIGKILL during the puts, which go on, and is started again at once. The time runs from that start until",
    "it answers a get that needs its own copy.",
  );
  const target = verdict(`Worst within ${figure(TARGETS.returnMs)}`, Math.max(...times) <= TARGETS.returnMs);
  printMarkdownTable(
    ["Items", "MiB on its disk", "Median ms", "Spread", "Target"],
    [[figure(flags.items), figure(peers[0].diskBytes() / MIB), ...medianAndSpread(times), target]],
  );
}
for (const { kept } of subjects) await kept.cluster.stop();
