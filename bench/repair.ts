// What repair costs on real disks and sockets, with three peers in processes of their own: npx tsx bench/repair.ts
import { type ChildProcess, fork } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { hasCode } from "../src/base/errors.js";
import { connect } from "../src/index.js";
import { HINT_SPAN } from "../src/model/key-space.js";
import { encodeOverwrite } from "../src/model/record.js";
import { positionOf, tableSpan } from "../src/ring/position.js";
import type { PeerOptions } from "../src/server/peer-options.js";
import { launchPeer } from "../src/server/start-peer.js";

const ITEMS = Number(process.env.ITEMS ?? 1_000_000);
const LOAD_BATCH = 10_000;
/** For the flush and the garbage collection that follow a load or a restart. */
const SETTLE_MS = 10_000;
const IDLE_MS = 20_000;
const GIVE_UP_MS = 60_000;
const VALUE = "x".repeat(100);
/** The table `default`, made at the first epoch. */
const TABLE_ID = 1;

interface Reading {
  readonly address: string;
  readonly fingerprint: number;
  readonly count: number;
  readonly hints: number;
  readonly cpuMs: number;
  /** On all of its sockets, gossip and framing included. */
  readonly sentBytes: number;
}

/** Answers each message with a reading, after storing the items that the message names, if any. */
async function servePeer(options: PeerOptions): Promise<void> {
  const sockets: Socket[] = [];
  for (const side of ["client", "server"]) {
    subscribe(`net.${side}.socket`, (message) => sockets.push((message as { socket: Socket }).socket));
  }
  process.on("disconnect", () => process.exit());
  const { store, address, serving } = await launchPeer(options);
  await serving;
  const record = encodeOverwrite({ time: 1, origin: 1 }, { kind: "text", expiresAt: 0, bytes: Buffer.from(VALUE) });
  const answer = async ([from, to]: [number, number]): Promise<void> => {
    for (let at = from; at < to; ) {
      try {
        for (; at < to; at++) store.apply(positionOf(TABLE_ID, `key-${at}`), record);
      } catch (error) {
        if (!hasCode(error, "overloaded")) throw error;
        await sleep(20);
      }
      await store.sync();
    }
    const { user, system } = process.cpuUsage();
    process.send?.({
      ...store.totals(tableSpan(TABLE_ID)),
      address,
      hints: store.totals(HINT_SPAN).count,
      cpuMs: (user + system) / 1000,
      sentBytes: sockets.reduce((sum, socket) => sum + (socket.bytesWritten ?? 0), 0),
    });
  };
  process.on("message", answer);
  await answer([0, 0]);
}

class PeerProcess {
  address = "";
  private child: ChildProcess | undefined;

  constructor(private readonly dir: string) {}

  async start(options: Partial<PeerOptions>): Promise<void> {
    const port = Number(this.address.split(":")[1] ?? 0);
    this.child = fork(fileURLToPath(import.meta.url), [JSON.stringify({ dir: this.dir, port, ...options })]);
    this.address = (await this.nextReading()).address;
  }

  read(load: [number, number] = [0, 0]): Promise<Reading> {
    this.child?.send(load);
    return this.nextReading();
  }

  async kill(): Promise<void> {
    if (this.child?.kill("SIGKILL")) await once(this.child, "exit");
  }

  private async nextReading(): Promise<Reading> {
    return (await once(this.child as ChildProcess, "message", { signal: AbortSignal.timeout(GIVE_UP_MS) }))[0];
  }
}

