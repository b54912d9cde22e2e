import { renameSync, writeFileSync } from "node:fs";
import { join as joinPath } from "node:path";
import { sleep, systemClock } from "../../base/clock.js";
import { invalid, messageOf, RingletError } from "../../base/errors.js";
import { seededRandom, systemRandom } from "../../base/random.js";
import { parseDuration } from "../../base/units.js";
import { type ConnectOptions, connectOver } from "../../client/connect.js";
import type { Database } from "../../client/database.js";
import { whyNotHealthy } from "../../protocol/status.js";
import type { Key } from "../../ring/keys.js";
import { WebSocketNetwork } from "../../transport/websocket.js";
import { type DamageOptions, FILE_KINDS, HARMS, harmOneFile } from "./disk-faults.js";
import { Machine, type TestPeer, type TestPeerOptions } from "./machine.js";
import { Conditions, PeerProxy } from "./proxy.js";
import { Scratch } from "./scratch.js";
import { networkAt, skewedClock } from "./surroundings.js";

/** A peer's index or address, or anything that has its address, such as a replica from `db.where`. */
export type PeerName = number | string | { readonly address: string };

export interface ClusterOptions extends Pick<TestPeerOptions, "hintLimit"> {
  /** 3 unless given. */
  readonly peers?: number | undefined;
}

export interface TestConnectOptions extends ConnectOptions {
  /** Puts the client on this peer's machine: it shares its side of any partition, its slow links and its clock. */
  readonly beside?: PeerName | undefined;
}

/** The text of the peers' secret file, and the admin token that the cluster's own clients send. */
interface Secured {
  readonly secretFile: string;
  readonly token: string;
}

/** Each is a process of about 70 MB. */
const MAX_TEST_PEERS = 32;
const POLL_MS = 50;
/** A status has every peer go through the whole map, so asking without such a rest would slow what is awaited. */
const RESTS_PER_POLL = 4;
const MAX_POLL_MS = 500;

/** Starts real peers, one process each, in a temporary folder. Resolves when the cluster is healthy. */
export async function startCluster(options: ClusterOptions = {}): Promise<TestCluster> {
  const cluster = new TestCluster(options);
  try {
    await cluster.start();
  } catch (error) {
    await cluster.close();
    throw error;
  }
  return cluster;
}

export class TestCluster {
  /** What each peer said that ended by itself with an error. */
  readonly crashes: string[] = [];
  private readonly machines: Machine[] = [];
  private readonly conditions = new Conditions();
  private readonly clients: Database[] = [];
  private readonly scratch: Scratch;
  private readonly size: number;
  private readonly everyPeer: TestPeerOptions & { readonly secretFile?: string | undefined };
  private readonly token: string | undefined;
  private ownClient: Database | undefined = undefined;
  private closing: Promise<void> | undefined = undefined;

  /** @internal */
  constructor({ peers = 3, hintLimit, ...unknown }: ClusterOptions, secured?: Secured) {
    refuseUnknown(unknown, "peers, hintLimit");
    if (!Number.isInteger(peers) || peers < 1 || peers > MAX_TEST_PEERS) {
      throw invalid(`peers must be a whole number from 1 to ${MAX_TEST_PEERS}`);
    }
    this.size = peers;
    this.scratch = new Scratch();
    this.everyPeer = { hintLimit, secretFile: secured && this.writeSecrets(secured.secretFile) };
    this.token = secured?.token;
  }

  /** @internal */
  async start(): Promise<void> {
    await this.addPeer();
    await Promise.all(Array.from({ length: this.size - 1 }, () => this.addPeer()));
    await this.waitUntilHealthy();
    this.ownClient = await this.connect();
  }

  /** A client that no partition cuts off. */
  get db(): Database {
    return this.ownClient as Database;
  }

  /** Every peer that was ever started, in order. */
  get peers(): readonly TestPeer[] {
    return this.machines;
  }

  /** Of the peers that are not down. */
  get addresses(): string[] {
    return this.machines.filter(({ state }) => state !== "down").map(({ address }) => address);
  }

  get dir(): string {
    return this.scratch.dir;
  }

