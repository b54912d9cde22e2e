// What the amount of data does to rates, to the disk, to a peer's own memory, and to its return after `kill -9`.
import { resolve } from "node:path";
import { Option } from "commander";
import { notEmpty, positiveNumber, wholeNumber } from "../src/cli/flags.js";
import { commandWithKeep, KeptCluster } from "./kept-cluster.js";
import { timeReturns } from "./scale/killed.js";
import { compareGets, compareLargeValues, compareSmall } from "./scale/side-by-side.js";
import { type Plan, Subject } from "./scale/subject.js";
import { measureAtRest, sustainPuts } from "./scale/sustained.js";

/** In the order of a whole run. Large values come late, as they would change what is on disk and in memory at rest. */
const SECTIONS = {
  gets: compareGets,
  puts: sustainPuts,
  rest: measureAtRest,
  killed: timeReturns,
  small: compareSmall,
  values: compareLargeValues,
};

interface Flags {
  keep?: string;
  baseline?: string;
  items: number;
  against: number;
  runs: number;
  seconds: number;
  only?: string[];
  loadOnly?: true;
}

const flags = commandWithKeep("bench:scale")
  .option("--items <count>", "in the large cluster", wholeNumber(1000, 1e9), 10_000_000)
  .option("--against <count>", "in the small one", wholeNumber(1000, 1e9), 100_000)
  .option("--baseline <folder>", "a built checkout of an earlier release, to run side by side", notEmpty)
  .option("--runs <count>", "of each short measurement", wholeNumber(1, 99), 3)
  .option("--seconds <number>", "for the sustained puts; other steps are in proportion", positiveNumber, 120)
  .addOption(new Option("--only <sections...>", "run only these").choices(Object.keys(SECTIONS)))
  .option("--load-only", "stop once the clusters are loaded")
  .parse()
  .opts<Flags>();
if (flags.items <= flags.against) throw new Error("--items must be more than --against");

async function open(items: number, baseline?: string): Promise<Subject> {
  const kept = await KeptCluster.open(items, flags.keep, baseline && resolve(baseline));
  await kept.cluster.rest();
  // So that a run which has just loaded measures the same as one which has not.
  if (!flags.loadOnly) await kept.cluster.restart();
  return new Subject(kept);
}

const plan: Plan = {
  small: await open(flags.against),
  large: await open(flags.items),
  baseline: flags.baseline
    ? { small: await open(flags.against, flags.baseline), large: await open(flags.items, flags.baseline) }
    : undefined,
  runs: flags.runs,
  sustainedMs: flags.seconds * 1000,
};
const clusters = [plan.small, plan.large, ...Object.values(plan.baseline ?? {})].map(({ kept }) => kept.cluster);
for (const cluster of clusters) await cluster.rest();
for (const [name, run] of Object.entries(SECTIONS)) {
  if (!flags.loadOnly && (flags.only?.includes(name) ?? true)) await run(plan);
}
for (const cluster of clusters) await cluster.stop();
