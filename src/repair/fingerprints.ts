import { TIMEOUT_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { fingerprintsCall } from "../protocol/reconcile.js";
import { type ClusterMap, type PeerId, type Range, rangesOf } from "../ring/cluster-map.js";
import { versionKey } from "../ring/range-edits.js";
import { addDigests } from "../storage/range-digest.js";
import type { Store } from "../storage/store.js";

export function rangesHeldBy(map: ClusterMap, ...peers: PeerId[]): Range[] {
  return rangesOf(map).filter(({ replicas }) => peers.every((peer) => replicas.includes(peer)));
}

/** What this peer holds together with another. */
interface Shared {
  /** Without those of which this peer has lost a part. */
  readonly ranges: ReadonlySet<Range>;
  readonly isWhole: boolean;
  readonly fingerprint: number;
}

/** An idle peer would add up the same digests, of every range, many times in each round. */
const latest = new WeakMap<Store, { map: ClusterMap; writes: string; byPeer: Map<PeerId, Shared> }>();

function sharedWith(parts: Parts, map: ClusterMap, peer: PeerId): Shared {
  const { store, self } = parts;
  // A digest changes only with a synced write, or as a span is lost or regained.
  const writes = `${store.journalEnd} ${store.losses}`;
  let known = latest.get(store);
  if (known?.map !== map || known.writes !== writes) known = { map, writes, byPeer: new Map() };
  latest.set(store, known);
  const kept = known.byPeer.get(peer);
  if (kept) return kept;
  const held = rangesHeldBy(map, self, peer);
  const whole = held.filter((range) => !store.damage.touches(range));
  const shared = {
    ranges: new Set(whole),
    isWhole: whole.length === held.length,
    fingerprint: fingerprintOf(parts, whole),
  };
  if (shared.isWhole) known.byPeer.set(peer, shared);
  return shared;
}

export function serveFingerprints(parts: Parts): void {
  const { handlers, maps, store } = parts;
  handlers.serve(fingerprintsCall, async ({ epoch, fingerprint }, { peer }) => {
    await store.counted;
    await maps.reach(epoch, TIMEOUT_MS.mapWait);
    const map = maps.current;
    await store.sync();
    const shared = sharedWith(parts, map, peer);
    if (map.epoch === epoch && shared.isWhole && shared.fingerprint === fingerprint) return null;
    return [...shared.ranges].map((range): [string, number, number] => [
      range.start,
      range.generation,
      fingerprintOf(parts, [range]),
    ]);
  });
}

/**
 * Those of the ranges that the peer is not known to hold exactly as this one does, under the same generation.
 * A range that either has lost a part of is among them.
 * The peer is asked over the link that carries writes, so all that were sent before have arrived.
 */
export async function differingRanges(parts: Parts, peer: PeerId, ranges: readonly Range[]): Promise<Range[]> {
  const { maps, store, links } = parts;
  await store.counted;
  const map = maps.current;
  await store.sync();
  const { ranges: shared, fingerprint } = sharedWith(parts, map, peer);
  const theirs = await links.ask(peer, fingerprintsCall, { epoch: map.epoch, fingerprint });
  // No list means that the peer has all the shared ranges exactly as they were here.
  if (!theirs && ranges.every((range) => shared.has(range))) return [];
  const inStep = new Map(theirs?.map(([start, generation, sum]) => [versionKey({ start, generation }), sum]));
  const versions = new Set(Array.from(shared, versionKey));
  return ranges.filter(
    (range) =>
      !versions.has(versionKey(range)) || (theirs && inStep.get(versionKey(range)) !== fingerprintOf(parts, [range])),
  );
}

function fingerprintOf({ store }: Parts, ranges: readonly Range[]): number {
  return ranges.reduce((sum, range) => addDigests(sum, store.digest(range).fingerprint), 0);
}
