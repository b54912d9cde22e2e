// Ways of placing one copy of each key, before and after a peer is added. Peers are numbered from 0.
import { randomBelow, seededRandom } from "../../base/random.js";
import { type ClusterMap, type Member, PARTITIONINGS, type Partitioning, rangesOf } from "../../ring/cluster-map.js";
import { addMember, foundMap, newTable } from "../../ring/map-edits.js";
import { beginPlan, plan } from "../../ring/planner.js";
import { HASH_SPACE, hashOf } from "../../ring/position.js";
import { cutOver, forgetFormer } from "../../ring/range-edits.js";
import { optionsFor } from "../../ring/table-request.js";

const VIRTUAL_TOKENS = 128;

/** A key is known by its rank in key order. */
export interface Placement {
  ownerOf(rank: number): number;
  /** How many peers someone must ask who knows the scheme, for the keys from one rank to another, both included. */
  peersAsked(from: number, to: number): number;
}

export interface Scheme {
  readonly name: string;
  /** `hashes` are the keys', by rank. */
  place(hashes: readonly number[], peers: number): [before: Placement, after: Placement];
}

/** The owner of what lies from `start` up to the next token. */
interface Token {
  readonly start: number;
  readonly peer: number;
}

export const SCHEMES: readonly Scheme[] = [
  { name: "random placement", place: atRandom },
  { name: "hash mod N", place: (hashes, peers) => [modulo(hashes, peers), modulo(hashes, peers + 1)] },
  { name: "key range", place: byKeyRange },
  { name: "one token a peer", place: (hashes, peers) => byRandomTokens(hashes, peers, 1) },
  {
    name: `${VIRTUAL_TOKENS} random tokens a peer`,
    place: (hashes, peers) => byRandomTokens(hashes, peers, VIRTUAL_TOKENS),
  },
  ...PARTITIONINGS.map(
    (partitioning): Scheme => ({
      name: `Ringlet ${partitioning}`,
      place: (hashes, peers) => byPlanner(hashes, peers, partitioning),
    }),
  ),
];

/** No rule says where a key belongs, so none has to move, and any peer may have it. */
function atRandom(hashes: readonly number[], peers: number): [Placement, Placement] {
  const random = seededRandom(1);
  const owners = hashes.map(() => randomBelow(random, peers));
  const among = (count: number): Placement => ({ ownerOf: (rank) => owners[rank] as number, peersAsked: () => count });
  return [among(peers), among(peers + 1)];
}

function modulo(hashes: readonly number[], peers: number): Placement {
  return { ownerOf: (rank) => (hashes[rank] as number) % peers, peersAsked: (from, to) => (from === to ? 1 : peers) };
}

/** The best case: boundaries that give each peer as many keys. A newcomer takes half of the last range, a largest. */
function byKeyRange({ length }: readonly number[], peers: number): [Placement, Placement] {
  const tokens = Array.from({ length: peers }, (_, peer) => ({ start: Math.floor((peer * length) / peers), peer }));
  const half = { start: Math.ceil(((tokens.at(-1) as Token).start + length) / 2), peer: peers };
  const on = (ring: readonly Token[]): Placement => ({
    ownerOf: (rank) => ownerAt(ring, rank),
    peersAsked: (from, to) => ownerAt(ring, to) - ownerAt(ring, from) + 1,
  });
  return [on(tokens), on([...tokens, half])];
}

function byRandomTokens(hashes: readonly number[], peers: number, each: number): [Placement, Placement] {
  const random = seededRandom(1);
  const tokens = Array.from({ length: (peers + 1) * each }, (_, at) => ({
    start: randomBelow(random, HASH_SPACE),
    peer: Math.floor(at / each),
  })).sort((a, b) => a.start - b.start);
  const before = tokens.filter(({ peer }) => peer < peers);
  return [onRing(hashes, before), onRing(hashes, tokens)];
}

function byPlanner(hashes: readonly number[], peers: number, partitioning: Partitioning): [Placement, Placement] {
  const member = (peer: number): Member => ({ id: `${peer}`, address: "", zone: "", weight: 1, state: "active" });
  const members = Array.from({ length: peers }, (_, peer) => member(peer));
  const table = newTable(1, "keys", optionsFor({ replicas: 1, partitioning }), members);
  const before = { ...foundMap("compare", member(0)), members, tables: [table] };
  const on = (map: ClusterMap): Placement =>
    onRing(
      hashes,
      rangesOf(map).map(({ start, replicas }) => ({ start: hashOf(start), peer: Number(replicas[0]) })),
    );
  return [on(before), on(settled(addMember(before, member(peers)) ?? before))];
}

/** Carries out every plan as the peers would. */
function settled(map: ClusterMap): ClusterMap {
  const begun = beginPlan(map, plan(map));
  if (!begun) return map;
  const moved = cutOver(begun, rangesOf(begun)) ?? begun;
  const drops = rangesOf(moved).flatMap((range) => range.former.map((peer) => ({ ...range, peer })));
  return settled(forgetFormer(moved, drops) ?? moved);
}

/** Hashing scatters neighbouring keys, so a scan must ask every peer that has a token. */
function onRing(hashes: readonly number[], ring: readonly Token[]): Placement {
  const holders = new Set(ring.map(({ peer }) => peer)).size;
  return {
    ownerOf: (rank) => ownerAt(ring, hashes[rank] as number),
    peersAsked: (from, to) => (from === to ? 1 : holders),
  };
}

/** What lies below the first token belongs to the last. */
function ownerAt(ring: readonly Token[], point: number): number {
  let [low, high] = [-1, ring.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if ((ring[middle] as Token).start <= point) low = middle;
    else high = middle - 1;
  }
  return (ring.at(low) as Token).peer;
}
