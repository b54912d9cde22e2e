// The operator's way out when a lost span has too few good copies to be mended.

import type { Agreement } from "../agreement/agreement.js";
import type { Parts } from "../forwarding/parts.js";
import { type Acceptance, acceptHereCall, type PeerLosses } from "../protocol/mending.js";
import type { DamagedPeer } from "../protocol/rebalance-reports.js";
import { lossesOf } from "../repair/losses.js";
import type { Mender } from "../repair/mender.js";
import { endLogsOver } from "../ring/change-logs.js";
import { type ClusterMap, type Index, type PeerId, presentMembers, type Table } from "../ring/cluster-map.js";
import { isEmpty, overlapOf, overlaps, type Span, tableSpan } from "../ring/position.js";
import { rebuildIndex } from "../ring/recovery-edits.js";
import { bySource, sourcesToMend } from "../ring/sources.js";

/** The peers that cannot mend themselves from the living, under this map. */
export async function surveyDamage(parts: Parts, map: ClusterMap, living: readonly PeerId[]): Promise<DamagedPeer[]> {
  const losses = new Map(await Promise.all(living.map(async (id) => [id, await lossesOf(parts, id)] as const)));
  return [...losses].flatMap(([id, { stateLoss }]) => {
    const short = map.tables.map((table) => ({ table, spans: shortSpans(map, table, id, losses) }));
    const spans = short.flatMap(({ spans }) => spans);
    if (spans.length === 0 && stateLoss === undefined) return [];
    const tables = short
      .filter(({ table, spans }) => spans.length > 0 && (table.indexOf === undefined || table.options.strong))
      .map(({ table, spans }) => ({ table: table.name, spans: spans.length }));
    return { id, address: parts.membership.address(id) ?? id, stateLoss, tables, spans };
  });
}

/** The global indexes with entries in these spans. No backfill would notice that some are missing. */
export function indexesWithin(map: ClusterMap, damaged: readonly Pick<DamagedPeer, "spans">[]): [Table, Index][] {
  const spans = damaged.flatMap(({ spans }) => spans);
  return map.tables.flatMap((table) =>
    table.indexes
      .filter(({ id, global }) => global && spans.some((span) => overlaps(span, tableSpan(id))))
      .map((index): [Table, Index] => [table, index]),
  );
}

/** Has these peers serve the spans as they are. */
export async function acceptDamage(
  { self, maps, links }: Parts,
  agreement: Agreement,
  mender: Mender,
  damaged: readonly Pick<DamagedPeer, "id" | "spans">[],
): Promise<void> {
  const tellAll = (step: Acceptance["step"]): Promise<unknown> =>
    Promise.all(
      damaged.map(({ id, spans }) =>
        id === self ? mender.accept({ step, spans }) : links.ask(id, acceptHereCall, { step, spans }),
      ),
    );
  // Once one peer serves a span, the next could take it for a good copy, and drop whatever that copy lacks.
  await tellAll("keep");
  // Before the spans serve, since nothing shows the damage afterwards.
  for (const [, { id }] of indexesWithin(maps.current, damaged)) {
    await agreement.change((map) =>
      rebuildIndex(
        map,
        id,
        presentMembers(map).map((member) => member.id),
      ),
    );
  }
  const spans = damaged.flatMap(({ spans }) => spans);
  if (endLogsOver(maps.current, spans)) await agreement.change((map) => endLogsOver(map, spans));
  await tellAll("serve");
}

/** The peer's lost spans of one table that have fewer good copies than mending needs. */
function shortSpans(map: ClusterMap, table: Table, peer: PeerId, losses: ReadonlyMap<PeerId, PeerLosses>): Span[] {
  const own = losses.get(peer)?.spans ?? [];
  return table.ring
    .filter(({ replicas }) => replicas.includes(peer))
    .flatMap((range) => {
      const others = [...losses].filter(([id]) => id !== peer && range.replicas.includes(id));
      const lost = new Map(others.map(([id, { spans }]) => [id, spans]));
      const pieces = own.map((span) => overlapOf(span, range)).filter((piece) => !isEmpty(piece));
      return pieces
        .flatMap((piece) => bySource(piece, lost))
        .filter(({ sources }) => sources.length < sourcesToMend(map, range, peer))
        .map(({ start, end }) => ({ start, end }));
    });
}
