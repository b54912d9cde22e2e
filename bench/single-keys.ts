// Strong puts, gets and increments on this build and on another, in turn, to show what a change costs them.
import { Command } from "commander";
import { positiveNumber, wholeNumber } from "../src/cli/flags.js";
import { closedLoop, type Request } from "../src/tools/bench/closed-loop.js";
import { describeFailures } from "../src/tools/bench/measurement.js";
import { LocalCluster } from "./local-cluster.js";
import { figure, medianAndSpread, printMarkdownTable, reportFault, verdict } from "./markdown.js";
import { median } from "./targets.js";
import { scratchDirectory } from "./versus/servers.js";

const KEYS = 10_000;
const CALLERS = 256;
const VALUE = "v".repeat(100);
const TARGET = 0.95;
const OPERATIONS = ["put", "get", "increment"] as const;

type Requests = Record<(typeof OPERATIONS)[number], Request>;

const { against, seconds, runs, warmUp } = new Command("npm run bench:single-keys --")
  .requiredOption("--against <dir>", "a checkout of another commit, built")
  .option("--seconds <n>", "of each run", positiveNumber, 1)
  .option("--runs <n>", "of each cell", wholeNumber(1, 99), 9)
  .option("--warm-up <n>", "seconds for each cell", positiveNumber, 3)
  .parse()
  .opts<{ against: string; seconds: number; runs: number; warmUp: number }>();

const [ours, theirs] = await Promise.all([start(undefined), start(against)]);
for (const operation of OPERATIONS) for (const build of [ours, theirs]) await rateOf(build[operation], warmUp);
const rows: string[][] = [];
for (const operation of OPERATIONS) {
  const [mine, other]: [number[], number[]] = [[], []];
  for (let run = 0; run < runs; run++) {
    // A run leaves flushes behind for the next, so neither build may always go first.
    for (const build of run % 2 === 0 ? [ours, theirs] : [theirs, ours]) {
      (build === ours ? mine : other).push(await rateOf(build[operation], seconds));
    }
  }
  const ratio = median(mine) / median(other);
  const target = verdict(`At least ${TARGET}×`, ratio >= TARGET);
  rows.push([operation, ...medianAndSpread(mine), ...medianAndSpread(other), `${figure(ratio, 2)}×`, target]);
}
printMarkdownTable(["A second", "This build", "Spread", "The other", "Spread", "Ratio", "Target"], rows);
process.exit();

async function start(checkout: string | undefined): Promise<Requests> {
  const { db } = await LocalCluster.open(scratchDirectory(), checkout);
  const table = await db.createTable("items", { strong: true });
  const any = (): number => Math.floor(Math.random() * KEYS);
  await table.putMany(Array.from({ length: KEYS }, (_, index) => [`item${index}`, VALUE]));
  await table.putMany(Array.from({ length: KEYS }, (_, index) => [`counter${index}`, 0]));
  return {
    put: () => table.put(`item${any()}`, VALUE),
    get: () => table.get(`item${any()}`),
    increment: () => table.increment(`counter${any()}`),
  };
}

async function rateOf(request: Request, duration: number): Promise<number> {
  const measured = await closedLoop(request, { callers: CALLERS, durationMs: duration * 1000 });
  for (const failure of describeFailures(measured)) reportFault(failure);
  return measured.perSecond;
}
