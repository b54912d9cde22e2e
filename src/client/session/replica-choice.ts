import type { Clock } from "../../base/clock.js";
import { CLIENT_MS } from "../../base/timings.js";
import type { ClusterMap, PeerId, Range } from "../../ring/cluster-map.js";
import { isEverywhere, stayingQuorumSize, writeOrder } from "../../ring/quorum.js";
import { DIALLING, IDLE, type Links } from "../../transport/links.js";
import type { Parcel, Wave } from "./waves.js";

/** A replica lags if it takes this many times as long as the quickest of its wave, plus `CLIENT_MS.lagMargin`. */
const LAG_FACTOR = 4;
/** In this many waves in a row. One pause says nothing of the next write. */
const LAGS_TO_AVOID = 4;

const PROMPT = 0;
const AVOIDED = DIALLING;
const UNFIT = Number.POSITIVE_INFINITY;

interface Lagging {
  readonly since: number;
  readonly lags: number;
  readonly avoidedUntil: number;
}

/**
 * Picks the replicas that a write goes to first: the earliest in the write order that answer promptly. Every client
 * picks the same ones, so a read that follows the same rule seldom meets a replica that waits for its late copy.
 */
export class ReplicaChoice {
  private readonly lagging = new Map<PeerId, Lagging>();

  constructor(
    private readonly clock: Clock,
    private readonly links: Links,
  ) {}

  /** The parcels of a quorum, unless too few can be asked. `asked` is `r` or `w`. */
  choose(wave: Wave, map: ClusterMap, range: Range, asked: number | undefined): readonly Parcel[] | undefined {
    const count = stayingQuorumSize(range, asked);
    if (isEverywhere(map, range)) {
      wave.common[count] ??= this.earliest(wave, writeOrder(map, range), count);
      return wave.common[count];
    }
    const order = writeOrder(map, range);
    return this.earliest(wave, range.next ? order.filter((peer) => !this.keepsLagging(wave, peer)) : order, count);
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
    const now = this.clock.elapsed();
    const { since, lags } = this.lagging.get(peer) ?? { since: now, lags: 0 };
    const avoidedUntil = lags + more >= LAGS_TO_AVOID ? now + CLIENT_MS.avoidReplica : 0;
    this.lagging.set(peer, { since, lags: lags + more, avoidedUntil });
  }

  /**
   * A moving range seldom has a replica to spare, but a coordinator can do without one that stays, by counting one that leaves
   * and one that comes. That costs the cluster far more, so turning to it at each pause would only cause further pauses.
   */
  private keepsLagging(wave: Wave, peer: PeerId): boolean {
    const lagging = this.rankOf(wave, peer) === AVOIDED ? this.lagging.get(peer) : undefined;
    return lagging !== undefined && this.clock.elapsed() - lagging.since >= CLIENT_MS.lastingLag;
  }

  private earliest(wave: Wave, order: readonly PeerId[], count: number): Parcel[] | undefined {
    let chosen = order.slice(0, count);
    if (chosen.some((peer) => this.rankOf(wave, peer) > PROMPT)) {
      const fit = order.filter((peer) => this.rankOf(wave, peer) < UNFIT);
      chosen = fit.sort((a, b) => this.rankOf(wave, a) - this.rankOf(wave, b)).slice(0, count);
    }
    return chosen.length < count ? undefined : chosen.map((peer) => wave.parcelFor(peer));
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
