import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { type RingletError, toRingletError } from "../base/errors.js";
import { STREAM_MS } from "../base/timings.js";
import { chunkOf, EVENT_STREAM_TYPE, withoutFraming } from "./events.js";
import { errorMember } from "./replies.js";
import { detach } from "./sockets.js";

const HEADERS = {
  "Content-Type": EVENT_STREAM_TYPE,
  "Cache-Control": "no-store, no-transform",
  "X-Content-Type-Options": "nosniff",
  // Or nginx would hold events back until its buffer was full.
  "X-Accel-Buffering": "no",
};
const RETRY = chunkOf(`retry: ${STREAM_MS.retry}\n\n`);
const HEARTBEAT = chunkOf(":\n\n");
const LAST_CHUNK = "0\r\n\r\n";

/** Where a stream's events come from. */
export interface EventSource {
  /** About how much it keeps in memory while its stream is not ready. */
  readonly heldBytes: number;
  /** Called at the start, and each time that the stream is ready again. */
  resume(stream: EventStream): void;
  /** Called once, however the stream ends. */
  stop(): void;
}

export interface StreamListener {
  /** The connection has become a stream, and will close with it. */
  onBegin(stream: EventStream): void;
  onFull(stream: EventStream): void;
}

export interface Opening {
  readonly response: ServerResponse;
  resolve(): void;
  reject(error: unknown): void;
}

/** One connection's events. A port may have thousands, so once begun it keeps only its socket. */
export class EventStream {
  private isEnded = false;
  private isChunked = false;

  constructor(
    readonly socket: Socket,
    readonly source: EventSource,
    private readonly listener: StreamListener,
    private opening: Opening | undefined,
  ) {}

  get hasBegun(): boolean {
    return this.opening === undefined;
  }

  /** Whether what it was given has left. A source that sent more would make the peer hold it for a slow reader. */
  get isReady(): boolean {
    return !this.isEnded && !this.socket.writableNeedDrain;
  }

  /** Takes a chunk from `events.ts`. The first call begins the stream, even with none. */
  send(chunk: Buffer | undefined): void {
    if (this.isEnded) return;
    const { socket } = this;
    if (socket.writableCorked === 0) {
      // The events of one turn share a system call.
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    if (this.opening) this.begin(this.opening);
    if (chunk && !this.isEnded && !this.write(chunk)) this.listener.onFull(this);
  }

  /** A comment, so that proxies keep the connection. */
  beat(): void {
    if (this.hasBegun && this.isReady && !this.write(HEARTBEAT)) this.listener.onFull(this);
  }

  /** Before the stream has begun this is an HTTP error, and after that its last event. */
  fail(error: unknown): void {
    if (this.isEnded) return;
    if (this.opening) {
      this.opening.reject(error);
      this.stop();
      return;
    }
    this.write(chunkOf(`event: error\ndata: {${errorMember(toRingletError(error))}}\n\n`));
    this.end();
  }

  /** A browser then connects again. `refusal` is the answer if the stream has not begun. */
  end(refusal?: RingletError): void {
    if (this.isEnded) return;
    if (this.opening) this.opening.reject(refusal);
    else {
      if (this.isChunked) this.socket.write(LAST_CHUNK);
      this.socket.destroySoon();
    }
    this.stop();
  }

  /** Sends nothing more. */
  stop(): void {
    if (this.isEnded) return;
    this.isEnded = true;
    this.opening?.resolve();
    this.source.stop();
  }

  private begin({ response, resolve }: Opening): void {
    response.shouldKeepAlive = false;
    response.writeHead(200, HEADERS);
    if (response.req.method === "HEAD") {
      response.end();
      this.stop();
      return;
    }
    response.flushHeaders();
    // A client of HTTP/1.0, such as nginx by default, knows no chunks. Its stream ends with the connection.
    this.isChunked = response.chunkedEncoding;
    this.opening = undefined;
    detach(response, this.socket);
    this.listener.onBegin(this);
    this.write(RETRY);
    resolve();
  }

  private write(chunk: Buffer): boolean {
    return this.socket.write(this.isChunked ? chunk : withoutFraming(chunk));
  }
}
