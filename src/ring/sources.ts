// Which replicas a peer must copy from to hold every acknowledged write of a range.
import { type ClusterMap, isPooling, type PeerId, type Range, tableAt } from "./cluster-map.js";
import { contains, piecesOf, type Span } from "./position.js";
import { fewestCopies, majority } from "./quorum.js";

/** The old replicas that can still be asked. */
export function sourcesOf(map: ClusterMap, range: Range): PeerId[] {
  return range.replicas.filter((peer) => !map.removed.includes(peer));
}

/**
 * How many fenced old replicas hold, between them, every acknowledged write that still exists: enough to meet every
 * write quorum. A removed replica does not lower the count, as a write that it acknowledged may be on one survivor.
 */
export function sourcesNeeded(map: ClusterMap, range: Range): number {
  const { replicas } = range;
  const w = Math.min(fewestCopies(range, tableAt(map, range.start)?.options.w), majority(replicas.length));
  return Math.min(replicas.length - w + 1, sourcesOf(map, range).length);
}

/**
 * How many other replicas a peer needs to mend a lost span: as many as its replacement would. While a range is pooling
 * the others may have only parts of it, so they are never enough.
 */
export function sourcesToMend(map: ClusterMap, range: Range, peer: PeerId): number {
  const needed = sourcesNeeded(map, range);
  const others = range.replicas.filter((replica) => replica !== peer).length;
  return Math.max(1, isPooling(range) ? needed : Math.min(needed, others));
}

export interface Sourced extends Span {
  /** The peers that have lost nothing of it. */
  readonly sources: readonly PeerId[];
}

/** Cuts a span wherever one of these peers' losses begins or ends. */
export function bySource(span: Span, lossesOf: ReadonlyMap<PeerId, readonly Span[]>): Sourced[] {
  const bounds = [...lossesOf.values()].flat().flatMap(({ start, end }) => [start, end]);
  const cuts = [...new Set(bounds)].filter((bound) => bound > span.start && bound < span.end).sort();
  return piecesOf(span, cuts).map((piece) => ({
    ...piece,
    sources: [...lossesOf].flatMap(([peer, lost]) => (lost.some((loss) => contains(loss, piece.start)) ? [] : peer)),
  }));
}
