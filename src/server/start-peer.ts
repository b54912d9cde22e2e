import { hostOf } from "../base/address.js";
import { type Clock, systemClock } from "../base/clock.js";
import { type ErrorCode, type RingletError, toRingletError } from "../base/errors.js";
import { systemRandom } from "../base/random.js";
import { connectOver } from "../client/connect.js";
import { peerMetrics } from "../peer/metrics.js";
import { Peer } from "../peer/peer.js";
import { whyNotReady } from "../peer/readiness.js";
import { openDataDirectory } from "../storage/data-directory.js";
import { Store } from "../storage/store.js";
import { loopbackNetwork } from "../transport/loopback.js";
import type { Access, Network } from "../transport/network.js";
import { type Credentials, WebSocketNetwork } from "../transport/websocket.js";
import type { OpenDatabase } from "./access/bearers.js";
import { type CheckedOptions, checkPeerOptions, type PeerOptions } from "./peer-options.js";
import { Port } from "./port.js";
import { Security } from "./security.js";
import { exposedHost } from "./security-options.js";

export interface RunningPeer {
  readonly id: string;
  /** Where others reach it: pass it to `connect`, or as another peer's `join`. */
  readonly address: string;
  /** Resolves once it has stopped and let go of its port and directory: with the reason, unless it was closed or left. */
  readonly stopped: Promise<RingletError | undefined>;
  /** Reads its secret file and certificates again. If one is bad, it rejects, and the old ones stay in use. */
  reload(): Promise<void>;
  /** Stops it. It stays a member, and resumes when started on the same directory. */
  close(): Promise<void>;
}

/** A peer that listens, but may still be joining or waiting for `init`. */
export interface LaunchedPeer extends RunningPeer {
  /** Resolves once it serves. If it stops first, this rejects, after everything has been closed. */
  readonly serving: Promise<void>;
  /** Differs from `address` where that is advertised. */
  readonly listensAt: string;
  /** For a test that inspects this replica's own copies. */
  readonly store: Store;
}

export interface Surroundings {
  readonly clock?: Clock;
  /** Makes it from what the peer's files now say it should dial with. */
  readonly network?: (credentials: () => Credentials) => Network;
  /** These two are for a migration of the data directory, which may take minutes. */
  readonly onProgress?: (message: string) => void;
  readonly signal?: AbortSignal;
}

type Opened = { readonly peer: Peer; readonly store: Store };

/** Runs a peer in this process. Resolves once it serves. */
export async function startPeer(options: PeerOptions): Promise<RunningPeer> {
  const launched = await launchPeer(options);
  await launched.serving;
  const { id, address, stopped, reload, close } = launched;
  return { id, address, stopped, reload, close };
}

/** `startPeer` on any clock and network. It resolves before the peer serves, so that a long wait can be cut short. */
export async function launchPeer(options: PeerOptions, surroundings: Surroundings = {}): Promise<LaunchedPeer> {
  const checked = checkPeerOptions(options);
  const { host, advertise } = checked;
  const security = new Security(checked, { kind: "peer", host: advertise ? hostOf(advertise) : host });
  const { clock = systemClock } = surroundings;
  const credentials = (): Credentials => security.credentialsOf("peer");
  const network = surroundings.network?.(credentials) ?? new WebSocketNetwork(credentials);
  // The port comes first, so that finding it taken leaves no new directory behind.
  const port = await Port.open(checked, security);
  const listensAt = port.address;
  const address = advertise ?? listensAt;
  const { peer, store } = await openPeer(checked, address, security, { ...surroundings, clock, network }).catch(
    async (error: unknown) => {
      await port.close();
      throw error;
    },
  );
  const accept = peer.accept.bind(peer);
  port.accept = accept;
  port.whyNotReady = async () => (peer.member ? whyNotReady(peer.member.parts) : "This peer has stopped");
  port.currentMap = () => peer.member?.parts.maps.latest;
  port.measure = async () => (peer.member ? peerMetrics(peer.member) : []);

  const serve = async (): Promise<void> => {
    await peer.start();
    const connect = async (access?: Access): Promise<OpenDatabase> => {
      const world = { clock, random: systemRandom, network: loopbackNetwork(accept, access) };
      const database = await connectOver(world, address, { direct: false });
      return { database, close: () => database.close() };
    };
    await port.serve({ own: await connect(), connect });
  };
  const started = serve();

  const stopped = peer.stopped.catch(toRingletError).then(async (reason) => {
    await port.close();
    return reason;
  });
  const close = async (): Promise<void> => {
    await port.giveNotice();
    await port.drain(() => peer.drain());
    // A failure to close is reported through `stopped`.
    await peer.close().catch(() => {});
    await stopped;
  };
  const serving = started.catch(async (error: unknown) => {
    await close();
    throw (await stopped) ?? error;
  });
  // A caller that closes early need not wait for `serving`, and must not be killed by its rejection.
  serving.catch(() => {});
  return {
    get id() {
      return peer.id;
    },
    address,
    stopped,
    reload: async () => port.reload(),
    close,
    serving,
    listensAt,
    store,
  };
}

async function openPeer(
  options: CheckedOptions,
  address: string,
  security: Security,
  { clock, network, onProgress, signal }: Omit<Surroundings, "network"> & { clock: Clock; network: Network },
): Promise<Opened> {
  const { dir, log, join, zone, weight, replace, hintLimit } = options;
  const store = await Store.open({ disk: await openDataDirectory(dir, { log, onProgress, signal }), clock, log });
  const foundsAlone = exposedHost(options) === undefined;
  const securityProblems = (): string[] => security.problems();
  const settings = { address, join, foundsAlone, zone, weight, replace, hintLimitBytes: hintLimit, securityProblems };
  try {
    return { peer: new Peer({ clock, random: systemRandom, network, store, log, pid: process.pid }, settings), store };
  } catch (error) {
    await store.close();
    throw error;
  }
}

/** What `ringlet start` tells the process that forked it. */
export type PeerNews =
  | { readonly type: "progress"; readonly message: string }
  | { readonly type: "serving"; readonly id: string; readonly address: string }
  | { readonly type: "ended"; readonly code: ErrorCode; readonly message: string };
