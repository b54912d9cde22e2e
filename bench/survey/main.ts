// Every feature, through each way in, with each size of value. The cells are short: they find gaps, and settle nothing.

import { InvalidArgumentError } from "commander";
import { messageOf } from "../../src/base/errors.js";
import { positiveNumber, wholeNumber } from "../../src/cli/flags.js";
import { closedLoop } from "../../src/tools/bench/closed-loop.js";
import { flawless } from "../flawless.js";
import { commandWithKeep, KeptCluster, SMALL_BYTES } from "../kept-cluster.js";
import { figure, printMarkdownTable, printParagraph, reportFault } from "../markdown.js";
import {
  erase,
  FIRST_SPARE,
  keysFrom,
  loadSideTables,
  SIDE_TABLES,
  SIZE_NAMES,
  type Size,
  sizesFor,
  store,
} from "./data.js";
import { DOCUMENT_FEATURES } from "./documents.js";
import { ENTRANCES } from "./entrances.js";
import { FEATURES as ITEM_FEATURES, type Setting } from "./features.js";
import type { Way } from "./ways.js";

const FEATURES = { ...ITEM_FEATURES, ...DOCUMENT_FEATURES };

/** Keeps the order of `names`. */
function someOf(names: readonly string[]): [(text: string) => readonly string[], readonly string[]] {
  const parse = (text: string): string[] => {
    if (text.split(",").every((name) => names.includes(name)))
      return names.filter((name) => text.split(",").includes(name));
    throw new InvalidArgumentError(`It must be some of these, with commas: ${names.join(", ")}.`);
  };
  return [parse, names];
}

const flags = commandWithKeep("bench:survey")
  .option("--items <count>", "of 100 bytes, in the main table", wholeNumber(2000, 1e9), 10_000)
  .option("--features <names>", "only these", ...someOf(Object.keys(FEATURES)))
  .option("--ways <names>", "only these", ...someOf(Object.keys(ENTRANCES)))
  .option("--sizes <names>", "only these", ...someOf(SIZE_NAMES))
  .option("--seconds <number>", "for a cell", positiveNumber, 0.4)
  .parse()
  .opts<{ keep?: string; items: number; seconds: number } & Record<"features" | "ways" | "sizes", string[]>>();
const CELL_MS = flags.seconds * 1000;
/** The first cells would otherwise also time the compiling of what all requests share. */
const WARM_UP_MS = CELL_MS * 2;
/** For the flush of what was written before. On a large table it may take longer, and then runs beside the cells. */
const rest = (): Promise<number> => cluster.restAtMost(2000, 250);

async function measure(feature: string, setting: Setting, durationMs: number): Promise<string> {
  const trial = await FEATURES[feature]?.(setting);
  if (!trial) return "";
  const { request, limit = Infinity, items = 1, finish } = trial;
  const spent = new AbortController();
  let sent = 0;
  const counted = (caller: number): Promise<unknown> => {
    if (++sent >= limit) spent.abort();
    return request(caller);
  };
  const measured = await closedLoop(counted, { callers: setting.callers, durationMs, signal: spent.signal });
  await finish?.();
  const { perSecond, medianMs } = flawless(measured);
  return `${figure(perSecond * items)} (${figure(medianMs, medianMs < 10 ? 1 : 0)})`;
}

/** Gives a cell for each feature. */
async function survey(name: string, way: Way, size: Size, isFirst: boolean): Promise<string[]> {
  const { db } = cluster;
  const setting = { way, size, db, callers: Math.min(size.callers, way.maxCallers ?? Infinity) };
  // They are there only for their own cells, or they would be most of what a scan of the small table reads.
  const visitors = size.bytes === SMALL_BYTES ? [] : keysFrom(size.first, size.items);
  await store(db, visitors, size.bytes);
  if (isFirst && setting.callers > 1)
    for (const feature of ["put", "get"])
      await measure(feature, setting, WARM_UP_MS).catch((error) =>
        reportFault(`Warming up ${name}: ${messageOf(error)}`),
      );
  await rest();
  const cells: string[] = [];
  for (const feature of flags.features) {
    try {
      // A process that serves one request gains nothing from warming up.
      if (isFirst && setting.callers > 1) await measure(feature, setting, CELL_MS);
      cells.push(await measure(feature, setting, CELL_MS));
    } catch (error) {
      reportFault(`${feature}, ${name}, ${size.name}: ${messageOf(error)}`);
      cells.push("FAILED");
    }
  }
  await erase(db, visitors);
  return cells;
}

const kept = await KeptCluster.open(flags.items, flags.keep);
const { cluster } = kept;
const allSizes = sizesFor(flags.items);
const sizes = allSizes.filter(({ name }) => flags.sizes.includes(name));
await loadSideTables(kept, allSizes);
// What a run that was cut short may have left.
for (const { first, items } of allSizes.slice(1)) await erase(cluster.db, keysFrom(first, items));
await erase(cluster.db, keysFrom(FIRST_SPARE, allSizes[0].spare * 2));
await cluster.untilHealthy();
await cluster.rest();

const startedAt = performance.now();
const secondsSoFar = (): string => figure((performance.now() - startedAt) / 1000);
const columns = new Map(sizes.map((size) => [size, [] as string[][]]));
for (const name of flags.ways) {
  const { way, close } = await (ENTRANCES[name] as (typeof ENTRANCES)[string])(cluster);
  for (const size of sizes) {
    columns.get(size)?.push(await survey(name, way, size, size === sizes[0]));
    console.error(`Surveyed ${name} with ${size.name}, after ${secondsSoFar()} s`);
  }
  await close?.();
}
await cluster.stop();

printParagraph(
  `Three peers with the defaults. The main table has ${figure(flags.items)} items of 100 bytes, whose keys are UUIDs, long`,
  "paths and non-ASCII text in equal parts. Larger values are a bounded set, stored among those in the same tables.",
  `The strong features, query, the ordered scan and the two finds use tables beside it (${Object.keys(SIDE_TABLES).join(", ")}),`,
  `with ${figure(allSizes[0].sideItems)} small items each. An export of larger values reads a table of those alone.`,
);
printParagraph(
  `A cell has items a second, and in brackets a request's median time in ms, from one run of ${flags.seconds} s. An empty`,
  "one is not offered. The command line starts a process for each request, one at a time, and this large process is slow to start one. HTTP is driven by node:http,",
  "which costs more than the peer does. `forwarded` asks a fourth peer that holds nothing, and `tls` is the client with",
  `TLS and tokens on every link. The survey took ${secondsSoFar()} s.`,
);
for (const [size, cells] of columns) {
  printParagraph(
    `**${size.name}**: ${figure(size.items)} such items in the main table and ${figure(size.sideItems)} in each other,`,
    `${size.callers} callers, and ${size.group} items to a batch or a listing.`,
  );
  const rows = flags.features.map((feature, row) => [feature, ...cells.map((column) => column[row] ?? "")]);
  printMarkdownTable(
    ["Feature", ...flags.ways],
    rows.filter((row) => row.slice(1).some(Boolean)),
  );
}
