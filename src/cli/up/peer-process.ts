import { type ChildProcess, fork } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { RingletError } from "../../base/errors.js";
import type { PeerNews } from "../../server/start-peer.js";
import { shellPath } from "../invocation.js";
import { note } from "../terminal.js";
import type { Seat } from "./cluster-folder.js";

/** After this a peer is killed, which loses nothing that it acknowledged. */
const STOP_GRACE_MS = 5000;

/** One `ringlet start` that `up` runs. It logs to a file beside its directory. */
export class PeerProcess {
  /** Known once it serves. */
  id: string | undefined = undefined;
  /** Why it ended, once it has. */
  end: RingletError | undefined = undefined;
  readonly ended: Promise<RingletError>;
  readonly child: ChildProcess;

  constructor(
    readonly seat: Seat,
    seeds: readonly string[],
  ) {
    const logPath = `${seat.dir}.log`;
    const log = openSync(logPath, "a");
    const flags = [`--dir=${seat.dir}`, `--port=${seat.port}`, "--host=127.0.0.1", `--join=${seeds}`];
    // These describe one peer. Inherited by all, they would give every peer the same place. The authority is another cluster's.
    const { RINGLET_ADVERTISE: _advertise, RINGLET_REPLACE: _replace, RINGLET_TLS_CA: _ca, ...env } = process.env;
    this.child = fork(process.argv[1] as string, ["start", ...flags], { env, stdio: ["ignore", log, log, "ipc"] });
    closeSync(log);

    let failure: RingletError | undefined;
    this.child.on("message", (news: PeerNews) => {
      if (news.type === "serving") this.id = news.id;
      else if (news.type === "progress") note(`${seat.name}: ${news.message}`);
      else failure = new RingletError(news.code, news.message);
    });
    this.child.on("error", (error) => {
      failure = new RingletError("unavailable", error.message);
    });
    this.ended = new Promise((resolve) => {
      this.child.once("close", (code, signal) => {
        const crash = `It exited with code ${code}: see ${shellPath(logPath)}`;
        const how = signal ? `It was killed by ${signal}` : code === 0 ? "It was told to stop" : crash;
        this.end = failure ?? new RingletError("unavailable", how);
        resolve(this.end);
      });
    });
  }

  async stop(): Promise<void> {
    const { child } = this;
    if (child.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
    // Node emits no "close" for a child whose channel the parent has closed.
    const exited = new Promise((resolve) => child.once("exit", resolve));
    // A peer stops cleanly when its channel closes. On Windows, SIGTERM would kill it outright.
    if (child.connected) child.disconnect();
    // A frozen process would not hear.
    if (process.platform !== "win32") child.kill("SIGCONT");
    const timer = setTimeout(() => child.kill("SIGKILL"), STOP_GRACE_MS);
    await exited;
    clearTimeout(timer);
  }
}
