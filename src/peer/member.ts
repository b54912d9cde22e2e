import { Agreement } from "../agreement/agreement.js";
import { type Clock, sleep } from "../base/clock.js";
import { invalid, messageOf } from "../base/errors.js";
import { Histogram } from "../base/histogram.js";
import type { Log } from "../base/log.js";
import type { Random } from "../base/random.js";
import { RELEASE } from "../base/release.js";
import { GOSSIP_MS, TIMEOUT_MS } from "../base/timings.js";
import { ChangeLogs } from "../changes/log/change-logs.js";
import { keepLogsProvided } from "../changes/log/switching.js";
import { Watches } from "../changes/watches.js";
import { Session } from "../client/session/session.js";
import { Meter } from "../forwarding/meter.js";
import type { Parts } from "../forwarding/parts.js";
import { Reach } from "../forwarding/reach.js";
import { CurrentMap } from "../gossip/current-map.js";
import type { Levels } from "../gossip/levels.js";
import { Membership } from "../gossip/membership.js";
import { Indexer } from "../indexes/indexer.js";
import { serveSearches } from "../indexes/search.js";
import { locateCall } from "../protocol/joining.js";
import { admitCandidate } from "../rebalance/admission.js";
import { Rebalancer } from "../rebalance/rebalancer.js";
import { serveReconcile } from "../repair/reconcile.js";
import { Repair } from "../repair/repair.js";
import { Pins } from "../replication/cut/pins.js";
import { DEFAULT_HINT_LIMIT_BYTES, Hints } from "../replication/hints.js";
import type { ReplicationParts } from "../replication/parts.js";
import { Replicator } from "../replication/quorum/replicator.js";
import { serveQuorumTables } from "../replication/quorum/router.js";
import { ReplicaClocks } from "../replication/replica-clocks.js";
import { StrongRouter } from "../replication/strong/router.js";
import { UnfinishedWork } from "../replication/work/unfinished-work.js";
import { type ClusterMap, holdersOf, type PeerId, partnersOf } from "../ring/cluster-map.js";
import { levelOf } from "../ring/features.js";
import type { Store } from "../storage/store.js";
import { Transactions } from "../transactions/transactions.js";
import { dialLink } from "../transport/handshake.js";
import { Links } from "../transport/links.js";
import type { Channel, Network } from "../transport/network.js";
import { serveTables } from "./administration.js";
import type { Clearance } from "./clearance.js";
import { serveCuts } from "./cuts.js";
import { keepLevelRaised, tooOld } from "./feature-level.js";
import { type Dialler, type PeerSettings, serveJoins } from "./joining.js";
import { keepWitnessesTold } from "./journal-reports.js";
import { regainVote } from "./lost-votes.js";
import { serveOperator } from "./operator.js";
import { serveRepairAdmin } from "./repair-admin.js";
import { ACCEPTOR_STATE, savedAddresses, savedMap } from "./saved-state.js";
import { serveStatus } from "./status.js";
import { holdUntilCleared } from "./until-cleared.js";
import { serveVerify } from "./verify.js";
import type { Witness } from "./witness.js";

/** The world that a peer runs in, real or simulated. The peer closes the store when it stops. */
export interface World {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly store: Store;
  readonly log: Log;
  readonly pid: number;
  /** The highest feature level that the peer can run. A simulation lowers it to stand for an older release. */
  readonly level?: number | undefined;
}

interface MemberOptions extends Omit<World, "clock">, PeerSettings, Dialler {
  readonly self: PeerId;
  /** A network whose sockets lead to this peer itself, for its own requests. */
  readonly loopback: Network;
  readonly map: ClusterMap;
  readonly levels: Levels;
  readonly clearance: Clearance;
  readonly witness: Witness;
  readonly lastSeen: ReadonlyMap<PeerId, string>;
}

