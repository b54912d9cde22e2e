import { utf8Of } from "../../ring/ordered-bytes.js";
import { hashBytes } from "../../ring/position.js";
import { type Placement, SCHEMES } from "./schemes.js";

/** A range scan covers this part of the keys. */
export const SCAN_FRACTION = 0.01;

export interface Row {
  readonly strategy: string;
  /** The fullest peer's keys, and the busiest peer's requests, over the mean. Perfect is 1. */
  readonly keySkew: number;
  readonly requestSkew: number;
  /** The fraction of keys that change peers when one is added, and the skew of keys after that. */
  readonly moved: number;
  readonly keySkewAfter: number;
  /** Peers asked, as a mean over every key, and over every place where a scan can start. */
  readonly lookupPeers: number;
  readonly scanPeers: number;
}

/** Places every key by every scheme, and counts. */
export function compare(requestsByKey: ReadonlyMap<string, number>, peers: number): Row[] {
  const keys = [...requestsByKey]
    .map(([key, requests]) => ({ bytes: utf8Of(key), requests }))
    .sort((a, b) => (a.bytes < b.bytes ? -1 : 1));
  const hashes = keys.map(({ bytes }) => hashBytes(bytes));
  const scanned = Math.min(keys.length, Math.max(2, Math.round(keys.length * SCAN_FRACTION)));
  return SCHEMES.map(({ name, place }) => {
    const [before, after] = place(hashes, peers);
    const ownersBy = ({ ownerOf }: Placement): number[] => keys.map((_, rank) => ownerOf(rank));
    const [was, is] = [ownersBy(before), ownersBy(after)];
    const asked = (length: number): number =>
      mean(keys.length - length + 1, (rank) => before.peersAsked(rank, rank + length - 1));
    return {
      strategy: name,
      keySkew: skew(was, peers, () => 1),
      requestSkew: skew(was, peers, (rank) => keys[rank]?.requests ?? 0),
      moved: mean(keys.length, (rank) => Number(was[rank] !== is[rank])),
      keySkewAfter: skew(is, peers + 1, () => 1),
      lookupPeers: asked(1),
      scanPeers: asked(scanned),
    };
  });
}

function skew(owners: readonly number[], peers: number, amountAt: (rank: number) => number): number {
  const totals = new Float64Array(peers);
  for (const [rank, owner] of owners.entries()) totals[owner] = (totals[owner] as number) + amountAt(rank);
  const most = Math.max(...totals);
  return most === 0 ? 1 : most / mean(peers, (peer) => totals[peer] as number);
}

function mean(count: number, valueAt: (index: number) => number): number {
  let sum = 0;
  for (let index = 0; index < count; index++) sum += valueAt(index);
  return sum / count;
}
