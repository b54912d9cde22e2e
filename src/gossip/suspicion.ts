import { GOSSIP_MS } from "../base/timings.js";
import { MAX_ACCUSERS } from "../protocol/gossip.js";

/** A lone accuser may itself be the one in trouble. */
const UNCONFIRMED_FACTOR = 4;

export interface Evidence {
  readonly accusers: number;
  /** The other peers that are alive, and so could confirm. */
  readonly witnesses: number;
  readonly clusterSize: number;
  /** Its connection to this peer closed, and a new one was refused. */
  readonly gone: boolean;
}

/** How long a suspect has to refute: Lifeguard's timeout, which falls with each independent confirmation. */
export function suspicionTimeoutMs({ accusers, witnesses, clusterSize, gone }: Evidence): number {
  // A refutation takes longer to cross a larger cluster.
  const scale = Math.max(1, Math.log10(clusterSize));
  if (gone) return GOSSIP_MS.goneSuspicion * scale;
  const expected = Math.min(MAX_ACCUSERS, witnesses + 1);
  const confirmed = accusers >= expected ? 1 : Math.log(Math.max(1, accusers)) / Math.log(expected);
  return GOSSIP_MS.suspicion * scale * (UNCONFIRMED_FACTOR - (UNCONFIRMED_FACTOR - 1) * confirmed);
}
