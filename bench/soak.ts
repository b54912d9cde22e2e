// A steady load while data and peers come and go, to see whether memory, disk or latency creeps up.
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { positiveNumber } from "../src/cli/flags.js";
import { fixedRate, type PacedMeasurement } from "../src/tools/bench/fixed-rate.js";
import { describeFailures } from "../src/tools/bench/measurement.js";
import { LocalCluster, MIB, type Server } from "./local-cluster.js";
import { figure, printMarkdownTable, printParagraph, reportFault, verdict } from "./markdown.js";
import { type Allowance, judgeGrowth } from "./soak/growth.js";
import { Workload } from "./soak/workload.js";
import { median } from "./targets.js";
import { scratchDirectory } from "./versus/servers.js";

const WINDOWS = 10;
const CALLERS = 256;
const SAMPLE_MS = 1000;
/** Room for a peer to be declared dead and to catch up, and for another to join and to leave. */
const MIN_CYCLE_MS = 30_000;
/** In a shorter run a window holds less than one flush, and the sizes are still finding their level. */
const MIN_JUDGED_MINUTES = 20;

const { minutes, rate } = new Command("bench:soak")
  .option("--minutes <number>", "how long", positiveNumber, 30)
  .option("--rate <number>", "operations a second", positiveNumber, 150)
  .parse()
  .opts<{ minutes: number; rate: number }>();
const WINDOW_MS = (minutes * 60_000) / WINDOWS;
const CYCLE_MS = Math.max(WINDOW_MS, MIN_CYCLE_MS);

/** Each has a figure for every peer, in bytes. */
type Sample = Record<"memory" | "sorted" | "all" | "records", number[]>;

interface Window {
  readonly load: PacedMeasurement;
  readonly samples: readonly Sample[];
}

interface Series {
  readonly name: string;
  readonly digits: number;
  readonly allowance: Allowance;
  of(window: Window): number;
}

const peakOf =
  (part: keyof Sample, peer?: number) =>
  ({ samples }: Window): number =>
    Math.max(...samples.flatMap((sample) => (peer === undefined ? sample[part] : (sample[part][peer] ?? 0)))) / MIB;

const SERIES: readonly Series[] = [
  ...[0, 1, 2].map((peer) => ({
    name: `Memory ${peer + 1}`,
    digits: 0,
    allowance: { share: 0.1, amount: 0 },
    of: peakOf("memory", peer),
  })),
  // The journal comes and goes by tens of MiB, and would hide tombstones that were never purged. This shows them.
  {
    name: "Records",
    digits: 2,
    allowance: { share: 0.1, amount: 0 },
    of: ({ samples }) => median(samples.map(({ records }) => Math.max(...records))) / MIB,
  },
  { name: "Sorted files", digits: 1, allowance: { share: 0.1, amount: 0 }, of: peakOf("sorted") },
  { name: "Disk", digits: 1, allowance: { share: 0.1, amount: 0 }, of: peakOf("all") },
  { name: "Median ms", digits: 2, allowance: { share: 0.25, amount: 0 }, of: ({ load }) => load.medianMs },
  { name: "p99 ms", digits: 1, allowance: { share: 0.5, amount: 2 }, of: ({ load }) => load.p99Ms },
];

const cluster = await LocalCluster.open(scratchDirectory());
const workload = await Workload.load(cluster.db);
await cluster.rest();
// A restart would wipe out a leak, so one peer is spared. It is the one that drives purges.
const driver = (await cluster.db.status()).members.toSorted((a, b) => (a.id < b.id ? -1 : 1))[0]?.address;
const peers = cluster.peers.toSorted((a, b) => Number(b.address === driver) - Number(a.address === driver));
const startedAt = performance.now();
const cycles = Math.floor((minutes * 60_000) / CYCLE_MS);

