// Backups taken while transactions run. Each must hold every transaction whole or not at all.
import { type Clock, sleep } from "../../base/clock.js";
import { isTransient, toRingletError } from "../../base/errors.js";
import type { Random } from "../../base/random.js";
import type { Database } from "../../client/database.js";
import { backUp } from "../transfer/backup.js";
import { describePlace } from "./history.js";
import type { TransactionWorkload } from "./transactions/workload.js";

/** Each cut has moves and repairs begin their step again, so many would keep the cluster from healing. */
const AMONG_FAULTS = 4;

interface Taken {
  readonly values: ReadonlyMap<string, unknown>;
  readonly start: number;
  /** When its cut had been taken. */
  readonly end: number;
}

export class Backups {
  private readonly taken: Taken[] = [];
  private readonly running: Promise<void>[] = [];
  private failure: unknown;
  private isStopped = false;

  constructor(
    private readonly db: Database,
    private readonly workload: TransactionWorkload,
  ) {}

  /** One at some moment in each equal part of the run. A fault may make it fail. */
  start(clock: Clock, random: Random, durationMs: number): void {
    const note = (error: unknown): void => {
      if (!isTransient(toRingletError(error))) this.failure ??= error;
    };
    for (let at = 0; at < AMONG_FAULTS; at++) {
      void sleep(clock, ((at + random()) * durationMs) / AMONG_FAULTS).then(() => {
        if (!this.isStopped) this.running.push(this.take().catch(note));
      });
    }
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await Promise.all(this.running);
  }

  /** Takes a last one, which must succeed, and has the workload judge them all. Gives how many there were. */
  async finish(): Promise<number> {
    if (this.failure !== undefined) throw this.failure;
    await this.take();
    for (const { values, start, end } of this.taken) this.workload.addBackup(values, { start, end });
    return this.taken.length;
  }

  private async take(): Promise<void> {
    const { time } = this.workload;
    const start = time.now();
    let end: number | undefined;
    let text = "";
    const write = async (piece: string): Promise<void> => {
      end ??= time.now();
      text += piece;
    };
    const { asOf } = await backUp(this.db, write, () => {});
    if (asOf && end !== undefined) this.taken.push({ values: valuesIn(text), start, end });
  }
}

function valuesIn(backup: string): Map<string, unknown> {
  const values = new Map<string, unknown>();
  let table = "";
  for (const text of backup.trimEnd().split("\n").slice(1, -1)) {
    const line = JSON.parse(text) as { table: string; key?: string; sort?: string | number; value?: unknown };
    if (line.key === undefined) table = line.table;
    else values.set(describePlace({ table, key: line.key, sort: line.sort }), line.value);
  }
  return values;
}
