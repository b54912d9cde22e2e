import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { type AddressInfo, isIPv6, type Socket as TcpSocket } from "node:net";
import type { Duplex } from "node:stream";
import type { Server as TlsServer } from "node:tls";
import { messageOf, RingletError } from "../base/errors.js";
import { destroySocket, ofSocket } from "../http/sockets.js";
import type { KeyPair } from "./certificates.js";
import { ARRIVAL_LIMITS, answerClientError, MAX_HEADER_BYTES } from "./client-errors.js";
import { Connections } from "./connections.js";
import type { CheckedOptions } from "./peer-options.js";
import { createTlsServer } from "./tls-server.js";
import { asksForWebSocket, withoutOffer } from "./upgrades.js";

/** Longer than most clients and proxies keep an idle connection, so that they never reuse one as it closes. */
const KEEP_ALIVE_MS = 65_000;
const SERVER_OPTIONS = {
  keepAliveTimeout: KEEP_ALIVE_MS,
  shouldUpgradeCallback: asksForWebSocket,
  maxHeaderSize: MAX_HEADER_BYTES,
  ...ARRIVAL_LIMITS,
};

interface Arrivals {
  request(request: IncomingMessage, response: ServerResponse): void;
  webSocket(request: IncomingMessage, socket: Duplex, head: Buffer): void;
}

/** A listening socket and its connections, with or without TLS. It knows nothing of tokens or routes. */
export class Listener {
  readonly connections = new Connections();
  private readonly server: Server;
  /** Node forgets a socket once it is upgraded, and would wait for it for ever on closing. */
  private readonly sockets = new Set<Duplex>();
  private readonly untrack = ofSocket((socket) => this.sockets.delete(socket));

  constructor(
    private readonly options: Pick<CheckedOptions, "host" | "port" | "log">,
    certificate: KeyPair | undefined,
    arrivals: Arrivals,
  ) {
    this.server = certificate ? createTlsServer(SERVER_OPTIONS, certificate) : createServer(SERVER_OPTIONS);
    // Past its default count, Node drops headers in silence, conditions included. Their size is still limited.
    this.server.maxHeadersCount = 0;
    const latest = new WeakMap<Duplex, ServerResponse | undefined>();
    const onRequest = (request: IncomingMessage, response: ServerResponse): void => {
      const { socket } = request;
      this.connections.use(socket);
      latest.set(socket, response);
      response.on("close", () => latest.get(socket) === response && latest.set(socket, undefined));
      arrivals.request(request, response);
    };
    const onUpgrade = (request: IncomingMessage, socket: Duplex, head: Buffer): void => {
      if (asksForWebSocket(request)) arrivals.webSocket(request, socket, head);
      else {
        socket.unshift(withoutOffer(request, head));
        this.server.emit(certificate ? "secureConnection" : "connection", socket);
      }
    };
    this.server
      .on("connection", (socket) => this.track(socket))
      .on("secureConnection", (socket) => this.track(socket))
      .on("request", onRequest)
      // Node would otherwise invite a body that is about to be refused.
      .on("checkContinue", onRequest)
      .on("upgrade", onUpgrade)
      .on("clientError", (error, socket) => answerClientError(error, socket as TcpSocket, latest.get(socket)));
  }

  async listen(): Promise<void> {
    const { host, port, log } = this.options;
    try {
      await once(this.server.listen(port, host), "listening");
    } catch (error) {
      const message =
        (error as NodeJS.ErrnoException).code === "EADDRINUSE"
          ? `Port ${port} on ${host} is already in use: stop what is using it, or choose another port`
          : `Cannot listen on port ${port} of ${host} (${messageOf(error)}): choose another host or port`;
      throw new RingletError("unavailable", message, { cause: error });
    }
    this.server.on("error", (error) => log.warn({}, `Could not accept a connection: ${error.message}`));
  }

  get address(): string {
    const { host } = this.options;
    return `${isIPv6(host) ? `[${host}]` : host}:${(this.server.address() as AddressInfo).port}`;
  }

  /** For new connections. Those that are open keep the old one. */
  present(certificate: KeyPair): void {
    (this.server as unknown as TlsServer).setSecureContext(certificate);
  }

  /** Leaves it to the caller to close this connection, and counts it against no limit. */
  handOver(socket: TcpSocket): void {
    this.connections.exempt(socket);
    this.sockets.delete(socket.off("close", this.untrack));
  }

  /** WebSockets stay open. */
  closeHttpConnections(): void {
    this.server.closeAllConnections();
  }

  /** Resolves once the connections that were handed over have closed too. */
  async close(): Promise<void> {
    if (!this.server.listening) return;
    const closed = once(this.server.close(), "close");
    for (const socket of this.sockets) socket.destroy();
    await closed;
  }

  private track(socket: Duplex): void {
    if (this.sockets.has(socket)) return;
    this.sockets.add(socket);
    this.connections.add(socket);
    socket.on("close", this.untrack);
    // Node takes its own listener off at an upgrade, after which a reset would end the process.
    socket.on("error", destroySocket);
  }
}
