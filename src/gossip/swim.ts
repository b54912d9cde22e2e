import type { Clock } from "../base/clock.js";
import { invariant } from "../base/errors.js";
import { type Random, randomBelow } from "../base/random.js";
import { GOSSIP_MS } from "../base/timings.js";
import type { Message, Rumour, Signal } from "../protocol/gossip.js";
import type { PeerId } from "../ring/cluster-map.js";
import { Awareness } from "./awareness.js";
import { Probes } from "./probes.js";
import { Roster } from "./roster.js";
import { accusedBy, believe, refute, withLiveness } from "./rumour.js";
import { RumourMill } from "./rumour-mill.js";
import { suspicionTimeoutMs } from "./suspicion.js";

/** How many peers are told news at once. */
const FAN_OUT = 4;
/** Past this, news waits for the next round. */
const MAX_FAN_OUTS_PER_ROUND = 4;
/** How many peers are probed on starting, so that they hear of the start and would notice a hang-up. */
const PROBES_AT_START = 8;
/** About how many of those who hear of a suspicion check it for themselves. */
const CONFIRMERS = 8;
/** One dead or cut-off peer is tried again this often. */
const RETRY_ROUNDS = 4;
/** A full exchange (push-pull) grows with the cluster, so the rounds between two are this or the number of members. */
const MIN_EXCHANGE_ROUNDS = 40;

export interface Self {
  readonly id: PeerId;
  readonly address: string;
  readonly release: string;
}

/** All that SWIM does to the world. */
export interface World {
  /** May lose the message. */
  send(peer: PeerId, message: Message): void;
  /** The next `send` is to use a new connection. */
  disconnect(peer: PeerId): void;
  /** The peer came or went, or its liveness, address or release changed. */
  changed(peer: PeerId, before: Rumour | undefined): void;
}

/** One peer's part in SWIM, with Lifeguard's refinements. */
export class Swim {
  readonly roster: Roster;
  readonly probes: Probes;
  private self: Rumour;
  private readonly awareness: Awareness;
  private readonly mill = new RumourMill();
  /** When each suspicion began here. */
  private readonly suspects = new Map<PeerId, number>();
  /** The one that has waited longest for a retry comes first. */
  private readonly dead = new Set<PeerId>();
  private hasNews = false;
  private fanOutsLeft = 0;
  /** The next peer heard from is asked for all that it knows. */
  private wantsExchange = true;

  constructor(
    self: Self,
    private readonly clock: Clock,
    private readonly random: Random,
    private readonly world: World,
  ) {
    this.self = { id: self.id, incarnation: 1, liveness: "alive", address: self.address, release: self.release };
    this.roster = new Roster(self.id, random);
    this.awareness = new Awareness(clock);
    this.probes = new Probes({
      clock,
      roster: this.roster,
      awareness: this.awareness,
      send: (peer, signal, you) => this.send(peer, signal, you),
      disconnect: (peer) => world.disconnect(peer),
      failed: (peer) => this.accuse(peer),
    });
  }

  start(): void {
    this.awareness.everyRound(this.random() * GOSSIP_MS.round, (round, now) => this.runRound(round, now));
    // The first round is cut short at random. Timing these probes from its end keeps them from failing early.
    for (const peer of this.roster.sample(PROBES_AT_START, () => true)) this.probes.begin(peer, GOSSIP_MS.round);
  }

  /** The addresses count only for peers that are new here. */
  setMembers(addresses: ReadonlyMap<PeerId, string>): void {
    for (const peer of this.roster.setMembers(addresses)) {
      this.probes.forget(peer);
      this.mill.forget(peer);
      this.suspects.delete(peer);
      this.dead.delete(peer);
      this.world.changed(peer, undefined);
    }
  }

  /** Sends to a few peers now, without waiting for a probe to ride on. */
  spreadNews(): void {
    if (this.hasNews) return;
    this.hasNews = true;
    if (this.fanOutsLeft > 0) this.clock.soon(() => this.fanOut());
  }

  receive({ signal, from, you, rumours }: Message): void {
    const sender = from.id;
    const before = this.self;
    this.hear(from, sender);
    if (you) this.hear(you, sender);
    for (const rumour of rumours) this.hear(rumour, sender);

    if (signal.type === "ping") this.send(sender, { type: "ack" });
    else if (signal.type === "ack") this.probes.onAck(sender);
    else if (signal.type === "ping-request") this.probes.onPingRequest(sender, signal.target);
    else if (signal.type === "relayed-ack") this.probes.onRelayedAck(signal.target);
    else if (signal.type === "nack") this.probes.onNack(sender, signal.target);
    else if (signal.type === "exchange") this.send(sender, { type: "exchange-reply" });

    if (this.wantsExchange && this.roster.isAlive(sender)) {
      this.wantsExchange = false;
      if (signal.type !== "exchange") this.send(sender, { type: "exchange" });
    }
    // The sender may be the only peer whose address is right, so a refutation cannot be left to chance.
    if (this.self !== before && signal.type !== "ping") this.send(sender, { type: "news" });
  }

