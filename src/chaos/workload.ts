import { type Clock, sleep } from "../base/clock.js";
import { isTransient, toRingletError } from "../base/errors.js";
import { type Random, randomBelow } from "../base/random.js";
import type { Database } from "../client/database.js";
import type { Table } from "../client/table.js";
import type { TableRequest } from "../ring/table-request.js";
import type { Action, Model, Operation, Place } from "./history.js";
import { byKey } from "./judge.js";

/** Each is also the name of the table that the workload uses. */
export const TABLE_KINDS = ["quorum", "sloppy", "strong"] as const;
export type TableKind = (typeof TABLE_KINDS)[number];

export interface WorkloadOptions {
  /** Times the history, so its `elapsed` must run true for all callers. */
  readonly clock: Clock;
  readonly random: Random;
  readonly tables: readonly TableKind[];
  /** A caller's mean rest between operations. */
  readonly pauseMs: number;
}

interface Target extends Place {
  readonly model: Model;
}

interface Caller {
  readonly id: number;
  readonly db: Database;
  readonly final?: boolean;
}

/** Few enough that operations collide. */
const REGISTERS = 6;
const STRONG_KEYS = 3;
const COUNTERS = 2;
/** Each read of a set records all of it, so a full one is left for a new one. */
const ELEMENTS_PER_SET = 24;
const TTLS_MS = [100, 3_600_000];
/** Keeps apart two events that the clock gives one time, as the simulator's often does. */
const TICK_MS = 1e-4;
const READ_BACK_ATTEMPTS = 5;

const union = (sets: string[][]): string[] => [...new Set(sets.flat())].sort();

/** Concurrent callers on a handful of keys, and the history of what they saw. */
export class Workload {
  /** In the order in which the operations ended. */
  readonly history: Operation[] = [];
  private readonly origin: number;
  private lastTime = 0;
  private written = 0;
  private readonly added = new Map<string, number>();
  /** The latest version that any caller saw of each strong key. */
  private readonly seen = new Map<string, { value: string; version: string }>();
  private readonly callers: Promise<void>[] = [];
  private stopped = false;

  constructor(private readonly options: WorkloadOptions) {
    this.origin = options.clock.elapsed();
  }

  /** The history's time. Every reading is later than the last. */
  now(): number {
    this.lastTime = Math.max(this.options.clock.elapsed() - this.origin, this.lastTime + TICK_MS);
    return this.lastTime;
  }

  /** Starts one more caller, which runs until `stop`. Callers may share a connection. */
  addCaller(db: Database, tables: readonly TableKind[] = this.options.tables): void {
    this.callers.push(this.call({ id: this.callers.length + 1, db }, tables));
  }

