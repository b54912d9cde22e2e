import type { Command } from "commander";
import { clusterCommand, notEmpty, replicaCount, tableOption, wholeNumber } from "../flags.js";
import { type ListFlags, list } from "../listings.js";

export function addListingCommands(program: Command): void {
  program.commandsGroup("List and search:");
  const listCommand = (usage: string, description: string): Command =>
    clusterCommand(program, usage, description)
      .addOption(tableOption())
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
