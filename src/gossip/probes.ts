import type { Clock } from "../base/clock.js";
import { GOSSIP_MS } from "../base/timings.js";
import type { Rumour, Signal } from "../protocol/gossip.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Awareness } from "./awareness.js";
import type { Roster } from "./roster.js";

const INDIRECT_PROBES = 3;
/** Past this, a probe is not started: the target waits for its turn. */
const MAX_PROBES = 64;
/** Short of a round, so that the nack arrives before the asker gives up. */
const NACK_AFTER_MS = 0.6 * GOSSIP_MS.round;
/** How long a helper goes on waiting for an ack to pass on. */
const RELAY_MS = 4 * GOSSIP_MS.round;
/** After this many unanswered pings the connection is replaced: TCP can take minutes to notice that a path is back. */
const PINGS_PER_CONNECTION = 8;

interface Probe {
  since: number;
  /** Those asked to ping the target, once the direct ping has failed. */
  helpers?: readonly PeerId[];
  readonly nacks: Set<PeerId>;
}

/** What has gone wrong on the direct path to a peer since its last ack. */
interface Trouble {
  pings: number;
  /** `hung-up`: its connection closed. `gone`: and then a new one was refused. */
  connection?: "hung-up" | "gone";
  /** It answers others. */
  cut?: boolean;
}

interface ProbeContext {
  readonly clock: Clock;
  readonly roster: Roster;
  readonly awareness: Awareness;
  send(peer: PeerId, signal: Signal, you?: Rumour): void;
  disconnect(peer: PeerId): void;
  failed(peer: PeerId): void;
}

/** SWIM's failure detector: a direct ping, then indirect ones through helpers, then suspicion. */
export class Probes {
  private readonly running = new Map<PeerId, Probe>();
  private readonly troubles = new Map<PeerId, Trouble>();
  /** By target, the peers that asked for it to be pinged, and when. */
  private readonly relays = new Map<PeerId, Map<PeerId, number>>();

  constructor(private readonly context: ProbeContext) {}

  isGone(peer: PeerId): boolean {
    return this.troubles.get(peer)?.connection === "gone";
  }

  /** The peers that answer only through helpers. */
  cutOff(): PeerId[] {
    return [...this.troubles].filter(([, { cut }]) => cut).map(([peer]) => peer);
  }

  /** `hearsay` is what another peer said of the target, passed on so that it can refute. */
  begin(target: PeerId, since: number, hearsay?: Rumour): void {
    if (this.running.has(target) || this.running.size >= MAX_PROBES) return;
    this.running.set(target, { since, nacks: new Set() });
    this.ping(target, hearsay);
  }

  ping(target: PeerId, hearsay?: Rumour): void {
    if (++this.troubleWith(target).pings % PINGS_PER_CONNECTION === 0) this.context.disconnect(target);
    this.context.send(target, { type: "ping" }, hearsay);
  }

  /** Moves on every probe that has waited long enough. */
  advance(now: number): void {
    const timeoutMs = this.context.awareness.probeTimeoutMs();
    for (const [target, probe] of this.running) {
      if (now - probe.since < timeoutMs) continue;
      if (probe.helpers) this.fail(target, probe);
      else this.askHelpers(target, probe, now);
    }
    for (const [target, askers] of this.relays) {
      for (const [asker, since] of askers) if (now - since >= RELAY_MS) askers.delete(asker);
      if (askers.size === 0) this.relays.delete(target);
    }
  }

  onAck(from: PeerId): void {
    this.troubles.delete(from);
    if (this.running.delete(from)) this.context.awareness.improve();
    this.tellAskers({ type: "relayed-ack", target: from });
    this.relays.delete(from);
  }

  onRelayedAck(target: PeerId): void {
    if (!this.running.delete(target)) return;
    Object.assign(this.troubleWith(target), { cut: true, connection: undefined });
  }

  onNack(helper: PeerId, target: PeerId): void {
    const probe = this.running.get(target);
    if (!probe?.helpers?.includes(helper)) return;
    probe.nacks.add(helper);
    this.failIfGone(target, probe);
  }

  onPingRequest(asker: PeerId, target: PeerId): void {
    const { clock, roster, awareness, send } = this.context;
    const nack = (): void => send(asker, { type: "nack", target });
    if (!roster.beliefs.has(target) || this.isGone(target)) {
      nack();
      return;
    }
    const askers = this.relays.get(target) ?? new Map<PeerId, number>();
    this.relays.set(target, askers.set(asker, awareness.now()));
    send(target, { type: "ping" });
    clock.after(NACK_AFTER_MS, () => {
      if (this.relays.get(target)?.has(asker)) nack();
    });
  }

  onOpened(peer: PeerId): void {
    const trouble = this.troubles.get(peer);
    if (!trouble) return;
    trouble.connection = undefined;
    // Earlier pings may have been dropped for want of a connection.
    this.context.send(peer, { type: "ping" });
  }

  onClosed(peer: PeerId): void {
    const trouble = this.troubleWith(peer);
    trouble.connection = "hung-up";
    // Without the count, a peer that accepts and hangs up would be redialled in a tight loop.
    if (trouble.pings >= PINGS_PER_CONNECTION) return;
    this.running.delete(peer);
    this.begin(peer, this.context.awareness.now());
  }

  onRefused(peer: PeerId): void {
    const trouble = this.troubles.get(peer);
    if (trouble?.connection !== "hung-up") return;
    trouble.connection = "gone";
    this.tellAskers({ type: "nack", target: peer });
    const probe = this.running.get(peer);
    if (probe && !probe.helpers) this.askHelpers(peer, probe, this.context.awareness.now());
  }

  /** Ends a probe whose target has shown life in some other way. */
  cancel(peer: PeerId): void {
    this.running.delete(peer);
    const trouble = this.troubles.get(peer);
    if (trouble) trouble.connection = undefined;
  }

  forget(peer: PeerId): void {
    this.running.delete(peer);
    this.troubles.delete(peer);
  }

  private askHelpers(target: PeerId, probe: Probe, now: number): void {
    const { roster, send } = this.context;
    probe.since = now;
    const canHelp = (id: PeerId): boolean => id !== target && roster.isAlive(id) && !this.troubles.get(id)?.cut;
    probe.helpers = roster.sample(INDIRECT_PROBES, canHelp);
    for (const helper of probe.helpers) send(helper, { type: "ping-request", target });
    this.failIfGone(target, probe);
  }

  private failIfGone(target: PeerId, probe: Probe): void {
    if (this.isGone(target) && probe.nacks.size === probe.helpers?.length) this.fail(target, probe);
  }

  private fail(target: PeerId, probe: Probe): void {
    this.running.delete(target);
    // When even the helpers are silent, the fault is probably here.
    if (probe.helpers?.length && probe.nacks.size === 0) this.context.awareness.worsen();
    this.troubleWith(target).cut = false;
    this.context.failed(target);
  }

  private tellAskers(signal: Extract<Signal, { target: PeerId }>): void {
    for (const asker of this.relays.get(signal.target)?.keys() ?? []) this.context.send(asker, signal);
  }

  private troubleWith(peer: PeerId): Trouble {
    const trouble = this.troubles.get(peer) ?? { pings: 0 };
    this.troubles.set(peer, trouble);
    return trouble;
  }
}
