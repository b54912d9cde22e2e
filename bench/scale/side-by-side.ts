// Rates beside those of an earlier release, each with its own client. The two take turns, so drift falls on both.
import type { Table } from "../../dist/client/index.js";
import { forEachIndex, type Request } from "../../src/tools/bench/closed-loop.js";
import { checkText, keyOf, loadersFor, SMALL_BYTES, textOf } from "../kept-cluster.js";
import { MIB } from "../local-cluster.js";
import { figure, medianAndSpread, printMarkdownTable, printParagraph, verdict } from "../markdown.js";
import { median } from "../targets.js";
import { CALLERS, Items, type Plan, type Run, type Subject } from "./subject.js";

const LARGE_GETS_RATIO = 0.85;
const SCAN = { items: 100, callers: 16 };
/** Each table is a few times as large as a memtable, so that it is mostly in files. */
const LARGE_VALUES = [
  { name: "10 KB", bytes: 10_000, count: 20_000, callers: CALLERS },
  { name: "1 MiB", bytes: MIB, count: 200, callers: 8 },
];
const SIDE_TABLE = "side";

interface Comparison {
  readonly what: string;
  /** This release, and then the baseline if there is one. */
  readonly subjects: readonly Subject[];
  request(subject: Subject, at: number): Request;
  readonly runMs: number;
  readonly warmUpMs?: number;
  readonly callers?: number;
  readonly leastRatio?: number;
}

function subjectsOf(plan: Plan, size: "small" | "large"): Subject[] {
  return plan.baseline ? [plan[size], plan.baseline[size]] : [plan[size]];
}

async function compare(plan: Plan, comparison: Comparison): Promise<string[]> {
  const { what, subjects, request, runMs, warmUpMs = runMs / 2, callers = CALLERS, leastRatio = 1 } = comparison;
  const series = subjects.map((): Run[] => []);
  for (let run = -1; run < plan.runs; run++) {
    for (const [at, subject] of subjects.entries()) {
      const measured = await subject.run(what, request(subject, at), run < 0 ? warmUpMs : runMs, callers);
      if (run >= 0) series[at]?.push(measured);
    }
  }
  const [ours = [], theirs] = series.map((runs) => runs.map(({ perSecond }) => perSecond));
  const ratio = theirs ? median(ours) / median(theirs) : 0;
  return [
    ...[what, figure(subjects[0]?.kept.items ?? 0), `${callers} × ${figure(runMs / 1000, 1)} s`],
    figure(Math.max(...(series[0] ?? []).map(({ peakBytes }) => peakBytes)) / MIB),
    ...medianAndSpread(ours),
    ...(theirs
      ? [...medianAndSpread(theirs), `${figure(ratio, 2)}×`, verdict(`${leastRatio}×`, ratio >= leastRatio)]
      : []),
  ];
}

function print(plan: Plan, subject: string, rows: readonly string[][]): void {
  printParagraph(`${subject} Medians of ${plan.runs} runs, each after the peers have finished the last one's work.`);
  const beside = plan.baseline ? ["Baseline", "Spread", "Ratio", "Target"] : [];
  printMarkdownTable(["Workload", "Items", "Callers", "Peak MiB", "Per second", "Spread", ...beside], rows);
}

/** Loads a table beside each subject's own, and drops it afterwards, so that a kept cluster stays as it was. */
async function withSideTables(
  subjects: readonly Subject[],
  { count, bytes, ordered = false }: { count: number; bytes: number; ordered?: boolean },
  work: (tables: readonly Table[]) => Promise<unknown>,
): Promise<void> {
  const clusters = subjects.map(({ kept }) => kept.cluster);
  for (const cluster of clusters) {
    const db = await cluster.connect({ retryFor: "2m", timeout: "2m" });
    if ((await db.listTables()).some(({ name }) => name === SIDE_TABLE)) await db.dropTable(SIDE_TABLE);
    await db.createTable(SIDE_TABLE, { ordered });
    const table = db.table(SIDE_TABLE);
    await forEachIndex(count, { callers: loadersFor(bytes) }, (at) => table.put(keyOf(at), textOf(keyOf(at), bytes)));
    await db.close();
    await cluster.untilHealthy();
    await cluster.rest();
  }
  await work(clusters.map(({ db }) => db.table(SIDE_TABLE)));
  for (const cluster of clusters) {
    await cluster.db.dropTable(SIDE_TABLE);
    await cluster.rest();
  }
}

export async function compareGets(plan: Plan): Promise<void> {
  const runMs = plan.sustainedMs / 24;
  const gets = { what: "Get", request: ({ items }: Subject) => items.get, runMs };
  const rows = [await compare(plan, { ...gets, subjects: subjectsOf(plan, "small") })];
  const subjects = subjectsOf(plan, "large");
  for (const subject of subjects) await subject.fillPageCache();
  // After a start, gets in a large cluster speed up for about 15 s.
  rows.push(await compare(plan, { ...gets, subjects, warmUpMs: 4 * runMs, leastRatio: LARGE_GETS_RATIO }));
  print(
    plan,
    `Uniform keys (UUIDs, long paths and non-ASCII) and ${SMALL_BYTES}-byte values, in the page cache.`,
    rows,
  );
}

export async function compareSmall(plan: Plan): Promise<void> {
  const subjects = subjectsOf(plan, "small");
  const count = plan.small.kept.items;
  const runMs = plan.sustainedMs / 12;
  const rows = [await compare(plan, { what: "Put", subjects, request: ({ items }) => items.put, runMs })];
  await withSideTables(subjects, { count, bytes: SMALL_BYTES, ordered: true }, async (tables) => {
    const request =
      ({ items }: Subject, at: number): Request =>
      () =>
        scan(tables[at] as Table, items.anyKey());
    const what = `Scan of ${SCAN.items}`;
    rows.push(await compare(plan, { what, subjects, request, runMs: runMs / 3, callers: SCAN.callers }));
  });
  print(plan, "The small cluster. Scans start at any key of an ordered table with the same items.", rows);
}

async function scan(table: Table, from: string): Promise<void> {
  let first: unknown;
  for await (const { key, value } of table.scan({ from, limit: SCAN.items })) {
    first ??= key;
    checkText(key as string, SMALL_BYTES, value);
  }
  if (first !== from) throw new Error("A scan did not begin with its first key");
}

export async function compareLargeValues(plan: Plan): Promise<void> {
  for (const subjects of [subjectsOf(plan, "small"), subjectsOf(plan, "large")]) {
    const rows: string[][] = [];
    for (const { name, bytes, count: most, callers } of LARGE_VALUES) {
      const count = Math.ceil(most * Math.min(1, plan.small.kept.items / 100_000));
      await withSideTables(subjects, { count, bytes }, async (tables) => {
        for (const [what, verb] of [
          [`Get ${name}`, "get"],
          [`Put ${name}`, "put"],
        ] as const) {
          const request = (_: Subject, at: number): Request => new Items(tables[at] as Table, count, bytes)[verb];
          rows.push(await compare(plan, { what, subjects, request, callers, runMs: plan.sustainedMs / 48 }));
        }
      });
    }
    print(plan, "Large values, in a table beside the small ones.", rows);
  }
}
