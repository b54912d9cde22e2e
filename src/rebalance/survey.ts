import type * as v from "valibot";
import type { Parts } from "../forwarding/parts.js";
import { type Findings, type sizeSchema, surveyCall } from "../protocol/surveys.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Span } from "../ring/position.js";
import type { Call } from "../transport/call.js";

export type SurveyNeeds = Pick<Parts, "self" | "maps" | "membership" | "links">;

export type Size = v.InferOutput<typeof sizeSchema>;
/** By the peers that answered. */
export type Survey = ReadonlyMap<PeerId, Findings>;

export function survey(
  parts: SurveyNeeds,
  ranges: readonly Span[],
  ownFindings: (spans: readonly Span[]) => Findings,
): Promise<Survey> {
  const spans = ranges.map(({ start, end }) => ({ start, end }));
  return askLiving(parts, surveyCall, spans, ownFindings(spans));
}

/** This peer's own answer, and those of the other members that give one. */
export async function askLiving<Request, Reply>(
  { self, maps, membership, links }: SurveyNeeds,
  call: Call<Request, Reply>,
  request: Request,
  own: Reply,
): Promise<Map<PeerId, Reply>> {
  const found = new Map([[self, own]]);
  const others = maps.current.members.filter(({ id }) => id !== self && membership.liveness(id) !== "dead");
  await Promise.allSettled(others.map(async ({ id }) => found.set(id, await links.ask(id, call, request))));
  return found;
}

/** The largest copy that these peers have of the span at this index. */
export function sizeAt(found: Survey, index: number, peers: readonly PeerId[]): Size {
  const sizes = peers.flatMap((peer) => found.get(peer)?.sizes[index] ?? []);
  return sizes.reduce((most, size) => (size.bytes > most.bytes ? size : most), { bytes: 0, count: 0 });
}
