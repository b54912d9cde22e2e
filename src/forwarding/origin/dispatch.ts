import { type Table, tableNamed } from "../../ring/cluster-map.js";
import type { Session } from "./session.js";

export interface Runnable<Result> {
  /** `restart` gives the result in its place if the table turns out to have been dropped. */
  run(restart: () => Promise<Result>): Promise<Result>;
}

/** Checks a request against its table, which decides what kind of operation it is. */
export type Plan<Result> = (table: Table) => Runnable<Result>;

/** Runs an operation on the table of this name, even one made or remade since this client's map. Never throws. */
export function dispatch<Result>(session: Session, name: string, plan: Plan<Result>): Promise<Result> {
  if (session.pacer.isFull) return session.pacer.refusal();
  const again = (): Promise<Result> => dispatch(session, name, plan);
  for (const table of session.map.tables) {
    if (table.name !== name || table.indexOf !== undefined) continue;
    try {
      return plan(table).run(again);
    } catch (error) {
      return isDropped(session, table).then((dropped) => (dropped ? again() : Promise.reject(error)));
    }
  }
  return findTable(session, name).then(again);
}

/** A request that is refused here reaches no peer, so nothing else would show that its table was remade to suit it. */
export async function isDropped(session: Session, { id }: Table): Promise<boolean> {
  await session.track(() => session.refreshAnew()).catch(() => {});
  return !session.map.tables.some((table) => table.id === id);
}

export async function findTable(session: Session, name: string): Promise<Table> {
  if (!session.map.tables.some((table) => table.name === name)) await session.track(() => session.refreshAnew());
  return tableNamed(session.map, name);
}
