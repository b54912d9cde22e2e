import * as v from "valibot";
import type { Parts } from "../forwarding/parts.js";
import type { PeerId } from "../ring/cluster-map.js";
import { spanSchema } from "../ring/map-schema.js";
import type { Span } from "../ring/position.js";
import { type Call, packed } from "../transport/call.js";
import { runSchema } from "./history.js";
import { moveReportSchema } from "./report.js";

const sizeSchema = v.object({ bytes: v.number(), count: v.number() });
const findingsSchema = v.object({
  /** Of its copy of each span asked about. */
  sizes: v.array(sizeSchema),
  rates: v.array(v.object({ start: v.string(), end: v.string(), rate: v.number() })),
  isBusy: v.boolean(),
  report: moveReportSchema,
  run: v.optional(runSchema),
});

export type Size = v.InferOutput<typeof sizeSchema>;
export type Findings = v.InferOutput<typeof findingsSchema>;
/** By the peers that answered. */
export type Survey = ReadonlyMap<PeerId, Findings>;

export const surveyCall: Call<readonly Span[], Findings> = {
  code: 84,
  name: "survey",
  audience: "member",
  timeoutMs: 2000,
  request: packed<readonly Span[]>(v.array(spanSchema)),
  reply: packed(findingsSchema),
};

export async function survey(
  { self, maps, membership, links }: Parts,
  ranges: readonly Span[],
  ownFindings: (spans: readonly Span[]) => Findings,
): Promise<Survey> {
  const spans = ranges.map(({ start, end }) => ({ start, end }));
  const found = new Map([[self, ownFindings(spans)]]);
  const others = maps.current.members.filter(({ id }) => id !== self && membership.liveness(id) !== "dead");
  await Promise.allSettled(others.map(async ({ id }) => found.set(id, await links.ask(id, surveyCall, spans))));
  return found;
}

/** The largest copy that these peers have of the span at this index. */
export function sizeAt(found: Survey, index: number, peers: readonly PeerId[]): Size {
  const sizes = peers.flatMap((peer) => found.get(peer)?.sizes[index] ?? []);
  return sizes.reduce((most, size) => (size.bytes > most.bytes ? size : most), { bytes: 0, count: 0 });
}
