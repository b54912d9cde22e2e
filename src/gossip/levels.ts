import { type ClusterMap, type PeerId, presentMembers } from "../ring/cluster-map.js";
import { FIRST_LEVEL, levelOf } from "../ring/features.js";

/** The feature level that each member can run, as it said in its latest handshake with this peer. */
export class Levels {
  onChange: () => void = () => {};
  private readonly said = new Map<PeerId, number>();

  /** Nothing for a member that has not been heard from since this peer started. */
  of(peer: PeerId): number | undefined {
    return this.said.get(peer);
  }

  /** Returns whether this is news. */
  record(peer: PeerId, level: number): boolean {
    if (this.said.get(peer) === level) return false;
    this.said.set(peer, level);
    this.onChange();
    return true;
  }

  /** The map's level, or a higher one if every member has said that it can run it. */
  reachable(map: ClusterMap): number {
    return Math.max(levelOf(map), Math.min(...presentMembers(map).map(({ id }) => this.of(id) ?? FIRST_LEVEL)));
  }
}
