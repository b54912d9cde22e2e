import { type Clock, StoppableClock } from "../../base/clock.js";
import { hasCode, isTransient, messageOf, RingletError, toRingletError } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import type { Random } from "../../base/random.js";
import { CLIENT_MS } from "../../base/timings.js";
import { type Topology, topologyCall } from "../../protocol/topology.js";
import type { ClusterMap, PeerId } from "../../ring/cluster-map.js";
import type { Call } from "../../transport/call.js";
import { Handlers, isUnknownCall } from "../../transport/handlers.js";
import { dialLink } from "../../transport/handshake.js";
import type { Endpoint } from "../../transport/link.js";
import { Links, readiest } from "../../transport/links.js";
import type { Network } from "../../transport/network.js";
import { ClientLog } from "./client-log.js";
import { DirectReads } from "./direct-reads.js";
import { DirectWrites } from "./direct-writes.js";
import { ReplicaChoice } from "./replica-choice.js";
import type { Scope } from "./scope.js";
import { Waves } from "./waves.js";

export interface SessionOptions {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly seeds: readonly string[];
  /** Whether to dial peers other than the seeds. */
  readonly direct: boolean;
  /** The client may make just one request, so it dials no spare connections until its second. */
  readonly mayBeBrief?: boolean;
  readonly timeoutMs: number;
  readonly retryMs: number;
  readonly log?: Log | undefined;
}

/** A client's knowledge of one cluster, and its links to the peers. */
export abstract class ClusterView {
  readonly clock: StoppableClock;
  readonly links: Links;
  readonly log: ClientLog;
  /** Both are absent unless it goes straight to the replicas. */
  directReads: DirectReads | undefined = undefined;
  directWrites: DirectWrites | undefined = undefined;
  /** Every peer that may be dialled. */
  peers: readonly PeerId[] = [];
  /** Whether to dial any peer. A gateway's clients may have no route to the peers behind it, so meeting one ends that. */
  direct: boolean;
  /** For its transactions, once any peer has said that its token is narrow. A peer that thinks otherwise accepts it too. */
  namespace: string | undefined = undefined;

  private known: Topology | undefined = undefined;
  private readonly addresses = new Map<PeerId, string>();
  protected readonly endpoint: Endpoint;
  private refreshing: Promise<void> | undefined = undefined;
  private relocatedAt = Number.NEGATIVE_INFINITY;

  protected constructor(readonly options: SessionOptions) {
    this.direct = options.direct;
    this.log = new ClientLog(options.log, (peer) => this.addresses.get(peer));
    this.clock = new StoppableClock(options.clock);
    this.endpoint = {
      clock: this.clock,
      handlers: new Handlers(),
      identity: () => ({ cluster: this.known?.map.cluster }),
      check: ({ namespace }) => {
        this.namespace = namespace ?? this.namespace;
      },
      epoch: () => this.known?.map.epoch ?? 0,
      sawEpoch: (_epoch, link) => this.known && this.refreshSoon(link.peer),
    };
    this.links = new Links(this.endpoint, options.network, "client", (peer) => this.addresses.get(peer));
    if (this.direct) {
      const waves = new Waves(this.links);
      const choice = new ReplicaChoice(this.clock, this.links);
      this.directReads = new DirectReads(this.links, options.random, waves, choice);
      this.directWrites = new DirectWrites(this.clock, waves, choice);
    }
    this.links.onEvent((event) => {
      if (!this.isSpent) this.log.linkChanged(event);
      if (event.type === "opened" || this.clock.elapsed() - this.relocatedAt < CLIENT_MS.relocate) return;
      this.relocatedAt = this.clock.elapsed();
      this.refreshSoon();
    });
  }

  /** Whether the client has finished with the cluster, so that the closing of its links is no news. */
  abstract get isSpent(): boolean;

  get topology(): Topology {
    return this.known as Topology;
  }

  get map(): ClusterMap {
    return this.topology.map;
  }

  /** Fetches the map and the addresses. Callers share a fetch that is under way. */
  refresh(from?: PeerId): Promise<void> {
    this.refreshing ??= this.fetchTopology(from).finally(() => {
      this.refreshing = undefined;
    });
    return this.refreshing;
  }

  /** As `refresh`, but never by a fetch that began before this call. */
  async refreshAnew(): Promise<void> {
    await this.refreshing?.catch(() => {});
    await this.refresh();
  }

  /** A failure here needs no handling: the requests that depend on it fail with their own causes. */
  refreshSoon(from?: PeerId): void {
    if (!this.refreshing) this.refresh(from).catch(() => {});
  }

