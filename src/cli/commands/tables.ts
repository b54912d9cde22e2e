import { type Command, Option } from "commander";
import { invalid } from "../../base/errors.js";
import { formatSize } from "../../base/units.js";
import type { Database } from "../../client/database.js";
import type { TableInfo } from "../../client/descriptions.js";
import { dropTableCall } from "../../protocol/tables.js";
import { MAX_SHARDS } from "../../ring/change-options.js";
import { tableNamed } from "../../ring/cluster-map.js";
import { checkDroppable } from "../../ring/map-edits.js";
import { stagedTables } from "../../ring/staging.js";
import type { TableRequest } from "../../ring/table-request.js";
import { type ConfirmFlags, confirm } from "../confirmation.js";
import { connected, withCluster } from "../connection.js";
import { type ClusterFlags, clusterCommand, replicaCount, wholeNumber, withoutClusterFlags, YES } from "../flags.js";
import { counted, note, print, printJson, printTable } from "../terminal.js";

type TableFlags = ClusterFlags & TableRequest;

export function addTableCommands(program: Command): void {
  const table = program.commandsGroup("Tables:").command("table").description("create, list, show, alter, drop");
  const withSettings = (command: Command): Command =>
    command
      .option("--replicas <count>", "copies of each item (3 in a new table)", replicaCount)
      .option("--r <count>", "replicas that a read waits for (a majority in a new table)", replicaCount)
      .option("--w <count>", "replicas that a write waits for (a majority in a new table)", replicaCount)
      .option("--sloppy", "stay available in any partition, at the price of stale reads")
      .option("--changes <duration>", "keep a log of every change for this long, such as 24h (strong tables)")
      .option("--change-shards <count>", "shards in that log (4 in a new log)", wholeNumber(1, MAX_SHARDS))
      .option("--protected", "refuse to drop it, or to replace it in a restore")
      .option("--split-size <size>", "the size above which a range splits (256MiB in a new table)");

  withSettings(clusterCommand(table, "create <name>", "create a table, unless it exists with the options given"))
    .option("--strong", "linearizable, with conditional writes and increment")
    .option("--ordered", "partition by key range, so that scan is sorted")
    .addOption(new Option("--sort <type>", "give each key many items, by a sort key").choices(["string", "number"]))
    .option("--spread <count>", "hash one key's items into this many buckets", wholeNumber(1, 64))
    .addOption(new Option("--partitioning <strategy>", "(default: dynamic)").choices(["dynamic", "fixed", "per-peer"]))
    .option("--ranges <count>", "in all if fixed, for each peer if per-peer, at least if dynamic", wholeNumber(1, 4096))
    .option("--split-at <keys>", "keys that begin a range, with commas", (keys) => keys.split(","))
    .action(connected(create));
  clusterCommand(table, "list", "list the tables").action(connected(list));
  clusterCommand(table, "show <name>", "show a table's settings").action(connected(describe));
  withSettings(clusterCommand(table, "alter <name>", "change a table's settings"))
    .option("--no-sloppy", "insist on a quorum of replicas again")
    .option("--no-changes", "end its log of changes, and delete what that holds")
    .option("--no-protected", "allow it to be dropped again")
    .action(alter);
  clusterCommand(table, "drop <name>", "destroy a table and all its items").addOption(YES).action(connected(drop));
}

async function create(db: Database, name: string, flags: TableFlags): Promise<void> {
  await db.createTable(name, withoutClusterFlags(flags));
  await describe(db, name, flags);
}

async function describe(db: Database, name: string, flags: ClusterFlags): Promise<void> {
  show(await db.describeTable(name), flags);
}

async function alter(name: string, flags: TableFlags): Promise<void> {
  const request = withoutClusterFlags(flags);
  if (Object.keys(request).length === 0) {
    throw invalid(
      "Say what to change: --replicas, --r, --w, --sloppy, --no-sloppy, --changes, --no-changes, --protected, --no-protected or --split-size",
    );
  }
  show(await withCluster(flags, (db) => db.alterTable(name, request)), flags);
}

async function list(db: Database, flags: ClusterFlags): Promise<void> {
  const tables = await db.listTables();
  const staged = stagedTables(db.origin.map);
  if (staged.length > 0) {
    const names = staged.map(({ name }) => name).join(", ");
    note(`A restore is under way, or was killed. The next one drops its hidden tables, as "table drop" can: ${names}`);
  }
  if (flags.json) return printJson(...tables);
  printTable([
    ["TABLE", "KIND", "KEYS", "REPLICAS", "R", "W", "PARTITIONING", "RANGES"],
    ...tables.map((t) => [t.name, kindOf(t), layoutOf(t), t.replicas, t.r, t.w, t.partitioning, t.ranges]),
  ]);
}

async function drop(db: Database, name: string, flags: ClusterFlags & ConfirmFlags): Promise<void> {
  const table = tableNamed(await db.latestMap(), name);
  const { id, options } = table;
  checkDroppable(table);
  const replicas = counted(options.replicas, "replica");
  await confirm(flags, `This destroys table "${name}" and every item in it, on all ${replicas}.`);
  // By its id, since another table may have taken the name while the question waited.
  await db.origin.ask(dropTableCall, { name, id });
  if (flags.json) printJson({ dropped: name });
  else print(`Dropped table "${name}".`);
}

function kindOf({ strong, sloppy, dynamodb }: TableInfo): string {
  if (strong) return dynamodb ? "strong, DynamoDB" : "strong";
  return sloppy ? "sloppy quorum" : "quorum";
}

function layoutOf({ ordered, sort, spread }: TableInfo): string {
  const parts = [ordered ? "ordered" : "hashed", sort && `${sort} sort key`, spread > 1 && `spread ${spread}`];
  return parts.filter(Boolean).join(", ");
}

function show(table: TableInfo, { json }: ClusterFlags): void {
  const { name, replicas, r, w, partitioning, ranges, splitSize, splitAt } = table;
  const rows = [
    ["Table", name],
    ["Kind", kindOf(table)],
    ["Keys", layoutOf(table)],
    ["Replicas", `${replicas} (r ${r}, w ${w})`],
    ["Partitioning", `${partitioning}, ${counted(ranges, "range")}`],
  ];
  if (splitSize !== undefined) rows.push(["Split size", formatSize(splitSize)]);
  if (splitAt) rows.push(["Split at", splitAt.map((key) => JSON.stringify(key)).join(", ")]);
  if (table.changes)
    rows.push(["Changes", `kept for ${table.changes}, in ${counted(table.changeShards ?? 0, "shard")}`]);
  if (table.protected) rows.push(["Protected", "yes"]);
  if (json) printJson(table);
  else printTable(rows);
}
