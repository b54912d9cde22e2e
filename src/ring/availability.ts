import { type ClusterMap, holdersOf, type PeerId, type Range, votersOf } from "./cluster-map.js";
import { contains, isEmpty, overlapOf, piecesOf, type Span } from "./position.js";
import { isQuorum, majority } from "./quorum.js";

/** The peers that answer and can write, each with those that it cannot reach directly. */
export type Serving = ReadonlyMap<PeerId, readonly PeerId[]>;

/** The spans that each peer has lost to damage, and for which it counts towards no quorum. */
export type Lost = ReadonlyMap<PeerId, readonly Span[]>;

/** Named sets of peers that may be stopped together, such as those of each host. */
export type Groups = ReadonlyMap<string, readonly PeerId[]>;

/** A range, or the part of one that damage sets apart. */
interface Place {
  readonly table: number;
  readonly range: Range;
  readonly span: Span;
}

export const MAP_PURPOSE = "changes to tables and members";

/** Something that works only while enough of its peers do. */
interface Need {
  readonly purpose: string;
  readonly place?: Place;
  readonly peers: readonly PeerId[];
  isMetBy(peers: readonly PeerId[]): boolean;
}

export interface Availability {
  /** What lacks a quorum now. */
  readonly failing: readonly string[];
  /** By table id, the keys that lack one. */
  readonly unserved: ReadonlyMap<number, readonly Place[]>;
  /** For each peer that may not be stopped, one thing that would lack a quorum without it. */
  readonly neededFor: ReadonlyMap<PeerId, string>;
  /** The same for each group. */
  readonly groupNeededFor: ReadonlyMap<string, string>;
}

/** Judges every range by its table's own `r` and `w`, and the agreement on the map by a majority of the voters. */
export function availabilityOf(
  map: ClusterMap,
  serving: Serving,
  lost: Lost = new Map(),
  groups: Groups = new Map(),
): Availability {
  const failing = new Set<string>();
  const unserved = new Map<number, Place[]>();
  const neededFor = new Map<PeerId, string>();
  const groupNeededFor = new Map<string, string>();
  const groupOf = new Map([...groups].flatMap(([name, peers]) => peers.map((peer) => [peer, name] as const)));
  const reaches = (from: PeerId, to: PeerId): boolean => !serving.get(from)?.includes(to);
  for (const { purpose, place, peers, isMetBy } of needsOf(map, lost)) {
    // One of them coordinates, so it must reach the rest of the quorum itself.
    const works = (left: readonly PeerId[]): boolean =>
      left.some((one) => isMetBy(left.filter((other) => reaches(one, other) && reaches(other, one))));
    const up = peers.filter((peer) => serving.has(peer));
    if (!works(up)) {
      failing.add(purpose);
      if (place && !unserved.get(place.table)?.push(place)) unserved.set(place.table, [place]);
    }
    for (const peer of peers) {
      if (!neededFor.has(peer) && !works(up.filter((other) => other !== peer))) neededFor.set(peer, purpose);
      const group = groupOf.get(peer);
      if (group === undefined || groupNeededFor.has(group)) continue;
      const isAlone = peers.every((other) => other === peer || groupOf.get(other) !== group);
      if (isAlone ? neededFor.has(peer) : !works(up.filter((other) => groupOf.get(other) !== group))) {
        groupNeededFor.set(group, purpose);
      }
    }
  }
  return { failing: [...failing], unserved, neededFor, groupNeededFor };
}

function needsOf(map: ClusterMap, lost: Lost): Need[] {
  const voters = votersOf(map);
  const ofRanges = map.tables.flatMap(({ id, name, options: { r, w }, ring }) =>
    ring.flatMap((range) =>
      soundHoldersOf(range, lost).map(([span, peers]) => ({
        purpose: `keys of table ${JSON.stringify(name)}`,
        place: { table: id, range, span },
        peers,
        isMetBy: (peers: readonly PeerId[]) => isQuorum(range, r, peers) && isQuorum(range, w, peers),
      })),
    ),
  );
  const isMetBy = (peers: readonly PeerId[]): boolean => peers.length >= majority(voters.length);
  return [...ofRanges, { purpose: MAP_PURPOSE, peers: voters, isMetBy }];
}

/** A range in pieces, cut wherever a loss begins or ends, each with the holders that still have it. */
function soundHoldersOf(range: Range, lost: Lost): [Span, readonly PeerId[]][] {
  const holders = holdersOf(range);
  const losses = holders.map((peer) =>
    (lost.get(peer) ?? []).map((span) => overlapOf(span, range)).filter((span) => !isEmpty(span)),
  );
  const soundAt = ({ start }: Span): PeerId[] =>
    holders.filter((_, at) => !losses[at]?.some((span) => contains(span, start)));
  const edges = new Set(losses.flat().flatMap(({ start, end }) => [start, end]));
  const cuts = [...edges].filter((edge) => edge !== range.start && edge !== range.end).sort();
  return piecesOf(range, cuts).map((piece) => [piece, soundAt(piece)]);
}
