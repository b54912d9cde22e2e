import type { Agreement } from "../agreement/agreement.js";
import { invalid } from "../base/errors.js";
import type { Parts } from "../forwarding/parts.js";
import type { Levels } from "../gossip/levels.js";
import { offerMapCall } from "../protocol/gossip.js";
import type { Recovery } from "../protocol/rebalance-reports.js";
import { lossesOf } from "../repair/losses.js";
import {
  type ClusterMap,
  isPooling,
  type Member,
  type PeerId,
  presentMembers,
  type Range,
  rangesOf,
  samePeers,
  type Table,
  votersOf,
} from "../ring/cluster-map.js";
import { checkFeature } from "../ring/features.js";
import { majority } from "../ring/quorum.js";
import { scaleOf } from "../ring/range-weight.js";
import { damagedIndexes, lossesWithout, rebuildIndex, recoverMap } from "../ring/recovery-edits.js";
import { indexesWithin, surveyDamage } from "./accept-damage.js";
import { addressOf } from "./admission.js";
import { pollSurvivors } from "./survivors.js";

/** The lost may have decided epochs that no survivor saw. A client that knows one of those must still take ours. */
const EPOCH_LEAP = 10_000;

/** What giving up every dead member, and accepting the damage that cannot be mended, would cost. It changes nothing. */
export async function previewRecovery(parts: Parts): Promise<Recovery> {
  const { map, living } = await pollSurvivors(parts);
  const damaged = await surveyDamage(parts, recoverMap(map, living) ?? map, living);
  const preview = await describe(parts, map, living);
  const rebuilds = [...(preview.rebuilds ?? [])];
  for (const [{ name: table }, { field }] of indexesWithin(map, damaged)) {
    if (!rebuilds.some((known) => known.table === table && known.field === field)) rebuilds.push({ table, field });
  }
  return { ...preview, rebuilds, ...(damaged.length > 0 && { damaged }) };
}

/** Gives up the dead members, which must be just those that the operator agreed to lose. */
export async function recover(
  parts: Parts,
  agreement: Agreement,
  levels: Levels,
  agreed: readonly PeerId[],
): Promise<void> {
  const { self, maps, links } = parts;
  const { map, living } = await pollSurvivors(parts);
  const { lost, hasMajority } = await describe(parts, map, living);
  const lostIds = lost.map(({ id }) => id);
  const pending = agreed.filter((id) => !map.removed.includes(id));
  if (!samePeers(lostIds, pending)) {
    throw invalid('The dead members are not the ones that were shown: run "ringlet recover" again');
  }
  if (lost.length === 0) return;
  // Pooling needs a feature level that the lost may have held back, and there may be no majority to raise it first.
  // So it rises in the same step, to what the survivors said in their handshakes when they were polled.
  const recovered = (from: ClusterMap, survivors: readonly PeerId[]): ClusterMap | undefined => {
    const next = recoverMap(from, survivors);
    if (!next) return undefined;
    const level = levels.reachable(next);
    const members = next.members.map((one) => ({ ...one, address: addressOf(parts, one), level: levels.of(one.id) }));
    if (rangesOf(next).some(isPooling)) checkFeature({ level }, "Pooling the survivors' copies", members);
    return { ...next, level };
  };
  // Made even where a majority will vote instead, so that a refusal comes before any index is dropped.
  let rebuilt = recovered({ ...map, epoch: map.epoch + EPOCH_LEAP, changes: [] }, living) as ClusterMap;
  const damaged = damagedIndexes(map, living).map(({ index }) => index.id);
  if (hasMajority) {
    const survivorsIn = ({ members }: ClusterMap): PeerId[] =>
      members.map(({ id }) => id).filter((id) => !lostIds.includes(id));
    // An index takes an epoch of its own. These go first, as nothing shows the damage once the map is recovered.
    for (const id of damaged) await agreement.change((latest) => rebuildIndex(latest, id, survivorsIn(latest)));
    await agreement.change((latest) => recovered(latest, survivorsIn(latest)));
    return;
  }
  // No vote is possible. The map depends on the survivors' answers alone, so two operators at once make the same one.
  for (const id of damaged) rebuilt = rebuildIndex(rebuilt, id, living) ?? rebuilt;
  await maps.adopt(rebuilt);
  await Promise.allSettled(living.filter((id) => id !== self).map((id) => links.ask(id, offerMapCall, rebuilt)));
}

async function describe(parts: Parts, map: ClusterMap, living: readonly PeerId[]): Promise<Recovery> {
  const members = presentMembers(map);
  const named = (member: Member): Recovery["lost"][number] => ({ id: member.id, address: addressOf(parts, member) });
  const portion = (table: Table, ranges: readonly Range[]): { ranges: number; share: number } => ({
    ranges: ranges.length,
    share: ranges.map(scaleOf(table)).reduce((sum, weight) => sum + weight, 0),
  });
  const voters = votersOf(map);
  // A peer that may have forgotten its votes is no part of a majority.
  const states = await Promise.all(voters.filter((id) => living.includes(id)).map((id) => lossesOf(parts, id)));
  return {
    survivors: members.filter(({ id }) => living.includes(id)).map(named),
    lost: members.filter(({ id }) => !living.includes(id)).map(named),
    hasMajority: states.filter(({ stateLoss }) => stateLoss === undefined).length >= majority(voters.length),
    losses: lossesWithout(map, living)
      // A global index is rebuilt. What a hidden strong table held is gone.
      .filter(({ table }) => table.indexOf === undefined || table.options.strong)
      .map(({ table, lost, doubtful, partial }) => ({
        table: table.name,
        gone: portion(table, lost),
        doubtful: portion(table, doubtful),
        partial: portion(table, partial),
      })),
    rebuilds: damagedIndexes(map, living).map(({ table, index }) => ({ table: table.name, field: index.field })),
  };
}
