import { type Command, Option } from "commander";
import { connected } from "../connection.js";
import { clusterCommand, integer, notEmpty, replicaCount, SORT, TABLE } from "../flags.js";
import { get, increment, patch, put, remove, touch } from "../items.js";
import { runLocked } from "../lock.js";

const PATCH_EXAMPLE = '{"set": {"a.b": 1}, "remove": ["c"], "add": {"n": -1}, "append": {"tags": ["x"]}}';
const IF = new Option(
  "--if <condition>",
  "strong tables: only if the value meets this, such as 'left>=1' (repeatable)",
).argParser((text, earlier: string[] = []) => [...earlier, text]);
const INITIAL_TTL = new Option("--initial-ttl <duration>", "expire it after this long, if this creates it");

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
      .addOption(versionOption("--if-version", "strong tables: only if it has this version").conflicts("ifAbsent"))
      .addOption(IF);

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
    .addOption(INITIAL_TTL)
    .option("--min <number>", "fail if the result would be below this", integer)
    .option("--max <number>", "fail if the result would be above this", integer)
    .action(increment);

  itemCommand("patch <key> [patch]", "strong tables: change parts of a JSON value, and print the result")
    .option("--merge", "the patch is a JSON merge patch: fields to set, with null for those to remove")
    .option("--upsert", "patch an empty object if the key has no value")
    .addOption(IF)
    .addOption(versionOption("--if-version", "only if it has this version"))
    .option("--ttl <duration>", "expire it after this long (default: it keeps its expiry)")
    .addOption(INITIAL_TTL)
    .addHelpText("after", `\nThe patch, or standard input, is like ${PATCH_EXAMPLE}`)
    .action(patch);

  itemCommand("touch <key>", "strong tables: give a value a new lifetime")
    .requiredOption("--ttl <duration>", "expire it this long from now")
    .addOption(IF)
    .action(touch);

  clusterCommand(program, "lock <name> <program...>", "run a program, given after --, while holding a lock")
    .option("--ttl <duration>", "how long the lock outlives this process if it dies", "30s")
    .option("--timeout <duration>", "give up waiting for the lock after this long")
    .option("--no-wait", "fail if another holds the lock")
    .action(connected(runLocked));
}

function versionOption(flag: string, description: string): Option {
  return new Option(`${flag} <version>`, description).argParser(notEmpty);
}
