import type { Command } from "commander";
import type { Database } from "../../client/database.js";
import type { Explanation, Listing, Row } from "../../client/listing/listing.js";
import { listingOf, type TextualQuery } from "../../client/listing/textual.js";
import { rowJson } from "../../http/readings.js";
import type { Table } from "../../ring/cluster-map.js";
import { keyAt } from "../../ring/keys.js";
import { type ConfirmFlags, confirm } from "../confirmation.js";
import { withCluster } from "../connection.js";
import {
  type ClusterFlags,
  clusterCommand,
  notEmpty,
  replicaCount,
  TABLE,
  wholeNumber,
  withoutClusterFlags,
  YES,
} from "../flags.js";
import { counted, note, print, printable, printJson } from "../terminal.js";
import { oneLine, preview } from "../values.js";

interface ListFlags extends ClusterFlags, TextualQuery {
  readonly table: string;
  readonly explain?: true;
  readonly count?: true;
}

/** Rows are printed in runs of about this many characters. A column widens between runs, and never narrows. */
const RUN_LENGTH = 64 * 1024;
/** One long key must not push every other row's value off the screen. */
const MAX_COLUMN_WIDTH = 48;

const CONDITIONS_HELP = `
Conditions:
  colour=red  'colour!=red'  'price<900'  'price>=100'  'name^=Fen' (a prefix)
  'status in ["open","paid"]'  'draft exists'  'draft missing'
  5, true and null mean what they do in JSON. For such a string, write 'zip="10115"'.`;

export function addListingCommands(program: Command): void {
  program.commandsGroup("List and search:");
  const listCommand = (usage: string, description: string): Command =>
    clusterCommand(program, usage, description)
      .addOption(TABLE)
      .option("--limit <count>", "stop after this many items", wholeNumber(1, Number.MAX_SAFE_INTEGER))
      .option("--cursor <cursor>", "go on from where the same command stopped", notEmpty)
      .option("--r <count>", "replicas that a read waits for", replicaCount)
      .option("--reverse", "highest first")
      .option("--count", "print how many items there are, in place of them")
      .option("--explain", "tell which index gave what order, and how many ranges and peers were asked");
  const withBounds = (command: Command, what: string): Command =>
    command
      .option(`--from <${what}>`, "the lowest to include")
      .option(`--to <${what}>`, "the lowest to leave out")
      .option("--prefix <text>", "only those that begin with this");

  withBounds(listCommand("query <key>", "list one key's items, by sort key"), "sort").action(
    (key: string, flags: ListFlags) => list({ ...flags, key }),
  );
  withBounds(listCommand("scan", "list a table's items: by key, if the table is ordered"), "key").action(list);
  listCommand("find [conditions...]", "list the items that meet every condition, such as colour=red 'price<900'")
    .option("--key <key>", "only this key's items, for which no index is needed")
    .option("--order-by <field>", "list in this field's order, which an index must give")
    .addHelpText("after", CONDITIONS_HELP)
    .action((where: string[], flags: ListFlags) => list({ ...flags, where }));
  clusterCommand(program, "delete-all <key>", "delete every item of one key, in a table with a sort key")
    .addOption(TABLE)
    .addOption(YES)
    .action(deleteAll);
}

function list(flags: ListFlags): Promise<void> {
  const { table, explain, count, ...query } = withoutClusterFlags(flags);
  const { json } = flags;
  return withCluster(flags, async (db) => {
    const listing = (await listingOf(db.table(table), query)).presented(json ? jsonCells : tableCells);
    if (!count) await printItems(listing, json ? undefined : await headerOf(db, table), json);
    else if (json) printJson({ count: await listing.count() });
    else print(String(await listing.count()));
    if (explain) note(json ? JSON.stringify({ explain: listing.explain() }) : sentenceOf(listing.explain()));
  });
}

async function headerOf(db: Database, table: string): Promise<string[]> {
  return ["KEY", ...((await db.describeTable(table)).sort ? ["SORT"] : []), "VALUE"];
}

async function printItems(
  listing: Listing<string[]>,
  header: string[] | undefined,
  json: boolean | undefined,
): Promise<void> {
  let isReaderGone = false;
  try {
    isReaderGone = !(await printRows(listing, header));
  } finally {
    // After a failure too, so that a long listing need not begin again.
    const { cursor } = listing;
    if (cursor && !isReaderGone) note(json ? JSON.stringify({ cursor }) : `To go on, add --cursor ${cursor}`);
  }
}

function deleteAll(key: string, flags: ClusterFlags & ConfirmFlags & { readonly table: string }): Promise<void> {
  return withCluster(flags, async (db) => {
    const table = db.table(flags.table);
    const items = counted(await table.query(key).count(), "item");
    await confirm(flags, `This deletes the ${items} of ${JSON.stringify(key)} in table "${flags.table}".`);
    const deleted = await table.deleteAll(key);
    if (flags.json) printJson({ deleted });
    else print(`Deleted ${counted(deleted, "item")}.`);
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

function sentenceOf({ ranges, peers, index, order }: Explanation): string {
  const by = index === undefined ? "" : `, by the index on ${index}`;
  return `Asked ${counted(ranges, "range")} on ${counted(peers, "peer")}${by}.${order ? ` Order: ${order}.` : ""}`;
}
