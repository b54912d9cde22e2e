import { type Clock, sleep } from "../base/clock.js";
import { isTransient, toRingletError } from "../base/errors.js";
import { type Random, randomBelow } from "../base/random.js";
import type { Database } from "../client/database.js";
import type { ListedItem } from "../client/items.js";
import type { Listing } from "../client/listing/listing.js";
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
  /** The fraction of operations that are scans and finds. A scan also mends every key that it passes. */
  readonly listingShare: number;
}

interface Target extends Place {
  readonly model: Model;
}

type ListingKind = NonNullable<Operation["listing"]>;

interface Caller {
  readonly id: number;
  readonly db: Database;
  readonly final?: boolean;
  readonly listing?: ListingKind;
}

/** Few enough that operations collide. */
const REGISTERS = targets("quorum", "register", "kept-0 deleted-1 expiring-2 kept-3 deleted-4 expiring-5");
const STRONG_KEYS = targets("strong", "linearizable", "name-0 name-1 name-2");
const COUNTERS = targets("strong", "linearizable", "counter-0 counter-1");
const LISTINGS: Record<TableKind, readonly ListingKind[]> = {
  quorum: ["scan", "local find", "global find"],
  sloppy: ["scan"],
  strong: ["scan", "local find"],
};
/** Each read of a set records all of it, so a full one is left for a new one. */
const ELEMENTS_PER_SET = 24;
const TTLS_MS = [100, 3_600_000];
/** Keeps apart two events that the clock gives one time, as the simulator's often does. */
const TICK_MS = 1e-4;
const READ_BACK_ATTEMPTS = 5;

const DELIVERY_POLL_MS = 100;
const DELIVERY_POLLS = 300;