/** Every window of a long run has the same events, or windows could not be compared. */
async function churn(): Promise<void> {
  for (let cycle = 0; cycle < cycles; cycle++) {
    const until = (part: number): Promise<void> =>
      sleep(Math.max(0, startedAt + (cycle + part) * CYCLE_MS - performance.now()));
    const victim = peers[1 + (cycle % 2)] as Server;
    await until(0.1);
    await victim.stop("SIGKILL");
    await until(0.2);
    cluster.launch(victim);
    await cluster.untilHealthy();
    await until(0.4);
    const dir = scratchDirectory();
    const guest = await cluster.launchGuest(dir);
    await cluster.untilHealthy(4);
    await until(0.6);
    await cluster.dismiss(guest);
    rmSync(dir, { recursive: true });
  }
}

async function sample(): Promise<Sample> {
  const { members } = await cluster.db.status();
  return {
    memory: peers.map((peer) => peer.memoryBytes()),
    sorted: peers.map((peer) => peer.diskBytes(".sorted")),
    all: peers.map((peer) => peer.diskBytes()),
    records: members.map(({ bytes = 0 }) => bytes),
  };
}

async function runWindows(): Promise<Window[]> {
  const windows: Window[] = [];
  while (windows.length < WINDOWS) {
    const samples: Sample[] = [];
    // A status that is under way as its peer is killed may fail, and there are many more.
    const sampling = setInterval(
      () =>
        sample().then(
          (taken) => samples.push(taken),
          () => {},
        ),
      SAMPLE_MS,
    );
    const load = await fixedRate(() => workload.request(), {
      perSecond: rate,
      callers: CALLERS,
      durationMs: WINDOW_MS,
    });
    clearInterval(sampling);
    const window = { load, samples: [...samples] };
    const label = `Window ${windows.push(window)}`;
    console.error(
      `${label}: ${SERIES.map(({ name, of, digits }) => `${name} ${figure(of(window), digits)}`).join(", ")}`,
    );
    for (const failure of describeFailures(load)) reportFault(`${label}: ${failure}`);
    if (!load.rateKept) reportFault(`${label} fell behind the rate`);
  }
  return windows;
}

const [windows] = await Promise.all([runWindows(), churn()]);
printParagraph(
  `${figure(rate)} operations a second for ${minutes} min, on 5,000 live items of 1 KB in a plain, a strong and a globally`,
  "indexed table: 30% gets, 40% overwrites, 20% deletes followed by a put of a new key, and 10% puts of new keys that",
  `expire. In each of ${cycles} cycles, peer 2 or 3 was killed for ${figure(CYCLE_MS / 10_000)} s, and a fourth peer joined and left.`,
  "Peer 1 ran throughout. Sizes are in MiB. Memory (RssAnon), Sorted files and Disk are a window's peak, the last two of any peer.",
  "Records is the median of the fullest peer's stored bytes, tombstones included. Latency counts from when a request was due.",
);
const judged = SERIES.map((series) => ({ ...series, ...judgeGrowth(windows.map(series.of), series.allowance) }));
const summary = (name: string, part: "early" | "late" | "limit"): string[] => [
  `**${name}**`,
  ...judged.map((series) => figure(series[part], series.digits)),
];
printMarkdownTable(
  ["Until minute", ...SERIES.map(({ name }) => name)],
  [
    ...windows.map((window, at) => [
      figure(((at + 1) * minutes) / WINDOWS, 1),
      ...SERIES.map(({ of, digits }) => figure(of(window), digits)),
    ]),
    summary("Early: median of windows 4–6", "early"),
    summary("Late: median of windows 8–10", "late"),
    summary("Limit", "limit"),
    [
      "**Verdict**",
      ...judged.map(({ grew }) => (minutes < MIN_JUDGED_MINUTES ? "too short" : verdict("Level", !grew))),
    ],
  ],
);

await cluster.untilHealthy();
await cluster.rest();
await workload.checkAll();
const { wrongReads } = workload;
if (wrongReads.length > 0) reportFault(`${wrongReads.length} reads were wrong: ${wrongReads.slice(0, 5).join("; ")}`);
else printParagraph("Every read was right, and so were all the tables and the index at the end.");
await cluster.stop();
