import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import type { Duplex } from "node:stream";
import { messageOf, RingletError, toRingletError } from "../base/errors.js";
import type { Database } from "../client/database.js";
import { checkLocal, hostOf } from "../http/local-only.js";
import { refuseOnSocket, sendError } from "../http/replies.js";
import { route } from "../http/routes.js";
import type { Channel, Socket } from "../transport/network.js";
import { channelAt, upgrade } from "../transport/websocket.js";
import type { CheckedOptions } from "./peer-options.js";

type PortOptions = Pick<CheckedOptions, "host" | "port" | "advertise" | "log">;

/** Longer than most clients and proxies keep an idle connection, so that they never reuse one as it closes. */
const KEEP_ALIVE_MS = 65_000;
/** How long a closing peer waits for the HTTP requests under way. */
const DRAIN_MS = 2000;

/** The one port on which a peer serves HTTP and WebSockets. Each is turned away while it has nowhere to go. */
export class Port {
  accept: ((socket: Socket, channel: Channel) => void) | undefined;

  private database: Database | undefined;
  private unanswered = 0;
  private onAllAnswered: (() => void) | undefined;
  private draining: Promise<void> | undefined;
  private readonly server: Server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS });
  /** Node forgets a socket once it is upgraded, and would wait for it for ever on closing. */
  private readonly sockets = new Set<Duplex>();
  private readonly advertisedHost: string | undefined;

  static async open(options: PortOptions): Promise<Port> {
    const { host, port, log } = options;
    const opened = new Port(options);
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
    return opened;
  }

  private constructor(private readonly options: PortOptions) {
    this.advertisedHost = options.advertise && hostOf(options.advertise);
    const onRequest = this.onRequest.bind(this);
    this.server
      .on("connection", (socket) => this.track(socket))
      .on("request", onRequest)
      // Node would otherwise invite a body that is about to be refused.
      .on("checkContinue", onRequest)
      .on("upgrade", (request, socket, head) => this.onUpgrade(request, socket, head))
      .on("clientError", (error, socket) => refuseOnSocket(socket, unreadable(error)));
  }

  get address(): string {
    const { host } = this.options;
    return `${isIPv6(host) ? `[${host}]` : host}:${(this.server.address() as AddressInfo).port}`;
  }

  /** Answers HTTP requests from `database`, which is now this port's to close. */
  async serve(database: Database): Promise<void> {
    if (!this.draining) this.database = database;
    else {
      await database.close();
      throw new RingletError("unavailable", "The peer was closed");
    }
  }

  /** Turns new HTTP requests away, and lets those under way finish. */
  drain(): Promise<void> {
    this.draining ??= this.finishRequests();
    return this.draining;
  }

  async close(): Promise<void> {
    await this.drain();
    const closed = once(this.server.close(), "close");
    for (const socket of this.sockets) socket.destroy();
    await closed;
  }

  private async finishRequests(): Promise<void> {
    const { database } = this;
    this.database = undefined;
    if (this.unanswered > 0) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.onAllAnswered = resolve;
        timer = setTimeout(resolve, DRAIN_MS);
      });
      clearTimeout(timer);
    }
    this.server.closeAllConnections();
    await database?.close();
  }

  private readonly onAnswered = (): void => {
    if (--this.unanswered === 0) this.onAllAnswered?.();
  };

  private track(socket: Duplex): void {
    if (this.sockets.has(socket)) return;
    this.sockets.add(socket);
    socket.once("close", () => this.sockets.delete(socket));
    // Node takes its own listener off at an upgrade, after which a reset would end the process.
    socket.on("error", () => socket.destroy());
  }

  private onRequest(request: IncomingMessage, response: ServerResponse): void {
    this.unanswered++;
    response.on("close", this.onAnswered);
    try {
      checkLocal(request.headers, this.advertisedHost);
      route(this.database, request, response)?.catch((error: unknown) => this.fail(response, error));
    } catch (error) {
      this.fail(response, error);
    }
  }

  private fail(response: ServerResponse, error: unknown): void {
    if (!(error instanceof RingletError)) this.options.log.error({ err: error }, "An HTTP request failed unexpectedly");
    sendError(response, toRingletError(error));
  }

  private onUpgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    if (request.headers.upgrade?.toLowerCase() !== "websocket") {
      this.declineUpgrade(request, socket, head);
      return;
    }
    try {
      checkLocal(request.headers, this.advertisedHost);
      const { accept } = this;
      const channel = channelAt(request.url);
      if (!channel) throw new RingletError("not-found", "There is no WebSocket at this path: use Ringlet's client");
      if (!accept) throw new RingletError("unavailable", "This peer is still opening its data: try again shortly");
      upgrade(request, socket, head, channel, (accepted) => accept(accepted, channel));
    } catch (error) {
      refuseOnSocket(socket, toRingletError(error));
    }
  }

  /** Java's client and `curl --http2` offer HTTP/2 on ordinary requests. Node has to read those again without the offer. */
  private declineUpgrade(
    { method, url, httpVersion, headersDistinct }: IncomingMessage,
    socket: Duplex,
    head: Buffer,
  ): void {
    const lines = Object.entries(headersDistinct).flatMap(([name, values = []]) =>
      name === "upgrade" ? [] : values.map((value) => `${name}: ${value}\r\n`),
    );
    const start = Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join("")}\r\n`, "latin1");
    socket.unshift(Buffer.concat([start, head]));
    this.server.emit("connection", socket);
  }
}

function unreadable({ code, message }: NodeJS.ErrnoException): RingletError {
  return code === "HPE_HEADER_OVERFLOW"
    ? new RingletError("too-large", "The URL and headers are over the limit of 16 KiB: a key has at most 1,024 bytes")
    : new RingletError("invalid", `The request is not whole, valid HTTP (${message}). Keys must be percent-encoded`);
}
