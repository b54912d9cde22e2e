import type { Topology } from "../peer/admin-calls.js";
import { type PeerId, type Range, rangeAt, type Table, type TableOptions, tableNamed } from "../ring/cluster-map.js";
import { type Key, positionIn, startOfKey } from "../ring/keys.js";
import { HASH_SPACE, hashOf, type Position, tableIdOf } from "../ring/position.js";
import { majority } from "../ring/quorum.js";

export interface TableInfo extends TableOptions {
  readonly name: string;
  readonly r: number;
  readonly w: number;
  readonly ranges: number;
}

export interface PeerInfo {
  readonly id: PeerId;
  readonly address: string;
}

export interface RangeInfo {
  /** The hashes in [from, to), out of 2^32. */
  readonly from: number;
  readonly to: number;
  readonly generation: number;
  readonly replicas: PeerInfo[];
  /** Present while the range moves. */
  readonly movingTo?: PeerInfo[];
}

export interface Location extends RangeInfo {
  readonly table: string;
  readonly key: Key;
  readonly hash: number;
}

export function describeTable({ name, options, ring }: Table): TableInfo {
  const { replicas, r = majority(replicas), w = majority(replicas) } = options;
  return { name, ...options, r, w, ranges: ring.length };
}

export function describeRing(topology: Topology, name: string): RangeInfo[] {
  const table = tableNamed(topology.map, name);
  return table.ring.map((range) => describeRange(topology, table, range));
}

export function locate(topology: Topology, name: string, key: Key): Location {
  const table = tableNamed(topology.map, name);
  const position = typeof key === "string" ? startOfKey(table, key) : positionIn(table, key);
  return { table: name, key, hash: hashOf(position), ...describeRange(topology, table, rangeAt(table, position)) };
}

function describeRange({ peers, map }: Topology, table: Table, range: Range): RangeInfo {
  const boundary = (position: Position): number => (tableIdOf(position) === table.id ? hashOf(position) : HASH_SPACE);
  const describePeer = (id: PeerId): PeerInfo => ({
    id,
    address: [...peers, ...map.members].find((peer) => peer.id === id)?.address ?? "unknown",
  });
  return {
    from: boundary(range.start),
    to: boundary(range.end),
    generation: range.generation,
    replicas: range.replicas.map(describePeer),
    ...(range.next && { movingTo: range.next.map(describePeer) }),
  };
}
