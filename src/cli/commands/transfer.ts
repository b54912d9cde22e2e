import { type Command, Option } from "commander";
import { clusterCommand, notEmpty, TABLE, YES } from "../flags.js";

const QUOTINGS = ["csv", "none", "backslash"];

export function addTransferCommands(program: Command): void {
  program.commandsGroup("Data in and out:");
  clusterCommand(program, "import <file>", 'load CSV, JSON Lines or a DynamoDB export; "-" is standard input')
    .addOption(TABLE)
    .addOption(new Option("--format <format>", "default: by the file's name").choices(["jsonl", "csv"]))
    .option("--key <column>", 'the column or field with the key (CSV default: "key" or "id")', notEmpty)
    .option("--sort <column>", "the one with the sort key", notEmpty)
    .option(
      "--number <column>",
      "a CSV column to store as numbers; repeat it for more",
      (name, names: string[] = []) => [...names, name],
    )
    .option("--keep-case", "do not lowercase the names of CSV columns")
    .addOption(
      new Option("--quoting <style>", "how cells are written: in quotes, as they are, or with \\ escapes").choices(
        QUOTINGS,
      ),
    )
    .option("--null <text>", "the cell that means no value, such as NA")
    .addOption(new Option("--decimal <mark>", "what begins a number's fraction").choices(["point", "comma"]))
    .option("--row-names <name>", "a name for a first column that has none, as pandas and R write", notEmpty)
    .action(async (file, flags) => (await import("../transfer.js")).importFile(file, flags));
  clusterCommand(program, "export", "write a table's items to standard output")
    .addOption(TABLE)
    .addOption(new Option("--format <format>", "csv is for spreadsheets").choices(["jsonl", "csv"]).default("jsonl"))
    .action(async (flags) => (await import("../transfer.js")).exportTable(flags));
  clusterCommand(program, "backup", 'copy every table while the cluster runs; "-" is standard output')
    .argument("<file>", "a file or a pipe", notEmpty)
    .option("--overwrite", "replace the file if it exists")
    .option("--no-snapshot", "read the live tables one by one, and not as of one moment")
    .action(async (file, flags) => (await import("../backup.js")).backUpTo(file, flags));
  clusterCommand(program, "restore", 'load a backup, all or nothing; "-" is standard input')
    .argument("<file>", "a file or a pipe", notEmpty)
    .option("--table <name>", "only this table; repeat it for more", (name, names: string[] = []) => [...names, name])
    .option("--as <name>", "another name for that one table, which leaves the original alone")
    .option("--overwrite", "replace tables that are not empty")
    .addOption(YES)
    .action(async (file, flags) => (await import("../backup.js")).restoreFrom(file, flags));
}
