import { invariant } from "../base/errors.js";
import {
  type ClusterMap,
  DECISIONS_TABLE,
  isStaying,
  type Member,
  mostReplicas,
  type PeerId,
  peersOf,
  type Range,
  rangeAt,
  rangesOf,
  type Table,
} from "./cluster-map.js";
import { levelOf } from "./features.js";

/** The map of the next epoch. Every edit ends here, so that members' states always follow from the rings. */
export function nextMap(map: ClusterMap, change: Partial<ClusterMap>): ClusterMap {
  const next = { ...map, ...change, tables: withDecisionReplicas(change.tables ?? map.tables), epoch: map.epoch + 1 };
  checkStep(map, next);
  if (next.members.every(({ state }) => state === "active")) return next;
  const ranges = rangesOf(next);
  const isReplica = (id: PeerId): boolean => ranges.some(({ replicas }) => replicas.includes(id));
  const named = new Set(next.tables.flatMap(({ ring }) => peersOf(ring)));
  const members = next.members
    .filter((member) => isStaying(member) || named.has(member.id))
    .map((member): Member => (member.state === "joining" && isReplica(member.id) ? activated(member) : member));
  const gone = next.members.filter(({ id, state }) => state === "removed" || (state === "leaving" && !named.has(id)));
  return { ...next, members, removed: [...new Set([...next.removed, ...gone.map(({ id }) => id)])] };
}

/** A decision must outlast whatever its items do. Nobody can alter its table, so that must never need more peers than they. */
function withDecisionReplicas(tables: readonly Table[]): readonly Table[] {
  const replicas = mostReplicas(tables);
  const isOff = ({ name, options }: Table): boolean => name === DECISIONS_TABLE && options.replicas !== replicas;
  if (!tables.some(isOff)) return tables;
  return tables.map((table) => (isOff(table) ? { ...table, options: { ...table.options, replicas } } : table));
}

/** What every edit must keep true. `map-schema.ts` checks what can be told from one map alone. */
function checkStep(map: ClusterMap, next: ClusterMap): void {
  invariant(levelOf(next) >= levelOf(map), "the feature level never to fall");
  const removed = new Set(next.removed);
  invariant(
    map.removed.every((id) => removed.has(id)),
    "a removed peer to stay removed",
  );
  const tables = new Map(map.tables.map((table) => [table.id, table]));
  for (const { id, ring } of next.tables) {
    const before = tables.get(id);
    if (!before || before.ring === ring) continue;
    for (const range of ring) {
      const old = rangeAt(before, range.start);
      // Replicas refuse a stale request only by its generation. Under the old one, it could count the wrong quorum.
      invariant(isRoutedAlike(old, range) || range.generation === next.epoch, "new routing to get a new generation");
      invariant(range.mark >= old.mark, "a range's mark never to fall");
    }
  }
}

function isRoutedAlike(a: Range, b: Range): boolean {
  return (
    a.start === b.start && a.end === b.end && sameItems(a.replicas, b.replicas) && sameItems(a.next ?? [], b.next ?? [])
  );
}

export function activated(member: Member): Member {
  return { ...member, state: "active" };
}

/** The tables with every range edited. An edit that returns its range changes nothing. */
export function editRanges(tables: readonly Table[], edit: (range: Range) => Range | Range[]): readonly Table[] {
  return editRings(tables, (ring) => ring.flatMap(edit));
}

/** Whatever did not change keeps its identity, `tables` included. */
export function editRings(
  tables: readonly Table[],
  edit: (ring: readonly Range[]) => readonly Range[],
): readonly Table[] {
  const edited = tables.map((table) => {
    const ring = edit(table.ring);
    return sameItems(ring, table.ring) ? table : { ...table, ring };
  });
  return sameItems(edited, tables) ? tables : edited;
}

export function withTables(map: ClusterMap, tables: readonly Table[]): ClusterMap | undefined {
  return tables === map.tables ? undefined : nextMap(map, { tables });
}

export function sameItems<T>(a: readonly T[], b: readonly T[]): boolean {
  return a.length === b.length && a.every((item, at) => item === b[at]);
}
