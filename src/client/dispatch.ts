import { type Table, tableNamed } from "../ring/cluster-map.js";
import type { Session } from "./session.js";

export interface Runnable<Result> {
  /** `restart` gives the result in its place if the table turns out to have been dropped. */
  run(restart: () => Promise<Result>): Promise<Result>;
}

/** Checks a request against its table, which decides what kind of operation it is. */
export type Plan<Result> = (table: Table) => Runnable<Result>;

/** Runs an operation on the table of this name, even one made or remade since this client's map. Never throws. */
export function dispatch<Result>(session: Session, name: string, plan: Plan<Result>): Promise<Result> {
  try {
    for (const table of session.map.tables) {
      if (table.name === name && table.indexOf === undefined)
        return plan(table).run(() => dispatch(session, name, plan));
    }
    return findTable(session, name).then(() => dispatch(session, name, plan));
  } catch (error) {
    return Promise.reject(error);
  }
}

export async function findTable(session: Session, name: string): Promise<Table> {
  if (!session.map.tables.some((table) => table.name === name)) await session.track(() => session.refreshAnew());
  return tableNamed(session.map, name);
}
