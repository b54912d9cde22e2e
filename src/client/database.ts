import { invalid } from "../base/errors.js";
import type { Verification } from "../protocol/damage.js";
import type { HotReport } from "../protocol/hot-report.js";
import { hotCall, splitCall } from "../protocol/operator.js";
import { type Status, statusCall } from "../protocol/status.js";
import { alterTableCall, createTableCall, dropTableCall } from "../protocol/tables.js";
import { type ClusterMap, DEFAULT_TABLE, type Table as TableEntry, tableNamed } from "../ring/cluster-map.js";
import { type Key, positionIn, startOfKey } from "../ring/keys.js";
import { isStaged } from "../ring/staging.js";
import { parseTableRequest, type TableRequest } from "../ring/table-request.js";
import { runCall } from "./calls.js";
import {
  describeRing,
  describeTable,
  type Location,
  locate,
  type RangeInfo,
  type TableInfo,
  userTablesOf,
} from "./descriptions.js";
import { type FormatOptions, formatOf } from "./format.js";
import { copyKey } from "./keys.js";
import { acquireLock, type LockOptions } from "./lock/acquire.js";
import type { Lock } from "./lock/lock.js";
import { Operator } from "./operator.js";
import { CALL_OPTIONS, type CallOptions, NO_OPTIONS, splitOptions } from "./options.js";
import { forceRepair, type RepairOptions, type RepairProgress } from "./repair.js";
import type { Schema } from "./schema.js";
import { fetchTable } from "./session/find-table.js";
import type { Session } from "./session/session.js";
import { Table } from "./table.js";
import { callTransaction, Transaction, type TransactionOptions } from "./transaction/transaction.js";
import type { Timed } from "./typing.js";
import { type VerifyOptions, verifyCluster } from "./verify.js";

export interface CreateTableOptions extends TableRequest, FormatOptions, CallOptions {}

type WithSchema<Input, Output> = FormatOptions & { readonly schema: Schema<Input, Output> };
type WithSort = Required<Pick<TableRequest, "sort">>;

/** A connection to a cluster. Its own `get`, `put` and the rest use the table `default`. */
export class Database extends Table {
  /** Changes who is in the cluster, and steers the moves. */
  readonly cluster: Operator;

  constructor(session: Session) {
    super(session, DEFAULT_TABLE);
    this.cluster = new Operator(session);
  }

  /** A handle on a table. It asks no peer, so a table that does not exist fails at its first use. */
  table<Input, Output, Sorted extends boolean = boolean>(
    name: string,
    options: WithSchema<Input, Output>,
  ): Table<Output, Sorted, Input>;
  table<T = unknown, Sorted extends boolean = boolean>(name: string, options?: FormatOptions): Table<T, Sorted>;
  // Last, so that `names.map(db.table, db)` is checked against this one. That passes an index too, which is no mistake.
  table<T = unknown>(name: string): Table<T>;
  table(name: string, options: FormatOptions | number = NO_OPTIONS): Table {
    return new Table(this.session, name, formatOf(typeof options === "number" ? NO_OPTIONS : options));
  }

  /** A table that exists need only have the options given, so an application can call this at every start. */
  createTable<Input, Output, D extends string = string>(
    name: string,
    options: Timed<CreateTableOptions, D> & WithSchema<Input, Output> & WithSort,
  ): Promise<Table<Output, true, Input>>;
  createTable<Input, Output, D extends string = string>(
    name: string,
    options: Timed<CreateTableOptions, D> & WithSchema<Input, Output>,
  ): Promise<Table<Output, boolean, Input>>;
  createTable<T = unknown, D extends string = string>(
    name: string,
    options: Timed<CreateTableOptions, D> & WithSort,
  ): Promise<Table<T, true>>;
  createTable<T = unknown, D extends string = string>(
    name: string,
    options?: Timed<CreateTableOptions, D>,
  ): Promise<Table<T>>;
  createTable(name: string, options: CreateTableOptions = NO_OPTIONS): Promise<Table> {
    const [call, others] = splitOptions(options, ["signal", "timeout"]);
    return this.administer("createTable", name, call, async (session) => {
      const [format, request] = splitOptions(others, ["schema", "codec"]);
      const table = this.table(name, format);
      // Backups would leave such a table out, and the next restore would drop it.
      if (isStaged({ name })) throw invalid(`The name ${name} is reserved for restores: choose another`);
      await session.change(createTableCall, { name, options: parseTableRequest(request) });
      return table;
    });
  }

  alterTable<D extends string = string>(
    name: string,
    options: Timed<TableRequest & CallOptions, D>,
  ): Promise<TableInfo> {
    const [call, request] = splitOptions<TableRequest & CallOptions, keyof CallOptions>(options, ["signal", "timeout"]);
    return this.administer("alterTable", name, call, async (session) => {
      await session.change(alterTableCall, { name, options: parseTableRequest(request) });
      return describeTable(tableNamed(session.map, name));
    });
  }

