import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { sleep, systemClock } from "../base/clock.js";
import { hasCode, RingletError, toRingletError } from "../base/errors.js";
import { gauge, type Metric } from "../base/metric.js";
import { realTimers } from "../base/timers.js";
import type { Database } from "../client/database.js";
import { settleTimesToLive } from "../dynamodb/tables/time-to-live.js";
import type { Local } from "../http/endpoint.js";
import { EventStreams } from "../http/event-streams.js";
import { NOT_SERVING, refuseOnSocket } from "../http/replies.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import type { Channel, Socket } from "../transport/network.js";
import { checkChannel } from "../transport/roles.js";
import { channelAt, upgrade } from "../transport/websocket.js";
import type { OpenDatabase } from "./access/bearers.js";
import type { Guard } from "./access/guard.js";
import { PortAccess } from "./access/port-access.js";
import { ANONYMOUS, admit } from "./admission.js";
import { Listener } from "./listener.js";
import type { CheckedOptions } from "./peer-options.js";
import { PortRequests } from "./port-requests.js";
import type { Token } from "./secrets.js";
import type { Security } from "./security.js";

type PortOptions = Pick<CheckedOptions, "host" | "port" | "drain" | "log">;

/** Where HTTP requests go. */
export interface Backend {
  /** With an admin's rights: for the port's own work, and for every request where there are no secrets. */
  readonly own: OpenDatabase;
  /** See `Surroundings`. */
  connect(guard: Guard): Promise<OpenDatabase>;
}

/** How long a closing peer waits for the requests under way. */
const DRAIN_MS = 2000;

/** The one port on which a peer or a gateway serves HTTP and WebSockets. Each is turned away while it has nowhere to go. */
export class Port {
  accept: ((socket: Socket, channel: Channel) => void) | undefined = undefined;
  /** What `/metrics` shows besides this port and the process. */
  measure: () => Promise<Metric[]> = async () => [];
  /** Why `/v1/ready` should fail, even though this port has somewhere to send requests. */
  whyNotReady: Local["whyNotReady"] = async () => undefined;
  /** What narrow tokens are judged by. */
  currentMap: () => ClusterMap | undefined = () => undefined;

  private readonly local: Local = {
    streams: new EventStreams((socket) => this.listener.handOver(socket)),
    whyNotReady: async () => (this.notice ? "This process is stopping" : this.whyNotReady()),
    metrics: async () => [
      ...(await this.measure()),
      gauge("ready", "1 while /v1/ready succeeds", (await this.local.whyNotReady()) === undefined),
      gauge("event_streams", "Open streams of server-sent events", this.local.streams.size),
      this.requests.metric(),
      ...this.access.metrics(),
    ],
  };
  private readonly access: PortAccess;
  private readonly requests: PortRequests;
  private readonly listener: Listener;
  private backend: Backend | undefined = undefined;
  private shareSweep: (database: Database) => void = () => {};
  private notice: Promise<void> | undefined = undefined;
  private draining: Promise<void> | undefined = undefined;

  static async open(options: PortOptions, security: Security): Promise<Port> {
    const opened = new Port(options, security);
    await opened.listener.listen();
    opened.access.warnDaily();
    return opened;
  }

  private constructor(
    private readonly options: PortOptions,
    private readonly security: Security,
  ) {
    this.access = new PortAccess(security, options.log, {
      local: this.local,
      currentMap: () => this.currentMap(),
      connect: (guard) => this.connect(guard),
    });
    this.requests = new PortRequests(security, this.access, this.local, options.log);
    const { inFlight } = this.requests;
    this.listener = new Listener(options, security.certificate, {
      request: inFlight.take.bind(inFlight),
      webSocket: this.onWebSocket.bind(this),
    });
  }

  get address(): string {
    return this.listener.address;
  }

  /** Answers HTTP requests from `backend`, whose connections are now this port's to close. */
  async serve(backend: Backend): Promise<void> {
    if (this.draining) {
      await backend.own.close();
      throw new RingletError("unavailable", "The peer was closed");
    }
    this.backend = backend;
    this.requests.database = backend.own.database;
    this.shareSweep = settleTimesToLive(backend.own.database, this.options.log);
    // Now, since a probe must be answered even when no new connection could be made.
    if (this.security.secrets) await this.access.bearers.of(ANONYMOUS).database();
  }

  /** Takes the secrets and certificates as their files are now. If one is bad, it logs that, changes nothing and throws. */
  reload(): void {
    this.access.reload();
    const { certificate } = this.security;
    if (certificate) this.listener.present(certificate);
  }

  /** Fails `/v1/ready` and still serves, for as long as a load balancer needs to send its traffic elsewhere. */
  giveNotice(): Promise<void> {
    this.requests.keepsConnections = false;
    this.notice ??= this.backend ? sleep(systemClock, this.options.drain) : Promise.resolve();
    return this.notice;
  }

  /** Turns new HTTP requests away and lets those under way finish, and then does the same for WebSockets. */
  drain(drainLinks?: () => Promise<unknown>): Promise<void> {
    this.draining ??= this.finishRequests(drainLinks);
    return this.draining;
  }

  async close(): Promise<void> {
    await this.drain();
    const closed = this.listener.close();
    this.local.streams.destroy();
    await closed;
  }

  private async finishRequests(drainLinks: (() => Promise<unknown>) | undefined): Promise<void> {
    const { backend } = this;
    this.backend = this.requests.database = undefined;
    this.local.streams.close();
    const answering = this.requests.allAnswered();
    if (answering) await withinDrainTime(answering);
    this.listener.closeHttpConnections();
    await withinDrainTime(drainLinks?.());
    await this.access.close();
    await backend?.own.close();
  }

  private async connect(guard: Guard): Promise<OpenDatabase> {
    if (!this.backend) throw new RingletError("unavailable", NOT_SERVING);
    const opened = await this.backend.connect(guard);
    this.shareSweep(opened.database);
    return opened;
  }

  private onWebSocket(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    let token: Token | undefined;
    try {
      token = admit(request, this.security.secrets);
      const { accept } = this;
      const channel = channelAt(request.url);
      if (!channel) throw new RingletError("not-found", "There is no WebSocket at this path: use Ringlet's client");
      if (token) checkChannel(channel, token.role);
      if (!accept) throw new RingletError("unavailable", "This peer is still opening its data: try again shortly");
      this.listener.connections.upgrade(socket, channel);
      const bearer = token && this.access.bearers.of(token);
      bearer?.hold(socket);
      upgrade(request, socket, head, channel, (accepted) => accept(accepted, channel), bearer?.guard);
    } catch (error) {
      if (hasCode(error, "unauthorized")) this.access.logRefusal(request, error, token);
      refuseOnSocket(socket, toRingletError(error));
    }
  }
}

async function withinDrainTime(work: Promise<unknown> | undefined): Promise<void> {
  await Promise.race([work, new Promise<void>((resolve) => realTimers.after(DRAIN_MS, resolve, false))]);
}
