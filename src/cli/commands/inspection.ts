import { type Command, Option } from "commander";
import { formatSize, parseDuration } from "../../base/units.js";
import type { PeerInfo, RangeInfo } from "../../client/descriptions.js";
import type { Status } from "../../peer/status-schema.js";
import { withCluster } from "../connection.js";
import { type ClusterFlags, clusterCommand, tableOption } from "../flags.js";
import type { ItemFlags } from "../items.js";
import { byAddress, counted, percent, print, printJson, printTable, shortId } from "../terminal.js";

interface StatusFlags extends ClusterFlags {
  readonly wait?: "healthy" | "settled";
  readonly timeout: string;
}

export function addInspectionCommands(program: Command): void {
  program.commandsGroup("Look inside:");
  clusterCommand(program, "status", "show the peers, and anything that is wrong")
    .addOption(new Option("--wait <state>", "first wait for this").choices(["healthy", "settled"]))
    .option("--timeout <duration>", "how long to wait", "5m")
    .action(status);
  clusterCommand(program, "ring", "show a table's ranges and their replicas").addOption(tableOption()).action(ring);
  clusterCommand(program, "where <key>", "show which peers hold a key").addOption(tableOption()).action(where);
}

async function status(flags: StatusFlags): Promise<void> {
  const timeoutMs = parseDuration(flags.timeout, "--timeout");
  const seen = flags.wait
    ? await (await import("../waiting.js")).waitUntil(flags.wait, timeoutMs, flags)
    : await withCluster(flags, (db) => db.status());
  if (flags.json) printJson(seen);
  else showStatus(seen);
}

function showStatus({ cluster, epoch, healthy, problems, self, members }: Status): void {
  const health = healthy ? "healthy" : "not healthy";
  print(
    `Cluster ${cluster} is ${health}: ${counted(members.length, "peer")}, epoch ${epoch}, seen from ${self.address}`,
    "",
  );
  printTable([
    ["PEER", "ADDRESS", "LIVENESS", "STATE", "ZONE", "WEIGHT", "SHARE", "ITEMS", "SIZE"],
    ...byAddress(members).map(({ id, address, liveness, state, zone, weight, share, items, bytes }) => [
      ...[shortId(id), address, liveness, state, zone || "-", weight, percent(share)],
      items?.toLocaleString("en-US") ?? "-",
      bytes === undefined ? "-" : formatSize(bytes),
    ]),
  ]);
  if (problems.length > 0) print("", ...problems.map((problem) => `! ${problem}`));
}

async function ring(flags: ItemFlags): Promise<void> {
  const ranges = await withCluster(flags, (db) => db.ring(flags.table));
  if (flags.json) return printJson(...ranges);
  const row = (range: RangeInfo): (string | number)[] => {
    const { from, to, generation, replicas, movingTo } = range;
    const move = movingTo ? ` -> ${addresses(movingTo)}` : "";
    return [hex(from), hex(to), percent((to - from) / 2 ** 32), generation, addresses(replicas) + move];
  };
  printTable([["FROM", "TO", "SHARE", "GENERATION", "REPLICAS"], ...ranges.map(row)]);
}

async function where(key: string, flags: ItemFlags): Promise<void> {
  const location = await withCluster(flags, (db) => db.where(key, flags.table));
  if (flags.json) return printJson(location);
  const { table, hash, from, to, replicas, movingTo = [] } = location;
  print(`${JSON.stringify(key)} hashes to ${hex(hash)}, in range [${hex(from)}, ${hex(to)}) of table "${table}"`, "");
  const newcomers = movingTo.filter(({ id }) => !replicas.some((replica) => replica.id === id));
  printTable([
    ["PEER", "ADDRESS", "ROLE"],
    ...replicas.map(({ id, address }) => [shortId(id), address, "replica"]),
    ...newcomers.map(({ id, address }) => [shortId(id), address, "copying"]),
  ]);
}

function hex(hash: number): string {
  return hash.toString(16).padStart(8, "0");
}

function addresses(peers: readonly PeerInfo[]): string {
  return peers.map(({ address }) => address).join(" ");
}
