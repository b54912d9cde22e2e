import { invalid } from "../base/errors.js";
import { unlessStopped } from "../base/stopping.js";
import { type BackedUp, backUp } from "../tools/transfer/backup.js";
import { contentsOf, inTheWay, type RestoreOptions, restore } from "../tools/transfer/restore.js";
import { checkSelection } from "../tools/transfer/selection.js";
import type { Bytes } from "../tools/transfer/text.js";
import { type ConfirmFlags, confirm } from "./confirmation.js";
import { withCluster } from "./connection.js";
import { openToRead } from "./files.js";
import type { ClusterFlags } from "./flags.js";
import { interruptibly } from "./interruption.js";
import { type Output, openOutput } from "./output.js";
import { bar, Progress, withProgress } from "./progress.js";
import { counted, note, print, printJson } from "./terminal.js";

interface BackupFlags extends ClusterFlags, ConfirmFlags {
  readonly overwrite?: true;
  readonly snapshot?: boolean;
}

interface RestoreFlags extends BackupFlags {
  readonly table?: readonly string[];
  readonly as?: string;
}

export async function backUpTo(path: string, flags: BackupFlags): Promise<void> {
  const { output, done } = await interruptibly(async (signal) => {
    // Before connecting, so that the reader of a named pipe sees its end even when the cluster is down.
    const output = await openOutput(path, flags.overwrite ?? false, signal);
    try {
      if (output.takes.stdout && process.stdout.isTTY)
        throw invalid("A backup is not for a terminal: name a file, or pipe it to a program");
      const done = await unlessStopped(write(output, flags), signal);
      await output.finish();
      return { output, done };
    } finally {
      await output.close();
    }
  });
  if (output.takes.stderr) return;
  const what = `${counted(done.items, "item")} of ${counted(done.tables, "table")}`;
  const where = path === "-" ? "standard output" : path;
  const tell = output.takes.stdout ? note : print;
  const when = done.asOf ? `, as of ${done.asOf.toISOString()}` : "";
  tell(flags.json ? JSON.stringify(done) : `Backed up ${what} to ${where}${when}. SHA-256 ${done.sha256}`);
  const why = flags.snapshot === false ? "" : " A snapshot needs feature level 2: upgrade every peer.";
  if (!done.asOf) note(`This backup is not a snapshot: of the writes made meanwhile, it may hold any.${why}`);
  for (const address of done.silentStandIns)
    note(`${address} did not answer. Sloppy writes that only it holds are not in the backup.`);
}

function write(output: Output, flags: BackupFlags): Promise<BackedUp> {
  return withProgress((show) =>
    withCluster(flags, (db) =>
      backUp(db, output.write, (items) => output.takes.stderr || show(counted(items, "item")), flags),
    ),
  );
}

export async function restoreFrom(path: string, flags: RestoreFlags): Promise<void> {
  const selection = { tables: flags.table, as: flags.as };
  checkSelection(selection);
  const file = path === "-" ? undefined : await openToRead(path);
  const isFile = (await file?.stat())?.isFile();
  const read = (): Bytes => file?.createReadStream(isFile ? { start: 0, autoClose: false } : {}) ?? process.stdin;
  const display = new Progress();
  const approve = approver(flags, display);
  const { definitions, items } = await withCluster(flags, async (db) => {
    // A file can be read twice, so its damage is found, and the user is asked, before the long part begins.
    const expected = isFile ? await contentsOf(read(), selection) : undefined;
    if (expected) await approve(await inTheWay(db, await db.latestMap(), expected.definitions));
    const onProgress = (done: number): void =>
      display.show([`${expected ? `${bar(done, expected.items)}  ` : ""}${counted(done, "item")}`]);
    return interruptibly((signal) =>
      restore(db, read(), { ...selection, approve, onProgress, signal }).finally(() => display.clear()),
    );
  }).finally(() => file?.close());
  const what = flags.as === undefined ? counted(definitions.length, "table") : `${flags.table?.[0]} as ${flags.as}`;
  if (flags.json) printJson({ tables: definitions.length, items });
  else print(`Restored ${counted(items, "item")} of ${what}.`);
}

/** Asks about each table once. */
function approver(flags: BackupFlags, display: Progress): RestoreOptions["approve"] {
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
