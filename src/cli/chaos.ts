import { access, constants, stat, writeFile } from "node:fs/promises";
import { dirname, sep } from "node:path";
import type { Command } from "commander";
import { invalid, messageOf } from "../base/errors.js";
import { randomBelow, systemRandom } from "../base/random.js";
import { parseDuration } from "../base/units.js";
import { figuresByFault, formatMs, formatShare } from "../tools/chaos/figures.js";
import type { ChaosEvent, ChaosResult, ChaosSettings } from "../tools/chaos/run.js";
import { DEFAULT_RATE, FAULT_KINDS } from "../tools/chaos/schedule.js";
import { TABLE_KINDS } from "../tools/chaos/tables.js";
import {
  describeSettings,
  faultTable,
  findings,
  headline,
  replayArguments,
  shortestOfEachKind,
  tableOfTables,
} from "../tools/chaos/verdict.js";
import { EXIT_OTHER, reportFailuresAsJson } from "./failure.js";
import { listOf, notEmpty, wholeNumber } from "./flags.js";
import { invocation } from "./invocation.js";
import { stopRequested } from "./stop-request.js";
import { note, print, printJson, printTable } from "./terminal.js";

interface ChaosFlags extends Partial<ChaosSettings> {
  readonly peers: number;
  readonly duration: string;
  readonly rate: number;
  readonly report?: string;
  readonly json?: true;
}

const REPLICAS = 3;
const MOST_PEERS = 16;
const LOWEST_RATE = 20;
const HIGHEST_RATE = 2000;
/** The whole history is kept in memory. */
const LONGEST_MS = 30 * 60_000;
const BAR_WIDTH = 30;

export function addChaosCommand(program: Command): void {
  program
    .commandsGroup("Test it:")
    .command("chaos")
    .description("break a scratch cluster under load, and check that its promises hold")
    .option("--peers <count>", "how many", wholeNumber(REPLICAS, MOST_PEERS), 5)
    .option("--duration <time>", "how long to inject faults", "30s")
    .option("--rate <count>", "calls a second, at most", wholeNumber(LOWEST_RATE, HIGHEST_RATE), DEFAULT_RATE)
    .option("--seed <number>", "chooses the faults (default: a new one)", wholeNumber(0, 2 ** 31 - 1))
    .option("--faults <list>", `some of ${FAULT_KINDS.join(", ")} (default: all)`, listOf(FAULT_KINDS))
    .option("--tables <list>", `some of ${TABLE_KINDS.join(", ")} (default: all)`, listOf(TABLE_KINDS))
    .option(
      "--r <count>",
      "the quorum table's read quorum; the promise checked stays the same",
      wholeNumber(1, REPLICAS),
    )
    .option("--w <count>", "its write quorum", wholeNumber(1, REPLICAS))
    .option("--report <file>", "write an HTML page with plots", notEmpty)
    .option("--json", "print the verdict as JSON")
    .on("option:json", reportFailuresAsJson)
    .action(chaos);
}

async function chaos(flags: ChaosFlags): Promise<void> {
  const settings = settingsOf(flags);
  if (flags.report) await checkWritable(flags.report);
  note(`Starting ${describeSettings(settings)}`);
  const { runChaos } = await import("../tools/chaos/run.js");
  const result = await runChaos(settings, timeline(), stopRequested());
  if (!result?.passed) process.exitCode = EXIT_OTHER;
  if (!result) return note("Stopped with no verdict. The cluster and its folder are gone.");
  if (flags.json) printJson(summaryOf(result));
  else printVerdict(result);
  if (!flags.report) return;
  await writeFile(flags.report, (await import("../tools/chaos/report.js")).renderReport(result));
  note(`Wrote ${flags.report}`);
}

function settingsOf(flags: ChaosFlags): ChaosSettings {
  const { peers, duration, rate, faults = FAULT_KINDS, tables = TABLE_KINDS, r, w } = flags;
  const durationMs = parseDuration(duration, "--duration");
  if (durationMs < 1000 || durationMs > LONGEST_MS) {
    throw invalid("--duration must be from 1s to 30m: for more, run several seeds");
  }
  if ((r || w) && !tables.includes("quorum")) {
    throw invalid("--r and --w are for the quorum table: add quorum to --tables");
  }
  return { seed: flags.seed ?? randomBelow(systemRandom, 1_000_000), peers, durationMs, rate, faults, tables, r, w };
}

/** Finding out after the run would waste it. */
async function checkWritable(file: string): Promise<void> {
  try {
    if (file === "-") throw new Error("standard output carries the verdict, so name a file");
    const existing = await stat(file).catch(() => undefined);
    if (existing?.isDirectory() || file.endsWith(sep)) throw new Error("it is a folder");
    await access(existing ? file : `${dirname(file)}${sep}`, constants.W_OK);
  } catch (error) {
    throw invalid(`Cannot write the report to ${file} (${messageOf(error)}): choose another path`);
  }
}

function timeline(): (event: ChaosEvent) => void {
  let busiest = 1;
  return (event) => {
    const time = `${(event.atMs / 1000).toFixed(1)}s`.padStart(7);
    if (event.type === "note") {
      note(`${time}  ${event.text}`);
      return;
    }
    const { operations, availability, p99Ms } = event.figures;
    busiest = Math.max(busiest, operations);
    const bar = "█".repeat(Math.round((BAR_WIDTH * operations * (availability ?? 0)) / busiest)).padEnd(BAR_WIDTH, "·");
    note(
      `${time}    ${bar} ${String(operations).padStart(5)} ops ${formatShare(availability).padStart(6)} answered  p99 ${formatMs(p99Ms)}`,
    );
  };
}

function printVerdict(result: ChaosResult): void {
  print("");
  printTable(faultTable(result));
  print("", "Share answered in each table:");
  printTable(tableOfTables(result));
  for (const finding of findings(result)) print("", ...finding.split("\n"));
  print("", headline(result));
  if (!result.passed) print(`To inject the same faults again: ${invocation()} ${replayArguments(result.settings)}`);
}

function summaryOf({ passed, settings, history, episodes, violations, problems }: ChaosResult): object {
  return {
    passed,
    settings,
    operations: history.length,
    episodes,
    faults: figuresByFault(history, episodes, settings.tables),
    violationCount: violations.length,
    violations: shortestOfEachKind(violations),
    problems,
  };
}
