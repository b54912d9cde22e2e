import { StoppableClock } from "../base/clock.js";
import { invalid, RingletError, toRingletError } from "../base/errors.js";
import { randomClusterId, randomId } from "../base/random.js";
import { Levels } from "../gossip/levels.js";
import type { Candidate, Founded } from "../protocol/joining.js";
import { hasLeftInOrder } from "../rebalance/departure.js";
import type { ClusterMap, PeerId } from "../ring/cluster-map.js";
import { hasFeature, LATEST_LEVEL, levelOf } from "../ring/features.js";
import { foundMap } from "../ring/map-edits.js";
import type { Store } from "../storage/store.js";
import { Handlers, type Identity } from "../transport/handlers.js";
import { acceptLink } from "../transport/handshake.js";
import type { Endpoint, Link } from "../transport/link.js";
import { loopbackNetwork } from "../transport/loopback.js";
import type { Channel, Socket } from "../transport/network.js";
import { Clearance } from "./clearance.js";
import { tooOld } from "./feature-level.js";
import { serveInit } from "./founding.js";
import { announceDeparture, type Dialler, joinCluster, type PeerSettings } from "./joining.js";
import { askWhoIAm } from "./lost-identity.js";
import { Member, type World } from "./member.js";
import { savedAddresses, savedBoots, savedIdentity, savedMap } from "./saved-state.js";
import { checkForTwin } from "./twins.js";
import { Witness } from "./witness.js";

/** One peer's life: it finds its identity, founds, joins or resumes, serves, and stops. */
export class Peer {
  /** If damage has taken the stored one, it changes once before the peer serves. */
  id: PeerId;
  /** Present while it serves. */
  member: Member | undefined = undefined;
  /** Resolves once it has stopped: with the reason, unless it was closed or has left. */
  readonly stopped: Promise<RingletError | undefined>;

  private readonly clock: StoppableClock;
  private readonly dialler: Dialler;
  private readonly accepted = new Set<Link>();
  private readonly levels = new Levels();
  private readonly clearance: Clearance;
  private readonly witness: Witness;
  /** While damage has left this peer without its id or its map: the addresses at which to ask for them. */
  private leads: Set<string> | undefined = undefined;
  private map: ClusterMap | undefined = undefined;
  private founding: Promise<Founded> | undefined = undefined;
  private onFounded: () => void = () => {};
  private stop: (reason: RingletError | undefined) => void = () => {};
  private stopping = false;
  private draining = false;

  constructor(
    private readonly world: World,
    private readonly settings: PeerSettings,
  ) {
    const { store, random, network, log, level = LATEST_LEVEL } = world;
    const storedId = storedIdOf(store);
    const isDamaged = store.damage.stateLoss !== undefined;
    this.id = storedId ?? randomId(random);
    this.map = savedMap.read(store);
    if (isDamaged && !(storedId && this.map)) this.leads = new Set([...settings.join, ...this.lastSeen().values()]);
    this.clock = new StoppableClock(world.clock);
    this.levels.record(this.id, level);
    const boot = randomId(random);
    this.clearance = new Clearance(store, log, boot, storedId === undefined && !isDamaged);
    this.witness = new Witness(store);
    const isWitness = hasFeature({ level }, "Noticing a directory that was put back");
    const endpoint: Endpoint = {
      clock: this.clock,
      handlers: new Handlers(),
      identity: (to) => {
        const seen = isWitness && to !== undefined ? { point: this.witness.sightingOf(to) } : undefined;
        return { cluster: this.map?.cluster, id: this.id, boot, level, address: settings.address, seen };
      },
      dialledBy: ({ address }, channel) => {
        if (channel === "gossip" && address !== undefined) this.leads?.add(address);
      },
      check: (remote, channel, dialler) => {
        this.checkLevel(remote, channel);
        // Programs other than peers may dial these two channels, and their word must not cost a peer its data.
        const isMember = remote.cluster && (dialler === "local" || (channel !== "client" && channel !== "join"));
        if (isMember && remote.id && !this.leads) this.clearance.compare(remote.id, remote);
      },
      epoch: () => this.map?.epoch ?? 0,
      sawEpoch: (epoch, link) => this.member?.parts.maps.sawEpoch(epoch, link),
    };
    endpoint.handlers.complete = false;
    this.dialler = { endpoint, network, log };
    this.stopped = new Promise<RingletError | undefined>((resolve) => {
      this.stop = (reason) => {
        this.stopping = true;
        resolve(reason);
      };
    }).then((reason) => this.shutDown(reason));
    serveInit(this.dialler, settings, () => this.found());
  }

