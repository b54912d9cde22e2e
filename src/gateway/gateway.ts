import { systemClock } from "../base/clock.js";
import { RingletError } from "../base/errors.js";
import { gauge } from "../base/metric.js";
import { systemRandom } from "../base/random.js";
import { connectOver, openSession } from "../client/connect.js";
import { Database } from "../client/database.js";
import type { Session } from "../client/session/session.js";
import { LATEST_LEVEL } from "../ring/features.js";
import type { OpenDatabase } from "../server/access/bearers.js";
import { isNarrow } from "../server/access/grant.js";
import type { Guard } from "../server/access/guard.js";
import { checkGatewayOptions, type GatewayOptions } from "../server/peer-options.js";
import { Port } from "../server/port.js";
import { Security } from "../server/security.js";
import type { Identity } from "../transport/handlers.js";
import { acceptLink } from "../transport/handshake.js";
import type { Endpoint, Link } from "../transport/link.js";
import { loopbackNetwork } from "../transport/loopback.js";
import type { Channel, Socket } from "../transport/network.js";
import { WebSocketNetwork } from "../transport/websocket.js";
import { readinessThrough } from "./readiness.js";
import { relayingTo } from "./relay.js";
import { relayWatches } from "./watches.js";

export interface RunningGateway {
  /** Where it listens: pass it to `connect`. */
  readonly address: string;
  /** Reads its secret file and certificates again. If one is bad, it rejects, and the old ones stay in use. */
  reload(): Promise<void>;
  /** Lets the requests under way finish, then stops. */
  close(): Promise<void>;
}

/** Runs a routing tier in this process: a peer's HTTP and WebSocket interface, with no data. Resolves once it serves. */
export async function startGateway(options: GatewayOptions): Promise<RunningGateway> {
  const checked = checkGatewayOptions(options);
  const security = new Security(checked, { kind: "gateway" });
  const port = await Port.open(checked, security);
  const { client, admin } = await openSessions(checked.join, security).catch(async (error: unknown) => {
    await port.close();
    throw error;
  });
  const endpoints = { client: endpointOver(client), admin: endpointOver(admin) };
  const watchers = [relayWatches(client, endpoints.client.handlers), relayWatches(admin, endpoints.admin.handlers)];
  port.measure = async () => {
    const count = watchers.reduce((total, { counts }) => total + counts.clients, 0);
    return [gauge("watchers", "Watchers that wait on this peer or gateway for news", count)];
  };
  const links = new Set<Link>();
  let draining = false;
  const admit = (_: Identity, channel: Channel): void => {
    if (channel !== "client")
      throw new RingletError("invalid", "it is a gateway, which serves only clients: name a peer");
    if (draining) throw new RingletError("unavailable", "it is stopping");
  };
  const accept = (socket: Socket, channel: Channel): void => {
    const endpoint = socket.access?.role === "client" ? endpoints.client : endpoints.admin;
    void acceptLink(endpoint, socket, channel, admit).then((link) => {
      if (!link?.open) return;
      links.add(link);
      link.onClose(() => links.delete(link));
    });
  };
  port.accept = accept;
  port.whyNotReady = readinessThrough(client);
  port.currentMap = () => (admin.map.epoch > client.map.epoch ? admin : client).map;
  const connect = async (guard: Guard): Promise<OpenDatabase> => {
    if (!isNarrow(guard.grant)) {
      const session = (guard.role === "client" ? client : admin).checkedBy(guard.check.bind(guard));
      return { database: new Database(session), close: async () => {} };
    }
    // The peers see only the gateway's own token, so each call of a narrow one must pass this gateway's rules.
    const world = { clock: systemClock, random: systemRandom, network: loopbackNetwork(accept, guard) };
    const database = await connectOver(world, port.address, {});
    return { database, close: () => database.close() };
  };
  const closeSessions = async (): Promise<void> => void (await Promise.all([client.close(), admin.close()]));

  const reload = async (): Promise<void> => {
    const before = upstreamRole(security, "admin");
    port.reload();
    if (upstreamRole(security, "admin") === before) return;
    for (const peer of admin.connection.peers) admin.links.drop(peer, "this gateway's admin token came or went");
  };
  const close = async (): Promise<void> => {
    await port.giveNotice();
    await port.drain(() => {
      draining = true;
      return Promise.all([...links].map((link) => link.drain()));
    });
    for (const link of links) link.close("shutting down");
    await port.close();
  };
  await port
    .serve({ own: { database: new Database(admin), close: closeSessions }, connect })
    .catch(async (error: unknown) => {
      await close();
      throw error;
    });
  return { address: port.address, reload, close };
}

type Caller = "client" | "admin";

/** A gateway that has no admin token gives operators only what it gives applications. */
function upstreamRole({ secrets }: Security, role: Caller): Caller {
  return secrets?.tokenFor(role) === undefined ? "client" : role;
}

/** One for each role, so that the peers too hold a caller to its role. */
async function openSessions(seeds: readonly string[], security: Security): Promise<Record<Caller, Session>> {
  const open = (role: Caller): Promise<Session> => {
    const network = new WebSocketNetwork(() => security.credentialsOf(upstreamRole(security, role)));
    return openSession({ clock: systemClock, random: systemRandom, network }, seeds, {});
  };
  const client = await open("client");
  try {
    return { client, admin: security.secrets ? await open("admin") : client };
  } catch (error) {
    await client.close();
    throw error;
  }
}

function endpointOver(session: Session): Endpoint {
  return {
    clock: systemClock,
    handlers: relayingTo(session),
    identity: () => ({ cluster: session.map.cluster, gateway: true, level: LATEST_LEVEL }),
    epoch: () => session.map.epoch,
    sawEpoch: () => session.connection.refreshSoon(),
  };
}
