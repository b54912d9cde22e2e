import { invalid } from "../base/errors.js";
import { unlessStopped } from "../base/stopping.js";
import { type BackedUp, backUp } from "../tools/transfer/backup.js";
import { withCluster } from "./connection.js";
import type { ClusterFlags } from "./flags.js";
import { interruptibly } from "./interruption.js";
import { type Output, openOutput } from "./output.js";
import { withProgress } from "./progress.js";
import { counted, note, print } from "./terminal.js";

interface BackupFlags extends ClusterFlags {
  readonly overwrite?: true;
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
  tell(flags.json ? JSON.stringify(done) : `Backed up ${what} to ${where}. SHA-256 ${done.sha256}`);
  for (const address of done.silentStandIns)
    note(`${address} did not answer. Sloppy writes that only it holds are not in the backup.`);
}

function write(output: Output, flags: ClusterFlags): Promise<BackedUp> {
  return withProgress((show) =>
    withCluster(flags, (db) =>
      backUp(db, output.write, (items) => output.takes.stderr || show(counted(items, "item"))),
    ),
  );
}
