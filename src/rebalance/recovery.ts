import * as v from "valibot";
import { messageOf, RingletError } from "../base/errors.js";
import type { Parts } from "../forwarding/parts.js";
import type { Agreement } from "../gossip/agreement.js";
import { offerMapCall } from "../gossip/current-map.js";
import { type ClusterMap, type Member, type PeerId, type Range, samePeers, votersOf } from "../ring/cluster-map.js";
import { clusterMapSchema } from "../ring/map-schema.js";
import { lossesWithout, recoverMap } from "../ring/member-edits.js";
import { majority } from "../ring/quorum.js";
import { scaleOf } from "../ring/range-weight.js";
import { type Call, nothing, packed } from "../transport/call.js";
import { addressOf } from "./admission.js";
import type { Recovery } from "./views.js";

/** The lost may have decided epochs that no survivor saw. A client that knows one of those must still take ours. */
const EPOCH_LEAP = 10_000;

interface Testimony {
  readonly map: ClusterMap;
  /** The members that it does not believe dead. */
  readonly living: readonly PeerId[];
}

const testifyCall: Call<void, Testimony> = {
  code: 85,
  name: "testify",
  audience: "member",
  timeoutMs: 3000,
  request: nothing,
  reply: packed<Testimony>(v.object({ map: clusterMapSchema, living: v.array(v.string()) })),
};

export function serveTestimony(parts: Parts): void {
  parts.handlers.serve(testifyCall, () => testify(parts));
}

/** What giving up every dead member would cost. It changes nothing. */
export async function previewRecovery(parts: Parts): Promise<Recovery> {
  const { map, living } = await gatherTestimony(parts);
  return describe(parts, map, living);
}

/** Gives up the dead members, which must be just those that the operator agreed to lose. */
export async function recover(parts: Parts, agreement: Agreement, agreed: readonly PeerId[]): Promise<void> {
  const { self, maps, links } = parts;
  const { map, living } = await gatherTestimony(parts);
  const { lost, hasMajority } = describe(parts, map, living);
  const lostIds = lost.map(({ id }) => id);
  const pending = agreed.filter((id) => !map.removed.includes(id));
  if (!samePeers(lostIds, pending)) {
    throw new RingletError("invalid", 'The dead members are not the ones that were shown: run "ringlet recover" again');
  }
  if (lost.length === 0) return;
  if (hasMajority) {
    const survivorsIn = ({ members }: ClusterMap): PeerId[] =>
      members.map(({ id }) => id).filter((id) => !lostIds.includes(id));
    await agreement.change((latest) => recoverMap(latest, survivorsIn(latest)));
    return;
  }
  // No vote is possible. The map depends on the testimony alone, so two operators at once make the same one.
  const rebuilt = recoverMap({ ...map, epoch: map.epoch + EPOCH_LEAP, changes: [] }, living) as ClusterMap;
  await maps.adopt(rebuilt);
  await Promise.allSettled(living.filter((id) => id !== self).map((id) => links.ask(id, offerMapCall, rebuilt)));
}

function testify({ maps, membership }: Parts): Testimony {
  const map = maps.current;
  return { map, living: map.members.map(({ id }) => id).filter((id) => membership.liveness(id) !== "dead") };
}

/** The latest map that any survivor has. A member is lost only if none of them can see it. */
async function gatherTestimony(parts: Parts): Promise<Testimony> {
  const { self, maps, links, membership } = parts;
  const heard = new Map([[self, testify(parts)]]);
  for (const { map, living } of heard.values()) {
    await maps.adopt(map);
    const ask = async (id: PeerId): Promise<void> => {
      try {
        heard.set(id, await links.ask(id, testifyCall, undefined));
      } catch (error) {
        const who = `${membership.address(id) ?? id} is not known to be dead, and did not answer`;
        throw new RingletError("unavailable", `${who}: try again in a few seconds. ${messageOf(error)}`);
      }
    };
    await Promise.all(living.filter((id) => !heard.has(id) && !maps.current.removed.includes(id)).map(ask));
  }
  return { map: maps.current, living: [...heard.keys()] };
}

function describe(parts: Parts, map: ClusterMap, living: readonly PeerId[]): Recovery {
  const members = map.members.filter(({ state }) => state !== "removed");
  const named = (member: Member): Recovery["lost"][number] => ({ id: member.id, address: addressOf(parts, member) });
  const weights = new Map(
    map.tables.flatMap((table) => {
      const weightOf = scaleOf(table);
      return table.ring.map((range) => [range, weightOf(range)] as const);
    }),
  );
  const portion = (ranges: readonly Range[]): { ranges: number; share: number } => ({
    ranges: ranges.length,
    share: ranges.reduce((sum, range) => sum + (weights.get(range) ?? 0), 0),
  });
  const voters = votersOf(map);
  return {
    survivors: members.filter(({ id }) => living.includes(id)).map(named),
    lost: members.filter(({ id }) => !living.includes(id)).map(named),
    hasMajority: voters.filter((id) => living.includes(id)).length >= majority(voters.length),
    losses: lossesWithout(map, living).map(({ table, lost, doubtful }) => ({
      table,
      gone: portion(lost),
      doubtful: portion(doubtful),
    })),
  };
}
