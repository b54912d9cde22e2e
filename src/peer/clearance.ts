import { RingletError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { type ClusterMap, type PeerId, votersOf } from "../ring/cluster-map.js";
import { hasFeature } from "../ring/features.js";
import { majority } from "../ring/quorum.js";
import type { Store } from "../storage/store.js";
import type { Identity, JournalPoint } from "../transport/handlers.js";
import type { Link } from "../transport/link.js";
import { Boots } from "./boots.js";

const UNCLEARED = new RingletError(
  "unavailable",
  "This peer has restarted, and has yet to hear from a majority of the cluster that its directory is up to date: " +
    'start more peers, or see "ringlet status"',
);

/** Finds out whether this peer's directory has been put back in time, and gives it up as lost if so. */
export class Clearance {
  onCompared: () => void = () => {};
  private readonly boots: Boots;
  /** The peers whose sighting has been compared with this directory since the boot. */
  private readonly compared = new Set<PeerId>();
  /** The cause of a loss that may not be on disk yet. */
  private unsavedLoss: string | undefined = undefined;

  /** A new directory has no past to lose, so it starts out cleared. */
  constructor(
    private readonly store: Store,
    private readonly log: Log,
    boot: string,
    private isCleared: boolean,
  ) {
    this.boots = new Boots(store, boot);
  }

  /** Takes the other side's half of a handshake, so a loss is in force before the link's first call. */
  compare(peer: PeerId, remote: Identity): void {
    // An older release keeps no sightings. Waiting for one would stall every restart of a rolling upgrade.
    if (!remote.seen && hasFeature(remote, "Noticing a directory that was put back")) return;
    const seen = remote.seen?.point;
    if (seen && this.boots.lacks(seen)) {
      this.boots.forget(seen);
      this.lose(`it is older than what ${remote.address ?? peer} has seen this peer write`).catch(() => {});
    }
    this.compared.add(peer);
    this.onCompared();
  }

  /** Call it before storing a later map: under the stored one, replicas refuse whatever this peer has of a purged range. */
  async checkPurges(self: PeerId, stored: ClusterMap, next: ClusterMap): Promise<void> {
    if (stored.epoch >= (next.purgeEpoch ?? 0) || next.removed.includes(self)) return;
    await this.lose(`it has epoch ${stored.epoch} of the map, and this peer had stored epoch ${next.purgeEpoch}`);
  }

  /** Why this peer counts towards no quorum. Once there is no doubt, there is none until the next boot. */
  doubt(self: PeerId, map: ClusterMap): RingletError | undefined {
    const voters = votersOf(map);
    this.isCleared ||= voters.filter((id) => id === self || this.compared.has(id)).length >= majority(voters.length);
    return this.isCleared ? undefined : UNCLEARED;
  }

  /** A report replaces the witness's sighting, which may be the only evidence, so that must have been compared. */
  mayReportTo({ peer, remote }: Link): boolean {
    return this.compared.has(peer) && hasFeature(remote, "Noticing a directory that was put back");
  }

  /** Saves this boot first, if need be. */
  async pointToReport(self: PeerId): Promise<JournalPoint> {
    for (;;) {
      const { point } = this.boots;
      if (point) return point;
      // The saved boots no longer show the loss, so a crash in between would leave the stale directory trusted.
      if (this.unsavedLoss === undefined) await this.boots.save(self);
      else await this.saveLoss(this.unsavedLoss);
    }
  }

  private lose(evidence: string): Promise<void> {
    if (this.store.damage.stateLoss === undefined) {
      const remedy = "None of it is served until it has been refilled from the other replicas";
      this.log.error(
        {},
        `This data directory was put back in time, or has lost its latest writes: ${evidence}. ${remedy}`,
      );
    }
    return this.saveLoss(`the directory has gone back in time: ${evidence}`);
  }

  private async saveLoss(cause: string): Promise<void> {
    this.unsavedLoss = cause;
    await this.store.damage.loseAll(cause);
    if (this.unsavedLoss === cause) this.unsavedLoss = undefined;
  }
}
