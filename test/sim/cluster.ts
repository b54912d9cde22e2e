import { type Log, silentLog } from "../../src/base/log.js";
import { type Random, seededRandom } from "../../src/base/random.js";
import { type ConnectOptions, connectOver } from "../../src/client/connect.js";
import type { Database } from "../../src/client/database.js";
import type { PeerSettings } from "../../src/peer/joining.js";
import { Peer } from "../../src/peer/peer.js";
import { holdersOf, rangeAt, tableNamed } from "../../src/ring/cluster-map.js";
import { type Key, positionIn } from "../../src/ring/keys.js";
import { isSettled } from "../../src/ring/planner.js";
import { Store } from "../../src/storage/store.js";
import { SimDisk } from "./disk.js";
import { SimNetwork } from "./network.js";
import { Scheduler, SimProcess } from "./scheduler.js";

type StoreLimits = Parameters<typeof Store.open>[0]["limits"];

/** Fills a store before its peer starts. */
type Prepare = (store: Store) => Promise<unknown>;

export interface SimOptions {
  seed: number;
  /** Names, which are also host names. The first founds the cluster. */
  peers: string[];
  settings?: Partial<PeerSettings>;
  storeLimits?: StoreLimits;
  /** Makes the peers purge and resize this many times as often. */
  haste?: number;
}

/** One machine: a disk that lasts, and the process that runs on it now. */
export interface Machine {
  name: string;
  settings: PeerSettings;
  disk: SimDisk;
  process: SimProcess;
  /** Absent until its store has opened. */
  peer?: Peer;
  /** Settles when it serves or gives up. */
  started: Promise<void>;
}

/** The real peers and clients on a seeded clock, network and disk. Set SIM_LOG=1 to see their logs. */
export class Sim {
  readonly scheduler = new Scheduler();
  readonly random: Random;
  readonly network: SimNetwork;
  readonly machines = new Map<string, Machine>();
  /** For a restarted peer whose store has yet to open. */
  private formerIds = new Map<string, string>();
  /** The feature level that a peer can run from its next start, if not the latest. */
  readonly levels = new Map<string, number>();
  private clients = new Map<string, Promise<Database>>();

  constructor(readonly options: SimOptions) {
    this.random = seededRandom(options.seed);
    this.network = new SimNetwork(this.scheduler, this.random);
  }

  /** Starts a new peer that joins the running ones, or founds the cluster if it is the first. */
  add(name: string, settings: Partial<PeerSettings> = {}, disk = new SimDisk(this.random), prepare?: Prepare) {
    const join = [...this.machines.values()].map((machine) => machine.settings.address);
    const all = { address: `${name}:7100`, join, foundsAlone: true, ...this.options.settings, ...settings };
    return this.boot(name, all, disk, 0, prepare);
  }

  /** A power cut: the process dies and its unsynced bytes are lost. */
  crash(name: string) {
    const { process, disk, settings } = this.machine(name);
    if (!process.alive) return;
    process.kill();
    disk.crash();
    this.network.unlisten(settings.address);
  }

  restart(name: string, settings: Partial<PeerSettings> = {}) {
    this.crash(name);
    const old = this.machine(name);
    this.formerIds.set(name, this.id(name));
    return this.boot(name, { ...old.settings, ...settings }, old.disk, old.process.skewMs);
  }

  machine(name: string) {
    const machine = this.machines.get(name);
    if (!machine) throw new Error(`No machine is called ${name}`);
    return machine;
  }

  /** The insides of a serving peer. */
  parts(name: string) {
    const member = this.machine(name).peer?.member;
    if (!member) throw new Error(`${name} is not serving`);
    return member.parts;
  }

  id(name: string) {
    return (this.machine(name).peer?.id ?? this.formerIds.get(name)) as string;
  }

  nameOf(id: string) {
    return [...this.machines.keys()].find((name) => this.id(name) === id) as string;
  }

  /** The names of the peers whose processes run. */
  running() {
    return [...this.machines.values()].filter(({ process }) => process.alive).map(({ name }) => name);
  }

  /** The latest map that any running peer has. */
  map() {
    const maps = this.running().flatMap((name) => this.machine(name).peer?.member?.parts.maps.current ?? []);
    return maps.sort((a, b) => b.epoch - a.epoch)[0];
  }

  position(key: Key, table = "default") {
    return positionIn(tableNamed(this.map(), table), key);
  }

  /** The names of a key's holders, in preference order. */
  owners(key: Key, table = "default") {
    return holdersOf(rangeAt(tableNamed(this.map(), table), this.position(key, table))).map((id) => this.nameOf(id));
  }

