// Where a client's decisions go.
import { hasCode, RingletError } from "../../base/errors.js";
import { keyIn } from "../../model/namespace.js";
import type { Stamp } from "../../model/stamp.js";
import { provideDecisionsCall } from "../../protocol/decisions.js";
import type { Table } from "../../ring/cluster-map.js";
import { decisionsTableOf } from "../../ring/hidden-tables.js";
import { type Position, positionOf } from "../../ring/position.js";
import type { Connection } from "../session/connection.js";
import type { Session } from "../session/session.js";

const byConnection = new WeakMap<Connection, Deciders>();

/**
 * A client's short attempts all share one deciding record, so their commits share its rounds and leave no tombstones.
 * That record forgets old stamps as new ones come, which would starve a slow attempt. So such a one has its own.
 */
export class Deciders {
  /** The stamp times of the attempts that use the shared record and have not ended, oldest first. */
  readonly unsettled = new Set<number>();
  private sharedAt: { readonly position: Position; readonly namespace: string | undefined } | undefined = undefined;
  private providing: Promise<void> | undefined = undefined;

  static of({ connection }: Session): Deciders {
    let deciders = byConnection.get(connection);
    if (!deciders) {
      deciders = new Deciders();
      byConnection.set(connection, deciders);
    }
    return deciders;
  }

  /** The table of decisions, at once if it exists. */
  table(session: Session): Table | Promise<Table> {
    const table = decisionsTableOf(session.map);
    if (table) return table;
    // Outside the call's scope, which would take this for a write of the user's.
    this.providing ??= session
      .within(undefined)
      .change(provideDecisionsCall, null)
      .catch((error: unknown) => {
        throw hasCode(error, "outcome-unknown") ? new RingletError("unavailable", error.message) : error;
      })
      .finally(() => {
        this.providing = undefined;
      });
    return this.providing.then(() => this.table(session));
  }

  shared(table: Table, { origin }: Stamp, namespace: string | undefined): Position {
    if (!this.sharedAt || this.sharedAt.namespace !== namespace) {
      this.sharedAt = { position: positionOf(table.id, keyIn(namespace, `d${origin}`)), namespace };
    }
    return this.sharedAt.position;
  }

  own(table: Table, { origin, time }: Stamp, namespace: string | undefined): Position {
    return positionOf(table.id, keyIn(namespace, `d${origin}.${time}`));
  }

  settledThrough(): number {
    return (this.unsettled.values().next().value ?? 1) - 1;
  }
}

export function idempotencyPosition(table: Table, key: string, namespace: string | undefined): Position {
  // As JSON, since a key may have a lone surrogate.
  return positionOf(table.id, keyIn(namespace, `i${JSON.stringify(key)}`));
}
