import { TIMEOUT_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { fingerprintsCall } from "../protocol/reconcile.js";
import { type ClusterMap, type PeerId, type Range, rangesOf } from "../ring/cluster-map.js";
import { versionKey } from "../ring/range-edits.js";
import { addDigests } from "../storage/range-digest.js";

export function rangesHeldBy(map: ClusterMap, ...peers: PeerId[]): Range[] {
  return rangesOf(map).filter(({ replicas }) => peers.every((peer) => replicas.includes(peer)));
}

export function serveFingerprints(parts: Parts): void {
  const { handlers, maps, store, self } = parts;
  handlers.serve(fingerprintsCall, async ({ epoch, fingerprint }, { peer }) => {
    await store.counted;
    await maps.reach(epoch, TIMEOUT_MS.mapWait);
    const map = maps.current;
    await store.sync();
    const shared = rangesHeldBy(map, self, peer);
    const whole = shared.filter((range) => !store.damage.touches(range));
    const isComparable = map.epoch === epoch && whole.length === shared.length;
    if (isComparable && fingerprintOf(parts, shared) === fingerprint) return null;
    return whole.map((range): [string, number, number] => [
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
  const { maps, store, links, self } = parts;
  await store.counted;
  const map = maps.current;
  await store.sync();
  const shared = rangesHeldBy(map, self, peer).filter((range) => !store.damage.touches(range));
  const request = { epoch: map.epoch, fingerprint: fingerprintOf(parts, shared) };
  const theirs = await links.ask(peer, fingerprintsCall, request);
  // No list means that the peer has all the shared ranges exactly as they were here.
  const held = new Set(shared);
  if (!theirs && ranges.every((range) => held.has(range))) return [];
  const inStep = new Map(theirs?.map(([start, generation, sum]) => [versionKey({ start, generation }), sum]));
  const versions = new Set(shared.map(versionKey));
  return ranges.filter(
    (range) =>
      !versions.has(versionKey(range)) || (theirs && inStep.get(versionKey(range)) !== fingerprintOf(parts, [range])),
  );
}

function fingerprintOf({ store }: Parts, ranges: readonly Range[]): number {
  return ranges.reduce((sum, range) => addDigests(sum, store.digest(range).fingerprint), 0);
}
