import { type Command, Option } from "commander";
import { clusterCommand, integer, notEmpty, replicaCount, SORT, TABLE } from "../flags.js";
import { get, increment, put, remove } from "../items.js";

export function addItemCommands(program: Command): void {
  program.commandsGroup("Read and write:");
  const itemCommand = (usage: string, description: string): Command =>
    clusterCommand(program, usage, description).addOption(TABLE).addOption(SORT);
  const withQuorums = (command: Command): Command =>
    command
      .option("--r <count>", "replicas that a read waits for", replicaCount)
      .option("--w <count>", "replicas that a write waits for", replicaCount)
      .option("--sloppy", "let other peers stand in for replicas that are out of reach");
  const writeCommand = (usage: string, description: string): Command =>
    withQuorums(itemCommand(usage, description))
      .addOption(versionOption("--after", "replace only what this version saw").conflicts(["ifVersion", "ifAbsent"]))
      .addOption(versionOption("--if-version", "strong tables: only if it has this version").conflicts("ifAbsent"));

  writeCommand("put <key> [value]", "store a value, or standard input")
    .addOption(new Option("--type <kind>", "(default: as it looks)").choices(["json", "text", "binary"]))
    .option("--ttl <duration>", "expire it after this long, such as 30m")
    .option("--if-absent", "strong tables: only if the key has no value")
    .action(put);

  withQuorums(itemCommand("get <key>", "print a value, byte for byte")).action(get);

  writeCommand("delete <key>", "delete a key, whether or not it exists").action(remove);

  itemCommand("increment <key>", "strong tables: add to a number, and print the result")
    .argument("[by]", "a whole number, which may be negative", integer, 1)
    .option("--ttl <duration>", "expire it after this long (default: it keeps its expiry)")
    .action(increment);
}

function versionOption(flag: string, description: string): Option {
  return new Option(`${flag} <version>`, description).argParser(notEmpty);
}
