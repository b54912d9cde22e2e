import type { Parts } from "../forwarding/parts.js";
import { lossesCall, type PeerLosses } from "../protocol/mending.js";
import type { PeerId } from "../ring/cluster-map.js";
import { partsOutside, type Span } from "../ring/position.js";
import { isUnknownCall } from "../transport/handlers.js";

export function ownLosses({ store: { damage } }: Pick<Parts, "store">): PeerLosses {
  return { spans: damage.lost.map(({ start, end }) => ({ start, end })), stateLoss: damage.stateLoss };
}

/** The answer only steers: each peer refuses its lost spans itself. Release 0.1.0 cannot tell that it has lost any. */
export async function lossesOf(parts: Pick<Parts, "self" | "store" | "links">, peer: PeerId): Promise<PeerLosses> {
  if (peer === parts.self) return ownLosses(parts);
  try {
    return await parts.links.ask(peer, lossesCall, undefined);
  } catch (error) {
    if (isUnknownCall(error)) return { spans: [] };
    throw error;
  }
}

/** The parts of a span that none of these peers has lost. A loss may last, and the rest is repaired meanwhile. */
export async function partsNotLost(
  parts: Pick<Parts, "self" | "store" | "links">,
  peers: readonly PeerId[],
  span: Span,
): Promise<Span[]> {
  const losses = await Promise.all(peers.map((peer) => lossesOf(parts, peer)));
  return losses.reduce((left, { spans }) => left.flatMap((part) => partsOutside(part, spans)), [span]);
}