  /** Another client, which closes with the cluster. */
  async connect({ beside, token = this.token, ...options }: TestConnectOptions = {}): Promise<Database> {
    const host = beside === undefined ? undefined : this.machine(beside);
    const clock = skewedClock(() => host?.skewMs ?? 0);
    const network = host ? networkAt(host.index, () => ({ token })) : new WebSocketNetwork({ token });
    const seeds = this.machines.map(({ address }) => address).filter(Boolean);
    const db = await connectOver({ clock, random: systemRandom, network }, seeds, options);
    this.clients.push(db);
    return db;
  }

  /** Resolves once the newcomer serves. Its share of the data follows: see `waitUntilHealthy`. */
  async addPeer(options: TestPeerOptions = {}): Promise<TestPeer> {
    const index = this.machines.length;
    const join = this.machines.filter(({ id, state }) => id && state !== "down").map(({ address }) => address);
    if (index > 0 && join.length === 0) throw invalid("Every peer is down: restart one first");
    const proxy = new PeerProxy(index, this.conditions);
    const onCrash = (lastWords: string): void => {
      if (!this.closing) this.crashes.push(`Peer ${index}: ${lastWords}`);
    };
    const machine = new Machine(index, this.scratch, proxy, { ...this.everyPeer, ...options, join }, onCrash);
    this.machines.push(machine);
    machine.address = await proxy.listen();
    await machine.start().catch((error: unknown) => {
      if (this.closing) proxy.close();
      throw error;
    });
    return machine;
  }

  /** `kill -9`. */
  async kill(peer: PeerName): Promise<void> {
    await this.machine(peer).kill();
  }

  /** Stops it cleanly, as SIGTERM does. */
  async stop(peer: PeerName): Promise<void> {
    await this.machine(peer).stop();
  }

  /** Starts it on its old directory and address, stopping it first if it runs. Resolves once it serves. */
  async restart(peer: PeerName): Promise<void> {
    const machine = this.machine(peer);
    await machine.stop();
    await machine.start();
  }

  /** SIGSTOP: its connections stay open, and it answers nothing. */
  freeze(peer: PeerName): void {
    this.machine(peer).freeze();
  }

  thaw(peer: PeerName): void {
    this.machine(peer).thaw();
  }

  /**
   * Silences all traffic between two sides. The second is everyone else unless given.
   * With `oneWay`, only what the first side sends is held up. Partitions add up until `heal`.
   */
  partition(
    side: readonly PeerName[],
    otherSide?: readonly PeerName[],
    options: { readonly oneWay?: boolean } = {},
  ): void {
    const { oneWay = false, ...unknown } = options;
    refuseUnknown(unknown, "oneWay");
    const senders = [side].flat().map((peer) => this.machine(peer));
    const others = otherSide
      ? [otherSide].flat().map((peer) => this.machine(peer))
      : this.machines.filter((machine) => !senders.includes(machine));
    if (senders.length === 0 || others.length === 0 || others.some((machine) => senders.includes(machine))) {
      throw invalid("A partition needs two sides with no peer in common, such as [0], [1, 2]");
    }
    for (const from of senders) {
      for (const to of others) {
        this.conditions.cut(from.index, to.index);
        if (!oneWay) this.conditions.cut(to.index, from.index);
      }
    }
  }

  /** Delays everything to and from a peer by a duration such as "100ms", each way. */
  slow(peer: PeerName, delay: string): void {
    this.conditions.slow(this.machine(peer).index, parseDuration(delay, "The delay"));
  }

  /** Sets a peer's wall clock ahead ("5m") or behind ("-5m"). It stays so across restarts. */
  async skew(peer: PeerName, offset: string): Promise<void> {
    const isBehind = String(offset).startsWith("-");
    const skewMs = parseDuration(isBehind ? String(offset).slice(1) : offset, "The offset");
    await this.machine(peer).skew(isBehind ? -skewMs : skewMs);
  }

  /** Has a running peer move all that it holds from its journal into sorted files, as it would in time by itself. */
  async flush(peer: PeerName): Promise<void> {
    await this.machine(peer).running().order("flush");
  }

