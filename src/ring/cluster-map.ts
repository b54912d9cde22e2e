import { RingletError } from "../base/errors.js";
import { memoized } from "../base/memo.js";
import type { DynamoSchema } from "./dynamo-schema.js";
import { gapsBetween, headOf, type Position, type Span, tableIdOf } from "./position.js";

export type PeerId = string;

/**
 * `joining`: no cutover has included it yet, so it does not vote. `leaving`: it is handing its ranges over.
 * `removed`: it is gone for good and no longer votes, and it stays listed only while a range still names it.
 */
export type MemberState = "joining" | "active" | "leaving" | "removed";

export interface Member {
  readonly id: PeerId;
  /** Where it was when it joined. Gossip knows where it is now. */
  readonly address: string;
  /** Empty when none was given. */
  readonly zone: string;
  /** The host of its address, kept up to date once the feature level allows placement by host. */
  readonly host?: string | undefined;
  readonly weight: number;
  readonly state: MemberState;
}

/** The positions between two neighbouring tokens of a ring, and the peers that hold them. */
export interface Range extends Span {
  /** A fencing token: the epoch at which its bounds, lists, mark or purge level last changed. */
  readonly generation: number;
  /** The preference list. */
  readonly replicas: readonly PeerId[];
  /** While the range moves, the list that takes over. Every quorum is then needed in both. */
  readonly next?: readonly PeerId[];
  /** Peers that may still hold a copy and have yet to drop it. */
  readonly former: readonly PeerId[];
  /** Tombstones up to this stamp time may be purged, so a write that old could revive a key. It needs a new stamp. */
  readonly mark: number;
  /** Absent until the range's first purge. */
  readonly purged?: PurgeLevel;
  /** Its size when last recorded. Only in a measured table, whose data is not spread evenly over the hashes. */
  readonly bytes?: number;
  /** Load balancing placed it. Merging it, or moving it to even out data, would undo that, so neither happens. */
  readonly hot?: true;
}

/** Every replica has had each write up to `time`, so a record that such writes left dead may go. */
export interface PurgeLevel {
  /** A stamp time, never above the range's mark. */
  readonly time: number;
  /** A wall time that every member's clock had reached. What expires later is not dead yet. */
  readonly expiredBy: number;
}

export const PARTITIONINGS = ["dynamic", "fixed", "per-peer"] as const;
export type Partitioning = (typeof PARTITIONINGS)[number];

export interface TableOptions {
  /** One owner orders each key's operations, which makes them linearizable. */
  readonly strong: boolean;
  /** Items lie in the order of their keys, not of their hashes. */
  readonly ordered: boolean;
  /** The type of the sort key, if each key has many items. */
  readonly sort?: "string" | "number";
  /** How many buckets one key's items are hashed into: 1 unless the table spreads them. */
  readonly spread: number;
  readonly replicas: number;
  /** A majority when absent. */
  readonly r?: number;
  readonly w?: number;
  readonly sloppy: boolean;
  readonly partitioning: Partitioning;
  /** `fixed`: how many there are. `per-peer`: how many for each peer. `dynamic`: the fewest. */
  readonly ranges: number;
  /** `dynamic` only: keys that always begin a range. */
  readonly splitAt?: readonly string[];
  /** `dynamic` only: the bytes above which a range splits. */
  readonly splitSize?: number;
  /** How long its log keeps each change, such as "24h". It has a log only with this. */
  readonly changes?: string;
  /** How many shards that log has. Present just when `changes` is. */
  readonly changeShards?: number;
  /** It can be neither dropped nor replaced by a restore. */
  readonly protected?: boolean;
  /** Present on a table that the DynamoDB API serves. */
  readonly dynamodb?: DynamoSchema;
}

export interface Index {
  /** The epoch that created it. A global index's entries are in the table with this id. */
  readonly id: number;
  /** Both are present on a compound index, and on no other. */
  readonly name?: string | undefined;
  readonly fields?: readonly string[] | undefined;
  /**
   * A dotted path into a JSON value, which is also the index's name. A compound index has its fields here in brackets,
   * so that a client of release 0.1.0 never takes it for an index on one of them, and its `type` means nothing.
   */
  readonly field: string;
  readonly type: "string" | "number";
  /** Absent for a local index. */
  readonly global?: "hashed" | "ordered" | undefined;
  readonly built: boolean;
}

export interface Table {
  /** The epoch that created it, so a table made under a dropped one's name never meets the old items. */
  readonly id: number;
  readonly name: string;
  readonly options: TableOptions;
  /** Sorted, and covering the table's span without a gap. */
  readonly ring: readonly Range[];
  readonly indexes: readonly Index[];
  /** Present on a hidden table, such as a global index's: the id of the table that it belongs to, or its own. */
  readonly indexOf?: number;
}

/** How the operator steers moves. */
export interface RebalanceSettings {
  /** In `manual` mode every move waits for `ringlet rebalance apply`. */
  readonly mode: "auto" | "manual";
  readonly paused: boolean;
  /** Bytes a second that a peer may copy, or 0 for no limit. */
  readonly limit: number;
}

/** Who owns what. Immutable: a change is a new map with the next epoch. */
export interface ClusterMap {
  readonly cluster: string;
  readonly epoch: number;
  /** The feature level: see `features.ts`. */
  readonly level?: number | undefined;
  /** An epoch that every member had stored before the latest purge. A directory from before it may hold purged keys. */
  readonly purgeEpoch?: number | undefined;
  /** The epoch of the latest cut. A peer pins a snapshot as it passes that epoch. */
  readonly cutEpoch?: number | undefined;
  readonly members: readonly Member[];
  /** Every peer that left or was removed. None of them may come back. */
  readonly removed: readonly PeerId[];
  readonly tables: readonly Table[];
  readonly rebalance: RebalanceSettings;
  /** The ids of the latest changes, from which a proposer that lost a reply learns whether its own was chosen. */
  readonly changes: readonly string[];
}

