import { sleep } from "../../../base/clock.js";
import type { Database } from "../../../client/database.js";
import type { TableRequest } from "../../../ring/table-request.js";
import type { Violation } from "../history.js";
import { judge } from "../judge.js";
import { Recorder } from "../recorder.js";
import { checkTransfers } from "../transactions/balances.js";
import { Calls } from "../transactions/calls.js";
import { checkSerializable } from "../transactions/serializable.js";
import { ACCOUNTS, OPENING_BALANCE } from "../transactions/tables.js";
import type { Rest } from "../volleys.js";
import { DynamoItemCalls, SORT_KEYS } from "./item-calls.js";
import { Sdk, type SdkOptions } from "./sdk.js";
import { createDynamoTable } from "./table.js";
import { Transfers } from "./transfers.js";

export interface DynamoWorkloadOptions extends SdkOptions {
  /** A caller's mean rest between calls. */
  readonly pauseMs: number;
  /** Takes the place of those rests. */
  readonly rest?: Rest;
}

const CALLERS = 3;
const TRANSFER_SHARE = 0.15;
const AUDIT_SHARE = 0.05;
const READ_BACK_ATTEMPTS = 5;

/** Callers of the DynamoDB API, on a table of their own, and the judgement of what they saw. */
export class DynamoWorkload {
  readonly sdk: Sdk;
  private readonly recorder: Recorder;
  private readonly transactions: Calls;
  private readonly callers: Promise<void>[] = [];
  private readonly items: DynamoItemCalls;
  private readonly transfers: Transfers;
  private isStopped = false;

  constructor(
    clients: readonly Database[],
    private readonly options: DynamoWorkloadOptions,
  ) {
    this.sdk = new Sdk(clients, options);
    this.recorder = new Recorder(options.clock);
    this.transactions = new Calls(this.recorder);
    this.items = new DynamoItemCalls(this.recorder, this.sdk, options.random);
    this.transfers = new Transfers(this.transactions, this.sdk, options.random);
  }

  get outcomes(): string[] {
    return [...this.recorder.history, ...this.transactions.history].map(({ outcome }) => outcome);
  }

  /** Makes the table, and starts the callers, which run until `stop`. */
  async start(db: Database, layout: TableRequest): Promise<void> {
    await createDynamoTable(db, layout);
    // An attempt that was given up could open the accounts again after the first transfers.
    const patient = new Sdk([db], { ...this.options, repeats: false });
    await new Transfers(this.transactions, patient, this.options.random).open();
    for (let id = 1; id <= CALLERS; id++) this.callers.push(this.call({ id, db }));
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await Promise.all(this.callers);
    await this.sdk.settle();
  }

  /** Rejects if the calls showed nothing, or if the last reads fail. */
  async finish(db: Database, note: (text: string) => void): Promise<void> {
    const { outcomes, sdk } = this;
    const succeeded = outcomes.filter((outcome) => outcome === "ok").length;
    note(
      `checking ${outcomes.length} DynamoDB calls, of which ${succeeded} succeeded, and their ${sdk.retries} retries`,
    );
    if (succeeded === 0) throw new Error("No call of the DynamoDB API succeeded, so nothing was shown about it");
    await this.readBack(db);
  }

  /** Reads everything a last time, since a lost write shows only to a later read. Rejects if it cannot. */
  async readBack(db: Database): Promise<void> {
    const { random } = this.options;
    const [caller, sdk] = [{ id: 0, db, final: true }, new Sdk([db], this.options)];
    const [items, transfers] = [
      new DynamoItemCalls(this.recorder, sdk, random),
      new Transfers(this.transactions, sdk, random),
    ];
    const insist = async (fails: () => Promise<unknown>): Promise<void> => {
      for (let attempt = 1; await fails(); attempt++) {
        if (attempt === READ_BACK_ATTEMPTS) throw new Error("A last read through the DynamoDB API kept failing");
      }
    };
    for (const key of this.items.partitions)
      for (const sort of SORT_KEYS) await insist(() => items.get(caller, key, sort));
    for (let list = 0; list <= this.transfers.list; list++) {
      await insist(async () => (await transfers.audit(caller, list)).outcome !== "ok");
    }
  }

  judge(): Violation[] {
    const { history, views, violations } = this.transactions;
    return [
      ...judge(this.recorder.history),
      ...checkSerializable(history),
      ...checkTransfers(views, ACCOUNTS, ACCOUNTS.length * OPENING_BALANCE),
      ...violations,
    ];
  }

  private async call(caller: { id: number; db: Database }): Promise<void> {
    const { clock, random, pauseMs, rest } = this.options;
    for (; !this.isStopped; await (rest?.() ?? sleep(clock, 2 * pauseMs * random()))) {
      const dice = random();
      if (dice < AUDIT_SHARE) await this.transfers.audit(caller);
      else await (dice < AUDIT_SHARE + TRANSFER_SHARE ? this.transfers.transfer(caller) : this.items.any(caller));
    }
  }
}