async function until(what: string, condition: () => Promise<boolean>): Promise<void> {
  for (const deadline = performance.now() + GIVE_UP_MS; !(await condition()); await sleep(25)) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting for ${what}`);
  }
}

function report(what: string, value: number, limit: number, unit: string): void {
  console.log(`${what}: ${value.toFixed(2)} ${unit} (target: under ${limit})`);
  if (value >= limit) process.exitCode = 1;
}

async function measure(peers: [PeerProcess, PeerProcess, PeerProcess]): Promise<void> {
  const [a, b, c] = peers;
  await a.start({ hintLimit: "0B" });
  await Promise.all([b, c].map((peer) => peer.start({ hintLimit: "0B", join: [a.address] })));
  const db = await connect([a.address, b.address]);
  const readAll = (load?: [number, number]): Promise<Reading[]> => Promise.all(peers.map((peer) => peer.read(load)));
  const untilHealthy = (): Promise<void> => until("health", async () => (await db.status()).healthy);
  const keys = (count: number): string[] => Array.from({ length: count }, (_, at) => `key-${at}`);

  /** From the start of the process, so it includes loading the code and replaying the journal. */
  const bringBack = async (options: Partial<PeerOptions>): Promise<{ seconds: number; megabytes: number }> => {
    const before = await Promise.all([a.read(), b.read()]);
    const began = performance.now();
    await c.start(options);
    const servingAt = performance.now();
    await until("the replicas to agree", async () =>
      (await readAll()).every(({ fingerprint, hints }) => fingerprint === before[0].fingerprint && hints === 0),
    );
    const seconds = (performance.now() - began) / 1000;
    console.log(`  (the peer took ${((servingAt - began) / 1000).toFixed(2)} s to start)`);
    await untilHealthy();
    const sent = (readings: Reading[]): number => readings.reduce((sum, { sentBytes }) => sum + sentBytes, 0);
    return { seconds, megabytes: (sent(await readAll()) - sent(before)) / 1e6 };
  };

  await untilHealthy();
  for (let at = 0; at < ITEMS; at += LOAD_BATCH) await readAll([at, Math.min(ITEMS, at + LOAD_BATCH)]);
  if ((await db.get("key-0"))?.value !== VALUE) throw new Error("The items were not loaded into the default table");
  await untilHealthy();

  await c.kill();
  await db.putMany(keys(100).map((key) => [key, "y".repeat(100)]));
  const mended = await bringBack({ hintLimit: "0B" });
  report(`100 differing keys among ${ITEMS}, no hints: mended in`, mended.seconds, 5, "s");
  report("  sent by all peers until healthy", mended.megabytes, 1, "MB");

  await sleep(SETTLE_MS);
  const [before, idleFrom] = [await readAll(), performance.now()];
  await sleep(IDLE_MS);
  const busiestMs = Math.max(...(await readAll()).map(({ cpuMs }, at) => cpuMs - (before[at] as Reading).cpuMs));
  report("Idle, the busiest peer", (100 * busiestMs) / (performance.now() - idleFrom), 2, "% of a core");

  for (const [what, options] of Object.entries({ "no hints": { hintLimit: "0B" }, hints: {} })) {
    const restartHolders = async (): Promise<void> => {
      await Promise.all([a.kill(), b.kill()]);
      await Promise.all([a.start(options), b.start(options)]);
      await until("a quorum", () =>
        db.get("key-0").then(
          () => true,
          () => false,
        ),
      );
    };
    await c.kill();
    if (what === "hints") await restartHolders();
    await db.putMany(keys(5000).map((key) => [key, what]));
    await Promise.all(keys(2000).map((key) => db.delete(key)));
    await restartHolders();
    report(`5,000 missed writes and 2,000 deletes, ${what}: caught up in`, (await bringBack(options)).seconds, 10, "s");
  }
  await db.close();
}

if (process.send) await servePeer(JSON.parse(process.argv[2] as string));
else {
  const root = mkdtempSync(join(tmpdir(), "ringlet-repair-"));
  const peerIn = (name: string): PeerProcess => new PeerProcess(join(root, name));
  const peers: Parameters<typeof measure>[0] = [peerIn("a"), peerIn("b"), peerIn("c")];
  try {
    await measure(peers);
  } finally {
    await Promise.all(peers.map((peer) => peer.kill()));
    rmSync(root, { recursive: true });
  }
}
