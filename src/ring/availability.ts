import { type ClusterMap, holdersOf, type PeerId, votersOf } from "./cluster-map.js";
import { isQuorum, majority } from "./quorum.js";

/** The peers that answer and can write, each with those that it cannot reach directly. */
export type Serving = ReadonlyMap<PeerId, readonly PeerId[]>;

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
export function availabilityOf(map: ClusterMap, serving: Serving): Availability {
  const failing = new Set<string>();
  const neededFor = new Map<PeerId, string>();
  const reaches = (from: PeerId, to: PeerId): boolean => !serving.get(from)?.includes(to);
  for (const { purpose, peers, isMetBy } of needsOf(map)) {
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

function needsOf(map: ClusterMap): Need[] {
  const voters = votersOf(map);
  const ofRanges = map.tables.flatMap(({ name, options: { r, w }, ring }) =>
    ring.map((range) => ({
      purpose: `keys of table ${JSON.stringify(name)}`,
      peers: holdersOf(range),
      isMetBy: (peers: readonly PeerId[]) => isQuorum(range, r, peers) && isQuorum(range, w, peers),
    })),
  );
  const isMetBy = (peers: readonly PeerId[]): boolean => peers.length >= majority(voters.length);
  return [...ofRanges, { purpose: "changes to tables and members", peers: voters, isMetBy }];
}