  private runRound(round: number, now: number): void {
    const { roster, probes } = this;
    this.fanOutsLeft = MAX_FAN_OUTS_PER_ROUND;
    probes.advance(now);
    this.expireSuspicions(now);
    const target = round % 2 === 0 ? roster.successor() : roster.nextInTurn();
    if (target !== undefined) probes.begin(target, now);
    if (round % RETRY_ROUNDS === 0) this.retry();
    if (this.random() * Math.max(MIN_EXCHANGE_ROUNDS, roster.clusterSize) < 1) this.wantsExchange = true;
    this.fanOut();
  }

  private fanOut(): void {
    if (!this.hasNews) return;
    this.hasNews = false;
    this.fanOutsLeft--;
    for (const peer of this.roster.sample(FAN_OUT, (id) => this.roster.isAlive(id))) this.send(peer, { type: "news" });
  }

  /** Never gives up on a peer, so that a partition heals unaided. */
  private retry(): void {
    const [dead] = this.dead;
    if (dead !== undefined) {
      this.dead.delete(dead);
      this.dead.add(dead);
      this.probes.ping(dead);
    }
    const cutOff = this.probes.cutOff();
    if (cutOff.length > 0) this.probes.ping(cutOff[randomBelow(this.random, cutOff.length)] as PeerId);
  }

  private expireSuspicions(now: number): void {
    if (this.suspects.size === 0) return;
    const { beliefs, clusterSize } = this.roster;
    const witnesses = beliefs.size - this.suspects.size - this.dead.size;
    for (const [peer, since] of this.suspects) {
      const held = beliefs.get(peer) as Rumour;
      const evidence = { accusers: held.accusers?.length ?? 0, witnesses, clusterSize, gone: this.probes.isGone(peer) };
      if (now - since >= suspicionTimeoutMs(evidence)) this.update(held, withLiveness(held, "dead"));
    }
  }

  private accuse(peer: PeerId): void {
    const held = this.roster.beliefs.get(peer);
    if (!held || held.liveness === "dead") return;
    this.update(held, accusedBy(held, [this.self.id]));
    if (held.liveness === "alive") this.probes.ping(peer);
  }

  private hear(heard: Rumour, teller: PeerId): void {
    if (heard.id === this.self.id) {
      this.hearOfSelf(heard);
      return;
    }
    const held = this.roster.beliefs.get(heard.id);
    if (!held) return;
    const belief = believe(held, heard, teller);
    this.update(held, belief);
    if (heard.liveness === "alive") return;
    if (heard.incarnation < held.incarnation) {
      // The teller missed the refutation, and others may have too.
      this.mill.add(held);
    } else if (belief.liveness === "alive") {
      this.probes.begin(heard.id, this.awareness.now(), heard);
    } else if (held.liveness === "alive" && this.random() * this.roster.clusterSize < CONFIRMERS) {
      this.probes.begin(heard.id, this.awareness.now());
    }
  }

  private hearOfSelf(heard: Rumour): void {
    const refutation = refute(this.self, heard);
    if (refutation === this.self) return;
    this.self = refutation;
    if (heard.liveness === "suspect") this.awareness.worsen();
    // Nobody sends rumours to the dead, so a peer that was taken for dead has missed some.
    if (heard.liveness === "dead") this.wantsExchange = true;
    this.mill.add(refutation);
    this.spreadNews();
  }

  private update(held: Rumour, belief: Rumour): void {
    if (belief === held) return;
    const { id, liveness } = belief;
    const isNewIncarnation = belief.incarnation > held.incarnation;
    invariant(belief.incarnation >= held.incarnation, "an incarnation never to fall");
    invariant(isNewIncarnation || held.liveness !== "dead", "only a new incarnation to revive a dead peer");
    this.roster.beliefs.set(id, belief);
    if (liveness !== "suspect") this.suspects.delete(id);
    else if (isNewIncarnation || held.liveness !== "suspect") this.suspects.set(id, this.awareness.now());
    if (liveness === "dead") this.dead.add(id);
    else this.dead.delete(id);
    // A probe of the earlier incarnation, perhaps at another address, says nothing of this one.
    if (isNewIncarnation) this.probes.cancel(id);

    const differs = liveness !== held.liveness || belief.address !== held.address;
    // Every peer starts alive at its address in the map. Spreading that would cost n rumours a peer and tell nothing.
    const expected = !differs && liveness === "alive" && belief.incarnation === 1;
    if (!expected) {
      this.mill.add(belief);
      if (liveness !== "dead") this.spreadNews();
    }
    if (differs || belief.release !== held.release) this.world.changed(id, held);
  }

  private send(peer: PeerId, signal: Signal, you = this.roster.beliefs.get(peer)): void {
    this.world.send(peer, { signal, from: this.self, you, rumours: this.rumoursFor(peer, signal) });
  }

  private rumoursFor(peer: PeerId, { type }: Signal): Rumour[] {
    if (type === "exchange" || type === "exchange-reply") return [...this.roster.beliefs.values()];
    // A rumour is told only so many times, and telling the dead would waste them.
    return this.roster.isAlive(peer) ? this.mill.take(this.roster.clusterSize) : [];
  }
}