/** The parts of a peer that exist only once it has a map. */
export class Member {
  readonly parts: Parts & ReplicationParts;
  readonly agreement: Agreement;
  readonly pins: Pins;
  readonly strong: StrongRouter;
  readonly rebalancer: Rebalancer;
  readonly repair: Repair;
  readonly indexer: Indexer;
  readonly watches: Watches;
  readonly work: UnfinishedWork;
  readonly transactions: Transactions;
  readonly changeLogs: ChangeLogs;
  /** Of the requests that the meter samples. */
  readonly latencies = new Histogram();
  readonly channels: Readonly<Record<"gossip" | "data" | "bulk", Links>>;

  readonly securityProblems = (): string[] => this.options.securityProblems?.() ?? [];

  private session: Promise<Session> | undefined = undefined;

  constructor(private readonly options: MemberOptions) {
    const { endpoint, network, self, address, random, store, log } = options;
    const { clock, handlers } = endpoint;
    const linksOn = (channel: Channel): Links =>
      new Links(endpoint, network, channel, (peer) => membership.address(peer));
    this.channels = { gossip: linksOn("gossip"), data: linksOn("data"), bulk: linksOn("bulk") };
    const { gossip, data: links, bulk } = this.channels;
    const common = { clock, random, log, handlers };
    // Witnesses watch only the journal, so it moves on after each map and vote.
    const saveMap = async (map: ClusterMap): Promise<void> => {
      await options.clearance.checkPurges(self, maps.current, map);
      await savedMap.write(store, map);
      store.advanceJournal();
    };
    const maps: CurrentMap = new CurrentMap({ ...common, initial: options.map, save: saveMap });
    const membership: Membership = new Membership({
      ...common,
      self: { id: self, address, release: RELEASE },
      links: gossip,
      maps,
      known: options.lastSeen,
    });
    const parts = { ...common, self, maps, membership, store, links, bulk };
    const reach = new Reach(parts);
    const hints = new Hints(parts, options.hintLimitBytes ?? DEFAULT_HINT_LIMIT_BYTES);
    this.parts = {
      ...parts,
      reach,
      clocks: new ReplicaClocks(parts, reach),
      hints,
      replicator: new Replicator({ ...parts, reach, hints }),
      meter: new Meter(clock),
    };
    this.pins = new Pins(this.parts);
    this.strong = new StrongRouter(this.parts);
    this.watches = new Watches(this.parts);
    this.agreement = new Agreement({
      ...parts,
      saved: store.readState(ACCEPTOR_STATE),
      save: (bytes) => store.writeState(ACCEPTOR_STATE, bytes).then(() => store.advanceJournal()),
      doubt: () => store.damage.stateLoss ?? reach.doubt?.message,
    });
    this.rebalancer = new Rebalancer(this.parts, this.agreement, (span) => this.indexer.renote(span));
    this.indexer = new Indexer(this.parts, this.agreement, () => this.origin());
    this.work = new UnfinishedWork(this.parts, this.strong);
    this.transactions = new Transactions(this.parts, this.strong, this.work);
    this.changeLogs = new ChangeLogs(this.parts, this.strong, this.work);
    this.repair = new Repair(this.parts, this.agreement, {
      reindex: (span) => this.indexer.reindex(span).then(() => this.work.notes.renote(span)),
    });
    this.parts.meter.onLatency = (latencyMs) => {
      this.latencies.add(latencyMs);
      this.rebalancer.load.sample(latencyMs);
    };
  }

