import { type Command, Option } from "commander";
import type { IndexStatus } from "../../peer/status-schema.js";
import type { IndexRequest } from "../../ring/index-edits.js";
import { type ConfirmFlags, confirm } from "../confirmation.js";
import { withCluster } from "../connection.js";
import { type ClusterFlags, clusterCommand, tableOption, yesOption } from "../flags.js";
import { bar, Progress } from "../progress.js";
import { counted, percent, print, printJson, printTable } from "../terminal.js";

interface IndexFlags extends ClusterFlags {
  readonly table: string;
}

interface CreateFlags extends IndexFlags, IndexRequest {
  readonly wait: boolean;
}

export function addIndexCommands(program: Command): void {
  const index = program.commandsGroup("Tables:").command("index").description("create, list, drop");
  const global = new Option("--global [layout]", "partition it by value: only ordered answers ranges");
  clusterCommand(
    index,
    "create <field>",
    "index a field such as maker.name, unless it is indexed with the options given",
  )
    .addOption(tableOption())
    .addOption(new Option("--type <type>", "(default: string)").choices(["string", "number"]))
    .addOption(global.choices(["hashed", "ordered"]).preset("hashed"))
    .option("--no-wait", "return once the build has begun")
    .action(create);
  clusterCommand(index, "list", "list the indexes")
    .option("--table <name>", "only this table's (default: all)")
    .action(list);
  clusterCommand(index, "drop <field>", "destroy an index, and keep the items")
    .addOption(tableOption())
    .addOption(yesOption())
    .action(drop);
}

export function showIndexes(indexes: readonly IndexStatus[]): void {
  printTable([
    ["TABLE", "INDEX", "TYPE", "KIND", "STATE", "LEFT OUT", "LAG"],
    ...indexes.map(({ table, field, type, global, built, progress, leftOut, backlog, lagMs }) => [
      ...[table, field, type, global ? `global, ${global}` : "local"],
      built ? "built" : `building, ${percent(progress)}`,
      leftOut.toLocaleString("en-US"),
      global ? `${lagMs} ms${backlog > 0 ? `, ${counted(backlog, "change")}` : ""}` : "-",
    ]),
  ]);
}

async function create(field: string, flags: CreateFlags): Promise<void> {
  const { type, global, wait, json } = flags;
  const display = new Progress();
  const onProgress = (fraction: number): void => display.show([`Indexing ${field} ${bar(fraction, 1)}`]);
  const indexes = await withCluster(flags, async (db) => {
    const table = db.table(flags.table);
    await table.createIndex(field, { type, global, wait, onProgress }).finally(() => display.clear());
    return (await table.listIndexes()).filter((index) => index.field === field);
  });
  if (json) printJson(...indexes);
  else showIndexes(indexes);
}

async function list(flags: ClusterFlags & { readonly table?: string }): Promise<void> {
  const indexes = await withCluster(flags, async (db) =>
    flags.table === undefined ? (await db.status()).indexes : db.table(flags.table).listIndexes(),
  );
  if (flags.json) printJson(...indexes);
  else showIndexes(indexes);
}

async function drop(field: string, flags: IndexFlags & ConfirmFlags): Promise<void> {
  const what = `the index on ${field} of table "${flags.table}"`;
  await withCluster(flags, async (db) => {
    const table = db.table(flags.table);
    await table.describeIndex(field);
    await confirm(flags, `This destroys ${what}. The items stay, and find by that field stops working.`);
    await table.dropIndex(field);
  });
  if (flags.json) printJson({ dropped: field });
  else print(`Dropped ${what}.`);
}
