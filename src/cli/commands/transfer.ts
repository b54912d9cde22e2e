import { type Command, Option } from "commander";
import { clusterCommand, notEmpty, tableOption, yesOption } from "../flags.js";

const actions = (): Promise<typeof import("../transfer.js")> => import("../transfer.js");

function formatOption(): Option {
  return new Option("--format <format>", "default: by the file's name").choices(["jsonl", "csv"]);
}

export function addTransferCommands(program: Command): void {
  program.commandsGroup("Data in and out:");
  clusterCommand(program, "import <file>", 'load CSV or JSON Lines; "-" is standard input')
    .addOption(tableOption())
    .addOption(formatOption())
    .option("--key <column>", 'the column or field with the key (CSV default: "key" or "id")', notEmpty)
    .option("--sort <column>", "the one with the sort key", notEmpty)
    .option(
      "--number <column>",
      "a CSV column to store as numbers; repeat it for more",
      (name, names: string[] = []) => [...names, name],
    )
    .action(async (file, flags) => (await actions()).importFile(file, flags));
  clusterCommand(program, "export", "write a table's items to standard output")
    .addOption(tableOption())
    .addOption(
      new Option("--format <format>", "only jsonl can be imported unchanged")
        .choices(["jsonl", "csv"])
        .default("jsonl"),
    )
    .action(async (flags) => (await actions()).exportTable(flags));
  clusterCommand(program, "backup <file>", "copy every table to a file, while the cluster runs")
    .option("--overwrite", "replace the file if it exists")
    .action(async (file, flags) => (await actions()).backUpTo(file, flags));
  clusterCommand(program, "restore <file>", "check a backup, then load it")
    .option("--overwrite", "replace tables that are not empty")
    .addOption(yesOption())
    .action(async (file, flags) => (await actions()).restoreFrom(file, flags));
}
