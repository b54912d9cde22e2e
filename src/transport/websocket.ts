import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { WebSocket, WebSocketServer } from "ws";
import { hostOf, isLoopback } from "../base/address.js";
import { Holdings } from "../base/holdings.js";
import { realTimers } from "../base/timers.js";
import { LINK_MS } from "../base/timings.js";
import { explainDialError, refusalIn } from "./dial-failure.js";
import { type Access, CHANNELS, type Channel, type Network, type Socket, type SocketEvents } from "./network.js";
import { messageOf } from "./websocket-frames.js";

const PATH_PREFIX = "/v1/ws/";
/** A client's frame closes at 128 KiB plus one request. */
const MAX_REQUEST_FRAME_BYTES = 4 * 1024 * 1024;
/** One record may hold hundreds of conflicting values of 1 MiB. */
const MAX_FRAME_BYTES = 512 * 1024 * 1024;

/** Past this much in clients' unfinished frames, the connection whose frame began first is closed. */
const MAX_UNFINISHED_BYTES = 128 * 1024 * 1024;

const unfinished = new Holdings<WebSocket>(MAX_UNFINISHED_BYTES, (socket) => socket.terminate());

class WebSocketStream implements Socket {
  partialBytes = 0;
  // It remembers its headers. What holds a token is truly private, so that logging a connection cannot print it.
  readonly #socket: WebSocket;
  readonly #stream: Duplex;
  private events: SocketEvents | undefined = undefined;
  private mayHaveBacklog = false;

  constructor(
    socket: WebSocket,
    stream: Duplex,
    private readonly isDialler: boolean,
    holdings?: Holdings<WebSocket>,
    readonly access?: Access,
  ) {
    this.#socket = socket;
    this.#stream = stream;
    let reason = "the other side closed it";
    let sawEnd = false;
    socket.on("message", (frame) => {
      sawEnd = true;
      this.events?.frame(frame as Buffer);
    });
    // This runs after ws has had the chunk.
    stream.on("data", ({ length }: Buffer) => {
      if (!sawEnd) holdings?.set(socket, this.partialBytes + length);
      else if (this.partialBytes > 0) holdings?.release(socket);
      this.partialBytes = sawEnd ? 0 : this.partialBytes + length;
      sawEnd = false;
    });
    // ws would answer every ping, even to a side that reads none of the answers.
    socket.on("ping", (data) => socket.bufferedAmount === 0 && socket.pong(data));
    socket.on("pong", () => this.events?.pong?.());
    // Without this listener, one oversized frame would end the process.
    socket.on("error", (error) => {
      reason = error.message;
    });
    socket.on("close", () => {
      holdings?.release(socket);
      this.events?.closed(reason);
    });
  }

  get backlogBytes(): number {
    // Every request asks, and the answer lies several getters deep.
    const bytes = this.mayHaveBacklog ? this.#socket.bufferedAmount : 0;
    this.mayHaveBacklog = bytes > 0;
    return bytes;
  }

  send(frame: Buffer): void {
    this.sendParts([frame]);
  }

  /** ws's `send` would need the parts joined. With no compression ws queues nothing, so its pings cannot cut into these. */
  sendParts(parts: readonly Buffer[]): boolean {
    if (this.#socket.readyState !== WebSocket.OPEN) return true;
    const stream = this.#stream;
    const chunks = messageOf(parts, this.isDialler);
    if (chunks.length === 1) stream.write(chunks[0]);
    else {
      stream.cork();
      for (const chunk of chunks) stream.write(chunk);
      stream.uncork();
    }
    // A stream counts a chunk until the system has taken all of it. Under TLS that is never at once.
    this.mayHaveBacklog = stream.writableLength > 0;
    return !this.mayHaveBacklog;
  }

  ping(): void {
    this.#socket.ping();
  }

  pause(): void {
    this.#socket.pause();
  }

  resume(): void {
    this.#socket.resume();
  }

  listen(events: SocketEvents): void {
    this.events = events;
  }

  close(): void {
    this.events = undefined;
    closeSoon(this.#socket);
  }
}

function closeSoon(socket: WebSocket): void {
  socket.close();
  realTimers.after(LINK_MS.closeGrace, () => socket.terminate(), false);
}

export interface Credentials {
  /** A secret from the cluster's secret file. */
  readonly token?: string | undefined;
  /**
   * `{ ca }` trusts that PEM certificate, and `true` trusts Node's own list. The default is `true` where a token would
   * leave this machine, so that only `false` sends one there in the clear.
   */
  readonly tls?: boolean | { readonly ca?: string | Uint8Array | undefined } | undefined;
}

export class WebSocketNetwork implements Network {
  readonly #sockets = new Set<WebSocket>();
  private closed = false;

  readonly #credentials: () => Credentials;

  /** A function is asked at each dial, for a process that reloads its files. */
  constructor(credentials: Credentials | (() => Credentials) = {}) {
    this.#credentials = typeof credentials === "function" ? credentials : () => credentials;
  }

  dial(address: string, channel: Channel, timeoutMs: number): Promise<Socket> {
    return new Promise((resolve, reject) => {
      if (this.closed) throw new Error("this side is closing");
      const { token, tls = token !== undefined && !isLoopback(hostOf(address)) } = this.#credentials();
      const socket = new WebSocket(`${tls ? "wss" : "ws"}://${address}${PATH_PREFIX}${channel}`, {
        headers: token === undefined ? {} : { authorization: `Bearer ${token}` },
        ca: typeof tls === "object" ? (tls.ca as string | Buffer | undefined) : undefined,
        handshakeTimeout: timeoutMs,
        maxPayload: MAX_FRAME_BYTES,
        perMessageDeflate: false,
        autoPong: false,
      });
      this.#sockets.add(socket);
      socket.on("error", (error) => reject(explainDialError(error)));
      socket.once("unexpected-response", (_, response) => {
        void refusalIn(response)
          .then(reject, reject)
          .then(() => socket.terminate());
      });
      socket.once("close", () => this.#sockets.delete(socket));
      socket.once("upgrade", (response) =>
        socket.once("open", () => resolve(new WebSocketStream(socket, response.socket, true))),
      );
    });
  }

  close(): void {
    this.closed = true;
    for (const socket of this.#sockets) closeSoon(socket);
  }
}

export function channelAt(path: string | undefined): Channel | undefined {
  return CHANNELS.find((channel) => path === PATH_PREFIX + channel);
}

const serverOptions = { noServer: true, perMessageDeflate: false, clientTracking: false, autoPong: false };
const forRequests = new WebSocketServer({ ...serverOptions, maxPayload: MAX_REQUEST_FRAME_BYTES });
const forMembers = new WebSocketServer({ ...serverOptions, maxPayload: MAX_FRAME_BYTES });

/** Completes an HTTP upgrade that the caller has already vetted. */
export function upgrade(
  request: IncomingMessage,
  stream: Duplex,
  head: Buffer,
  channel: Channel,
  accept: (socket: Socket) => void,
  access?: Access,
): void {
  const server = channel === "client" || channel === "join" ? forRequests : forMembers;
  const holdings = server === forRequests ? unfinished : undefined;
  server.handleUpgrade(request, stream, head, (socket) =>
    accept(new WebSocketStream(socket, stream, false, holdings, access)),
  );
}
