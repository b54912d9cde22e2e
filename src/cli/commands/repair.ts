import type { Command } from "commander";
import { RingletError } from "../../base/errors.js";
import type { RepairProgress } from "../../client/repair.js";
import { withCluster } from "../connection.js";
import { type ClusterFlags, clusterCommand } from "../flags.js";
import { amount } from "../move-displays.js";
import { bar, withProgress } from "../progress.js";
import { counted, print, printJson } from "../terminal.js";

export function addRepairCommand(program: Command): void {
  clusterCommand(program.commandsGroup("Operate:"), "repair", "compare and mend all replicas now")
    .option("--table <name>", "only this table")
    .action(repair);
}

async function repair(flags: ClusterFlags & { table?: string }): Promise<void> {
  const result = await withProgress((show) => {
    const onProgress = ({ compared, comparisons, bytes, items }: RepairProgress): void =>
      show(`${bar(compared, comparisons)}  ${compared} of ${comparisons} compared, sent ${amount(bytes, items)}`);
    return withCluster(flags, (db) => db.repair({ table: flags.table, onProgress }));
  });
  const { compared, bytes, items, problems } = result;
  if (flags.json) printJson(result);
  else print(`Made ${counted(compared, "comparison")} between replicas, and sent ${amount(bytes, items)}.`);
  if (problems.length > 0) throw new RingletError("unavailable", `The repair is incomplete. ${problems.join(". ")}`);
}
