import { isTransient, RingletError, toRingletError } from "../../base/errors.js";
import { checkTableCall, latestEpochCall } from "../../protocol/topology.js";
import { type Table, tableNamed } from "../../ring/cluster-map.js";
import { isUnknownCall } from "../../transport/handlers.js";
import type { Session } from "./session.js";

/**
 * A request that does not suit its table is refused before it reaches any peer, so no reply can show that the map is
 * old. This fetches the map, in case the table has been dropped and made again with other options.
 */
export async function isDropped(session: Session, { id }: Table): Promise<boolean> {
  await session.latestMap().catch(() => {});
  return !session.map.tables.some((table) => table.id === id);
}

export async function findTable(session: Session, name: string): Promise<Table> {
  return knownTable(session, name) ?? fetchTable(session, name);
}

/** The table as a map fetched just now has it. */
export function fetchTable(session: Session, name: string): Promise<Table> {
  return session.track(async () => {
    await session.refreshAnew();
    if (session.topology.limitedTo?.includes(name) === false) await session.ask(checkTableCall, String(name));
    // One peer's map may be out of date, so only a majority can say that a table does not exist.
    if (!knownTable(session, name)) await reachLatestMap(session, name);
    return tableNamed(session.map, name);
  });
}

export function knownTable({ map }: Session, name: string): Table | undefined {
  return map.tables.find((table) => table.name === name && table.indexOf === undefined);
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
  if (session.map.epoch < epoch && !knownTable(session, name))
    throw cannotTell("The peer's map is out of date: try again");
}