  /** Harms one file of a peer, running or not, and gives its path. */
  damage(peer: PeerName, options: DamageOptions = {}): string {
    const { harm = "flip", file = "sorted", seed, ...unknown } = options;
    refuseUnknown(unknown, "harm, file, seed");
    if (!HARMS.includes(harm)) throw invalid(`harm must be one of ${HARMS.join(", ")}`);
    if (!FILE_KINDS.includes(file)) throw invalid(`file must be one of ${FILE_KINDS.join(", ")}`);
    return harmOneFile(this.machine(peer).dir, file, harm, seed === undefined ? systemRandom : seededRandom(seed));
  }

  /** Copies a peer's directory as a disk's snapshot would. `putBack` kills the peer and restores the copy: restart it then. */
  async snapshot(peer: PeerName): Promise<{ putBack(): Promise<void> }> {
    return { putBack: await this.machine(peer).snapshot() };
  }

  /** Ends every partition, slow link, freeze and skew. Peers that are down stay down. */
  async heal(): Promise<void> {
    this.conditions.heal();
    for (const machine of this.machines) machine.thaw();
    await Promise.all(this.machines.map((machine) => machine.skewMs !== 0 && machine.skew(0)));
  }

  /** Waits until every member is alive and caught up, and no range is moving. Rejects with what is still wrong. */
  async waitUntilHealthy(timeout = "60s"): Promise<void> {
    const deadline = systemClock.elapsed() + parseDuration(timeout, "The timeout");
    for (;;) {
      const askedAt = systemClock.elapsed();
      const problems = await this.problems().catch((error: unknown) => [messageOf(error)]);
      if (problems.length === 0) return;
      if (this.closing || systemClock.elapsed() > deadline) {
        throw new RingletError("unavailable", `The cluster was not healthy within ${timeout}. ${problems.join(". ")}`);
      }
      const restMs = RESTS_PER_POLL * (systemClock.elapsed() - askedAt);
      await sleep(systemClock, Math.min(Math.max(POLL_MS, restMs), MAX_POLL_MS));
    }
  }

  /**
   * A peer's own record of a key, straight from its store.
   * @internal
   */
  storedRecord(peer: PeerName, table: string, key: Key): Promise<string | undefined> {
    return this.machine(peer).running().order("read", { table, key });
  }

  /**
   * Replaces the secret file, and has one peer after another reload it.
   * @internal
   */
  async reload(secretFile: string): Promise<void> {
    this.writeSecrets(secretFile);
    for (const machine of this.machines) await machine.reload();
  }

  /** Ends every process and removes the folder. */
  close(): Promise<void> {
    const close = async (): Promise<void> => {
      const closed = this.clients.map((db) => db.close());
      for (const { proxy } of this.machines) proxy.close();
      await Promise.all([this.scratch.close(), ...closed]);
    };
    this.closing ??= close();
    return this.closing;
  }

  private writeSecrets(text: string): string {
    const path = joinPath(this.scratch.dir, "secrets");
    writeFileSync(`${path}.new`, text, { mode: 0o600 });
    renameSync(`${path}.new`, path);
    return path;
  }

  /** Each peer is asked, as one alone may not yet have heard of a join or a death. */
  private async problems(): Promise<string[]> {
    const stuck = this.machines.find(({ state }) => state === "frozen");
    if (stuck) return [`Peer ${stuck.index} is frozen`];
    if (this.addresses.length === 0) return ["Every peer is down"];
    for (const address of this.addresses) {
      const world = { clock: systemClock, random: systemRandom, network: new WebSocketNetwork({ token: this.token }) };
      const db = await connectOver(world, address, { direct: false });
      const problems = whyNotHealthy(await db.status().finally(() => db.close()));
      if (problems.length > 0) return problems;
    }
    return [];
  }

  private machine(name: PeerName): Machine {
    const wanted = typeof name === "object" ? name?.address : name;
    const machine = this.machines.find(({ index, address }) => wanted === index || wanted === address);
    if (machine) return machine;
    const known = `an index from 0 to ${this.machines.length - 1}, or an address`;
    throw invalid(`This cluster has no peer ${JSON.stringify(wanted)}: give ${known}`);
  }
}

function refuseUnknown(options: object, known: string): void {
  const [name] = Object.keys(options);
  if (name !== undefined) throw invalid(`Unknown option ${JSON.stringify(name)}: use ${known}`);
}
