import type { Verification } from "../protocol/damage.js";
import type { HotReport } from "../protocol/hot-report.js";
import { hotCall, splitCall } from "../protocol/operator.js";
import { type Status, statusCall } from "../protocol/status.js";
import { alterTableCall, createTableCall, dropTableCall } from "../protocol/tables.js";
import { type ClusterMap, DEFAULT_TABLE, type Table as TableEntry, tableNamed } from "../ring/cluster-map.js";
import { type Key, positionIn, startOfKey } from "../ring/keys.js";
import { parseTableRequest, type TableRequest } from "../ring/table-request.js";
import {
  describeRing,
  describeTable,
  type Location,
  locate,
  type RangeInfo,
  type TableInfo,
  userTablesOf,
} from "./descriptions.js";
import { copyKey } from "./keys.js";
import { Operator } from "./operator.js";
import { forceRepair, type RepairOptions, type RepairProgress } from "./repair.js";
import { fetchTable } from "./session/find-table.js";
import type { Session } from "./session/session.js";
import { Table } from "./table.js";
import { type VerifyOptions, verifyCluster } from "./verify.js";

/** A connection to a cluster. Its own `get`, `put` and the rest use the table `default`. */
export class Database extends Table {
  /** Changes who is in the cluster, and steers the moves. */
  readonly cluster: Operator;

  constructor(session: Session) {
    super(session, DEFAULT_TABLE);
    this.cluster = new Operator(session);
  }

  table<T = unknown>(name: string): Table<T> {
    return new Table<T>(this.session, name);
  }

  /** A table that exists need only have the options given, so an application can call this at every start. */
  createTable<T = unknown>(name: string, options: TableRequest = {}): Promise<Table<T>> {
    return this.session.accept(async () => {
      await this.session.change(createTableCall, { name, options: parseTableRequest(options) });
      return this.table<T>(name);
    });
  }

  alterTable(name: string, options: TableRequest): Promise<TableInfo> {
    return this.session.accept(async () => {
      await this.session.change(alterTableCall, { name, options: parseTableRequest(options) });
      return describeTable(tableNamed(this.session.map, name));
    });
  }

  /** Destroys the table and every item in it. */
  dropTable(name: string): Promise<void> {
    return this.withTable(name, ({ id }) => this.session.change(dropTableCall, { name, id }));
  }

  async listTables(): Promise<TableInfo[]> {
    return (await this.userTables()).map(describeTable);
  }

  /** @internal */
  async userTables(): Promise<ClusterMap["tables"]> {
    return userTablesOf(await this.latestMap());
  }

  /** @internal */
  latestMap(): Promise<ClusterMap> {
    return this.session.accept(() => this.session.latestMap());
  }

  describeTable(name: string): Promise<TableInfo> {
    return this.withTable(name, describeTable);
  }

  /** The cluster as one peer sees it. */
  status(): Promise<Status> {
    return this.session.accept(() => this.session.view(statusCall));
  }

  /** Runs a round of anti-entropy on every peer now. The cluster does so by itself too. */
  repair(options?: RepairOptions): Promise<RepairProgress> {
    return forceRepair(this.session, options);
  }

  /** Has every peer read and check all its files now. Damage is a result, not an error, and is mended unasked. */
  verify(options?: VerifyOptions): Promise<Verification> {
    return verifyCluster(this.session, options);
  }

  ring(table: string = DEFAULT_TABLE): Promise<RangeInfo[]> {
    return this.withTable(table, () => describeRing(this.session.topology, table));
  }

  where(key: Key, table: string = DEFAULT_TABLE): Promise<Location> {
    const own = copyKey(key);
    return this.withTable(table, () => locate(this.session.topology, table, own));
  }

  /** Where the last 20 seconds' requests went, with any hot range, tenant or item and its remedy. */
  hot(): Promise<HotReport> {
    return this.session.accept(() => this.session.view(hotCall));
  }

  /** Begins a new range at this key, or inside its items. In `auto` mode that range then moves to another peer. */
  split(key: Key, table: string = DEFAULT_TABLE): Promise<Location> {
    const own = copyKey(key);
    return this.withTable(table, async (layout) => {
      await this.session.change(splitCall, typeof own === "string" ? startOfKey(layout, own) : positionIn(layout, own));
      return locate(this.session.topology, table, own);
    });
  }

  /** Waits for the calls already made, and refuses new ones. */
  close(): Promise<void> {
    return this.session.close();
  }

  private withTable<Result>(name: string, use: (table: TableEntry) => Result | Promise<Result>): Promise<Result> {
    return this.session.accept(async () => use(await fetchTable(this.session, name)));
  }
}