  /** Asks any one peer, moving on to the next if it fails. */
  protected async askAny<Request, Reply>(
    call: Call<Request, Reply>,
    request: Request,
    scope: Scope | undefined,
  ): Promise<Reply> {
    const tried: PeerId[] = [];
    let failure: RingletError | undefined;
    for (;;) {
      scope?.check();
      const peer = readiest(this.peers, tried, this.links);
      if (peer === undefined) break;
      tried.push(peer);
      try {
        return await this.askPeer(peer, call, request);
      } catch (thrown) {
        const error = toRingletError(thrown);
        // During an upgrade, another peer may know the call.
        if (isUnknownCall(error)) {
          failure ??= error;
          continue;
        }
        if (!isTransient(error)) throw error;
        // A live peer's refusal names the cause and the way out, which a dead one's silence must not replace.
        const saysLess = failure && error.code !== "outcome-unknown" && this.links.failureOf(peer);
        if (failure?.code !== "outcome-unknown" && !saysLess) failure = error;
      }
    }
    if (failure) throw failure.code === "outcome-unknown" ? failure : (this.refusal() ?? failure);
    await this.refresh();
    scope?.check();
    return this.links.ask(readiest(this.peers, undefined, this.links) ?? "", call, request);
  }

  learn(topology: Topology): void {
    if (this.known && topology.map.epoch < this.known.map.epoch) return;
    // Keeping the same object spares requests under way from finding their tables again.
    const { known } = this;
    const { limitedTo } = topology;
    const isSame = known?.map.epoch === topology.map.epoch && known.limitedTo?.join() === limitedTo?.join();
    const map = isSame ? known.map : topology.map;
    if (map !== this.known?.map) this.log.learntMap(map);
    this.known = { map, peers: topology.peers, limitedTo };
    for (const id of map.removed) this.addresses.delete(id);
    if (this.direct) for (const { id, address } of topology.peers) this.addresses.set(id, address);
    this.peers = [...this.addresses.keys()];
  }

  /** Why no peer can be reached. */
  unreachable(): RingletError {
    const reasons = this.peers.flatMap((peer) => this.links.failureOf(peer)?.message ?? []);
    return new RingletError("unavailable", `No peer answers. ${reasons.slice(0, 3).join(". ")}`);
  }

  /** Present when every peer has turned this client's credentials down, which no retry will mend. */
  refusal(): RingletError | undefined {
    const causes = this.peers.map((peer) => this.links.failureOf(peer)?.cause);
    return causes.every((cause) => hasCode(cause, "unauthorized")) ? causes[0] : undefined;
  }

  /** A link that has gone dead is replaced by a new one, on which the call deserves another try. */
  private async askPeer<Request, Reply>(peer: PeerId, call: Call<Request, Reply>, request: Request): Promise<Reply> {
    const link = this.links.linkTo(peer);
    try {
      return await this.links.ask(peer, call, request);
    } catch (error) {
      if (!hasCode(error, "outcome-unknown") || link?.open !== false || !this.links.linkTo(peer)) throw error;
      return this.links.ask(peer, call, request).catch((second: unknown) => {
        throw isTransient(toRingletError(second)) ? error : second;
      });
    }
  }

  private async fetchTopology(from: PeerId | undefined): Promise<void> {
    const linked = this.peers.filter((peer) => this.links.linkTo(peer));
    const source = from ?? readiest(linked, undefined, this.links);
    const topology = source === undefined ? undefined : await this.fetchUnlessSlow(source);
    this.learn(topology ?? (await this.fetchFromAny()));
  }

  private fetchUnlessSlow(peer: PeerId): Promise<Topology | undefined> {
    return new Promise((resolve) => {
      const giveUp = (): void => resolve(undefined);
      this.links.call(peer, topologyCall, undefined, { reply: resolve, fail: giveUp, slow: giveUp });
    });
  }

  /** Tries every address at once, so that a frozen seed costs nothing. */
  private async fetchFromAny(): Promise<Topology> {
    const addresses = [...new Set([...this.options.seeds, ...this.addresses.values()])];
    try {
      return await Promise.any(addresses.map((address) => this.fetchFrom(address)));
    } catch (error) {
      const { errors } = error as AggregateError;
      const refusal = errors.find((cause) => hasCode(cause, "unauthorized"));
      if (refusal) throw refusal;
      const reasons = errors.slice(0, 3).map(messageOf).join(". ");
      throw new RingletError("unavailable", `${reasons}. Is a cluster running there? "ringlet up" starts one`);
    }
  }

  private async fetchFrom(address: string): Promise<Topology> {
    const linked = this.peers.find((peer) => this.addresses.get(peer) === address && this.links.linkTo(peer));
    if (linked) return this.askPeer(linked, topologyCall, undefined);
    const link = await dialLink(this.endpoint, this.options.network, { address, channel: "client" });
    const topology = await link.ask(topologyCall, undefined).catch((error: unknown) => {
      link.close("it gave no map");
      throw error;
    });
    // Seeds from two clusters would otherwise each get some of the writes.
    if (this.known && this.known.map.cluster !== topology.map.cluster) {
      link.close("it belongs to another cluster");
      throw new RingletError("unavailable", `${address} belongs to another cluster`);
    }
    if (link.remote.gateway) this.stayWithSeeds();
    this.addresses.set(link.peer, address);
    this.peers = [...this.addresses.keys()];
    this.learn(topology);
    if (this.links.linkTo(link.peer)) link.close("there is a link already");
    else this.links.adopt(link);
    return topology;
  }

  private stayWithSeeds(): void {
    this.direct = false;
    this.directReads = undefined;
    this.directWrites = undefined;
    for (const [peer, address] of this.addresses)
      if (!this.options.seeds.includes(address)) this.addresses.delete(peer);
  }
}
