import type { Clock } from "../base/clock.js";
import type { Log } from "../base/log.js";
import type { Random } from "../base/random.js";
import { gossipCall, type Liveness, type Rumour } from "../protocol/gossip.js";
import { type ClusterMap, type PeerId, presentMembers } from "../ring/cluster-map.js";
import type { Handlers } from "../transport/handlers.js";
import type { LinkEvent, Links } from "../transport/links.js";
import type { CurrentMap } from "./current-map.js";
import { type Self, Swim } from "./swim.js";

interface MembershipOptions {
  readonly self: Self;
  readonly clock: Clock;
  readonly random: Random;
  /** On the `gossip` channel. */
  readonly links: Links;
  readonly handlers: Handlers;
  readonly maps: CurrentMap;
  /** Addresses saved from the last run, which are fresher than the map's. */
  readonly known: ReadonlyMap<PeerId, string>;
  readonly log: Log;
}

/** Who is up, and where: SWIM among the map's members, over real links. */
export class Membership {
  private readonly swim: Swim;
  private readonly beliefs: ReadonlyMap<PeerId, Rumour>;
  private readonly listeners: ((peer: PeerId) => void)[] = [];
  private disconnecting = false;

  constructor(private readonly options: MembershipOptions) {
    const { self, clock, random, links, handlers, maps } = options;
    this.swim = new Swim(self, clock, random, {
      send: (peer, message) => links.tell(peer, gossipCall, message),
      disconnect: (peer) => this.disconnect(peer),
      changed: (peer, before) => this.report(peer, before),
    });
    this.beliefs = this.swim.roster.beliefs;
    this.follow(maps.current);
    maps.onChange((map) => {
      this.follow(map);
      this.swim.spreadNews();
    });
    handlers.on(gossipCall, (message) => this.swim.receive(message));
  }

  start(): void {
    this.options.links.onEvent((event) => this.onLinkEvent(event));
    this.swim.start();
  }

  /** A peer that is not a member is dead. */
  liveness(id: PeerId): Liveness {
    return this.beliefs.get(id)?.liveness ?? (id === this.options.self.id ? "alive" : "dead");
  }

  address(id: PeerId): string | undefined {
    return this.about(id)?.address;
  }

  /** Unknown until gossip has brought it. */
  release(id: PeerId): string | undefined {
    return this.about(id)?.release;
  }

  /** The peers that are alive, but answer this one only through others. */
  unreachable(): PeerId[] {
    return this.swim.probes.cutOff().filter((peer) => this.liveness(peer) === "alive");
  }

  /** Hears when a peer comes or goes, and when its liveness, address or release changes. */
  onChange(listener: (peer: PeerId) => void): void {
    this.listeners.push(listener);
  }

  private about(id: PeerId): Self | Rumour | undefined {
    return id === this.options.self.id ? this.options.self : this.beliefs.get(id);
  }

  private follow(map: ClusterMap): void {
    const { known } = this.options;
    this.swim.setMembers(new Map(presentMembers(map).map(({ id, address }) => [id, known.get(id) ?? address])));
  }

  /** A closed link counts against its peer, so the event is ignored when this side is the one that closes it. */
  private disconnect(peer: PeerId): void {
    this.disconnecting = true;
    this.options.links.drop(peer, "it answers no pings");
    this.disconnecting = false;
  }

  private onLinkEvent({ type, peer }: LinkEvent): void {
    if (this.disconnecting || !this.beliefs.has(peer)) return;
    if (type === "opened") this.swim.probes.onOpened(peer);
    else if (type === "closed") this.swim.probes.onClosed(peer);
    else this.swim.probes.onRefused(peer);
  }

  private report(peer: PeerId, before: Rumour | undefined): void {
    const now = this.beliefs.get(peer);
    if (before && now && before.liveness !== now.liveness) {
      const level = now.liveness === "dead" ? "warn" : before.liveness === "dead" ? "info" : "debug";
      this.options.log[level]({ peer, address: now.address }, `A peer is ${now.liveness}`);
    }
    for (const listener of this.listeners) listener(peer);
  }
}
