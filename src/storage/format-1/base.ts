import { Buffer } from "node:buffer";
import { type ChildProcess, fork } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { Reader } from "../../base/bytes.js";
import { RingletError } from "../../base/errors.js";
import { packageFile } from "../../base/package-files.js";
import type { Span } from "../../ring/position.js";
import { END_OF_SPACE } from "../entry.js";
import { addDigests, type Totals } from "../range-digest.js";
import type { Outline, Piece } from "./base-process.js";
import { damaged } from "./damaged.js";
import { type Entry, entriesIn } from "./entries.js";
import type { Checkpoint } from "./journals.js";

const PROGRAM = "dist/storage/format-1/base-process.js";
const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"];
const SEGMENT_PREFIX = "s";

/**
 * Format 1's flushed items. LMDB meets a damaged page with an abort or SIGBUS, and a process of its own turns that into
 * a message. It also keeps the library, and the whole file that it maps, out of the peer.
 */
export class Base {
  outline: Outline = { items: 0, bytes: 0, meta: [] };
  readonly path: string;
  private child: ChildProcess | undefined = undefined;
  private ended: RingletError | undefined = undefined;
  private settle: (outcome: Piece | RingletError) => void = () => {};

  constructor(private readonly folder: string) {
    this.path = join(folder, "data.mdb");
  }

  async open(): Promise<void> {
    // A peer that was killed in its first start has none. If one was lost, the journals show it.
    if (!statSync(this.path, { throwIfNoEntry: false })?.size) return;
    const stdio = ["ignore", "ignore", "ignore", "ipc"] as const;
    this.child = fork(packageFile(PROGRAM), [this.folder], {
      execArgv: [],
      serialization: "advanced",
      stdio: [...stdio],
    });
    const end = (error: RingletError): void => {
      this.ended ??= error;
      this.settle(this.ended);
    };
    this.child.on("message", (piece: Piece) => this.settle(piece));
    this.child.on("error", (error) => end(this.unread(error.message)));
    this.child.on("exit", (code, signal) => {
      const how = signal ?? `exit code ${code}`;
      const isCrash = signal ? !STOP_SIGNALS.includes(signal) : code !== 1;
      end(isCrash ? damaged(this.path, `is damaged (LMDB ended with ${how})`) : this.unread(how));
    });
    const piece = await this.next();
    if ("outline" in piece) this.outline = piece.outline;
  }

  /** Absent before the first flush. */
  get checkpoint(): Checkpoint | undefined {
    const value = this.outline.meta.find(([key]) => key === "checkpoint")?.[1];
    if (value === undefined) return undefined;
    const reader = new Reader(Buffer.from(value, "latin1"));
    return { file: reader.whole(), isPartlyFlushed: reader.remaining > 0 };
  }

  /** What format 1 recorded of its items. The spans have gaps where it had not counted. */
  get recorded(): (Span & Totals)[] {
    const segments = this.outline.meta.filter(([key]) => key.startsWith(SEGMENT_PREFIX));
    const spans: (Span & Totals)[] = [];
    for (const [at, [key, value]] of segments.entries()) {
      if (value === "") continue;
      const sums = new Reader(Buffer.from(value, "latin1"));
      const adjoining = spans.at(-1)?.end === key.slice(1) ? spans.pop() : undefined;
      spans.push({
        start: adjoining?.start ?? key.slice(1),
        end: segments[at + 1]?.[0].slice(1) ?? END_OF_SPACE,
        fingerprint: addDigests(adjoining?.fingerprint ?? 0, sums.f64()),
        count: (adjoining?.count ?? 0) + sums.f64(),
        bytes: (adjoining?.bytes ?? 0) + sums.f64(),
      });
    }
    return spans;
  }

  async *batches(): AsyncGenerator<Entry[]> {
    if (!this.child) return;
    for (let piece = await this.next(); "batch" in piece; ) {
      // The other process reads on meanwhile.
      const following = this.next();
      following.catch(() => {});
      yield entriesIn(piece.batch);
      piece = await following;
    }
  }

  /** Windows cannot remove the files until the process has ended. */
  async close(): Promise<void> {
    const { child } = this;
    if (child?.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
    await new Promise((resolve) => child.once("exit", resolve).kill("SIGKILL"));
  }

  private async next(): Promise<Piece> {
    const outcome = await new Promise<Piece | RingletError>((resolve) => {
      this.settle = resolve;
      if (this.ended) resolve(this.ended);
      // If it cannot be sent, the process has ended, and the way that it ended says more.
      else this.child?.send("next", () => {});
    });
    if (outcome instanceof RingletError) throw outcome;
    if (!("failed" in outcome)) return outcome;
    if (outcome.failed === "read") throw damaged(this.path, `cannot be read (${outcome.message})`);
    throw new RingletError(
      "unavailable",
      `Migrating ${this.path} needs the optional package lmdb, which does not load (${outcome.message.split("\n")[0]}): ` +
        "install Ringlet again with its optional dependencies, or migrate the directory on another machine",
    );
  }

  private unread(why: string): RingletError {
    return new RingletError("unavailable", `The process that reads ${this.path} ended early (${why}): start again`);
  }
}
