import { isTransient, RingletError, toRingletError } from "../../base/errors.js";
import { latestEpochCall } from "../../protocol/topology.js";
import { type Table, tableNamed } from "../../ring/cluster-map.js";
import { isUnknownCall } from "../../transport/handlers.js";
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
      return session.track(async () => ((await isDropped(session, table)) ? again() : Promise.reject(error)));
    }
  }
  return session.track(() => findTable(session, name).then(again));
}

/** A request that is refused here reaches no peer, so nothing else would show that its table was remade to suit it. */
export async function isDropped(session: Session, { id }: Table): Promise<boolean> {
  await session.track(() => session.refreshAnew()).catch(() => {});
  return !session.map.tables.some((table) => table.id === id);
}

export async function findTable(session: Session, name: string): Promise<Table> {
  return knows(session, name) ? tableNamed(session.map, name) : fetchTable(session, name);
}

/** The table as a map fetched just now has it. */
export function fetchTable(session: Session, name: string): Promise<Table> {
  return session.track(async () => {
    await session.refreshAnew();
    // One peer's map may be out of date, so only a majority can say that a table does not exist.
    if (!knows(session, name)) await reachLatestMap(session, name);
    return tableNamed(session.map, name);
  });
}

function knows({ map }: Session, name: string): boolean {
  return map.tables.some((table) => table.name === name && table.indexOf === undefined);
}

async function reachLatestMap(session: Session, name: string): Promise<void> {
  const cannotTell = (cause: string): RingletError =>
    new RingletError("unavailable", `Cannot tell whether there is a table ${JSON.stringify(name)}. ${cause}`);
  const epoch = await session.view(latestEpochCall).catch((thrown: unknown) => {
    // During a rolling upgrade, a peer of release 0.1.0 can offer only its own map.
    if (isUnknownCall(thrown)) return 0;
    const error = toRingletError(thrown);
    throw isTransient(error) ? cannotTell(error.message) : error;
  });
  if (session.map.epoch < epoch) await session.refreshAnew();
  if (session.map.epoch < epoch && !knows(session, name)) throw cannotTell("The peer's map is out of date: try again");
}
