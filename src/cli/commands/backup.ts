import type { Command } from "commander";
import { clusterCommand, yesOption } from "../flags.js";

const actions = (): Promise<typeof import("../backup.js")> => import("../backup.js");

export function addBackupCommands(program: Command): void {
  clusterCommand(program, "backup <file>", "copy every table to a file, while the cluster runs")
    .option("--overwrite", "replace the file if it exists")
    .action(async (file, flags) => (await actions()).backUpTo(file, flags));
  clusterCommand(program, "restore <file>", "check a backup, then load it")
    .option("--overwrite", "replace tables that are not empty")
    .addOption(yesOption())
    .action(async (file, flags) => (await actions()).restoreFrom(file, flags));
}
