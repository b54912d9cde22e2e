import type { Command } from "commander";
import { clusterCommand, notEmpty, yesOption } from "../flags.js";

export function addBackupCommands(program: Command): void {
  clusterCommand(program, "backup", 'copy every table while the cluster runs; "-" is standard output')
    .argument("<file>", "a file or a pipe", notEmpty)
    .option("--overwrite", "replace the file if it exists")
    .action(async (file, flags) => (await import("../backup.js")).backUpTo(file, flags));
  clusterCommand(program, "restore", 'load a backup, all or nothing; "-" is standard input')
    .argument("<file>", "a file or a pipe", notEmpty)
    .option("--overwrite", "replace tables that are not empty")
    .addOption(yesOption())
    .action(async (file, flags) => (await import("../restore.js")).restoreFrom(file, flags));
}
