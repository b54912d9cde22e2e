import { createReadStream } from "node:fs";
import { finished } from "node:stream/promises";
import type { Table } from "../../dist/client/index.js";
import { randomBelow } from "../../src/base/random.js";
import { closedLoop, type Request } from "../../src/tools/bench/closed-loop.js";
import { describeFailures, type Measurement } from "../../src/tools/bench/measurement.js";
import { checkText, type KeptCluster, keyOf, MERGING_TWINS, SMALL_BYTES, textOf } from "../kept-cluster.js";
import { MIB } from "../local-cluster.js";
import { figure, reportFault } from "../markdown.js";

export const CALLERS = 256;
const SAMPLE_MS = 100;

export interface Plan {
  readonly small: Subject;
  readonly large: Subject;
  readonly baseline: { readonly small: Subject; readonly large: Subject } | undefined;
  readonly runs: number;
  /** Every other duration is a part of this, so that a short trial is short throughout. */
  readonly sustainedMs: number;
}

export interface Run extends Measurement {
  /** How long the peers stayed busy afterwards. */
  readonly restMs: number;
  /** The most own memory that any peer had. */
  readonly peakBytes: number;
}

/** Checked requests for uniformly chosen items of one table. */
export class Items {
  constructor(
    readonly table: Pick<Table, "get" | "put">,
    readonly count: number,
    readonly bytes: number,
  ) {}

  anyKey(): string {
    return keyOf(randomBelow(Math.random, this.count));
  }

  readonly put: Request = () => {
    const key = this.anyKey();
    return this.table.put(key, textOf(key, this.bytes));
  };

  readonly get: Request = () => {
    const key = this.anyKey();
    return this.table.get(key, MERGING_TWINS).then((item) => checkText(key, this.bytes, item?.value));
  };
}

/** A cluster under measurement. */
export class Subject {
  readonly items: Items;
  /** Of the sustained puts, for the count of what they go on to have written. */
  sustained:
    | { readonly puts: number; readonly writtenBefore: readonly number[]; readonly peakBytes: number }
    | undefined;

  constructor(readonly kept: KeptCluster) {
    this.items = new Items(kept.cluster.db, kept.items, SMALL_BYTES);
  }

  memoryBytes(): number {
    return Math.max(...this.kept.cluster.peers.map((peer) => peer.memoryBytes()));
  }

  writtenBytes(): number[] {
    return this.kept.cluster.peers.map((peer) => peer.writtenBytes());
  }

  /** A kept cluster's files may have left it, and random reads take minutes to bring them back. */
  async fillPageCache(): Promise<void> {
    for (const path of this.kept.cluster.peers.flatMap((peer) => peer.files())) {
      await finished(createReadStream(path, { highWaterMark: MIB }).resume()).catch((error: NodeJS.ErrnoException) => {
        // A compaction may have removed it.
        if (error.code !== "ENOENT") throw error;
      });
    }
  }

  async run(what: string, request: Request, durationMs: number, callers = CALLERS): Promise<Run> {
    let peakBytes = this.memoryBytes();
    const sampling = setInterval(() => {
      peakBytes = Math.max(peakBytes, this.memoryBytes());
    }, SAMPLE_MS);
    const measured = await closedLoop(request, { callers, durationMs });
    const restMs = await this.kept.cluster.rest();
    clearInterval(sampling);
    const label = `${what} in ${this.kept.cluster.dir}`;
    console.error(`${label}: ${figure(measured.perSecond)} a second`);
    for (const failure of describeFailures(measured)) reportFault(`${label}: ${failure}`);
    return { ...measured, restMs, peakBytes };
  }
}
