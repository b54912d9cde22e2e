import { existsSync } from "node:fs";
import { RingletError } from "../base/errors.js";
import { backUp } from "../transfer/backup.js";
import { planRestore, restore } from "../transfer/restore.js";
import { type ConfirmFlags, confirm } from "./confirmation.js";
import { withCluster } from "./connection.js";
import { openToRead } from "./files.js";
import type { ClusterFlags } from "./flags.js";
import { bar, withProgress } from "./progress.js";
import { counted, note, print, printJson } from "./terminal.js";

export async function backUpTo(path: string, flags: ClusterFlags & { readonly overwrite?: true }): Promise<void> {
  if (existsSync(path) && !flags.overwrite)
    throw new RingletError("invalid", `${path} exists: add --overwrite to replace it`);
  const done = await withProgress((show) =>
    withCluster(flags, (db) => backUp(db, path, (items) => show(counted(items, "item")))),
  );
  if (flags.json) printJson(done);
  else
    print(
      `Backed up ${counted(done.items, "item")} of ${counted(done.tables, "table")} to ${path}. SHA-256 ${done.sha256}`,
    );
  for (const address of done.silentStandIns)
    note(`${address} did not answer. Sloppy writes that only it holds are not in the backup.`);
}

export async function restoreFrom(
  path: string,
  flags: ClusterFlags & ConfirmFlags & { readonly overwrite?: true },
): Promise<void> {
  // One handle for both passes, so that the file which was checked is the one that is loaded.
  const file = await openToRead(path);
  const read = (): AsyncIterable<Uint8Array> => file.createReadStream({ start: 0, autoClose: false });
  await withCluster(flags, async (db) => {
    const plan = await planRestore(db, read());
    const names = plan.inTheWay.join(", ");
    if (names && !flags.overwrite) {
      throw new RingletError(
        "invalid",
        `These tables have items or other options: ${names}. Add --overwrite to replace them`,
      );
    }
    if (names) await confirm(flags, `This destroys all that is now in these tables: ${names}.`);
    await withProgress((show) =>
      restore(db, read(), plan, (items) => show(`${bar(items, plan.items)}  ${counted(items, "item")}`)),
    );
    if (flags.json) printJson({ tables: plan.definitions.length, items: plan.items });
    else print(`Restored ${counted(plan.items, "item")} of ${counted(plan.definitions.length, "table")}.`);
  }).finally(() => file.close());
}