  /** Resolves when it serves. Call it once sockets reach `accept`, as a join begins with the cluster dialling back. */
  async start(): Promise<void> {
    const serving = this.boot().catch((error: unknown) => this.stop(toRingletError(error)));
    await Promise.race([serving, this.stopped]);
    if (this.stopping) throw (await this.stopped) ?? new RingletError("unavailable", "The peer was closed");
  }

  accept(socket: Socket, channel: Channel): void {
    const admit = (remote: Identity): void => this.admit(remote, channel);
    void acceptLink(this.dialler.endpoint, socket, channel, admit).then((link) => {
      if (!link?.open) return;
      if (this.stopping) link.close("shutting down");
      else if (channel === "client" || channel === "join") {
        this.accepted.add(link);
        link.onClose(() => this.accepted.delete(link));
      } else this.member?.channels[channel].adopt(link);
    });
  }

  /** Sends clients elsewhere, and resolves once their calls under way are answered. It still serves as a replica. */
  async drain(): Promise<void> {
    this.draining = true;
    await Promise.all([...this.accepted].map((link) => link.drain()));
  }

  async close(): Promise<void> {
    this.stop(undefined);
    await this.stopped;
  }

  private async boot(): Promise<void> {
    const { world, settings, dialler, levels, clearance, witness } = this;
    const { address } = settings;
    if (this.leads) await this.recoverIdentity(this.leads);
    if (this.map && !savedIdentity.read(world.store))
      await savedIdentity.write(world.store, { id: this.id, joining: true });
    const isResuming = this.map !== undefined;
    const map = this.map ?? (await this.enterCluster());
    const level = levelOf(dialler.endpoint.identity());
    if (level < levelOf(map)) throw invalid(tooOld(address, level, levelOf(map)));
    const lastSeen = this.lastSeen();
    if (map.removed.includes(this.id)) {
      await announceDeparture(dialler, map, lastSeen);
      throw removedError(this.id);
    }
    if (isResuming) await checkForTwin(dialler, address, lastSeen, this.stop);
    if (this.stopping) return;
    const loopback = loopbackNetwork((socket, channel) => this.accept(socket, channel));
    const known = { self: this.id, map, lastSeen, levels, clearance, witness };
    const member = new Member({ ...settings, ...world, ...dialler, ...known, loopback });
    const depart = (last: ClusterMap, error: RingletError): void => {
      const hasLeft = hasLeftInOrder(last, this.id, member.rebalancer.report().dropping);
      void member.rebalancer.mayExit().then(() => {
        if (hasLeft && !this.stopping)
          world.log.info({}, "This peer has left the cluster, which needs none of its data");
        this.stop(hasLeft ? undefined : error);
      });
    };
    member.parts.maps.onChange((next, previous) => {
      this.map = next;
      if (next.removed.includes(this.id) && !previous.removed.includes(this.id))
        depart(previous, removedError(this.id));
    });
    member.channels.gossip.onEvent((event) => {
      const { current } = member.parts.maps;
      if (event.type !== "refused" || event.error.code !== "removed" || current.removed.includes(this.id)) return;
      depart(current, event.error);
    });
    this.member = member;
    member.start();
    dialler.endpoint.handlers.complete = true;
  }

  private lastSeen(): Map<PeerId, string> {
    const inMap = this.map?.members.map(({ id, address }) => [id, address] as const) ?? [];
    return new Map([...inMap, ...(savedAddresses.read(this.world.store) ?? [])]);
  }

