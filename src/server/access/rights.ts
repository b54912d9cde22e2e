import { RingletError } from "../../base/errors.js";
import { isPositionIn, isStampIn } from "../../model/namespace.js";
import type { Stamp } from "../../model/stamp.js";
import { type ClusterMap, DECISIONS_TABLE, type Table } from "../../ring/cluster-map.js";
import { type Position, tableIdOf } from "../../ring/position.js";
import type { Grant } from "./grant.js";

/** Whichever side is behind then fetches the map, and the caller tries again. */
export const NOT_IN_MAP = new RingletError("stale-map", "The request names a table or an index that this map lacks");

/** What a narrow token may touch, by one map. Each check throws `unauthorized`, or `stale-map` if it cannot tell. */
export class Rights {
  /** Each table, with the name of the one that it belongs to: an index or a log is as private as its table. */
  private readonly byId = new Map<number, { readonly table: Table; readonly owner: string }>();

  constructor(
    readonly grant: Grant,
    private readonly namespace: string,
    readonly map: ClusterMap,
  ) {
    const names = new Map(map.tables.map(({ id, name }) => [id, name]));
    for (const table of map.tables) {
      this.byId.set(table.id, { table, owner: names.get(table.indexOf ?? table.id) ?? table.name });
    }
  }

  refusal(why: string): RingletError {
    return new RingletError("unauthorized", `The ${this.grant.label} ${why}`);
  }

  checkWriter(): void {
    if (this.grant.readOnly) throw this.refusal("is read-only");
  }

  checkName(name: string): void {
    if (this.grant.tables?.includes(name) === false) {
      throw this.refusal(`may not use the table ${JSON.stringify(name.slice(0, 255))}`);
    }
  }

  checkAllTables(what: string): void {
    if (this.grant.tables) throw this.refusal(`is limited to some tables, so it may not ${what}`);
  }

  checkTable(id: number): Table {
    const entry = this.byId.get(id);
    if (!entry) throw NOT_IN_MAP;
    // The name is left out, or a token could list the other tables by trying their ids.
    if (this.grant.tables?.includes(entry.owner) === false) throw this.refusal(`may not use the table with id ${id}`);
    return entry.table;
  }

  checkRead(position: Position): void {
    if (this.grant.tables) this.checkTable(tableIdOf(position));
  }

  checkWrite(position: Position): void {
    this.checkWriter();
    this.checkOwn(position);
  }

  /** For what a transaction holds: an item, or one of the token's own idempotency keys. */
  checkHeld(position: Position): void {
    if (!this.isOwnDecision(position)) this.checkOwn(position);
  }

  checkAttempt(stamp: Stamp, decider?: Position): void {
    if (decider !== undefined && !this.knows(decider)) throw NOT_IN_MAP;
    if (isStampIn(this.namespace, stamp) && (decider === undefined || this.isOwnDecision(decider))) return;
    throw this.refusal("may act only for its own transactions");
  }

  knows(position: Position): boolean {
    return this.byId.has(tableIdOf(position));
  }

  private checkOwn(position: Position): void {
    const { indexOf } = this.checkTable(tableIdOf(position));
    if (indexOf !== undefined) throw this.refusal("may not write to an index, a log or another's transaction");
  }

  private isOwnDecision(position: Position): boolean {
    return this.byId.get(tableIdOf(position))?.table.name === DECISIONS_TABLE && isPositionIn(this.namespace, position);
  }
}
