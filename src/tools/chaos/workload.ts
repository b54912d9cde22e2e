import { type Clock, sleep } from "../../base/clock.js";
import { isTransient, RingletError, toRingletError } from "../../base/errors.js";
import { type Random, randomBelow } from "../../base/random.js";
import type { Database } from "../../client/database.js";
import type { Table } from "../../client/table.js";
import type { Operation } from "./history.js";
import { ItemCalls } from "./item-calls.js";
import { byKey } from "./judge.js";
import { ListingCalls } from "./listing-calls.js";
import { Lockers } from "./lockers.js";
import { type Caller, Recorder, type Subject } from "./recorder.js";
import { indexesOf, type TableKind, WORKLOAD_TABLES } from "./tables.js";
import { Targets } from "./targets.js";
import type { Rest } from "./volleys.js";
import { Watchers } from "./watchers.js";

export interface WorkloadOptions {
  /** Times the history, so it must run true for all callers. */
  readonly clock: Clock;
  readonly random: Random;
  readonly tables: readonly TableKind[];
  /** A caller's mean rest between operations. */
  readonly pauseMs: number;
  /** The fraction of operations that are scans and finds. A scan also mends every key that it passes. */
  readonly listingShare: number;
}

/** The fraction of the operations on a table with sort keys that are queries. */
const QUERY_SHARE = 0.15;
/** The fraction of the calls on items whose signal fires, within a caller's rest and mostly at once. */
const CANCEL_SHARE = 0.03;
/** A new watcher starts after about this many of a caller's rests. */
const PAUSES_PER_WATCHER = 4;
const READ_BACK_ATTEMPTS = 5;
const DELIVERY_POLL_MS = 100;
const DELIVERY_POLLS = 300;

/** Concurrent callers on a handful of keys at a time, and the history of what they saw. */
export class Workload extends Recorder {
  readonly watchers: Watchers;
  readonly lockers: Lockers;
  private readonly targets: Targets;
  private readonly items: ItemCalls;
  private readonly listings: ListingCalls;
  private readonly callers: Promise<void>[] = [];
  private stopped = false;

  constructor(private readonly options: WorkloadOptions) {
    super(options.clock);
    this.watchers = new Watchers(this, options);
    this.lockers = new Lockers(this, options);
    this.targets = new Targets(options.random);
    this.items = new ItemCalls(this, options.random);
    this.listings = new ListingCalls(this, this.targets, options.random);
  }

  /** Starts one more caller, which runs until `stop`. Callers may share a connection. */
  addCaller(db: Database, tables: readonly TableKind[] = this.options.tables, rest?: Rest): void {
    this.callers.push(this.call({ id: this.callers.length + 1, db }, tables, rest));
  }

  /** Starts watchers on the keys in use, one after another until `stop`. They run until `watchers.finish`. */
  addWatchers(db: Database): void {
    const { clock, random, tables, pauseMs } = this.options;
    const keepAdding = async (): Promise<void> => {
      while (!this.stopped) {
        const targets = this.targets.current(tables[randomBelow(random, tables.length)] as TableKind);
        this.watchers.add(db, targets[randomBelow(random, targets.length)] as Subject);
        await sleep(clock, 2 * PAUSES_PER_WATCHER * pauseMs * random());
      }
    };
    this.callers.push(keepAdding());
  }

  /** Starts one more contender for a lock, which runs until `stop`. */
  addLocker(db: Database): void {
    const contend = async (): Promise<void> => {
      while (!this.stopped) await this.lockers.takeTurn(db);
    };
    this.callers.push(contend());
  }

  /** Resolves once every operation has ended. */
  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.all(this.callers);
  }

  /** Every item that was used. */
  keys(): Subject[] {
    return byKey(this.history).map((operations) => {
      const { table, key, sort, model } = operations[0] as Operation;
      return { table, key, sort, model };
    });
  }

  /** Reads every key a last time, once the callers have stopped and the cluster is healthy. Rejects if it cannot. */
  async readBack(db: Database): Promise<void> {
    const caller = { id: 0, db, final: true };
    const reads = this.keys().map((target) => () => this.items.get(caller, target));
    if (this.options.listingShare > 0 && this.options.tables.includes("quorum")) {
      for (const { table, field } of indexesOf(caller.db).filter((index) => "global" in index)) {
        await this.untilDelivered(db.table(table), field);
        reads.push(() => this.listings.list(caller, table, { listing: "global find", field }));
      }
    }
    for (const read of reads) {
      for (let attempt = 1; ; attempt++) {
        const failure = await read();
        if (!failure || !isTransient(toRingletError(failure))) break;
        if (attempt === READ_BACK_ATTEMPTS) throw failure;
      }
    }
  }

  private async untilDelivered(table: Table, field: string): Promise<void> {
    for (let polls = 0; (await table.describeIndex(field)).backlog > 0; polls++) {
      if (polls === DELIVERY_POLLS) throw new Error("The global index did not catch up");
      await sleep(this.options.clock, DELIVERY_POLL_MS);
    }
  }

  private impatient(caller: Caller): Caller {
    const { clock, random, pauseMs } = this.options;
    const controller = new AbortController();
    clock.after(pauseMs * random() ** 4, () => controller.abort(new RingletError("unavailable", "It was cancelled")));
    return { ...caller, signal: controller.signal };
  }

  private async call(caller: Caller, tables: readonly TableKind[], rest: Rest | undefined): Promise<void> {
    const { clock, random, pauseMs, listingShare } = this.options;
    while (!this.stopped) {
      const table = tables[randomBelow(random, tables.length)] as TableKind;
      if (random() < listingShare) await this.listings.any(caller, table);
      else if (WORKLOAD_TABLES[table].sort && random() < QUERY_SHARE)
        await this.listings.list(caller, table, { listing: "query" });
      else await this.items.any(random() < CANCEL_SHARE ? this.impatient(caller) : caller, this.targets.draw(table));
      await (rest?.() ?? sleep(clock, 2 * pauseMs * random()));
    }
  }
}
