import type { Condition } from "../../model/condition.js";
import type { Table } from "../../ring/cluster-map.js";
import type { Span } from "../../ring/position.js";
import type { Session } from "../session/session.js";
import type { ListingStats } from "./listing.js";
import type { Walk } from "./walk.js";

/** One `find`, checked against its table. */
export interface Query {
  readonly session: Session;
  readonly table: Table;
  readonly condition: Condition;
  readonly within: readonly Span[] | undefined;
  readonly reverse: boolean;
  /** Whether an order was asked for, which must then hold beyond what entries keep of long fields. */
  readonly isExact: boolean;
  readonly quorum: number | undefined;
  readonly stats: ListingStats;
}

/** A stretch of a walk: its entries' places in order, and the edge at which it ends, unless the walk does. */
export interface Found {
  readonly walk: Walk;
  readonly entries: readonly string[];
  /** In a count, how many items it has besides those of `entries`. */
  readonly counted?: number | undefined;
  readonly next: string | undefined;
}