  /** Destroys the table and every item in it. */
  dropTable<D extends string = string>(name: string, options?: Timed<CallOptions, D>): Promise<void> {
    return this.withTable("dropTable", name, options, ({ id }, session) => session.change(dropTableCall, { name, id }));
  }

  listTables<D extends string = string>(options?: Timed<CallOptions, D>): Promise<TableInfo[]> {
    return this.administer("listTables", undefined, options, async (session) =>
      userTablesOf(await session.latestMap()).map(describeTable),
    );
  }

  /** @internal */
  async userTables(): Promise<ClusterMap["tables"]> {
    return userTablesOf(await this.latestMap());
  }

  /** @internal */
  latestMap(): Promise<ClusterMap> {
    return this.session.accept(() => this.session.latestMap());
  }

  describeTable<D extends string = string>(name: string, options?: Timed<CallOptions, D>): Promise<TableInfo> {
    return this.withTable("describeTable", name, options, describeTable);
  }

  /**
   * Makes all of the function's writes to strong tables, or none, as if at one moment with its reads. The function runs
   * again if what it read has changed, so it should have no other effects.
   */
  transaction<Result, D extends string = string>(
    work: (tx: Transaction) => Result | Promise<Result>,
    options: Timed<TransactionOptions, D> = NO_OPTIONS,
  ): Promise<Result> {
    if (typeof work !== "function") return Promise.reject(invalid("transaction takes a function, which is given tx"));
    return callTransaction(this.session, options, (run) => work(new Transaction(run)));
  }

  /** Waits until no other client holds the lock of this name, and holds it until it is released or lost. */
  lock<D extends string = string>(name: string, options: Timed<LockOptions, D> = NO_OPTIONS): Promise<Lock> {
    return acquireLock(this.session, name, options);
  }

  /** The cluster as one peer sees it. */
  status<D extends string = string>(options?: Timed<CallOptions, D>): Promise<Status> {
    return this.administer("status", undefined, options, (session) => session.view(statusCall));
  }

  /** Runs a round of anti-entropy on every peer now. The cluster does so by itself too. */
  repair<D extends string = string>(options: Timed<RepairOptions, D> = NO_OPTIONS): Promise<RepairProgress> {
    const trace = { operation: "repair", table: options?.table };
    return runCall(this.session, trace, options, ["table", "onProgress", ...CALL_OPTIONS], forceRepair);
  }

  /** Has every peer read and check all its files now. Damage is a result, not an error, and is mended unasked. */
  verify<D extends string = string>(options: Timed<VerifyOptions, D> = NO_OPTIONS): Promise<Verification> {
    return runCall(this.session, { operation: "verify" }, options, ["onProgress", ...CALL_OPTIONS], verifyCluster);
  }

  ring<D extends string = string>(
    table: string = DEFAULT_TABLE,
    options?: Timed<CallOptions, D>,
  ): Promise<RangeInfo[]> {
    return this.withTable("ring", table, options, () => describeRing(this.session.topology, table));
  }

  where<D extends string = string>(
    key: Key,
    table: string = DEFAULT_TABLE,
    options?: Timed<CallOptions, D>,
  ): Promise<Location> {
    const own = copyKey(key);
    return this.withTable("where", table, options, () => locate(this.session.topology, table, own));
  }

  /** Where the last 20 seconds' requests went, with any hot range, tenant or item and its remedy. */
  hot<D extends string = string>(options?: Timed<CallOptions, D>): Promise<HotReport> {
    return this.administer("hot", undefined, options, (session) => session.view(hotCall));
  }

  /** Begins a new range at this key, or inside its items. In `auto` mode that range then moves to another peer. */
  split<D extends string = string>(
    key: Key,
    table: string = DEFAULT_TABLE,
    options?: Timed<CallOptions, D>,
  ): Promise<Location> {
    const own = copyKey(key);
    return this.withTable("split", table, options, async (layout, session) => {
      await session.change(splitCall, typeof own === "string" ? startOfKey(layout, own) : positionIn(layout, own));
      return locate(session.topology, table, own);
    });
  }

  /** Waits for the calls already made, and refuses new ones. */
  close(): Promise<void> {
    return this.session.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private administer<Result>(
    operation: string,
    table: string | undefined,
    options: CallOptions | undefined,
    work: (session: Session) => Promise<Result>,
  ): Promise<Result> {
    return runCall(this.session, { operation, table }, options ?? NO_OPTIONS, CALL_OPTIONS, work);
  }

  private withTable<Result>(
    operation: string,
    name: string,
    options: CallOptions | undefined,
    use: (table: TableEntry, session: Session) => Result | Promise<Result>,
  ): Promise<Result> {
    return this.administer(operation, name, options, async (session) => use(await fetchTable(session, name), session));
  }
}