/** What registers and strong keys hold. Every one has the same terms, so a find must list all that exist. */
const INDEXED = { shelf: "top", aisle: "first" };
export const WORKLOAD_INDEXES = [
  { table: "quorum", field: "shelf" },
  { table: "quorum", field: "aisle", global: "hashed" },
  { table: "strong", field: "shelf" },
] as const;
const documentOf = (text: string): object => ({ text, ...INDEXED });
const resultOf = (value: unknown): Operation["result"] =>
  (value as { text?: string } | undefined)?.text ?? (value as Operation["result"]) ?? null;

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
    const caller = { id: 0, db, final: true };
    const reads = this.keys().map((target) => () => this.get(caller, target));
    if (this.options.listingShare > 0 && this.options.tables.includes("quorum")) {
      await this.untilDelivered(db.table("quorum"));
      reads.push(() => this.list(caller, "quorum", "global find"));
    }
    for (const read of reads) {
      for (let attempt = 1; ; attempt++) {
        const failure = await read();
        if (!failure || !isTransient(toRingletError(failure))) break;
        if (attempt === READ_BACK_ATTEMPTS) throw failure;
      }
    }
  }

  private async untilDelivered(table: Table): Promise<void> {
    for (let polls = 0; (await table.describeIndex("aisle")).backlog > 0; polls++) {
      if (polls === DELIVERY_POLLS) throw new Error("The global index did not catch up");
      await sleep(this.options.clock, DELIVERY_POLL_MS);
    }
  }

  private async call(caller: Caller, tables: readonly TableKind[]): Promise<void> {
    const { clock, random, pauseMs, listingShare } = this.options;
    while (!this.stopped) {
      const table = tables[randomBelow(random, tables.length)] as TableKind;
      if (listingShare > 0 && random() < listingShare) {
        await this.list(caller, table, LISTINGS[table][randomBelow(random, LISTINGS[table].length)] as ListingKind);
      } else if (table === "sloppy") await this.useSet(caller, table);
      else if (table === "strong") await (random() < 0.7 ? this.useStrongKey(caller) : this.useCounter(caller));
      else await (random() < 0.8 ? this.useRegister(caller) : this.useSet(caller, table));
      await sleep(clock, 2 * pauseMs * random());
    }
  }

  /** One delete in doubt excuses every later absence, so a third of the keys are never deleted, and a third expire. */
  private useRegister(caller: Caller): Promise<unknown> {
    const { random } = this.options;
    const target = REGISTERS[randomBelow(random, REGISTERS.length)] as Target;
    const [use] = target.key.split("-");
    if (random() < 0.55) return this.get(caller, target);
    if (use === "deleted" && random() < 0.4) {
      return this.record(caller, target, { type: "delete" }, async (table) => void (await table.delete(target.key)));
    }
    const value = this.uniqueText();
    const ttlMs = use === "expiring" ? TTLS_MS[randomBelow(random, TTLS_MS.length + 1)] : undefined;
    return this.record(caller, target, { type: "put", value, ttlMs }, async (table) => {
      await table.put(target.key, documentOf(value), ttlMs ? { ttl: `${ttlMs}ms` } : {});
    });
  }

  private currentSet(table: TableKind): Target {
    const key = `cart-${Math.floor((this.added.get(table) ?? 0) / ELEMENTS_PER_SET)}`;
    return { table, key, model: table === "sloppy" ? "sloppy-set" : "set" };
  }

  private useSet(caller: Caller, table: TableKind): Promise<unknown> {
    const target = this.currentSet(table);
    if (this.options.random() < 0.5) return this.get(caller, target);
    this.added.set(table, (this.added.get(table) ?? 0) + 1);
    const element = this.uniqueText();
    return this.record(caller, target, { type: "add", element }, async (carts) => {
      await carts.update<string[]>(target.key, (cart) => union([cart ?? [], [element]]), { merge: union });
    });
  }

  private useStrongKey(caller: Caller): Promise<unknown> {
    const { random } = this.options;
    const target = STRONG_KEYS[randomBelow(random, STRONG_KEYS.length)] as Target;
    const { key } = target;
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
      const { version } = await table.put(key, documentOf(value), ifAbsent ? { ifAbsent } : condition);
      this.seen.set(key, { value, version });
    });
  }

  private useCounter(caller: Caller): Promise<unknown> {
    const { random } = this.options;
    const target = COUNTERS[randomBelow(random, COUNTERS.length)] as Target;
    if (random() < 0.3) return this.get(caller, target);
    return this.record(caller, target, { type: "increment", by: 1 }, (table) => table.increment(target.key, 1));
  }

  private get(caller: Caller, target: Target): Promise<unknown> {
    const { key, model } = target;
    return this.record(caller, target, { type: "get" }, async (table) => {
      if (model === "set" || model === "sloppy-set") return (await table.get(key, { merge: union }))?.value ?? null;
      const item = await table.get(key);
      const value = resultOf(item?.value);
      if (item && model === "linearizable" && typeof value === "string") {
        this.seen.set(key, { value, version: item.version });
      }
      return value;
    });
  }

  /** Records a read of each key that the listing covers, whether it was listed or not. */
  private async list(caller: Caller, name: TableKind, listing: ListingKind): Promise<unknown> {
    const table = caller.db.table(name);
    const documents = { quorum: REGISTERS, sloppy: [], strong: STRONG_KEYS }[name];
    const others = name === "strong" ? COUNTERS : [this.currentSet(name)];
    const { shelf, aisle } = INDEXED;
    const open = (): Listing<ListedItem<unknown>> =>
      listing === "scan" ? table.scan() : table.find(listing === "local find" ? { shelf } : { aisle });
    let listed: Promise<ListedItem<unknown>[]> | undefined;
    const read = async ({ key, model }: Target): Promise<unknown> => {
      listed ??= open().toArray();
      const [item, again] = (await listed).filter((candidate) => candidate.key === key);
      if (again) throw new Error(`A ${listing} listed the key twice`);
      if (item?.values)
        return model === "set" || model === "sloppy-set" ? union(item.values as string[][]) : item.values;
      return resultOf(item?.value);
    };
    // Each read's start is taken before any is run, since all rest on the one listing.
    const reads = [...documents, ...(listing === "scan" ? others : [])].map((target) =>
      this.record({ ...caller, listing }, target, { type: "get" }, () => Promise.resolve(target).then(read)),
    );
    return (await Promise.all(reads)).find(Boolean);
  }

  /** Resolves with the error, if there was one. */
  private async record(
    { id, db, final, listing }: Caller,
    target: Target,
    action: Action,
    run: (table: Table) => Promise<unknown>,
  ): Promise<unknown> {
    const begun = {
      ...target,
      caller: id,
      action,
      start: this.now(),
      ...(final && { final }),
      ...(listing && { listing }),
    };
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
  const indexes = WORKLOAD_INDEXES.filter(({ table }) => tables.includes(table));
  await Promise.all(indexes.map(({ table, field, ...request }) => db.table(table).createIndex(field, request)));
}

function targets(table: TableKind, model: Model, keys: string): Target[] {
  return keys.split(" ").map((key) => ({ table, key, model }));
}
