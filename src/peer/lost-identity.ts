import { sleep } from "../base/clock.js";
import { hasCode, RingletError } from "../base/errors.js";
import { GOSSIP_MS } from "../base/timings.js";
import { type Topology, topologyCall } from "../protocol/topology.js";
import type { ClusterMap, PeerId } from "../ring/cluster-map.js";
import { type Dialler, visit } from "./joining.js";

/** What a peer has to go on when damage has taken its id or its map. */
export interface Clues {
  readonly cause: string;
  readonly id: PeerId | undefined;
  readonly address: string;
  /** Where members may be. It grows as they dial this peer. */
  readonly leads: ReadonlySet<string>;
}

/**
 * Asks members for the map until one lists this peer: by its id, or without that, by its address. All of its data and
 * votes count as lost, so even the id of a dead member that once had this address would do no harm.
 */
export async function askWhoIAm(dialler: Dialler, clues: Clues): Promise<{ id: PeerId; map: ClusterMap }> {
  const { clock } = dialler.endpoint;
  dialler.log.warn({}, `Asking the other members who this peer is, as ${clues.cause}`);
  const ask = async (address: string): Promise<{ id: PeerId; map: ClusterMap }> => {
    const topology = await visit(dialler, { address }, (link) => link.ask(topologyCall, undefined));
    return { id: idIn(topology, clues), map: topology.map };
  };
  for (const deadline = clock.elapsed() + GOSSIP_MS.joinLimit; clock.elapsed() < deadline; ) {
    try {
      return await Promise.any([...clues.leads].filter((lead) => lead !== clues.address).map(ask));
    } catch (error) {
      const removed = (error as AggregateError).errors.find((each) => hasCode(each, "removed"));
      if (removed) throw removed;
    }
    await sleep(clock, GOSSIP_MS.joinRetry);
  }
  throw new RingletError(
    "unavailable",
    `This data directory is damaged (${clues.cause}), and no member could say which peer it belongs to. Start it at its ` +
      "old address, with --join and a running member's address. Or start an empty directory with --join and --replace, " +
      "or, if this was the only peer, restore a backup into a new cluster",
  );
}

function idIn({ peers }: Topology, { id, address }: Clues): PeerId {
  const [match, ...others] = peers.filter((peer) => (id === undefined ? peer.address === address : peer.id === id));
  if (match && others.length === 0) return match.id;
  throw new RingletError("unavailable", "No one member matches this peer");
}
