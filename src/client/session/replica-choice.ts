import type { Clock } from "../../base/clock.js";
import { CLIENT_MS } from "../../base/timings.js";
import type { PeerId } from "../../ring/cluster-map.js";
import { DIALLING, IDLE, type Links } from "../../transport/links.js";
import type { Wave } from "./waves.js";

/** A replica lags if it takes this many times as long as the quickest of its wave, plus `CLIENT_MS.lagMargin`. */
const LAG_FACTOR = 4;
/** In this many waves in a row. One pause says nothing of the next write. */
const LAGS_TO_AVOID = 4;

const PROMPT = 0;
const AVOIDED = DIALLING;
const UNFIT = Number.POSITIVE_INFINITY;

interface Lagging {
  lags: number;
  avoidedUntil: number;
}

/**
 * Picks the replicas that a write goes to first: the earliest in the preference list that answer promptly. Every client
 * picks the same ones, so a read that follows the same rule seldom meets a replica that waits for its late copy.
 */
export class ReplicaChoice {
  private readonly lagging = new Map<PeerId, Lagging>();

  constructor(
    private readonly clock: Clock,
    private readonly links: Links,
  ) {}

  /** One bit for each chosen place in the list, the first lowest. It is 0 if too few can be asked. */
  choose(wave: Wave, replicas: readonly PeerId[], count: number): number {
    // Where every peer holds the range, one order for all ranges keeps a wave to the fewest frames and syncs.
    const order = wave.members.length === replicas.length ? wave.members : replicas;
    let chosen = 0;
    for (let left = count, from = 0; left > 0; left--) {
      let best = 0;
      let bestRank = UNFIT;
      for (let at = from; at < order.length && bestRank > PROMPT; at++) {
        const peer = order[at] as PeerId;
        const bit = 1 << replicas.indexOf(peer);
        const rank = chosen & bit ? UNFIT : this.rankOf(wave, peer);
        if (rank >= bestRank) continue;
        best = bit;
        bestRank = rank;
        if (at === from && rank === PROMPT) from++;
      }
      if (best === 0) return 0;
      chosen |= best;
    }
    return chosen;
  }

  /** A write waits for all that it was sent to, so one slow disk would set the pace of most writes. */
  noteAnswer(wave: Wave, peer: PeerId, tookMs: number): void {
    wave.quickestMs ??= tookMs;
    if (tookMs <= wave.quickestMs * LAG_FACTOR + CLIENT_MS.lagMargin) this.lagging.delete(peer);
    else this.noteLags(peer, 1);
  }

  avoid(peer: PeerId): void {
    this.noteLags(peer, LAGS_TO_AVOID);
  }

  private noteLags(peer: PeerId, more: number): void {
    const lags = (this.lagging.get(peer)?.lags ?? 0) + more;
    const avoidedUntil = lags >= LAGS_TO_AVOID ? this.clock.elapsed() + CLIENT_MS.avoidReplica : 0;
    this.lagging.set(peer, { lags, avoidedUntil });
  }

  private rankOf(wave: Wave, peer: PeerId): number {
    const parcel = wave.parcels.get(peer);
    if (!parcel) return this.weigh(peer);
    parcel.rank ??= this.weigh(peer);
    return parcel.rank;
  }

  private weigh(peer: PeerId): number {
    const readiness = this.links.readiness(peer);
    if (readiness >= DIALLING) return UNFIT;
    const lagging = this.lagging.get(peer);
    if (lagging && this.clock.elapsed() < lagging.avoidedUntil) return AVOIDED;
    return readiness <= IDLE ? PROMPT : readiness;
  }
}
