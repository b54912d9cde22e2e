// Peers as users run them, with `ringlet start` and its defaults, and what Linux can tell of their processes.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { type ConnectOptions, connect, type Database } from "../dist/client/index.js";
import { whyNotHealthy } from "../src/protocol/status.js";
import { reportFault } from "./markdown.js";
import { eventually, freePorts, PLAIN_ENV } from "./versus/servers.js";

export const BIN = fileURLToPath(new URL("../bin/ringlet.js", import.meta.url));
export const MIB = 1024 * 1024;

const PATIENCE_MS = 300_000;
const POLL_MS = 100;
const TICK_MS = 10;
/** Peers that use less than this share of a core between them have nothing left to flush or repair. */
const RESTING_SHARE = 0.2;
const RESTING_MS = 1000;
const MAX_REST_MS = 90_000;

const running = new Set<ChildProcess>();
// Before the scratch folder is removed from under them.
process.prependListener("exit", () => {
  for (const child of running) child.kill("SIGKILL");
});

/** A peer or a gateway, which ends with this process. It logs to a file beside `dir`. */
export class Server {
  private child: ChildProcess | undefined;
  isToEnd = false;

  constructor(
    readonly dir: string,
    readonly port: number,
    private readonly command: readonly string[] = ["start", `--dir=${dir}`],
    private readonly bin = BIN,
  ) {}

  get address(): string {
    return `127.0.0.1:${this.port}`;
  }

  get isRunning(): boolean {
    return this.child !== undefined;
  }

  start(flags: readonly string[]): void {
    const log = openSync(`${this.dir}.log`, "a");
    const args = [this.bin, ...this.command, `--port=${this.port}`, ...flags];
    const child = spawn(process.execPath, args, { env: PLAIN_ENV, stdio: ["ignore", log, log] });
    closeSync(log);
    [this.child, this.isToEnd] = [child, false];
    running.add(child);
    child.once("exit", (code, signal) => {
      running.delete(child);
      this.child = undefined;
      if (this.isToEnd || code === 0) return;
      throw new Error(
        `${this.dir} ended with ${signal ?? code}:\n${readFileSync(`${this.dir}.log`, "utf8").slice(-2000)}`,
      );
    });
  }

  async stop(signal: "SIGTERM" | "SIGKILL" = "SIGTERM"): Promise<void> {
    this.isToEnd = true;
    if (this.child?.kill(signal)) await once(this.child, "exit");
  }

  /** Its own memory, without mapped files. It is 0 while the process is down. */
  memoryBytes(): number {
    return Number(/^RssAnon:\s*(\d+) kB/m.exec(this.proc("status"))?.[1] ?? 0) * 1024;
  }

  cpuMs(): number {
    const [user = 0, system = 0] = this.proc("stat").split(") ").at(-1)?.split(" ").slice(11, 13).map(Number) ?? [];
    return (user + system) * TICK_MS;
  }

  /** What it has sent to the disk since its start, in whole pages. */
  writtenBytes(): number {
    return Number(/^write_bytes: (\d+)/m.exec(this.proc("io"))?.[1]);
  }

  files(): string[] {
    const paths = readdirSync(this.dir, { recursive: true, encoding: "utf8" }).map((name) => join(this.dir, name));
    return paths.filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
  }

  /** The space taken by the files whose names end in this way, or by all of them. */
  diskBytes(ending = ""): number {
    const blocksOf = (path: string): number => statSync(path, { throwIfNoEntry: false })?.blocks ?? 0;
    return this.files().reduce((sum, path) => sum + (path.endsWith(ending) ? blocksOf(path) * 512 : 0), 0);
  }

  private proc(file: string): string {
    return this.child ? readFileSync(`/proc/${this.child.pid}/${file}`, "utf8") : "";
  }
}

/** What peers and their clients need besides the defaults. */
export interface Settings {
  readonly flags: readonly string[];
  readonly client: ConnectOptions;
}

/** Three peers in one folder, which resume if it has been used before. */
export class LocalCluster {
  /** Its own client, while it runs. */
  db!: Database;
  private settings: Settings = { flags: [], client: {} };

  private constructor(
    readonly dir: string,
    readonly peers: readonly [Server, Server, Server],
    private readonly client: { readonly connect: typeof connect },
  ) {}

