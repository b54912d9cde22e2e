import { type ClusterMap, holdersOf, type PeerId, type Range, votersOf } from "./cluster-map.js";
import { contains, isEmpty, overlapOf, type Span } from "./position.js";
import { isQuorum, majority } from "./quorum.js";

/** The peers that answer and can write, each with those that it cannot reach directly. */
export type Serving = ReadonlyMap<PeerId, readonly PeerId[]>;

/** The spans that each peer has lost to damage, and for which it counts towards no quorum. */
export type Lost = ReadonlyMap<PeerId, readonly Span[]>;

/** Something that works only while enough of its peers do. */
interface Need {
  readonly purpose: string;
  readonly peers: readonly PeerId[];
  isMetBy(peers: readonly PeerId[]): boolean;
}

export interface Availability {
  /** What lacks a quorum now. */
  readonly failing: readonly string[];
  /** For each peer that may not be stopped, one thing that would lack a quorum without it. */
  readonly neededFor: ReadonlyMap<PeerId, string>;
}

/** Judges every range by its table's own `r` and `w`, and the agreement on the map by a majority of the voters. */
export function availabilityOf(map: ClusterMap, serving: Serving, lost: Lost = new Map()): Availability {
  const failing = new Set<string>();
  const neededFor = new Map<PeerId, string>();
  const reaches = (from: PeerId, to: PeerId): boolean => !serving.get(from)?.includes(to);
  for (const { purpose, peers, isMetBy } of needsOf(map, lost)) {
    // One of them coordinates, so it must reach the rest of the quorum itself.
    const works = (left: readonly PeerId[]): boolean =>
      left.some((one) => isMetBy(left.filter((other) => reaches(one, other) && reaches(other, one))));
    const up = peers.filter((peer) => serving.has(peer));
    if (!works(up)) failing.add(purpose);
    for (const peer of peers) {
      if (!neededFor.has(peer) && !works(up.filter((other) => other !== peer))) neededFor.set(peer, purpose);
    }
  }
  return { failing: [...failing], neededFor };
}

function needsOf(map: ClusterMap, lost: Lost): Need[] {
  const voters = votersOf(map);
  const ofRanges = map.tables.flatMap(({ name, options: { r, w }, ring }) =>
    ring.flatMap((range) =>
      soundHoldersOf(range, lost).map((peers) => ({
        purpose: `keys of table ${JSON.stringify(name)}`,
        peers,
        isMetBy: (peers: readonly PeerId[]) => isQuorum(range, r, peers) && isQuorum(range, w, peers),
      })),
    ),
  );
  const isMetBy = (peers: readonly PeerId[]): boolean => peers.length >= majority(voters.length);
  return [...ofRanges, { purpose: "changes to tables and members", peers: voters, isMetBy }];
}

/** The holders that are left in each of a range's worst places. Losses overlap most where one of them starts. */
function soundHoldersOf(range: Range, lost: Lost): (readonly PeerId[])[] {
  const holders = holdersOf(range);
  const losses = holders.map((peer) =>
    (lost.get(peer) ?? []).map((span) => overlapOf(span, range)).filter((span) => !isEmpty(span)),
  );
  const soundAt = ({ start }: Span): PeerId[] =>
    holders.filter((_, at) => !losses[at]?.some((span) => contains(span, start)));
  return [holders, ...losses.flat().map(soundAt)];
}
