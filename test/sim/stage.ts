import { sleep } from "../../src/base/clock.js";
import { RingletError } from "../../src/base/errors.js";
import type { Database } from "../../src/client/database.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { positionIn } from "../../src/ring/keys.js";
import type { ClockChange } from "../../src/tools/chaos/clocks.js";
import { keyOf, type Place } from "../../src/tools/chaos/history.js";
import type { Machine, Sim } from "./cluster.js";
import { Dice } from "./dice.js";
import type { Fate, Frame } from "./network.js";
import type { Scenario } from "./scenario.js";
import { SimProcess } from "./scheduler.js";
import type { Watch } from "./watch.js";

/** How long a supervisor waits before it starts a peer that gave up. */
const RESTART_MS = 200;

const indexOf = (name: string) => name.charCodeAt(0) - 97;

type Spoiler = (frame: Frame) => Fate | undefined;

/** The cluster as faults see it: whom they can strike, and who brings a peer back. */
export class Stage {
  readonly dice: Dice;
  /** No fault touches it. */
  readonly clock: SimProcess;
  /** Times the callers' pauses. While it is frozen, they make no calls. */
  readonly callersClock: SimProcess;
  /** Times the ends of faults. While it is frozen, they last. */
  readonly faultsClock: SimProcess;
  readonly clients: SimProcess[] = [];
  /** The operator's connection, which is never cut off. */
  admin!: Database;
  /** Peers that were told to leave or were given up, whether or not the order has got through. */
  readonly departing = new Set<string>();
  readonly givenUp = new Set<string>();
  /** Peers that will not run again. */
  readonly gone = new Set<string>();
  isHealing = false;
  private onHealing = () => {};
  readonly healing = new Promise<void>((resolve) => {
    this.onHealing = resolve;
  });
  readonly clockChanges: ClockChange[] = [];
  /** The first of these that has a fate for a frame decides. */
  private readonly spoilers = new Set<Spoiler>();
  private readonly undos = new Set<() => void>();

  constructor(
    readonly sim: Sim,
    readonly scenario: Scenario,
    readonly watch: Watch,
  ) {
    this.dice = new Dice(sim.random);
    this.clock = new SimProcess(sim.scheduler, "stage");
    this.faultsClock = new SimProcess(sim.scheduler, "faults");
    this.callersClock = new SimProcess(sim.scheduler, "callers");
    this.callersClock.grainMs = scenario.grainMs;
    sim.network.fate = (frame) => {
      for (const spoiler of this.spoilers) {
        const fate = spoiler(frame);
        if (fate) return fate;
      }
      return "deliver";
    };
  }

  get peers() {
    return [...this.sim.machines.keys()].filter((name) => !this.gone.has(name));
  }

  /** The peers and the clients. */
  get processes() {
    return [...this.peers, ...this.clients.map(({ name }) => name)];
  }

  /** The port gives the peer's letter. */
  addressOf(name: string) {
    return `${this.hostOf(name)}:${7100 + indexOf(name)}`;
  }

  hostOf(name: string) {
    return `host-${indexOf(name) % this.scenario.hosts}`;
  }

  positionOf(place: Place) {
    return positionIn(tableNamed(this.watch.latest, place.table), keyOf(place));
  }

  /** Mostly one peer, and otherwise any number. */
  victims() {
    const { dice, peers } = this;
    return dice.some(peers, dice.chance(0.6) ? 1 : dice.whole(2, peers.length));
  }

  /** Undoes a fault after a while, or when the healing begins. */
  hold(undo: () => void, holdMs = this.dice.scale(0.02, 0.7) * this.scenario.durationMs) {
    const once = () => this.undos.delete(once) && undo();
    this.undos.add(once);
    this.faultsClock.after(holdMs, once);
  }

  spoil(spoiler: Spoiler, holdMs?: number) {
    this.spoilers.add(spoiler);
    this.hold(() => this.spoilers.delete(spoiler), holdMs);
  }

  skew(name: string, skewMs: number) {
    this.sim.machine(name).process.skewMs = skewMs;
    const now = this.clock.now();
    this.clockChanges.push({ peer: name, offsetMs: skewMs, from: now, to: now });
  }

  liftFaults() {
    for (const undo of [...this.undos]) undo();
  }

  heal() {
    this.isHealing = true;
    this.onHealing();
    this.watch.note("healing");
    this.liftFaults();
  }

  /** The run of a peer that has yet to be upgraded, if the seed began with one. */
  older: Machine | undefined;

  /** Placement by host waits for the last peer's upgrade. */
  finishUpgrade() {
    if (!this.older?.process.alive) return;
    this.sim.crash(this.older.name);
    this.revive(this.older.name);
  }

  /** An idle connection may know none of the peers that are left. */
  async reconnect() {
    const stale = this.admin;
    this.admin = await this.sim.connect("operator", this.peers);
    void stale?.close();
  }

  rest(delayMs: number) {
    return sleep(this.clock, delayMs);
  }

  revive(name: string) {
    if (this.gone.has(name) || this.sim.machine(name).process.alive) return;
    this.watch.note(`start ${name}`);
    this.supervise(this.sim.restart(name));
  }

  /** It came to replace a peer that `recover` has given up meanwhile. */
  private isTooLate({ settings: { replace } }: Machine, reason: unknown) {
    const isGivenUp = this.scenario.disaster && replace !== undefined && this.watch.latest.removed.includes(replace);
    return isGivenUp && /No member has/.test(String(reason));
  }

  /** Starts a peer again if it gives up for a reason that faults explain, as a service manager would. */
  supervise(machine: Machine) {
    const { name } = machine;
    const ended = (reason: unknown) => {
      const code = reason instanceof RingletError ? reason.code : undefined;
      this.watch.note(`${name} ended: ${reason ?? "it left"}`);
      const wasRefused = code === "invalid" && /cannot reach this peer|only a dead peer/.test(String(reason));
      if (reason === undefined || code === "removed") {
        this.gone.add(name);
        if (!this.departing.has(name)) this.watch.fail(`${name} went, though nobody told it to`);
      } else if (this.isTooLate(machine, reason)) this.gone.add(name);
      else if (code === "unavailable" || wasRefused) this.clock.after(RESTART_MS, () => this.revive(name));
      else this.watch.fail(`${name} stopped: ${reason}`);
    };
    machine.started.then(() => machine.peer?.stopped).then(ended, ended);
  }
}