  /** Resolves once every operation has ended. */
  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.all(this.callers);
  }

  /** Every key that was used. */
  keys(): Target[] {
    return byKey(this.history).map((operations) => {
      const { table, key, model } = operations[0] as Operation;
      return { table, key, model };
    });
  }

  /** Reads every key a last time, once the callers have stopped and the cluster is healthy. Rejects if it cannot. */
  async readBack(db: Database): Promise<void> {
    for (const target of this.keys()) {
      for (let attempt = 1; ; attempt++) {
        const failure = await this.get({ id: 0, db, final: true }, target);
        if (!failure || !isTransient(toRingletError(failure))) break;
        if (attempt === READ_BACK_ATTEMPTS) throw failure;
      }
    }
  }

  private async call(caller: Caller, tables: readonly TableKind[]): Promise<void> {
    const { clock, random, pauseMs } = this.options;
    while (!this.stopped) {
      const table = tables[randomBelow(random, tables.length)];
      if (table === "sloppy") await this.useSet(caller, table, "sloppy-set");
      else if (table === "strong") await (random() < 0.7 ? this.useStrongKey(caller) : this.useCounter(caller));
      else await (random() < 0.8 ? this.useRegister(caller) : this.useSet(caller, "quorum", "set"));
      await sleep(clock, 2 * pauseMs * random());
    }
  }

  /** One delete in doubt excuses every later absence, so a third of the keys are never deleted, and a third expire. */
  private useRegister(caller: Caller): Promise<unknown> {
    const { random } = this.options;
    const index = randomBelow(random, REGISTERS);
    const use = ["kept", "deleted", "expiring"][index % 3];
    const target: Target = { table: "quorum", key: `${use}-${index}`, model: "register" };
    if (random() < 0.55) return this.get(caller, target);
    if (use === "deleted" && random() < 0.4) {
      return this.record(caller, target, { type: "delete" }, async (table) => void (await table.delete(target.key)));
    }
    const value = this.uniqueText();
    const ttlMs = use === "expiring" ? TTLS_MS[randomBelow(random, TTLS_MS.length + 1)] : undefined;
    return this.record(caller, target, { type: "put", value, ttlMs }, async (table) => {
      await table.put(target.key, value, ttlMs ? { ttl: `${ttlMs}ms` } : {});
    });
  }

  private useSet(caller: Caller, table: TableKind, model: Model): Promise<unknown> {
    const added = this.added.get(table) ?? 0;
    const target = { table, key: `cart-${Math.floor(added / ELEMENTS_PER_SET)}`, model };
    if (this.options.random() < 0.5) return this.get(caller, target);
    this.added.set(table, added + 1);
    const element = this.uniqueText();
    return this.record(caller, target, { type: "add", element }, async (carts) => {
      await carts.update<string[]>(target.key, (cart) => union([cart ?? [], [element]]), { merge: union });
    });
  }

  private useStrongKey(caller: Caller): Promise<unknown> {
    const { random } = this.options;
    const key = `name-${randomBelow(random, STRONG_KEYS)}`;
    const target: Target = { table: "strong", key, model: "linearizable" };
    if (random() < 0.4) return this.get(caller, target);
    const seen = random() < 0.6 ? this.seen.get(key) : undefined;
    const condition = seen ? { ifVersion: seen.version } : {};
    const expectation = seen && { expect: seen.value };
    if (random() < 0.2) {
      const action: Action = { type: "delete", ...expectation };
      return this.record(caller, target, action, async (table) => void (await table.delete(key, condition)));
    }
    const value = this.uniqueText();
    const ifAbsent = !seen && random() < 0.5;
    const action: Action = { type: "put", value, ...(ifAbsent ? { expect: null } : expectation) };
    return this.record(caller, target, action, async (table) => {
      const { version } = await table.put(key, value, ifAbsent ? { ifAbsent } : condition);
      this.seen.set(key, { value, version });
    });
  }

  private useCounter(caller: Caller): Promise<unknown> {
    const { random } = this.options;
    const key = `counter-${randomBelow(random, COUNTERS)}`;
    const target: Target = { table: "strong", key, model: "linearizable" };
    if (random() < 0.3) return this.get(caller, target);
    return this.record(caller, target, { type: "increment", by: 1 }, (table) => table.increment(key, 1));
  }

  private get(caller: Caller, target: Target): Promise<unknown> {
    const { key, model } = target;
    return this.record(caller, target, { type: "get" }, async (table) => {
      if (model === "set" || model === "sloppy-set") return (await table.get(key, { merge: union }))?.value ?? null;
      const item = await table.get<string | number>(key);
      if (model === "linearizable" && typeof item?.value === "string") {
        this.seen.set(key, { value: item.value, version: item.version });
      }
      return item?.value ?? null;
    });
  }

  /** Resolves with the error, if there was one. */
  private async record(
    { id, db, final }: Caller,
    target: Target,
    action: Action,
    run: (table: Table) => Promise<unknown>,
  ): Promise<unknown> {
    const begun = { ...target, caller: id, action, start: this.now(), ...(final && { final }) };
    try {
      const result = (await run(db.table(target.table))) as Operation["result"];
      this.history.push({ ...begun, end: this.now(), outcome: "ok", result });
      return undefined;
    } catch (error) {
      const { code, message } = toRingletError(error);
      // An error with no code is a bug, and must not pass for a write in doubt.
      const outcome = toRingletError(error) === error ? code : "invalid";
      this.history.push({ ...begun, end: this.now(), outcome, message });
      return error;
    }
  }

  private uniqueText(): string {
    return `v${++this.written}`;
  }
}

/** `quorums` weakens or strengthens the quorum table, which is still judged by the default promise. */
export async function createWorkloadTables(
  db: Database,
  tables: readonly TableKind[],
  quorums: Pick<TableRequest, "r" | "w"> = {},
): Promise<void> {
  const requests = { quorum: quorums, sloppy: { sloppy: true }, strong: { strong: true } };
  for (const table of tables) await db.createTable(table, requests[table]);
}
