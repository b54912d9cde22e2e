// Split, merge and the steps of a move. Each edit covers many ranges in one epoch, and skips those that have changed.
import {
  type ClusterMap,
  isPooling,
  isStaying,
  newcomersOf,
  type PeerId,
  type Range,
  samePeers,
  type Table,
} from "./cluster-map.js";
import { editRanges, editRings, sameItems, withTables } from "./next-map.js";
import { type Position, type Span, tableIdOf } from "./position.js";

/** Names a range at one generation, so that a report about it cannot be applied to a later state. */
export interface RangeVersion extends Span {
  readonly generation: number;
}

/** A peer's word that it dropped a range which, at that generation, listed it as a former replica. */
export interface Dropped extends RangeVersion {
  readonly peer: PeerId;
}

export interface Move extends Span {
  readonly from: readonly PeerId[];
  readonly to: readonly PeerId[];
}

/**
 * Hands these ranges to their next lists. A move may have been cancelled and begun again since a newcomer reported
 * catching up, and the newcomer would lack the writes in between. So a report from another generation is ignored.
 */
export function cutOver(map: ClusterMap, caughtUp: readonly RangeVersion[]): ClusterMap | undefined {
  const isCaughtUp = matcher(caughtUp);
  const edit = (range: Range): Range => (range.next && isCaughtUp(range) ? ended(map, range, range.next) : range);
  return withTables(map, editRanges(map.tables, edit));
}

/** Cancels the moves of these ranges, or all moves. */
export function cancelMoves(map: ClusterMap, ranges?: readonly RangeVersion[]): ClusterMap | undefined {
  const isChosen = ranges ? matcher(ranges) : (): boolean => true;
  const edit = (range: Range): Range => (isChosen(range) ? cancelled(map, range) : range);
  return withTables(map, editRanges(map.tables, edit));
}

/**
 * Stops listing former replicas that have dropped their copies. Routing is unchanged, so the generation stays. A peer
 * that has held the range again did so under a later generation, so its old report does not hide its new copy.
 */
export function forgetFormer(map: ClusterMap, dropped: readonly Dropped[]): ClusterMap | undefined {
  const evidence = new Set(dropped.map((drop) => `${drop.peer} ${versionKey(drop)}`));
  const edit = (range: Range): Range => {
    if (range.former.length === 0) return range;
    const former = range.former.filter((peer) => !evidence.has(`${peer} ${versionKey(range)}`));
    return former.length === range.former.length ? range : { ...range, former };
  };
  return withTables(map, editRanges(map.tables, edit));
}

/** A new generation, and nothing else, for the chosen ranges. Replicas then refuse all that was begun before. */
export function renewRanges(map: ClusterMap, isChosen: (range: Range) => boolean): ClusterMap | undefined {
  const edit = (range: Range): Range => (isChosen(range) ? { ...range, generation: map.epoch + 1 } : range);
  return withTables(map, editRanges(map.tables, edit));
}

/** A former replica must finish dropping the range before it returns, or its clean-up would erase the new copy. */
export function canBegin(range: Range, to: readonly PeerId[]): boolean {
  return !range.next && !to.some((peer) => range.former.includes(peer));
}

export function canMerge(left: Range, right: Range): boolean {
  return !left.next && !right.next && samePeers(left.replicas, right.replicas);
}

/** While a range is pooling, one replica may alone have a write. A majority could miss it, so that move is kept. */
export function cancelled(map: ClusterMap, range: Range): Range {
  return range.next && !isPooling(range) ? ended(map, range, range.replicas) : range;
}

export function withSplits(tables: readonly Table[], at: readonly Position[], generation: number): readonly Table[] {
  const byTable = new Map<number, Position[]>();
  for (const cut of [...new Set(at)].sort())
    if (!byTable.get(tableIdOf(cut))?.push(cut)) byTable.set(tableIdOf(cut), [cut]);
  return editRings(tables, (ring) => {
    const cuts = byTable.get(tableIdOf((ring[0] as Range).start));
    if (!cuts) return ring;
    let passed = 0;
    return ring.flatMap((range) => {
      const starts = [range.start];
      for (let cut = cuts[passed]; cut !== undefined && cut < range.end; cut = cuts[++passed]) {
        if (cut > range.start) starts.push(cut);
      }
      if (starts.length === 1) return range;
      // Only replicas know how the bytes divide, so the parts count as equal until they are measured.
      const part = range.bytes === undefined ? range : { ...range, bytes: Math.round(range.bytes / starts.length) };
      return starts.map((start, index) => ({ ...part, start, end: starts[index + 1] ?? range.end, generation }));
    });
  });
}

