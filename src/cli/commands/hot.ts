import type { Command } from "commander";
import type { Database } from "../../client/database.js";
import type { HotReport, HotSpot } from "../../protocol/hot-report.js";
import { connected, withCluster } from "../connection.js";
import { type ClusterFlags, clusterCommand, TABLE } from "../flags.js";
import { shellWord, suggestion } from "../invocation.js";
import type { ItemFlags } from "../items.js";
import { byAddress, keyText, note, print, printJson, printTable, shortId } from "../terminal.js";

export function addHotCommands(program: Command): void {
  program.commandsGroup("Look inside:");
  clusterCommand(program, "hot", "show where requests pile up, and the remedy").action(hot);
  program.commandsGroup("Operate:");
  clusterCommand(program, "split <key>", "begin a new range at a key, and move it to another peer")
    .addOption(TABLE)
    .option("--sort <sort>", "split inside the key's items, at this sort key")
    .action(connected(split));
}

async function hot(flags: ClusterFlags): Promise<void> {
  const report = await withCluster(flags, (db) => db.hot());
  if (flags.json) return printJson(report);
  const { rate, seconds, complete, peers, ranges, spots } = report;
  if (!complete) note('Some peers did not answer, and their requests are missing: see "ringlet status".');
  if (rate === 0) return print("There have been no requests lately.");
  print(`${perSecond(rate)} requests a second over the last ${Math.round(seconds)}s`, "");
  printTable([
    ["PEER", "ADDRESS", "REQUESTS/S", "FAIR", ""],
    ...byAddress(peers).map((peer) => [
      ...[shortId(peer.id), peer.address, perSecond(peer.rate), perSecond(peer.fairRate)],
      peer.overloaded ? "overloaded" : "",
    ]),
  ]);
  print("");
  printTable([
    ["TABLE", "RANGE FROM", "REQUESTS/S", "REPLICAS", "BUSIEST KEYS"],
    ...ranges.map((range) => [
      ...[range.table, edgeText(range.from), perSecond(range.rate), range.replicas.join(" ")],
      range.keys.map((busy) => `${JSON.stringify(busy.key)} ${perSecond(busy.rate)}`).join(", "),
    ]),
  ]);
  if (spots.length === 0) print("", "No hot spots.");
  for (const spot of spots) print("", headline(spot), `  ${spot.advice}`, ...byHand(spot, flags));
}

function headline({ kind, table, key, sort, rate }: HotSpot): string {
  const named = key === undefined ? "" : keyText({ key, sort: kind === "tenant" ? undefined : sort });
  const name = named && ` ${kind === "range" ? "around " : ""}${named}`;
  return `Hot ${kind}${name} in ${table}: ${perSecond(rate)} requests a second`;
}

function byHand({ remedy, table, key, sort }: HotSpot, { peer }: ClusterFlags): string[] {
  if (remedy !== "split" || key === undefined) return [];
  const at = sort === undefined ? "" : ` --sort=${shellWord(String(sort))}`;
  // After "--", a key that begins with a dash is not taken for an option.
  return [`  By hand: ${suggestion(`split --table ${table}${at}`, peer)} -- ${shellWord(key)}`];
}

async function split(db: Database, key: string, flags: ItemFlags): Promise<void> {
  const range = await db.split(await db.table(flags.table).parseKey(key, flags.sort), flags.table);
  if (flags.json) return printJson(range);
  const peers = (range.movingTo ?? range.replicas).map(({ address }) => address).join(" ");
  const place = `${range.movingTo ? "moving to" : "on"} ${peers}`;
  print(`A range of ${range.table} begins at ${JSON.stringify(range.key)}. It is ${place}.`);
}

function edgeText({ hash, key, sort }: HotReport["ranges"][number]["from"]): string {
  return key === undefined ? hash.toString(16).padStart(8, "0") : keyText({ key, sort });
}

function perSecond(rate: number): string {
  return rate.toLocaleString("en-US", { maximumFractionDigits: rate < 10 ? 1 : 0 });
}
