import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { type ConnectOptions, connect, type Database, type Status } from "../../src/client/index.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BIN = join(ROOT, "bin/ringlet.js");
const PORTS_A_BLOCK = 20;
const PATIENCE_MS = 60_000;

/** As a user's shell has it: nothing from npm, and no cluster of the developer's own. */
const USER_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(RINGLET_|INIT_CWD|npm_(?!config_(registry|cache)))/.test(name)),
);

export interface RunOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string | Buffer;
}

/** Polls until `probe` gives something truthy. Its errors count as "not yet". */
export async function until<T>(what: string, probe: () => T | Promise<T>, pauseMs = 25): Promise<NonNullable<T>> {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    let cause: unknown;
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline) throw new Error(`Gave up waiting until ${what}`, { cause });
    await sleep(pauseMs);
  }
}

export async function statusAt(address: string): Promise<Status> {
  const response = await fetch(`http://${address}/v1/status`, { signal: AbortSignal.timeout(5000) });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()) as Status;
}

/** Whether anything accepts connections there. */
export function answers(address: string): Promise<boolean> {
  return fetch(`http://${address}/v1/live`).then(
    () => true,
    () => false,
  );
}

export class Run {
  readonly child: ChildProcess;
  readonly done: Promise<{ code: number | null; stdout: string; stderr: string; bytes: Buffer }>;
  running = true;
  stderr = "";
  private readonly chunks: Buffer[] = [];

  constructor(command: string, args: string[], { env, cwd, input = "" }: RunOptions) {
    // In a group of its own, so that closing the sandbox reaches whatever it started.
    this.child = spawn(command, args, { env: { ...USER_ENV, ...env }, cwd, detached: true });
    this.child.stdout?.on("data", (chunk) => this.chunks.push(chunk));
    this.child.stderr?.on("data", (chunk) => {
      this.stderr += chunk;
    });
    this.child.stdin?.on("error", () => {}).end(input);
    this.done = once(this.child, "close").then(([code]) => {
      this.running = false;
      return { code, stdout: this.stdout, stderr: this.stderr, bytes: Buffer.concat(this.chunks) };
    });
  }

  get stdout() {
    return Buffer.concat(this.chunks).toString();
  }

  async prints(text: string) {
    await until(`it prints "${text}"`, () => this.stdout.includes(text) || !this.running, 5);
    if (!this.stdout.includes(text)) throw new Error(`It ended without "${text}":\n${this.stdout}${this.stderr}`);
    return this;
  }

  kill(signal: NodeJS.Signals = "SIGKILL") {
    this.child.kill(signal);
    return this.done;
  }

  killGroup(signal: NodeJS.Signals) {
    try {
      if (this.running) process.kill(-(this.child.pid as number), signal);
    } catch {
      // It ended a moment ago.
    }
    return this.done;
  }
}

/** A temporary folder, a block of loopback ports, and the processes that use them. Peers are numbered from 0. */
export class Sandbox {
  readonly dir = mkdtempSync(join(tmpdir(), "ringlet-e2e-"));
  /** The latest run of each peer. */
  readonly peers: Run[] = [];
  private readonly runs: Run[] = [];
  private readonly clients: Database[] = [];
  private readonly killAll = () => Promise.all(this.runs.map((run) => run.killGroup("SIGKILL")));
  private readonly interrupt = () => process.exit(130);

  private constructor(
    private readonly firstPort: number,
    private readonly claim: Server,
  ) {
    process.on("exit", this.killAll).on("SIGINT", this.interrupt).on("SIGTERM", this.interrupt);
  }

  /** The ports lie below those that systems hand out. Holding the block's last keeps other sandboxes away. */
  static async open(): Promise<Sandbox> {
    for (;;) {
      const firstPort = 12_000 + Math.floor(Math.random() * 700) * PORTS_A_BLOCK;
      const claim = await listen(firstPort + PORTS_A_BLOCK - 1);
      if (!claim) continue;
      const servers = await Promise.all(Array.from({ length: PORTS_A_BLOCK - 1 }, (_, i) => listen(firstPort + i)));
      for (const server of servers) server?.close();
      if (servers.every(Boolean)) return new Sandbox(firstPort, claim);
      claim.close();
    }
  }

  port = (peer: number) => String(this.firstPort + peer);
  address = (peer: number) => `127.0.0.1:${this.port(peer)}`;
  path = (name: string | number) => join(this.dir, typeof name === "number" ? `peer-${name}` : name);

  spawn(command: string, args: string[], { env, ...options }: RunOptions = {}) {
    const run = new Run(command, args, { cwd: this.dir, ...options, env: { RINGLET_PEER: this.address(0), ...env } });
    this.runs.push(run);
    return run;
  }

  launch(args: string[], options?: RunOptions) {
    return this.spawn(process.execPath, [BIN, ...args], options);
  }

  /** Runs a command to its end. Unless told otherwise, it talks to peer 0. */
  ringlet = (...args: string[]) => this.launch(args).done;

  startFlags = (peer: number) => ["start", "--dir", this.path(peer), "--port", this.port(peer)];

  start(peer: number, flags: string[] = [], options?: RunOptions) {
    this.peers[peer] = this.launch([...this.startFlags(peer), ...flags], options);
    return this.peers[peer];
  }

  /** Peer 0 founds, and the rest join it. */
  async cluster(size: number) {
    const all = Array.from({ length: size }, (_, peer) => peer);
    await Promise.all(all.map((peer) => this.start(peer, peer ? ["--join", this.address(0)] : []).prints("Serving")));
    await this.healthy(all);
  }

  async up(...flags: string[]) {
    const run = await this.launch(["up", "--port", this.port(0), ...flags]).prints("Ctrl-C");
    return { run, pids: [...run.stdout.matchAll(/ pid (\d+)/g)].map(([, pid]) => Number(pid)) };
  }

  /** Waits until each of these peers sees a healthy cluster of just that many. */
  async healthy(peers: number[]) {
    for (const peer of peers) {
      await until(`peer ${peer} sees a healthy cluster`, async () => {
        const status = await statusAt(this.address(peer));
        if (status.healthy && status.members.length === peers.length) return true;
        throw new Error(JSON.stringify(status));
      });
    }
  }

  async seesDead(observer: number, peer: number, pauseMs?: number) {
    const isDead = async () =>
      (await statusAt(this.address(observer))).members.some(
        ({ address, liveness }) => address === this.address(peer) && liveness === "dead",
      );
    await until(`peer ${observer} calls peer ${peer} dead`, isDead, pauseMs);
  }

  async connect(peers: number[], options?: ConnectOptions) {
    const db = await connect(peers.map(this.address), options);
    this.clients.push(db);
    return db;
  }

  /** A client that sends everything through one peer. */
  via = (peer: number) => this.connect([peer], { direct: false });

  async close() {
    await this.killAll();
    await Promise.all(this.clients.map((db) => db.close()));
    process.off("exit", this.killAll).off("SIGINT", this.interrupt).off("SIGTERM", this.interrupt);
    this.claim.close();
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }
}

function listen(port: number): Promise<Server | undefined> {
  const server = createServer().listen(port, "127.0.0.1");
  return once(server, "listening").then(
    () => server,
    () => undefined,
  );
}