  /** A client in a process of its own, which partitions and clock skew can name. It resolves as the simulation runs. */
  connect(name: string, peers: string[], options: ConnectOptions = {}, process = new SimProcess(this.scheduler, name)) {
    const world = { clock: process, random: this.random, network: this.network.of(process) };
    const addresses = peers.map((peer) => this.machine(peer).settings.address);
    return connectOver(world, addresses, options);
  }

  /** A client, whose calls run the simulation until they settle: `await db.put(…)` just works. */
  async client(name: string, peers = this.running(), options: ConnectOptions = {}, skewMs = 0) {
    const process = new SimProcess(this.scheduler, name);
    process.skewMs = skewMs;
    return this.driven(await this.run(this.connect(name, peers, options, process)));
  }

  /** A client on a peer's own machine, which uses that peer alone. */
  via(name: string) {
    const later = (pick: (db: Database) => object): unknown =>
      new Proxy(
        {},
        {
          get: (_, method: string) => {
            if (method === "table") return (table: string) => later((db) => db.table(table));
            if (method === "then") return undefined;
            return async (...args: unknown[]) => {
              if (!this.clients.has(name)) this.clients.set(name, this.client(name, [name], { direct: false }));
              const db = await (this.clients.get(name) as Promise<Database>);
              return (pick(db) as Record<string, (...args: unknown[]) => unknown>)[method](...args);
            };
          },
        },
      );
    return later((db) => db) as Database;
  }

  run<T>(promise: Promise<T>, limitMs?: number) {
    return this.scheduler.finish(promise, limitMs);
  }

  advance(durationMs: number) {
    return this.scheduler.advance(durationMs);
  }

  until(condition: () => boolean, limitMs?: number) {
    return this.scheduler.until(condition, limitMs);
  }

  /** As `until`, for a condition too costly to check after every event. */
  async poll(condition: () => boolean, limitMs = 60_000, what = String(condition)) {
    const deadline = this.scheduler.time + limitMs;
    while (!condition()) {
      if (this.scheduler.time > deadline) throw new Error(`Seed ${this.options.seed}, not in ${limitMs} ms: ${what}`);
      await this.advance(50);
    }
  }

  /** Runs until all running peers serve, share a map with no move left, and see each other alive. */
  settle(limitMs?: number) {
    const isCalm = () => {
      const members = this.running().map((name) => this.machine(name).peer?.member?.parts);
      const map = this.map();
      const agrees = (parts: (typeof members)[number]) =>
        parts?.maps.current.epoch === map.epoch &&
        members.every((other) => other && parts.membership.liveness(other.self) === "alive");
      return map !== undefined && members.every(agrees) && isSettled(map);
    };
    return this.poll(isCalm, limitMs, "the cluster to settle");
  }

  private driven<T extends object>(target: T): T {
    const wrap = (result: unknown): unknown => {
      if (result instanceof Promise) return this.run(result).then(wrap);
      return typeof result === "object" && result !== null && "putMany" in result ? this.driven(result) : result;
    };
    return new Proxy(target, {
      get(_, property) {
        const value = Reflect.get(target, property);
        return typeof value === "function" ? (...args: unknown[]) => wrap(value.apply(target, args)) : value;
      },
    });
  }

  private boot(name: string, settings: PeerSettings, disk: SimDisk, skewMs: number, prepare?: Prepare) {
    const process = new SimProcess(this.scheduler, name);
    process.skewMs = skewMs;
    process.haste = this.options.haste ?? 1;
    const machine: Machine = { name, settings, disk, process, started: Promise.resolve() };
    const log = this.logOf(name);
    const start = async () => {
      const limits = this.options.storeLimits;
      const store = await Store.open({ disk: disk.mount(process), clock: process, log, limits, random: this.random });
      await prepare?.(store);
      const world = { clock: process, random: this.random, network: this.network.of(process), store, log, pid: 0 };
      const peer = new Peer({ ...world, level: this.levels.get(name) }, settings);
      machine.peer = peer;
      if (!process.alive) return;
      this.network.listen(settings.address, process, (socket, channel) => peer.accept(socket, channel));
      void peer.stopped.then(() => process.kill());
      await peer.start();
    };
    machine.started = start();
    machine.started.catch(() => process.kill());
    this.machines.set(name, machine);
    return machine;
  }

  private logOf(name: string): Log {
    if (!process.env.SIM_LOG) return silentLog;
    const print = (fields: object, message: string) =>
      console.log(this.scheduler.time.toFixed(1), name, message, JSON.stringify(fields));
    return { debug: print, info: print, warn: print, error: print };
  }
}

/** A settled cluster. */
export async function simulate(options: SimOptions) {
  const sim = new Sim(options);
  const [founder, ...joiners] = options.peers;
  await sim.run(sim.add(founder).started);
  const join = [sim.machine(founder).settings.address];
  await sim.run(Promise.all(joiners.map((name) => sim.add(name, { join }).started)));
  await sim.settle();
  return sim;
}