  private async recoverIdentity(leads: ReadonlySet<string>): Promise<void> {
    const { store } = this.world;
    const clues = { cause: `${store.damage.stateLoss}`, id: storedIdOf(store), address: this.settings.address, leads };
    const { id, map } = await askWhoIAm(this.dialler, clues);
    if (map.epoch > (this.map?.epoch ?? 0)) await this.keep(map);
    this.id = id;
    this.levels.record(id, levelOf(this.dialler.endpoint.identity()));
    this.leads = undefined;
  }

  private async enterCluster(): Promise<ClusterMap> {
    const { store } = this.world;
    const { join, foundsAlone } = this.settings;
    if (join.length === 0 && savedIdentity.read(store)?.joining) {
      throw invalid(
        "This directory began to join a cluster and did not finish: start it with --join again, or empty it",
      );
    }
    await savedIdentity.write(store, { id: this.id, joining: join.length > 0 });
    const founded = new Promise<void>((resolve) => {
      this.onFounded = resolve;
    });
    if (join.length === 0 && foundsAlone) await this.found();
    else if (join.length === 0) this.world.log.info({}, 'Waiting for "ringlet init"');
    else {
      const isOver = (): boolean => this.map !== undefined;
      const joined = await joinCluster(this.dialler, join, this.candidate(), isOver);
      if (joined) return this.keep(joined);
    }
    await founded;
    return this.map as ClusterMap;
  }

  private found(): Promise<Founded> {
    const found = async (): Promise<Founded> => {
      if (this.map) throw invalid(`This peer is already in cluster ${this.map.cluster}`);
      if (this.leads) throw invalid("This peer's directory is damaged, and was in a cluster: it founds no new one");
      const { random, level } = this.world;
      const { cluster } = await this.keep(foundMap(randomClusterId(random), this.candidate(), level));
      this.onFounded();
      return { cluster, founder: this.settings.address };
    };
    this.founding ??= found().catch((error: unknown) => {
      this.founding = undefined;
      throw error;
    });
    return this.founding;
  }

  private async keep(map: ClusterMap): Promise<ClusterMap> {
    await savedMap.write(this.world.store, map);
    this.map = map;
    return map;
  }

  private candidate(): Candidate {
    const { address, zone = "", weight = 1, replace } = this.settings;
    return { id: this.id, address, zone, weight, replace };
  }

  private admit(remote: Identity, channel: Channel): void {
    if (remote.id !== undefined && this.map?.removed.includes(remote.id)) throw removedError(remote.id);
    if (this.draining && channel === "client") throw new RingletError("unavailable", "it is stopping");
    if (this.member || channel === "join") return;
    const why = this.map ? "it is still starting" : 'it is in no cluster yet: a new one needs "ringlet init"';
    throw new RingletError("unavailable", why);
  }

  /** A member restarted on an older release would misread the map. With no links it is as harmless as one that is down. */
  private checkLevel(remote: Identity, channel: Channel): void {
    if (channel === "client" || channel === "join" || !this.map || remote.id === undefined) return;
    const isNews = this.levels.record(remote.id, levelOf(remote));
    if (levelOf(remote) >= levelOf(this.map)) return;
    const message = tooOld(`Peer ${remote.id}`, levelOf(remote), levelOf(this.map));
    if (isNews) this.world.log.warn({}, message);
    throw invalid(message);
  }

  private async shutDown(reason: RingletError | undefined): Promise<RingletError | undefined> {
    this.clock.stop();
    this.member?.close();
    this.member = undefined;
    for (const link of this.accepted) link.close("shutting down");
    this.world.network.close?.();
    await Promise.all([this.witness.save().catch(() => {}), this.world.store.close()]);
    return reason;
  }
}

function storedIdOf(store: Store): PeerId | undefined {
  return savedIdentity.read(store)?.id ?? savedBoots.read(store)?.peer;
}

function removedError(id: PeerId): RingletError {
  return new RingletError(
    "removed",
    `Peer ${id} was removed from the cluster, which is final: to add this machine again, start it on an empty directory`,
  );
}
