import { type ChildProcess, fork, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { packageFile } from "../../base/package-files.js";

/** Always the built file, so that children run on plain Node whatever loaded this one. */
const built = (name: string): string => packageFile(`dist/tools/testing/${name}.js`);

/** A temporary folder and the processes that use it. Neither outlives this process, however it ends. */
export class Scratch {
  readonly dir = mkdtempSync(join(tmpdir(), "ringlet-"));
  private readonly children = new Set<ChildProcess>();
  // Detached, or Ctrl-C would end it before it had done its work.
  private readonly janitor = spawn(process.execPath, [built("janitor"), this.dir], {
    detached: true,
    windowsHide: true,
    stdio: ["pipe", "ignore", "inherit"],
  });
  private readonly cleaned = once(this.janitor, "exit");
  private closed = false;

  forkPeer(): ChildProcess {
    return this.fork(built("peer-main"), [this.dir]);
  }

  fork(file: string, args: string[], env = process.env): ChildProcess {
    if (this.closed) throw new Error("This cluster was closed");
    const child = fork(file, args, { env, detached: true, execArgv: [], stdio: ["ignore", "ignore", "pipe", "ipc"] });
    this.children.add(child);
    this.tellJanitor();
    child.once("exit", () => {
      this.children.delete(child);
      // Its pid may soon belong to a stranger.
      this.tellJanitor();
    });
    return child;
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([...this.children].map((child) => child.kill("SIGKILL") && once(child, "exit")));
    this.janitor.stdin.end();
    await this.cleaned;
  }

  private tellJanitor(): void {
    const { stdin } = this.janitor;
    if (stdin.writable) stdin.write(`${JSON.stringify([...this.children].flatMap(({ pid }) => pid ?? []))}\n`);
  }
}
