import { systemClock } from "../base/clock.js";
import { RingletError } from "../base/errors.js";
import { gauge } from "../base/metric.js";
import { systemRandom } from "../base/random.js";
import { openSession } from "../client/connect.js";
import { Database } from "../client/database.js";
import type { Session } from "../client/session/session.js";
import { LATEST_LEVEL } from "../ring/features.js";
import { checkGatewayOptions, type GatewayOptions } from "../server/peer-options.js";
import { type Caller, Port } from "../server/port.js";
import { loadSecurity, type Security } from "../server/security.js";
import type { Identity } from "../transport/handlers.js";
import { acceptLink } from "../transport/handshake.js";
import type { Endpoint, Link } from "../transport/link.js";
import type { Channel } from "../transport/network.js";
import { WebSocketNetwork } from "../transport/websocket.js";
import { readinessThrough } from "./readiness.js";
import { relayingTo } from "./relay.js";
import { relayWatches } from "./watches.js";

export interface RunningGateway {
  /** Where it listens: pass it to `connect`. */
  readonly address: string;
  /** Lets the requests under way finish, then stops. */
  close(): Promise<void>;
}

/** Runs a routing tier in this process: a peer's HTTP and WebSocket interface, with no data. Resolves once it serves. */
export async function startGateway(options: GatewayOptions): Promise<RunningGateway> {
  const checked = checkGatewayOptions(options);
  const security = loadSecurity(checked, ["client"]);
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
  port.accept = (socket, channel) => {
    const endpoint = socket.role === "client" ? endpoints.client : endpoints.admin;
    void acceptLink(endpoint, socket, channel, admit).then((link) => {
      if (!link?.open) return;
      links.add(link);
      link.onClose(() => links.delete(link));
    });
  };
  port.whyNotReady = readinessThrough(client);
  await port.serve({ client: new Database(client), admin: new Database(admin) });

  const close = async (): Promise<void> => {
    await port.giveNotice();
    await port.drain(() => {
      draining = true;
      return Promise.all([...links].map((link) => link.drain()));
    });
    for (const link of links) link.close("shutting down");
    await port.close();
  };
  return { address: port.address, close };
}

/** One for each role, so that a caller can never do more through the gateway than its own token allows. */
async function openSessions(seeds: readonly string[], security: Security): Promise<Record<Caller, Session>> {
  const open = (role: Caller): Promise<Session> => {
    const network = new WebSocketNetwork(security.credentialsOf(role));
    return openSession({ clock: systemClock, random: systemRandom, network }, seeds, {});
  };
  const client = await open("client");
  try {
    return { client, admin: security.secrets?.tokenFor("admin") ? await open("admin") : client };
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
