import type { Topology } from "../protocol/topology.js";
import {
  type ClusterMap,
  LOCKS_TABLE,
  type PeerId,
  type Range,
  rangeAt,
  type Table,
  type TableOptions,
  tableNamed,
} from "../ring/cluster-map.js";
import { type Key, type KeyParts, keyAtBoundary, positionIn, spansOfKey, startOfKey } from "../ring/keys.js";
import { HASH_SPACE, hashOf, isEmpty, overlapOf, type Position, tableIdOf } from "../ring/position.js";
import { majority } from "../ring/quorum.js";
import { isStaged } from "../ring/staging.js";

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
  /** The hashes in [from, to), out of 2^32. Absent in an ordered table. */
  readonly from?: number;
  readonly to?: number;
  /** Present where the range begins, or ends, at a key: in an ordered table, or inside one hash. */
  readonly fromKey?: KeyParts;
  readonly toKey?: KeyParts;
  readonly generation: number;
  readonly replicas: PeerInfo[];
  /** Present while the range moves. */
  readonly movingTo?: PeerInfo[];
}

export interface Location extends RangeInfo {
  readonly table: string;
  readonly key: Key;
  /** Absent in an ordered table. */
  readonly hash?: number;
  /** How many ranges hold its items. Above 1 only for a key without its sort key: this is then the first of them. */
  readonly ranges: number;
}

/** By name, without the hidden tables of global indexes and of restores. */
export function userTablesOf({ tables }: ClusterMap): Table[] {
  return tables
    .filter((table) => table.indexOf === undefined && !isStaged(table) && table.name !== LOCKS_TABLE)
    .sort((a, b) => (a.name < b.name ? -1 : 1));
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
  const spans = typeof key === "string" ? spansOfKey(table, key) : undefined;
  const holding = spans && table.ring.filter((range) => spans.some((span) => !isEmpty(overlapOf(span, range))));
  return {
    table: name,
    key,
    ...(!table.options.ordered && { hash: hashOf(position) }),
    ranges: holding?.length ?? 1,
    ...describeRange(topology, table, rangeAt(table, position)),
  };
}

function describeRange({ peers, map }: Topology, table: Table, range: Range): RangeInfo {
  const boundary = (position: Position): number => (tableIdOf(position) === table.id ? hashOf(position) : HASH_SPACE);
  const describePeer = (id: PeerId): PeerInfo => ({
    id,
    address: [...peers, ...map.members].find((peer) => peer.id === id)?.address ?? "unknown",
  });
  const [fromKey, toKey] = [keyAtBoundary(table, range.start), keyAtBoundary(table, range.end)];
  return {
    ...(!table.options.ordered && { from: boundary(range.start), to: boundary(range.end) }),
    ...(fromKey && { fromKey }),
    ...(toKey && { toKey }),
    generation: range.generation,
    replicas: range.replicas.map(describePeer),
    ...(range.next && { movingTo: range.next.map(describePeer) }),
  };
}
