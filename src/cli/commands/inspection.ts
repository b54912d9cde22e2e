import { type Command, Option } from "commander";
import { invalid } from "../../base/errors.js";
import { formatDuration, formatSize, parseDuration } from "../../base/units.js";
import type { Database } from "../../client/database.js";
import type { PeerInfo, RangeInfo } from "../../client/descriptions.js";
import type { Status } from "../../protocol/status.js";
import { holdingBack, levelOf } from "../../ring/features.js";
import { connected, withCluster } from "../connection.js";
import { EXIT_OTHER } from "../failure.js";
import { type ClusterFlags, clusterCommand, SORT, TABLE } from "../flags.js";
import type { ItemFlags } from "../items.js";
import type { ToStop } from "../stoppable.js";
import { byAddress, counted, keyText, percent, print, printJson, printTable, shortId } from "../terminal.js";
import type { Goal } from "../waiting.js";
import { showIndexes } from "./indexes.js";

interface StatusFlags extends ClusterFlags, ToStop {
  readonly wait?: Goal;
  readonly timeout: string;
}

export function addInspectionCommands(program: Command): void {
  program.commandsGroup("Look inside:");
  clusterCommand(program, "status", "show the peers, and anything that is wrong")
    .addOption(new Option("--wait <state>", "first wait for this").choices(["healthy", "settled", "stoppable"]))
    .option("--member <peer>", "the peer that --wait stoppable is about")
    .addOption(new Option("--host <host>", "or the host, with all of its peers").conflicts("member"))
    .option("--timeout <duration>", "how long to wait", "5m")
    .action(status);
  clusterCommand(program, "ring", "show a table's ranges and their replicas").addOption(TABLE).action(ring);
  clusterCommand(program, "where <key>", "show which peers hold a key")
    .addOption(TABLE)
    .addOption(SORT)
    .action(connected(where));
}

async function status(flags: StatusFlags): Promise<void> {
  const timeoutMs = parseDuration(flags.timeout, "--timeout");
  if ((flags.wait === "stoppable") !== ((flags.member ?? flags.host) !== undefined)) {
    throw invalid("--wait stoppable goes with --member or --host: name what is to be stopped");
  }
  const seen = flags.wait
    ? await (await import("../waiting.js")).waitUntil(flags.wait, timeoutMs, flags)
    : await withCluster(flags, (db) => db.status());
  if (flags.json) printJson(seen);
  else showStatus(seen);
  if (seen.available === false) process.exitCode = EXIT_OTHER;
}

function healthOf({ condition, healthy }: Status): string {
  if (condition === "outage") return "has an outage";
  return `is ${condition ?? (healthy ? "healthy" : "not healthy")}`;
}

function showStatus(seen: Status): void {
  const { cluster, epoch, level, problems, underWay, notices, self, members, indexes, changeLogs = [] } = seen;
  const peers = counted(members.length, "peer");
  print(`Cluster ${cluster} ${healthOf(seen)}: ${peers}, epoch ${epoch}, seen from ${self.address}`, "");
  printTable([
    ["PEER", "ADDRESS", "LIVENESS", "STATE", "ZONE", "WEIGHT", "SHARE", "ITEMS", "SIZE", "STOPPABLE"],
    ...byAddress(members).map(({ id, address, liveness, state, zone, weight, share, items, bytes, stoppable }) => [
      ...[shortId(id), address, liveness, state, zone || "-", weight, percent(share)],
      items?.toLocaleString("en-US") ?? "-",
      bytes === undefined ? "-" : formatSize(bytes),
      stoppable === undefined ? "-" : stoppable ? "yes" : "no",
    ]),
  ]);
  const { hosts = [] } = seen;
  if (hosts.length > 1 && hosts.some((host) => host.members.length > 1)) {
    print("");
    const rows = hosts.map((host) => [host.host, host.members.length, host.stoppable ? "yes" : "no"]);
    printTable([["HOST", "PEERS", "STOPPABLE"], ...rows]);
  }
  if (indexes.length > 0) {
    print("");
    showIndexes(indexes);
  }
  if (changeLogs.length > 0) {
    print("");
    printTable([
      ["CHANGES OF", "KEPT FOR", "SHARDS", "SIZE", "DELAY"],
      ...changeLogs.map((log) => [
        log.table,
        log.keeps,
        log.shards,
        formatSize(log.bytes),
        formatDuration(log.delayMs),
      ]),
    ]);
  }
  if (level !== undefined) {
    const highest = Math.max(level, ...members.map(levelOf));
    const behind = highest > level ? holdingBack(byAddress(members), highest) : [];
    const rise = behind.length > 0 ? `. For level ${highest}, upgrade and start ${behind.join(", ")}` : "";
    print("", `Feature level ${level}${rise}`);
  }
  const watchers = members.reduce((total, member) => total + (member.watchers ?? 0), 0);
  if (watchers > 0) print("", counted(watchers, "watcher"));
  if (notices?.length) print("", ...notices);
  if (underWay?.length) print("", ...underWay.map((work) => `Under way: ${work}`));
  if (problems.length > 0) print("", ...problems.map((problem) => `! ${problem}`));
}

async function ring(flags: ItemFlags): Promise<void> {
  const ranges = await withCluster(flags, (db) => db.ring(flags.table));
  if (flags.json) return printJson(...ranges);
  const row = (range: RangeInfo): (string | number)[] => {
    const { from, to, generation, replicas, movingTo } = range;
    const move = movingTo ? ` -> ${addresses(movingTo)}` : "";
    const share = from === undefined || to === undefined ? "-" : percent((to - from) / 2 ** 32);
    return [...boundsOf(range), share, generation, addresses(replicas) + move];
  };
  printTable([["FROM", "TO", "SHARE", "GENERATION", "REPLICAS"], ...ranges.map(row)]);
}

async function where(db: Database, key: string, flags: ItemFlags): Promise<void> {
  const location = await db.where(await db.table(flags.table).parseKey(key, flags.sort), flags.table);
  if (flags.json) return printJson(location);
  const { table, hash, ranges, replicas, movingTo = [] } = location;
  const verb = hash === undefined ? "is" : `hashes to ${hex(hash)},`;
  print(`${JSON.stringify(location.key)} ${verb} in range [${boundsOf(location).join(", ")}) of table "${table}"`);
  if (ranges > 1) print(`That is one of ${ranges} ranges that hold its items: add --sort to find a single item.`);
  print("");
  const newcomers = movingTo.filter(({ id }) => !replicas.some((replica) => replica.id === id));
  printTable([
    ["PEER", "ADDRESS", "ROLE"],
    ...replicas.map(({ id, address }) => [shortId(id), address, "replica"]),
    ...newcomers.map(({ id, address }) => [shortId(id), address, "copying"]),
  ]);
}

function boundsOf({ from, fromKey, to, toKey }: RangeInfo): string[] {
  const bound = (hash: number | undefined, at: RangeInfo["fromKey"]): string =>
    [hash !== undefined && hex(hash), at && keyText(at)].filter(Boolean).join(" ");
  return [bound(from, fromKey) || "start", bound(to, toKey) || "end"];
}

function hex(hash: number): string {
  return hash.toString(16).padStart(8, "0");
}

function addresses(peers: readonly PeerInfo[]): string {
  return peers.map(({ address }) => address).join(" ");
}