  /** `checkout` is that of another release, built, whose peers and client are then used. */
  static async open(dir: string, checkout?: string): Promise<LocalCluster> {
    mkdirSync(dir, { recursive: true });
    const bin = checkout ? join(checkout, "bin", "ringlet.js") : BIN;
    const client = checkout
      ? await import(pathToFileURL(join(checkout, "dist", "client", "index.js")).href)
      : { connect };
    const peers = (await freePorts(3)).map((port, at) => new Server(join(dir, `peer-${at + 1}`), port, undefined, bin));
    const cluster = new LocalCluster(dir, peers as [Server, Server, Server], client);
    await cluster.start();
    return cluster;
  }

  get addresses(): string[] {
    return this.peers.map(({ address }) => address);
  }

  connect(options: ConnectOptions = {}, addresses = this.addresses): Promise<Database> {
    return eventually(() => this.client.connect(addresses, { ...this.settings.client, ...options }));
  }

  /** Starts one of its peers again, or a newcomer. */
  launch(server: Server): void {
    server.start([`--join=${this.addresses}`, ...this.settings.flags]);
  }

  async restart(settings = this.settings): Promise<void> {
    await this.stop();
    this.settings = settings;
    await this.start();
  }

  async stop(): Promise<void> {
    await this.db.close();
    await Promise.all(this.peers.map((peer) => peer.stop()));
  }

  /** A fourth peer, with its directory and its log in `dir`. */
  async launchGuest(dir: string): Promise<Server> {
    const [port] = (await freePorts(1)) as [number];
    const guest = new Server(join(dir, "guest"), port);
    this.launch(guest);
    return guest;
  }

  async dismiss(guest: Server): Promise<void> {
    // One that is still joining is removed outright, and ends with that error.
    guest.isToEnd = true;
    await this.db.cluster.leave(guest.address);
    await this.untilHealthy();
    await guest.stop();
  }

  untilHealthy(size = 3): Promise<void> {
    return waitOut(async () => {
      const status = await this.db.status();
      const [{ members }, problems] = [status, whyNotHealthy(status)];
      const alive = members.filter(({ state, liveness }) => state === "active" && liveness === "alive").length;
      return alive === size ? problems.join(". ") : `${alive} of ${size} peers are active. ${problems.join(". ")}`;
    });
  }

  private cpuMs(): number {
    return this.peers.reduce((sum, peer) => sum + peer.cpuMs(), 0);
  }

  /** Waits for the work that a load leaves behind, so that it runs in nobody else's time. Gives how long that went on. */
  async rest(): Promise<number> {
    const busyMs = await this.restAtMost(MAX_REST_MS);
    if (busyMs >= MAX_REST_MS)
      reportFault(`The peers in ${this.dir} were still busy ${MAX_REST_MS / 1000} s after their load`);
    return busyMs;
  }

  async restAtMost(limitMs: number, restingMs = RESTING_MS): Promise<number> {
    const startedAt = performance.now();
    for (;;) {
      const [before, busyMs] = [this.cpuMs(), performance.now() - startedAt];
      if (busyMs >= limitMs) return busyMs;
      await sleep(restingMs);
      if (this.cpuMs() - before < RESTING_SHARE * restingMs) return busyMs;
    }
  }

  private async start(): Promise<void> {
    const [founder, ...others] = this.peers;
    const isNew = !statSync(founder.dir, { throwIfNoEntry: false });
    if (isNew) founder.start(this.settings.flags);
    for (const peer of isNew ? others : this.peers) this.launch(peer);
    this.db = await this.connect();
    await waitOut(async () => {
      // A run that was cut short may have left its guest behind, and the moves held.
      const { members } = await this.db.status();
      const strays = members.filter(({ address, state }) => state !== "removed" && !this.addresses.includes(address));
      if (members.length - strays.length < this.peers.length) return "Some peers have yet to start";
      for (const { id } of strays) await this.db.cluster.remove(id);
      await this.db.cluster.mode("auto");
      return "";
    });
    await this.untilHealthy();
  }
}

/** Waits until `trouble` has nothing to say. */
async function waitOut(trouble: () => Promise<string>): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    const complaint = await trouble().catch(String);
    if (complaint === "") return;
    if (performance.now() > deadline) throw new Error(`Gave up waiting: ${complaint}`);
    await sleep(POLL_MS);
  }
}
