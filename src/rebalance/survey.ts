import type { Parts } from "../forwarding/parts.js";
import type { Findings } from "../protocol/surveys.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Call } from "../transport/call.js";

export type Size = Findings["sizes"][number];
/** By the peers that answered. */
export type Survey = ReadonlyMap<PeerId, Findings>;

export function livingOf({ maps, membership }: Parts): PeerId[] {
  return maps.current.members.map(({ id }) => id).filter((id) => membership.liveness(id) !== "dead");
}

/** This peer's own answer, and those of the other peers that give one. */
export async function askEach<Request, Reply>(
  { self, links }: Parts,
  peers: readonly PeerId[],
  call: Call<Request, Reply>,
  request: Request,
  own: Reply,
): Promise<Map<PeerId, Reply>> {
  const found = new Map([[self, own]]);
  const others = peers.filter((peer) => peer !== self);
  await Promise.allSettled(others.map(async (peer) => found.set(peer, await links.ask(peer, call, request))));
  return found;
}

/** The largest copy that these peers have of the span at this index. */
export function sizeAt(found: Survey, index: number, peers: readonly PeerId[]): Size {
  const sizes = peers.flatMap((peer) => found.get(peer)?.sizes[index] ?? []);
  return sizes.reduce((most, size) => (size.bytes > most.bytes ? size : most), { bytes: 0, count: 0 });
}
