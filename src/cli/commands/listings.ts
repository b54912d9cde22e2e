import type { Command } from "commander";
import type { Explanation, Listing, Row } from "../../client/listing/listing.js";
import { listingOf, type TextualQuery } from "../../client/listing/textual.js";
import { rowJson } from "../../http/readings.js";
import type { Table } from "../../ring/cluster-map.js";
import { keyAt } from "../../ring/keys.js";
import { withCluster } from "../connection.js";
import { type ClusterFlags, clusterCommand, notEmpty, replicaCount, TABLE, wholeNumber } from "../flags.js";
import { counted, note, printable } from "../terminal.js";
import { oneLine, preview } from "../values.js";

interface ListFlags extends ClusterFlags, TextualQuery {
  readonly table: string;
  readonly explain?: true;
}

/** Rows are printed in runs of about this many characters. A column widens between runs, and never narrows. */
const RUN_LENGTH = 64 * 1024;
/** One long key must not push every other row's value off the screen. */
const MAX_COLUMN_WIDTH = 48;

export function addListingCommands(program: Command): void {
  program.commandsGroup("List and search:");
  const listCommand = (usage: string, description: string): Command =>
    clusterCommand(program, usage, description)
      .addOption(TABLE)
      .option("--limit <count>", "stop after this many items", wholeNumber(1, Number.MAX_SAFE_INTEGER))
      .option("--cursor <cursor>", "go on from where the same command stopped", notEmpty)
      .option("--r <count>", "replicas that a read waits for", replicaCount)
      .option("--explain", "tell how many ranges and peers were asked");
  const withBounds = (command: Command, what: string): Command =>
    command
      .option(`--from <${what}>`, "the lowest to include")
      .option(`--to <${what}>`, "the lowest to leave out")
      .option("--prefix <text>", "only those that begin with this")
      .option("--reverse", "highest first");

  withBounds(listCommand("query <key>", "list one key's items, by sort key"), "sort").action(
    (key: string, flags: ListFlags) => list({ ...flags, key }),
  );
  withBounds(listCommand("scan", "list a table's items: by key, if the table is ordered"), "key").action(list);
  listCommand("find <conditions...>", "list the items that meet every condition, such as colour=red 'price<900'")
    .option("--key <key>", "only this key's items")
    .action((where: string[], flags: ListFlags) => list({ ...flags, where }));
}

function list(flags: ListFlags): Promise<void> {
  const { peer: _peer, table, json, explain, ...query } = flags;
  return withCluster(flags, async (db) => {
    const listing = (await listingOf(db.table(table), query)).presented(json ? jsonCells : tableCells);
    const header = json ? undefined : ["KEY", ...((await db.describeTable(table)).sort ? ["SORT"] : []), "VALUE"];
    let isReaderGone = false;
    try {
      isReaderGone = !(await printRows(listing, header));
    } finally {
      // After a failure too, so that a long listing need not begin again.
      const { cursor } = listing;
      if (cursor && !isReaderGone) note(json ? JSON.stringify({ cursor }) : `To go on, add --cursor ${cursor}`);
    }
    if (explain) note(json ? JSON.stringify({ explain: listing.explain() }) : sentenceOf(listing.explain()));
  });
}

function jsonCells(row: Row, table: Table): string[] {
  return [printable(oneLine(rowJson(row, table)))];
}

function tableCells({ position, reading: { contents } }: Row, table: Table): string[] {
  const { key, sort } = keyAt(table, position);
  const value = `${contents.length > 1 ? "conflict: " : ""}${contents.map(preview).join(" | ")}`;
  return (sort === undefined ? [key, value] : [key, String(sort), value]).map(printable);
}

/** Waits for each run to be taken, so a slow reader fills no memory. Gives `false` if the reader has gone. */
async function printRows(listing: Listing<string[]>, header: string[] | undefined): Promise<boolean> {
  const widths: number[] = [];
  let run: string[][] = [];
  let length = 0;
  let isFirst = true;
  const flush = (): Promise<boolean> => {
    const rows = header && isFirst && run.length > 0 ? [header, ...run] : run;
    for (const row of rows) {
      for (let i = 0; i < row.length - 1; i++) {
        widths[i] = Math.max(widths[i] ?? 0, Math.min((row[i] as string).length, MAX_COLUMN_WIDTH));
      }
    }
    const text = rows.map((row) => `${row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join("  ")}\n`).join("");
    [run, length, isFirst] = [[], 0, false];
    return new Promise((resolve) => process.stdout.write(text, (error) => resolve(!error)));
  };
  try {
    for await (const row of listing) {
      run.push(row);
      for (const cell of row) length += cell.length;
      if (length > RUN_LENGTH && !(await flush())) return false;
    }
  } catch (error) {
    // The cursor is past these rows already.
    await flush();
    throw error;
  }
  return flush();
}

function sentenceOf({ ranges, peers, index }: Explanation): string {
  const by = index === undefined ? "" : `, by the index on ${index}`;
  return `Asked ${counted(ranges, "range")} on ${counted(peers, "peer")}${by}.`;
}
