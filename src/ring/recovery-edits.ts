// Going on without members that are lost for good, and what that costs.

import { defined, invalid } from "../base/errors.js";
import { withoutLogsOver } from "./change-logs.js";
import {
  type ClusterMap,
  holdersOf,
  type Index,
  isPooling,
  type PeerId,
  type Range,
  type Table,
} from "./cluster-map.js";
import { createIndex, dropIndex, findIndex, nameOfIndex, requestOfIndex } from "./index-edits.js";
import { without } from "./member-edits.js";
import { activated, editRanges, nextMap } from "./next-map.js";
import { fewestCopies, majority } from "./quorum.js";
import { ended } from "./range-edits.js";

/**
 * Rebuilds the map when all but these members are lost. A range without a majority passes at once to every survivor
 * with a copy of it, so that it serves again; the planner then mends its list. Show the operator `lossesWithout` first.
 */
export function recoverMap(map: ClusterMap, survivors: readonly PeerId[]): ClusterMap | undefined {
  const alive = map.members.filter(({ id, state }) => survivors.includes(id) && state !== "removed");
  if (alive.length === 0) {
    throw invalid("No surviving member was found: start the peers that still have their data");
  }
  const isAlive = (peer: PeerId): boolean => alive.some(({ id }) => id === peer);
  const lost = map.members.map(({ id }) => id).filter((id) => !isAlive(id));
  if (lost.length === 0) return undefined;
  const draft = without(map, lost);
  let turn = 0;
  const atRisk = lossesWithout(map, survivors).flatMap(({ lost, doubtful }) => [...lost, ...doubtful]);
  const tables = editRanges(withoutLogsOver({ ...map, ...draft }, atRisk), (range) => {
    const { replicas } = range;
    const needed = isPooling(range) ? replicas.length : majority(replicas.length);
    // A range that keeps its quorum is mended by a move. Just shortening its list would make smaller quorums, which
    // could miss the one survivor that has a write.
    if (replicas.filter(isAlive).length >= needed) return range;
    // A write that every surviving replica missed may be on a newcomer, or on a peer that has yet to drop the range.
    const heirs = keepersOf(range).filter(isAlive);
    if (heirs.length > 1) return { ...ended(draft, range, heirs), next: heirs };
    return ended(draft, range, [heirs[0] ?? defined(alive[turn++ % alive.length], "a survivor").id]);
  });
  // With no active member nobody would stay to hold ranges and vote, so the survivors then all become active.
  const hasVoter = alive.some(({ state }) => state === "active");
  const members = draft.members.map((member) => (hasVoter || !isAlive(member.id) ? member : activated(member)));
  return nextMap(map, { ...draft, members, tables });
}

export interface Loss {
  readonly table: Table;
  /** Ranges of which no copy survives. */
  readonly lost: readonly Range[];
  /** Ranges where a whole write quorum is gone, so that the survivors may lack acknowledged writes. */
  readonly doubtful: readonly Range[];
  /** Those of the doubtful with no replica left, but only a copy that was still being made or dropped. */
  readonly partial: readonly Range[];
}

/** What each table may lose if only these peers survive. Tables that lose nothing are left out. */
export function lossesWithout(map: ClusterMap, survivors: readonly PeerId[]): Loss[] {
  const isGone = (peer: PeerId): boolean => !survivors.includes(peer);
  return map.tables
    .map((table) => {
      const { ring, options } = table;
      const atRisk = ring.filter((range) => range.replicas.filter(isGone).length >= fewestCopies(range, options.w));
      const doubtful = atRisk.filter((range) => !keepersOf(range).every(isGone));
      const lost = atRisk.filter((range) => keepersOf(range).every(isGone));
      return { table, lost, doubtful, partial: doubtful.filter(({ replicas }) => replicas.every(isGone)) };
    })
    .filter(({ lost, doubtful }) => lost.length + doubtful.length > 0);
}

/**
 * The global indexes that could miss a surviving item. Its entry may have been on the lost peers alone, or it may fall
 * back to a value whose entry was deleted.
 */
export function damagedIndexes(map: ClusterMap, survivors: readonly PeerId[]): { table: Table; index: Index }[] {
  const damaged = new Set(lossesWithout(map, survivors).map(({ table }) => table.id));
  return map.tables.flatMap((table) =>
    table.indexes
      .filter(({ id, global }) => global && (damaged.has(id) || damaged.has(table.id)))
      .map((index) => ({ table, index })),
  );
}

/** Replaces a global index with an empty one on these peers, which is then built like any new index. */
export function rebuildIndex(map: ClusterMap, id: number, survivors: readonly PeerId[]): ClusterMap | undefined {
  const { table, index } = findIndex(map, id) ?? {};
  if (!table || !index) return undefined;
  const { tables } = defined(dropIndex(map, id), "a map without the index");
  const members = map.members.filter((member) => survivors.includes(member.id));
  const created = createIndex({ ...map, tables, members }, table.name, nameOfIndex(index), requestOfIndex(index));
  return nextMap(map, { tables: defined(created, "a map with the index").tables });
}

/** Every peer that may have some of the range's items, replicas first. */
export function keepersOf(range: Range): PeerId[] {
  return [...holdersOf(range), ...range.former];
}
