import { type Clock, sleep } from "../../../base/clock.js";
import { hasCode, isTransient, toRingletError } from "../../../base/errors.js";
import type { Random } from "../../../base/random.js";
import type { Database } from "../../../client/database.js";
import { describePlace, type Violation } from "../history.js";
import type { Recorder } from "../recorder.js";
import type { Rest } from "../volleys.js";
import { checkTransfers, checkWriteSkew, type View } from "./balances.js";
import { type Call, Calls } from "./calls.js";
import { anomaly } from "./history.js";
import { LedgerCalls } from "./ledger-calls.js";
import { type Journal, ListCalls } from "./list-calls.js";
import { checkSerializable } from "./serializable.js";
import { ACCOUNTS, GROUPS, LEDGER, OPENING_BALANCE, PAIR, PAIR_SUM, PASSING } from "./tables.js";

export interface TransactionWorkloadOptions {
  readonly clock: Clock;
  readonly random: Random;
  /** The clock of the history. */
  readonly time: Pick<Recorder, "now">;
  /** A caller's mean rest between calls. */
  readonly pauseMs: number;
  /** Takes the place of those rests. */
  readonly rest?: Rest;
  /** Whether the peers' clocks are sure to keep an idempotency key for as long as a call is repeated. */
  readonly repeats: boolean;
}

const READ_BACK_ATTEMPTS = 5;
const PAUSES_PER_DROP = 20;

/** Callers of transactions, on tables of their own, and the judgement of what they saw. */
export class TransactionWorkload extends Calls {
  isStopped = false;
  private readonly ledger: LedgerCalls;
  private readonly lists: ListCalls;
  private readonly callers: Promise<unknown>[] = [];

  constructor(private readonly options: TransactionWorkloadOptions) {
    super(options.time);
    this.ledger = new LedgerCalls(this, options.random);
    this.lists = new ListCalls(this, options.random, options.repeats);
  }

  /** Starts a caller, which runs until `stop`. If its client dies, `died` must resolve, as its call never will. */
  addCaller(db: Database, died?: Promise<unknown>): void {
    const { clock, random, pauseMs, rest } = this.options;
    const client = { id: this.callers.length + 1, db };
    const call = async (): Promise<void> => {
      for (; !this.isStopped; await (rest?.() ?? sleep(clock, 2 * pauseMs * random()))) {
        await (random() < 0.5 ? this.ledger : this.lists).any(client);
      }
    };
    this.callers.push(died ? Promise.race([call(), died]) : call());
  }

  /** Keeps making and dropping a table that some transfers also write to. */
  addDropper(db: Database): void {
    const { clock, random, pauseMs } = this.options;
    const churn = async (): Promise<void> => {
      for (let exists = false; !this.isStopped; exists = !exists) {
        const order = exists
          ? db.dropTable(PASSING)
          : db.createTable(PASSING, { strong: true, partitioning: "fixed", ranges: 1 });
        await order.catch((error: unknown) => {
          if (!isTransient(toRingletError(error)) && !hasCode(error, "no-such-table")) throw error;
        });
        await sleep(clock, (exists ? 0.2 : 2) * PAUSES_PER_DROP * pauseMs * random());
      }
    };
    this.callers.push(churn());
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    await Promise.all(this.callers);
  }

  /** Reads everything a last time, since a lost write shows only to a later read. Rejects if it cannot. */
  async readBack(db: Database): Promise<void> {
    const client = { id: 0, db };
    const reads = [ACCOUNTS, GROUPS.flat(), PAIR].map((keys) => (): Promise<Call> => this.ledger.audit(client, keys));
    for (let at = 0; at <= this.lists.generation; at++) reads.push(() => this.lists.readAll(client, at));
    for (const read of reads) {
      for (let attempt = 1; (await read()).outcome !== "ok"; attempt++) {
        if (attempt === READ_BACK_ATTEMPTS) throw new Error("A last read-only transaction kept failing");
      }
    }
  }

  /** Judges a backup of one cut, given its values by `describePlace`. */
  addBackup(values: ReadonlyMap<string, unknown>, span: Pick<View, "start" | "end">): void {
    for (const asked of [ACCOUNTS, GROUPS.flat(), PAIR]) {
      const found = asked.map((key) => [key, values.get(describePlace({ table: LEDGER, key }))] as [string, number]);
      const balances = new Map(found.filter(([, balance]) => balance !== undefined));
      this.views.push({ ...span, table: LEDGER, reader: "backup", balances, asked });
    }
    for (const call of this.history) {
      const appends = call.steps.filter((step) => step.type === "append");
      const missing = appends.filter(
        (step) => !(values.get(describePlace(step)) as Journal | undefined)?.list.includes(step.element),
      );
      const isDue = call.outcome === "ok" && call.end < span.start;
      if (missing[0] && (isDue || missing.length < appends.length)) {
        const what = isDue ? "which ended before it began" : "and has another";
        this.violations.push(anomaly("lost write", missing[0], `A backup lacks an append of T1, ${what}`, call));
      }
    }
  }

  judge(): Violation[] {
    const { views } = this;
    const pairs = views.filter(({ asked, balances }) => asked === PAIR && balances.size === PAIR.length);
    const audits = views.filter(({ asked }) => asked === ACCOUNTS);
    return [
      ...checkSerializable(this.history),
      ...checkTransfers(audits, ACCOUNTS, ACCOUNTS.length * OPENING_BALANCE),
      ...checkTransfers(pairs, PAIR, PAIR_SUM),
      ...checkWriteSkew(views, GROUPS),
      ...this.violations,
    ];
  }
}
