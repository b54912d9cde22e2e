import type { ClusterMap, PeerId } from "../../ring/cluster-map.js";
import type { Link, Unsealed } from "../../transport/link.js";
import type { Links } from "../../transport/links.js";

/** The requests of one kind that one replica gets in one call. */
export interface Batch {
  send(): void;
}

/**
 * The direct reads and writes that leave together, in one frame to each replica. A request needs the answers of several,
 * so a frame that left alone would finish nothing. And every replica then meets them in the same order.
 */
export class Wave {
  readonly parcels = new Map<PeerId, Parcel>();
  /** By their number, the parcels that were chosen for a range that every peer holds. They suit any other such range. */
  readonly common: (readonly Parcel[] | undefined)[] = [];
  hasLeft = false;
  /** How long the first replica to answer its writes took. */
  quickestMs: number | undefined;

  constructor(
    private readonly links: Links,
    /** Of the map that routed its requests. */
    readonly epoch: number,
  ) {}

  /** There must be a link to the peer. */
  parcelFor(peer: PeerId): Parcel {
    let parcel = this.parcels.get(peer);
    if (!parcel) {
      parcel = new Parcel(this, this.links.linkTo(peer) as Link);
      this.parcels.set(peer, parcel);
    }
    return parcel;
  }

  /** Call it once a request is in all of its parcels, since the wave may leave at once. */
  reserve(parcels: readonly Parcel[], places = 1): void {
    for (const parcel of parcels) if (!this.hasLeft) parcel.link.reserve(parcel, places);
  }

  leave(): void {
    if (this.hasLeft) return;
    this.hasLeft = true;
    for (const parcel of this.parcels.values()) parcel.link.flush(parcel);
  }
}

/** One replica's part of a wave. */
export class Parcel implements Unsealed {
  reads: Batch | undefined;
  writes: Batch | undefined;
  rereads: Batch | undefined;
  /** How good a choice its replica is, kept so that each request need not weigh the link. */
  rank: number | undefined;
  private isSealed = false;

  constructor(
    private readonly wave: Wave,
    readonly link: Link,
  ) {}

  seal(): void {
    // Whichever link's frame is due first takes the others with it.
    this.wave.leave();
    if (this.isSealed) return;
    this.isSealed = true;
    this.reads?.send();
    // A reread waits for the sync of all that came before it, which need not include this wave's writes.
    this.rereads?.send();
    this.writes?.send();
  }
}

export class Waves {
  private latest: Wave | undefined;

  constructor(private readonly links: Links) {}

  /** The wave that a request routed by this map joins. */
  open({ epoch }: ClusterMap): Wave {
    while (this.latest?.hasLeft === false) {
      if (this.latest.epoch === epoch) return this.latest;
      this.latest.leave();
    }
    this.latest = new Wave(this.links, epoch);
    return this.latest;
  }
}
