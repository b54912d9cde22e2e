import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, RingletError } from "../../base/errors.js";
import { connect } from "../../client/connect.js";
import type { Database } from "../../client/database.js";
import { whyNotHealthy } from "../../protocol/status.js";
import { init } from "../init.js";
import { invocation, shellPath, suggestion } from "../invocation.js";
import { stopRequested } from "../stop-request.js";
import { counted, note, print, printTable } from "../terminal.js";
import { makeFolder, planLayout, rememberPort, retire, type Seat } from "./cluster-folder.js";
import { PeerProcess } from "./peer-process.js";

export interface UpFlags {
  readonly peers?: number;
  readonly port?: number;
  readonly dir: string;
}

const POLL_MS = 40;
/** How long a start may take before the user is told what it waits for. */
const PATIENCE_MS = 10_000;

export async function up({ peers: wanted, port, dir }: UpFlags): Promise<void> {
  const stopping = new AbortController();
  const stop = stopRequested().then(() => stopping.abort());
  const { firstPort, seats } = planLayout(dir, wanted, port);
  for (const seat of seats) await checkPortIsFree(seat);
  makeFolder(dir);
  if (wanted !== undefined && wanted < seats.length) {
    const shrink = suggestion(`leave ${seats.at(-1)?.address}`, seats[0]?.address);
    note(`${shellPath(dir)} holds ${seats.length} peers, so all of them start. To have fewer: ${shrink}`);
  }

  const peers: PeerProcess[] = [];
  // Signal handlers do not hold a process open, and this one must outlive even the last of its peers.
  const keepAlive = setInterval(() => {}, 2 ** 30);
  try {
    const seeds = seats.map(({ address }) => address);
    for (const seat of seats) peers.push(new PeerProcess(seat, seeds));
    await untilSettled(peers, stopping.signal);
    if (stopping.signal.aborted) return;
    rememberPort(dir, firstPort);
    welcome(running(peers), dir);
    for (const peer of peers) void peer.ended.then((end) => stopping.signal.aborted || reportEnd(peer, end));
    await stop;
  } finally {
    clearInterval(keepAlive);
    await Promise.all(peers.map((peer) => peer.stop()));
  }
  print("Stopped. The same command resumes the cluster.");
}

/** Checked before any peer starts: if another cluster held one of the ports, the other peers would join it. */
async function checkPortIsFree({ port, address }: Seat): Promise<void> {
  const server = createServer().listen(port, "127.0.0.1");
  await once(server, "listening").catch((error: NodeJS.ErrnoException) => {
    const cause = error.code === "EADDRINUSE" ? "the port is in use, perhaps by a running cluster" : error.message;
    throw new RingletError("unavailable", `Cannot listen on ${address}: ${cause}. Choose another --port`);
  });
  server.close();
}

async function untilSettled(peers: readonly PeerProcess[], stopping: AbortSignal): Promise<void> {
  let db: Database | undefined;
  const obstacle = async (): Promise<string | undefined> => {
    const serving = running(peers).filter(({ id }) => id !== undefined);
    // This founds only if every peer says that it is in no cluster, so a resumed folder never gets a second one.
    if (serving.length === 0) await init(running(peers)[0]?.seat.address ?? []);
    const late = running(peers).filter((peer) => !serving.includes(peer));
    if (late.length > 0) return `${late.map(({ seat }) => seat.address).join(", ")} did not join yet`;
    db ??= await connect(serving.map(({ seat }) => seat.address));
    const status = await db.status();
    const { settled, members } = status;
    const answers = ({ id }: PeerProcess): boolean => members.some((m) => m.id === id && m.items !== undefined);
    return settled && serving.every(answers) ? undefined : whyNotHealthy(status).join(". ");
  };

  let explainAt = performance.now() + PATIENCE_MS;
  try {
    while (!stopping.aborted) {
      checkNoneFailed(peers);
      const reason = await obstacle().catch(messageOf);
      if (reason === undefined) return;
      if (performance.now() > explainAt) {
        note(`Still waiting for the cluster to settle: ${reason}`);
        explainAt += PATIENCE_MS;
      }
      await sleep(POLL_MS);
    }
  } finally {
    await db?.close();
  }
}

function checkNoneFailed(peers: readonly PeerProcess[]): void {
  for (const { end, seat } of peers) {
    if (!end || (end.code === "removed" && running(peers).length > 0)) continue;
    throw new RingletError("unavailable", `${seat.name} at ${seat.address} did not start. ${end.message}`);
  }
}

function running(peers: readonly PeerProcess[]): PeerProcess[] {
  return peers.filter(({ end }) => !end);
}

function welcome(peers: readonly PeerProcess[], dir: string): void {
  const seats = peers.map(({ seat }) => seat);
  const run = (command: string): string => `  ${suggestion(command, seats[0]?.address)}`;
  print(`Ringlet is ready: ${counted(peers.length, "peer")}, with data and logs in ${shellPath(dir)}`, "");
  printTable(
    peers.map(({ seat, child }) => [seat.name, seat.address, `pid ${child.pid}`]),
    "  ",
  );
  print("", "Try these in another terminal:", "", run("put greeting hello"), run("get greeting"), run("status"));
  print(`  curl http://${(seats.at(-2) ?? seats[0])?.address}/v1/kv/default/greeting`, "");
  const kill = process.platform === "win32" ? "taskkill /F /PID" : "kill -9";
  if (peers.length >= 3) print(`Then ${kill} ${peers.at(-1)?.child.pid} and read it again. Ctrl-C stops the cluster.`);
  else print("Ctrl-C stops the cluster.");
}

function reportEnd({ seat, child: { pid } }: PeerProcess, end: RingletError): void {
  if (end.code === "removed") {
    print(`${seat.name} at ${seat.address} is out of the cluster. You may delete ${shellPath(retire(seat))}`);
    return;
  }
  print(
    `${seat.name} at ${seat.address} (pid ${pid}) is down. ${end.message}. To bring it back:`,
    `  ${invocation()} start --dir ${shellPath(seat.dir)} --port ${seat.port}`,
  );
}
