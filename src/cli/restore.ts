import { invalid } from "../base/errors.js";
import { latestMap } from "../client/staging.js";
import { contentsOf, inTheWay, type RestoreOptions, restore } from "../tools/transfer/restore.js";
import type { Bytes } from "../tools/transfer/text.js";
import { type ConfirmFlags, confirm } from "./confirmation.js";
import { withCluster } from "./connection.js";
import { openToRead } from "./files.js";
import type { ClusterFlags } from "./flags.js";
import { interruptibly } from "./interruption.js";
import { bar, Progress } from "./progress.js";
import { counted, print, printJson } from "./terminal.js";

interface RestoreFlags extends ClusterFlags, ConfirmFlags {
  readonly overwrite?: true;
}

export async function restoreFrom(path: string, flags: RestoreFlags): Promise<void> {
  const file = path === "-" ? undefined : await openToRead(path);
  const isFile = (await file?.stat())?.isFile();
  const read = (): Bytes => file?.createReadStream(isFile ? { start: 0, autoClose: false } : {}) ?? process.stdin;
  const display = new Progress();
  const approve = approver(flags, display);
  const { definitions, items } = await withCluster(flags, async (db) => {
    // A file can be read twice, so its damage is found, and the user is asked, before the long part begins.
    const expected = isFile ? await contentsOf(read()) : undefined;
    if (expected) await approve(await inTheWay(db, await latestMap(db.origin), expected.definitions));
    const onProgress = (done: number): void =>
      display.show([`${expected ? `${bar(done, expected.items)}  ` : ""}${counted(done, "item")}`]);
    return interruptibly((signal) =>
      restore(db, read(), { approve, onProgress, signal }).finally(() => display.clear()),
    );
  }).finally(() => file?.close());
  if (flags.json) printJson({ tables: definitions.length, items });
  else print(`Restored ${counted(items, "item")} of ${counted(definitions.length, "table")}.`);
}

/** Asks about each table once. */
function approver(flags: RestoreFlags, display: Progress): RestoreOptions["approve"] {
  const approved = new Set<string>();
  return async (tables) => {
    const names = tables.filter((name) => !approved.has(name)).join(", ");
    if (!names) return;
    if (!flags.overwrite) {
      throw invalid(`These tables have items or other options: ${names}. Add --overwrite to replace them`);
    }
    display.clear();
    await confirm(flags, `This destroys all that is now in these tables: ${names}.`);
    for (const name of tables) approved.add(name);
  };
}