  start(): void {
    const { parts, agreement, options } = this;
    holdUntilCleared(parts, this.channels.gossip, options.clearance);
    keepWitnessesTold(parts, this.channels.gossip, options.clearance);
    options.witness.serve(parts);
    regainVote(parts, agreement);
    serveQuorumTables(parts);
    this.strong.serve();
    this.work.start();
    this.transactions.serve();
    serveTables(parts, agreement);
    keepLogsProvided(parts, agreement);
    serveStatus(parts, options.pid, options.levels, this);
    serveSearches(parts, this.indexer);
    serveReconcile(parts);
    serveRepairAdmin(parts, this.repair);
    serveVerify(parts);
    serveCuts(parts, agreement, this.pins);
    serveOperator(parts, agreement, this.rebalancer, this.repair.mender, options.levels);
    serveJoins(options, (candidate, level) =>
      agreement.change((map) => {
        if (level < levelOf(map)) throw invalid(tooOld(candidate.address, level, levelOf(map)));
        return admitCandidate(parts, map, candidate);
      }),
    );
    keepLevelRaised(parts, agreement, options.levels);
    parts.handlers.serve(locateCall, (_, link) => ({ address: parts.membership.address(link.peer) }));
    parts.maps.onChange((map, previous) => {
      for (const peer of map.removed.filter((id) => !previous.removed.includes(id))) {
        for (const links of Object.values(this.channels)) links.drop(peer, "it was removed");
      }
      // A member may have gone back to an older release while the rise was being agreed.
      for (const { id } of map.members.filter(({ id }) => (options.levels.of(id) ?? Infinity) < levelOf(map))) {
        for (const links of Object.values(this.channels)) links.drop(id, "its release is too old");
      }
    });
    // A write that was sent and not answered has an unknown outcome. Redialling a closed link shows whether the
    // peer is gone, so that a later write can be refused before it is sent.
    parts.links.onEvent(({ type, peer }) => {
      if (type === "closed") parts.clock.after(GOSSIP_MS.reconnect, () => parts.links.connect(peer));
    });
    parts.membership.start();
    this.rebalancer.start();
    this.repair.start(this.strong.owner);
    this.indexer.start();
    this.keepInTouch("");
    void this.searchSeeds();
  }

  close(): void {
    this.parts.replicator.flush();
    for (const links of Object.values(this.channels)) links.close();
  }

  /** This peer as the origin of requests of its own, with a map no older than the peer's. */
  private async origin(): Promise<Session> {
    const { clock, random, maps } = this.parts;
    const { loopback: network, address } = this.options;
    // A request that fails is soon made again, and must not hold up the others.
    this.session ??= Session.open({
      clock,
      random,
      network,
      seeds: [address],
      direct: false,
      timeoutMs: TIMEOUT_MS.ownRequest,
      retryMs: 50,
    }).catch((error: unknown) => {
      this.session = undefined;
      throw error;
    });
    const session = await this.session;
    if (session.map.epoch < maps.current.epoch) await session.refreshAnew();
    return session;
  }

  /** When every member has a new address, the saved ones lead nowhere, and only the seeds can bring them together. */
  private async searchSeeds(): Promise<void> {
    const { endpoint, network, join: seeds } = this.options;
    const { self, maps, membership, clock } = this.parts;
    const { gossip } = this.channels;
    for (let waitMs = 50; seeds.length > 0; waitMs = Math.min(waitMs * 2, GOSSIP_MS.redial)) {
      await sleep(clock, waitMs);
      const ids = maps.current.members.map(({ id }) => id);
      const found = ids.filter((id) => id === self || !gossip.failureOf(id)).map((id) => membership.address(id));
      if (found.length === ids.length) continue;
      const dial = async (address: string): Promise<void> => {
        const link = await dialLink(endpoint, network, { address, channel: "gossip" });
        if (gossip.linkTo(link.peer)) link.close("it is not the missing peer");
        else gossip.adopt(link, self);
      };
      await Promise.allSettled(seeds.filter((address) => !found.includes(address)).map(dial));
    }
  }

  /**
   * Dials the peers that share a range with this one before any request needs them: if this peer accepts no
   * connections, these links are their only way to it. Also saves everyone's address for the next boot.
   */
  private keepInTouch(saved: string): void {
    const { self, maps, membership, links, store, clock, log } = this.parts;
    const { members } = maps.current;
    for (const peer of partnersOf(maps.current, self, holdersOf)) {
      if (membership.liveness(peer) !== "dead") links.connect(peer);
    }
    const addresses = members.map(({ id, address }): [string, string] => [id, membership.address(id) ?? address]);
    let current = addresses.join();
    if (current !== saved) {
      savedAddresses.write(store, addresses).catch((error: unknown) => {
        current = "";
        log.debug({}, `Could not save the members' addresses: ${messageOf(error)}`);
      });
    }
    clock.after(GOSSIP_MS.redial, () => this.keepInTouch(current));
  }
}
