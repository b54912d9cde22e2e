import { type Command, Option } from "commander";
import type { Database } from "../../client/database.js";
import type { IndexOptions } from "../../client/indexes.js";
import type { IndexStatus } from "../../protocol/status.js";
import type { IndexRequest } from "../../ring/index-edits.js";
import { type ConfirmFlags, confirm } from "../confirmation.js";
import { connected } from "../connection.js";
import { type ClusterFlags, clusterCommand, TABLE, YES } from "../flags.js";
import type { ItemFlags } from "../items.js";
import { bar, withProgress } from "../progress.js";
import { counted, note, percent, print, printJson, printTable } from "../terminal.js";

interface CreateFlags extends ItemFlags, IndexRequest {
  readonly wait: boolean;
}

/** How many items are searched for a field that differs from an empty index's only in case. */
const SAMPLE_ITEMS = 20;

export function addIndexCommands(program: Command): void {
  const index = program.commandsGroup("Tables:").command("index").description("create, list, drop");
  const global = new Option("--global [layout]", "partition it by value: hashed needs equality on its first field");
  clusterCommand(
    index,
    "create <name>",
    "index --fields, or else the field of this name, unless that index exists with the options given",
  )
    .addOption(TABLE)
    .option("--fields <paths>", "order it by these in turn, such as status,createdAt", (paths) => paths.split(","))
    .addOption(
      new Option("--type <type>", "without --fields: the field's type (default: string)").choices(["string", "number"]),
    )
    .addOption(global.choices(["hashed", "ordered"]).preset("hashed"))
    .option("--no-wait", "return once the build has begun")
    .action(connected(create));
  clusterCommand(index, "list", "list the indexes")
    .option("--table <name>", "only this table's (default: all)")
    .action(connected(list));
  clusterCommand(index, "drop <name>", "destroy an index, and keep the items")
    .addOption(TABLE)
    .addOption(YES)
    .action(connected(drop));
}

export function showIndexes(indexes: readonly IndexStatus[]): void {
  printTable([
    ["TABLE", "INDEX", "TYPE", "KIND", "STATE", "ENTRIES", "LEFT OUT", "LAG"],
    ...indexes.map(
      ({ table, name, field, fields, type, global, built, progress, entries, leftOut, backlog, lagMs }) => [
        ...[table, fields ? `${name} ${field}` : field, fields ? "any" : type, global ? `global, ${global}` : "local"],
        built ? "built" : `building, ${percent(progress)}`,
        entries?.toLocaleString("en-US") ?? "-",
        leftOut.toLocaleString("en-US"),
        global ? `${lagMs} ms${backlog > 0 ? `, ${counted(backlog, "change")}` : ""}` : "-",
      ],
    ),
  ]);
}

async function create(db: Database, field: string, flags: CreateFlags): Promise<void> {
  const { fields, type, global, wait } = flags;
  const table = db.table(flags.table);
  await withProgress((show) => {
    const onProgress = (fraction: number): void => show(`Indexing ${field} ${bar(fraction, 1)}`);
    const options: IndexOptions = { fields, type, global, wait, onProgress };
    return table.createIndex(field, options);
  });
  await report(db, [await table.describeIndex(field)], flags);
}

async function list(db: Database, flags: ClusterFlags & { readonly table?: string }): Promise<void> {
  const indexes = flags.table === undefined ? (await db.status()).indexes : await db.table(flags.table).listIndexes();
  await report(db, indexes, flags);
}

async function report(db: Database, indexes: readonly IndexStatus[], { json }: ClusterFlags): Promise<void> {
  if (json) printJson(...indexes);
  else showIndexes(indexes);
  for (const index of indexes) {
    if (!index.built || index.entries !== 0 || index.backlog > 0) continue;
    note(`The index on ${index.field} of ${index.table} matches no item.${await causeOfNoMatch(db, index)}`);
  }
}

async function causeOfNoMatch(db: Database, index: IndexStatus): Promise<string> {
  const { table, fields, type, leftOut } = index;
  const field = fields?.[0] ?? index.field;
  if (leftOut > 0 && !fields)
    return ` In ${counted(leftOut, "item")} the field is not a ${type}: see --type, and import's --number.`;
  // The index is as it was asked for, so a sample that cannot be read must not fail the command.
  const items = await db
    .table(table)
    .scan({ limit: SAMPLE_ITEMS })
    .toArray()
    .catch(() => []);
  const spellings = items.flatMap((item) => ("value" in item ? pathsLike(item.value, field.split(".")) : []));
  const other = spellings.find((path) => path !== field);
  return other === undefined ? "" : ` Items have ${JSON.stringify(other)}, and case matters.`;
}

/** The dotted paths in a value that have these names, in any case. */
function pathsLike(value: unknown, [name = "", ...rest]: readonly string[]): string[] {
  if (Array.isArray(value)) return value.flatMap((element) => pathsLike(element, [name, ...rest]));
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return [];
  return Object.entries(value)
    .filter(([own]) => own.toLowerCase() === name.toLowerCase())
    .flatMap(([own, member]) => (rest.length === 0 ? own : pathsLike(member, rest).map((path) => `${own}.${path}`)));
}

async function drop(db: Database, field: string, flags: ItemFlags & ConfirmFlags): Promise<void> {
  const what = `the index on ${field} of table "${flags.table}"`;
  const table = db.table(flags.table);
  await table.describeIndex(field);
  await confirm(flags, `This destroys ${what}. The items stay, and a find that needs it stops working.`);
  await table.dropIndex(field);
  if (flags.json) printJson({ dropped: field });
  else print(`Dropped ${what}.`);
}