export const DEFAULT_TABLE = "default";
/** Made by the first lock, and never dropped. */
export const LOCKS_TABLE = "ringlet-locks";
/** Holds the decisions and idempotency keys of transactions. No table that a user can name has a slash in it. */
export const DECISIONS_TABLE = "/transactions";
/** Followed by the name of the table whose changes the hidden table holds. */
export const LOG_PREFIX = "/changes/";

/** Of any table that is not hidden. */
export function mostReplicas(tables: readonly Table[]): number {
  return tables.reduce((most, { options, indexOf }) => (indexOf ? most : Math.max(most, options.replicas)), 1);
}

/** Of a table that a restore is loading. */
export const STAGED_NAME = /^ringlet-restore-[0-9a-f]{16}-\d+$/;

/** Every request looks its table up. Among this many, going through them costs less than an index. */
const FEW_TABLES = 16;
const byId = memoized((tables: readonly Table[]) => new Map(tables.map((table) => [table.id, table])));
const byName = memoized((tables: readonly Table[]) => new Map(tables.map((table) => [table.name, table])));

export function tableNamed({ tables }: ClusterMap, name: string): Table {
  const table = tables.length > FEW_TABLES ? byName(tables).get(name) : tables.find((one) => one.name === name);
  if (table && table.indexOf === undefined) return table;
  throw new RingletError(
    "no-such-table",
    `There is no table ${JSON.stringify(name)}: see "ringlet table list", or make it with "ringlet table create"`,
  );
}

export function tableAt(map: ClusterMap, position: Position): Table | undefined {
  const id = tableIdOf(position);
  if (map.tables.length > FEW_TABLES) return byId(map.tables).get(id);
  for (const table of map.tables) if (table.id === id) return table;
  return undefined;
}

/** The places of all tables that ever were and are no more. A table yet to come will have an id above the epoch. */
export function droppedSpans({ tables, epoch }: ClusterMap): Span[] {
  return gapsBetween(
    tables.map(({ id }) => id),
    epoch,
  );
}

/** Comparing these settles nearly every step of a search, at a fraction of the cost of comparing strings. */
const headsOfEnds = memoized((ring: readonly Range[]) => Float64Array.from(ring, ({ end }) => headOf(end)));

export function rangeAt({ ring }: Table, position: Position): Range {
  const heads = headsOfEnds(ring);
  const head = headOf(position);
  let low = 0;
  let high = ring.length - 1;
  while (low < high) {
    const middle = (low + high) >>> 1;
    const lead = head - (heads[middle] as number);
    if (lead < 0 || (lead === 0 && position < (ring[middle] as Range).end)) high = middle;
    else low = middle + 1;
  }
  return ring[low] as Range;
}

/** Every peer that takes the range's writes: its replicas, then any newcomers. */
export function holdersOf(range: Range): readonly PeerId[] {
  return range.next ? [...range.replicas, ...newcomersOf(range)] : range.replicas;
}

/**
 * After a recovery, any one of a range's replicas may alone have a write. So the range moves to the very peers that
 * have it, which pools their copies, and until then every request needs them all.
 */
export function isPooling({ replicas, next }: Range): boolean {
  return next !== undefined && samePeers(replicas, next);
}

export function memberById(map: ClusterMap, id: PeerId): Member | undefined {
  return map.members.find((member) => member.id === id);
}

/** The members that have not been removed. */
export function presentMembers(map: ClusterMap): Member[] {
  return map.members.filter(({ state }) => state !== "removed");
}

/** The members that decide the next epoch. */
export function votersOf(map: ClusterMap): PeerId[] {
  return map.members.filter(({ state }) => state === "active" || state === "leaving").map(({ id }) => id);
}

/** Whether the member is meant to hold ranges from now on. */
export function isStaying({ state }: Member): boolean {
  return state === "joining" || state === "active";
}

/** The peers that a move brings to the range. */
export function newcomersOf(range: Range): PeerId[] {
  return range.next?.filter((peer) => !range.replicas.includes(peer)) ?? [];
}

export const rangesOf: (map: ClusterMap) => readonly Range[] = memoized(({ tables }) => {
  const ranges: Range[] = [];
  for (const { ring } of tables) for (const range of ring) ranges.push(range);
  return ranges;
});

/** Every peer that the ring names, former replicas included. */
export const peersOf: (ring: readonly Range[]) => readonly PeerId[] = memoized((ring) => {
  const peers = new Set<PeerId>();
  for (const { replicas, next = [], former } of ring)
    for (const peer of [...replicas, ...next, ...former]) peers.add(peer);
  return [...peers];
});

/** The other peers that hold a range together with this one. */
export function partnersOf(map: ClusterMap, self: PeerId, listOf: (range: Range) => readonly PeerId[]): PeerId[] {
  const partners = new Set([self]);
  for (const range of rangesOf(map)) {
    const list = listOf(range);
    if (list.includes(self)) for (const peer of list) partners.add(peer);
    if (partners.size === map.members.length) break;
  }
  return [...partners].slice(1);
}

/** Whether two lists have the same peers, in any order. */
export function samePeers(a: readonly PeerId[], b: readonly PeerId[]): boolean {
  return a.length === b.length && a.every((peer) => b.includes(peer));
}