export function withMerges(tables: readonly Table[], at: readonly Position[], generation: number): readonly Table[] {
  if (at.length === 0) return tables;
  const boundaries = new Set(at);
  return editRings(tables, (ring) => {
    const merged: Range[] = [];
    for (const right of ring) {
      const left = merged.at(-1);
      if (left && boundaries.has(right.start) && canMerge(left, right)) {
        // Either half may have purged tombstones up to its mark, so only the higher mark is safe for both. A former
        // replica of either half still has a copy, which could revive a deleted key if it were forgotten.
        const mark = Math.max(left.mark, right.mark);
        const former = [...new Set([...left.former, ...right.former])];
        const size = left.bytes === undefined ? {} : { bytes: left.bytes + (right.bytes ?? 0) };
        const both = { mark, former, ...size, ...bothPurged(left, right) };
        merged[merged.length - 1] = { ...left, end: right.end, generation, ...both };
      } else merged.push(right);
    }
    return merged;
  });
}

/** Marks the ranges with these starts as hot, or as no longer so. Routing is unchanged, and so is the generation. */
export function withHot(tables: readonly Table[], starts: readonly Position[], isHot: boolean): readonly Table[] {
  if (starts.length === 0) return tables;
  const chosen = new Set(starts);
  return editRanges(tables, (range) => {
    if (!chosen.has(range.start) || isHot === (range.hot === true)) return range;
    const { hot: _, ...plain } = range;
    return isHot ? { ...plain, hot: true } : plain;
  });
}

export function withMoves(map: ClusterMap, tables: readonly Table[], moves: readonly Move[]): readonly Table[] {
  const generation = map.epoch + 1;
  const byStart = new Map(moves.map((move) => [move.start, move]));
  const staying = new Set(map.members.filter(isStaying).map(({ id }) => id));
  return editRanges(tables, (range) => {
    const move = byStart.get(range.start);
    if (move?.end !== range.end || !sameItems(move.from, range.replicas) || sameItems(move.from, move.to)) return range;
    const { to } = move;
    if (to.length === 0 || new Set(to).size < to.length || !canBegin(range, to)) return range;
    // The same peers make the same quorums, so a new order needs no copy and no barrier.
    if (samePeers(to, range.replicas)) return { ...range, generation, replicas: to };
    const moving = { ...range, generation, next: to };
    return newcomersOf(moving).every((peer) => staying.has(peer)) ? moving : range;
  });
}

/** The range at rest on these replicas. A removed peer drops nothing, so it is never waited for. */
export function ended(map: ClusterMap, range: Range, replicas: readonly PeerId[]): Range {
  const { next = [], ...rest } = range;
  const former = [...new Set([...range.former, ...range.replicas, ...next])].filter(
    (peer) => !replicas.includes(peer) && !map.removed.includes(peer),
  );
  return { ...rest, generation: map.epoch + 1, replicas, former };
}

/** A purge level is proven only for its own half. The higher could erase a tombstone that is still needed. */
function bothPurged({ purged: a }: Range, { purged: b }: Range): Pick<Range, "purged"> {
  if (!a) return {};
  return { purged: { time: Math.min(a.time, b?.time ?? 0), expiredBy: Math.min(a.expiredBy, b?.expiredBy ?? 0) } };
}

function matcher(versions: readonly RangeVersion[]): (range: Range) => boolean {
  const keys = new Set(versions.map(versionKey));
  return (range) => keys.has(versionKey(range));
}

/** A range whose end changes gets a new generation, so the start and the generation identify it. */
export function versionKey({ start, generation }: Pick<RangeVersion, "start" | "generation">): string {
  return `${generation} ${start}`;
}
