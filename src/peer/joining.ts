import { sleep } from "../base/clock.js";
import { hasCode, invalid, isTransient, messageOf, RingletError, toRingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { GOSSIP_MS } from "../base/timings.js";
import { offerMapCall } from "../protocol/gossip.js";
import { type Candidate, joinCall } from "../protocol/joining.js";
import { type ClusterMap, type PeerId, votersOf } from "../ring/cluster-map.js";
import { levelOf } from "../ring/features.js";
import { dialLink } from "../transport/handshake.js";
import type { Endpoint, Link } from "../transport/link.js";
import type { Channel, Network } from "../transport/network.js";

export interface PeerSettings {
  /** Where others reach it. */
  readonly address: string;
  readonly join: readonly string[];
  /** Whether a new directory with no `join` founds a cluster. If not, it waits for `init`. */
  readonly foundsAlone: boolean;
  readonly zone?: string | undefined;
  readonly weight?: number | undefined;
  /** The dead member whose ranges this peer takes: its address, an id prefix, or "auto" for the one at this address. */
  readonly replace?: string | undefined;
  readonly hintLimitBytes?: number | undefined;
  /** What is wrong with its certificate or its secret file. */
  readonly securityProblems?: (() => string[]) | undefined;
}

/** The means to open a one-off link, outside the pools of links between members. */
export interface Dialler {
  readonly endpoint: Endpoint;
  readonly network: Network;
  readonly log: Log;
}

/** Opens a link for as long as `use` needs it. */
export async function visit<T>(
  { endpoint, network }: Pick<Dialler, "endpoint" | "network">,
  to: { address: string; id?: string },
  use: (link: Link) => T | Promise<T>,
  channel: Channel = "join",
): Promise<T> {
  const link = await dialLink(endpoint, network, { ...to, channel });
  try {
    return await use(link);
  } finally {
    link.close("done");
  }
}

export function serveJoins(
  dialler: Dialler,
  admit: (candidate: Candidate, level: number) => Promise<ClusterMap>,
): void {
  dialler.endpoint.handlers.serve(joinCall, async (candidate, link) => {
    // A member that nobody can dial would be given ranges that it could never take.
    await visit(dialler, candidate, () => {}).catch((error: unknown) => {
      if (hasCode(error, "removed")) throw new RingletError("unavailable", "The peer that was asked has been removed");
      throw invalid(
        `The cluster cannot reach this peer at its advertised address ${candidate.address}: check --advertise. ` +
          messageOf(error),
      );
    });
    return admit(candidate, levelOf(link.remote));
  });
}

/**
 * Asks the seeds to admit this peer until one does, and returns the map that lists it. Returns nothing once
 * `isOver` says so. While any seed answers, even this peer itself, it waits: `ringlet init` may be yet to come.
 */
export async function joinCluster(
  dialler: Dialler,
  seeds: readonly string[],
  candidate: Candidate,
  isOver: () => boolean,
): Promise<ClusterMap | undefined> {
  const { clock } = dialler.endpoint;
  let answeredAt = clock.elapsed();
  const reported = new Set<string>();
  const askToJoin = (link: Link): Promise<ClusterMap> => {
    answeredAt = clock.elapsed();
    if (link.remote.cluster) return link.ask(joinCall, candidate);
    throw new RingletError("unavailable", 'No cluster has been founded yet: run "ringlet init" once all peers are up');
  };
  for (;;) {
    for (const address of seeds) {
      if (isOver()) return undefined;
      const outcome = await visit(dialler, { address }, askToJoin).catch(toRingletError);
      if (!(outcome instanceof RingletError)) return outcome;
      if (!isTransient(outcome)) throw outcome;
      if (clock.elapsed() - answeredAt > GOSSIP_MS.joinLimit && address === seeds.at(-1)) {
        throw new RingletError(
          "unavailable",
          `No peer answers at ${seeds.join(", ")}: check --join. ${outcome.message}`,
        );
      }
      if (!reported.has(outcome.message)) dialler.log.info({}, `Waiting to join. ${outcome.message}`);
      if (reported.size < seeds.length * 4) reported.add(outcome.message);
    }
    await sleep(clock, GOSSIP_MS.joinRetry);
  }
}

/**
 * For a peer that boots with a map that no longer lists it. It may have died as the only one to know that map, and
 * the others cannot decide that epoch again without its vote.
 */
export async function announceDeparture(
  dialler: Dialler,
  map: ClusterMap,
  seen: ReadonlyMap<PeerId, string>,
): Promise<void> {
  const offer = ([id, address]: [PeerId, string]): Promise<void> =>
    visit(dialler, { id, address }, (link) => link.ask(offerMapCall, map), "bulk");
  await Promise.allSettled([...seen].filter(([id]) => votersOf(map).includes(id)).map(offer));
}
