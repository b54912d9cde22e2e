import { EventEmitter, once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { type AddressInfo, isIPv6, type Socket as TcpSocket } from "node:net";
import type { Duplex } from "node:stream";
import type { Server as TlsServer } from "node:tls";
import { sleep, systemClock } from "../base/clock.js";
import { hasCode, messageOf, RingletError, toRingletError } from "../base/errors.js";
import { counter, gauge, type Metric } from "../base/metric.js";
import { realTimers } from "../base/timers.js";
import type { Database } from "../client/database.js";
import { DynamoService, isForDynamoDb } from "../dynamodb/service.js";
import { settleTimesToLive } from "../dynamodb/tables/time-to-live.js";
import type { Local } from "../http/endpoint.js";
import { EventStreams } from "../http/event-streams.js";
import { NOT_SERVING, refuseOnSocket, sendError } from "../http/replies.js";
import { RequestsInFlight } from "../http/requests-in-flight.js";
import { route } from "../http/routes.js";
import { destroySocket, ofSocket } from "../http/sockets.js";
import type { ClusterMap } from "../ring/cluster-map.js";
import type { Channel, Socket } from "../transport/network.js";
import { checkChannel } from "../transport/roles.js";
import { channelAt, upgrade } from "../transport/websocket.js";
import type { Bearer, OpenDatabase } from "./access/bearers.js";
import type { Guard } from "./access/guard.js";
import { PortAccess } from "./access/port-access.js";
import { ANONYMOUS, admit, challengeTo, guardAgainstPages, isProbe, NotSignedIn } from "./admission.js";
import { ARRIVAL_LIMITS, answerClientError, MAX_HEADER_BYTES } from "./client-errors.js";
import { Connections } from "./connections.js";
import type { CheckedOptions } from "./peer-options.js";
import type { Token } from "./secrets.js";
import type { Security } from "./security.js";
import { createTlsServer } from "./tls-server.js";
import { asksForWebSocket, withoutOffer } from "./upgrades.js";

type PortOptions = Pick<CheckedOptions, "host" | "port" | "drain" | "log">;

/** Where HTTP requests go. */
export interface Backend {
  /** With an admin's rights: for the port's own work, and for every request where there are no secrets. */
  readonly own: OpenDatabase;
  /** See `Surroundings`. */
  connect(guard: Guard): Promise<OpenDatabase>;
}

/** Longer than most clients and proxies keep an idle connection, so that they never reuse one as it closes. */
const KEEP_ALIVE_MS = 65_000;
const SERVER_OPTIONS = {
  keepAliveTimeout: KEEP_ALIVE_MS,
  shouldUpgradeCallback: asksForWebSocket,
  maxHeaderSize: MAX_HEADER_BYTES,
  ...ARRIVAL_LIMITS,
};
/** How long a closing peer waits for the requests under way. */
const DRAIN_MS = 2000;

/** The one port on which a peer or a gateway serves HTTP and WebSockets. Each is turned away while it has nowhere to go. */
export class Port {
  accept: ((socket: Socket, channel: Channel) => void) | undefined;
  /** What `/metrics` shows besides this port and the process. */
  measure: () => Promise<Metric[]> = async () => [];
  /** Why `/v1/ready` should fail, even though this port has somewhere to send requests. */
  whyNotReady: Local["whyNotReady"] = async () => undefined;
  /** What narrow tokens are judged by. */
  currentMap: () => ClusterMap | undefined = () => undefined;

  /** By status. These are present from the start, or a rate would miss the first of each. */
  private readonly responses = new Map([200, 401, 429, 503, 504].map((status) => [status, 0]));
  private readonly local: Local = {
    streams: new EventStreams((socket) => {
      this.connections.exempt(socket);
      this.sockets.delete(socket.off("close", this.untrack));
    }),
    whyNotReady: async () => (this.notice ? "This process is stopping" : this.whyNotReady()),
    metrics: async () => [
      ...(await this.measure()),
      gauge("ready", "1 while /v1/ready succeeds", (await this.local.whyNotReady()) === undefined),
      gauge("event_streams", "Open streams of server-sent events", this.local.streams.size),
      counter("http_responses_total", "HTTP responses, by status", this.responsesByStatus()),
      ...this.access.metrics(),
    ],
  };
  private backend: Backend | undefined;
  private readonly access: PortAccess;
  private shareSweep: (database: Database) => void = () => {};
  private notice: Promise<void> | undefined;
  private unanswered = 0;
  private readonly events = new EventEmitter<{ allAnswered: [] }>();
  private draining: Promise<void> | undefined;
  private readonly server: Server;
  /** Where the server takes a connection that is ready to speak HTTP. */
  private readonly httpEvent: "connection" | "secureConnection";
  /** Node forgets a socket once it is upgraded, and would wait for it for ever on closing. */
  private readonly sockets = new Set<Duplex>();
  private readonly untrack = ofSocket((socket) => this.sockets.delete(socket));
  private readonly connections = new Connections();
  private readonly dynamo: DynamoService;

  static async open(options: PortOptions, security: Security): Promise<Port> {
    const { host, port, log } = options;
    const opened = new Port(options, security);
    try {
      await once(opened.server.listen(port, host), "listening");
    } catch (error) {
      const message =
        (error as NodeJS.ErrnoException).code === "EADDRINUSE"
          ? `Port ${port} on ${host} is already in use: stop what is using it, or choose another port`
          : `Cannot listen on port ${port} of ${host} (${messageOf(error)}): choose another host or port`;
      throw new RingletError("unavailable", message, { cause: error });
    }
    opened.server.on("error", (error) => log.warn({}, `Could not accept a connection: ${error.message}`));
    opened.access.warnDaily();
    return opened;
  }

  private constructor(
    private readonly options: PortOptions,
    private readonly security: Security,
  ) {
    const { certificate, secrets } = security;
    this.access = new PortAccess(security, options.log, {
      local: this.local,
      currentMap: () => this.currentMap(),
      connect: (guard) => this.connect(guard),
    });
    this.dynamo = new DynamoService({
      log: options.log,
      tokensOf: secrets && ((accessKeyId) => security.secrets?.tokensOf(accessKeyId) ?? []),
      onBadSignature: (request, error) => this.access.logRefusal(request, error),
      databaseFor: (secret) => {
        const token = secret === undefined ? undefined : security.secrets?.find(secret);
        // The files may have been reloaded while the body arrived.
        if (secrets && !token) throw new RingletError("unauthorized", "The token has been removed");
        const database = this.databaseOf(token && this.access.bearers.of(token));
        if (database) return database;
        throw new RingletError("unavailable", NOT_SERVING);
      },
    });
    this.server = certificate ? createTlsServer(SERVER_OPTIONS, certificate) : createServer(SERVER_OPTIONS);
    // Past its default count, Node drops headers in silence, conditions included. Their size is still limited.
    this.server.maxHeadersCount = 0;
    this.httpEvent = certificate ? "secureConnection" : "connection";
    const requests = new RequestsInFlight(this.onRequest.bind(this), isProbe, this.refuse.bind(this), isForDynamoDb);
    const latest = new WeakMap<Duplex, ServerResponse | undefined>();
    const onRequest = (request: IncomingMessage, response: ServerResponse): void => {
      this.connections.use(request.socket);
      const { socket } = request;
      latest.set(socket, response);
      response.on("close", () => latest.get(socket) === response && latest.set(socket, undefined));
      requests.take(request, response);
    };
    this.server
      .on("connection", (socket) => this.track(socket))
      .on("secureConnection", (socket) => this.track(socket))
      .on("request", onRequest)
      // Node would otherwise invite a body that is about to be refused.
      .on("checkContinue", onRequest)
      .on("upgrade", (request, socket, head) => this.onUpgrade(request, socket, head))
      .on("clientError", (error, socket) => answerClientError(error, socket as TcpSocket, latest.get(socket)));
  }

  get address(): string {
    const { host } = this.options;
    return `${isIPv6(host) ? `[${host}]` : host}:${(this.server.address() as AddressInfo).port}`;
  }

  /** Answers HTTP requests from `backend`, whose connections are now this port's to close. */
  async serve(backend: Backend): Promise<void> {
    if (this.draining) {
      await backend.own.close();
      throw new RingletError("unavailable", "The peer was closed");
    }
    this.backend = backend;
    this.shareSweep = settleTimesToLive(backend.own.database, this.options.log);
    // Now, since a probe must be answered even when no new connection could be made.
    if (this.security.secrets) await this.access.bearers.of(ANONYMOUS).database();
  }

  /** Takes the secrets and certificates as their files are now. If one is bad, it logs that, changes nothing and throws. */
  reload(): void {
    this.access.reload();
    const { certificate } = this.security;
    if (certificate) (this.server as unknown as TlsServer).setSecureContext(certificate);
  }

  /** Fails `/v1/ready` and still serves, for as long as a load balancer needs to send its traffic elsewhere. */
  giveNotice(): Promise<void> {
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
    if (!this.server.listening) return;
    const closed = once(this.server.close(), "close");
    for (const socket of this.sockets) socket.destroy();
    this.local.streams.destroy();
    await closed;
  }

  private async finishRequests(drainLinks: (() => Promise<unknown>) | undefined): Promise<void> {
    const { backend } = this;
    this.backend = undefined;
    this.local.streams.close();
    if (this.unanswered > 0) await withinDrainTime(once(this.events, "allAnswered"));
    this.server.closeAllConnections();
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

  private responsesByStatus(): Metric["values"] {
    return [...this.responses].map(([status, value]) => ({ labels: { status: String(status) }, value }));
  }

  private onAnswered({ headersSent, statusCode }: ServerResponse): void {
    if (headersSent) this.responses.set(statusCode, (this.responses.get(statusCode) ?? 0) + 1);
    if (--this.unanswered === 0) this.events.emit("allAnswered");
  }

  private track(socket: Duplex): void {
    if (this.sockets.has(socket)) return;
    this.sockets.add(socket);
    this.connections.add(socket);
    socket.on("close", this.untrack);
    // Node takes its own listener off at an upgrade, after which a reset would end the process.
    socket.on("error", destroySocket);
  }

  private onRequest(
    request: IncomingMessage,
    response: ServerResponse,
    reserve?: () => void,
  ): Promise<void> | undefined {
    this.unanswered++;
    let bearer: Bearer | undefined;
    response.on("close", () => {
      bearer?.open.delete(response);
      if (bearer && this.local.streams.has(request.socket)) bearer.hold(request.socket);
      this.onAnswered(response);
    });
    try {
      // A connection that is kept would be reset under whichever request came as this port closed.
      if (this.notice) response.shouldKeepAlive = false;
      if (isForDynamoDb(request)) {
        guardAgainstPages(request, this.security.secrets);
        return this.dynamo.serve(request, response, reserve);
      }
      const token = admit(request, this.security.secrets);
      bearer = token && this.access.bearers.of(token);
      bearer?.open.add(response);
      const database = this.databaseOf(bearer);
      const local = bearer?.local ?? this.local;
      const answering =
        database instanceof Promise
          ? database.then((opened) => (response.destroyed ? undefined : route(opened, request, response, local)))
          : route(database, request, response, local);
      return answering?.catch((error: unknown) => this.fail(response, error));
    } catch (error) {
      if (hasCode(error, "unauthorized")) this.access.logRefusal(request, error);
      return void this.fail(response, error);
    }
  }

  private databaseOf(bearer: Bearer | undefined): Database | Promise<Database> | undefined {
    return this.backend && (bearer ? bearer.database() : this.backend.own.database);
  }

  private fail(response: ServerResponse, error: unknown): void {
    if (!(error instanceof RingletError)) this.options.log.error({ err: error }, "An HTTP request failed unexpectedly");
    if (error instanceof NotSignedIn) response.setHeader("WWW-Authenticate", challengeTo(response.req));
    this.refuse(response, toRingletError(error));
  }

  private refuse(response: ServerResponse, error: RingletError): void {
    if (isForDynamoDb(response.req)) this.dynamo.refuse(response, error);
    else sendError(response, error);
  }

  private onUpgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    if (!asksForWebSocket(request)) {
      socket.unshift(withoutOffer(request, head));
      this.server.emit(this.httpEvent, socket);
      return;
    }
    let token: Token | undefined;
    try {
      token = admit(request, this.security.secrets);
      const { accept } = this;
      const channel = channelAt(request.url);
      if (!channel) throw new RingletError("not-found", "There is no WebSocket at this path: use Ringlet's client");
      if (token) checkChannel(channel, token.role);
      if (!accept) throw new RingletError("unavailable", "This peer is still opening its data: try again shortly");
      this.connections.upgrade(socket, channel);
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
