import type { ServerResponse } from "node:http";
import { RingletError, toRingletError } from "../base/errors.js";
import { Holdings } from "../base/holdings.js";
import { realTimers, type Timer } from "../base/timers.js";
import type { Feed } from "../client/watch/feed.js";
import { errorMember } from "./replies.js";

export const EVENT_STREAM_TYPE = "text/event-stream";

/** Past this, a new stream is refused. */
const MAX_STREAMS = 16_384;
/** Past this, the stream that has gone longest unread loses its connection. */
const MAX_UNREAD_BYTES = 128 * 1024 * 1024;
/** Shorter than most proxies let a response stay silent. A write also finds out a reader that has vanished. */
const HEARTBEAT_MS = 15_000;
/** After this long unread, a stream also counts what its feed holds. A burst to a sound reader is over sooner. */
const STALL_MS = 1000;
/** How soon a browser connects again. Its own default is 3 s or more. */
const RETRY_MS = 500;
const HEADERS = {
  "Content-Type": EVENT_STREAM_TYPE,
  "Cache-Control": "no-store, no-transform",
  "X-Content-Type-Options": "nosniff",
  // Or nginx would hold events back until its buffer was full.
  "X-Accel-Buffering": "no",
};
const FULL = new RingletError("overloaded", "This port has 16,384 event streams open: add a gateway");
const STOPPING = new RingletError("unavailable", "This process is stopping: try another");
const LINE_BREAKS = [0x0a, 0x0d];
const SPACE = 0x20;

export interface ServerEvent {
  /** What a browser sends back as `Last-Event-ID`. It must be one line of ASCII. */
  readonly id: string;
  /** Without it, a browser only notes the id. */
  readonly json?: Buffer;
}

/** A port's server-sent events. Each stream asks its feed for an event only once the one before has left. */
export class EventStreams {
  limit = MAX_STREAMS;
  private readonly open = new Map<ServerResponse, Feed<unknown>>();
  private readonly unread = new Holdings<ServerResponse>(MAX_UNREAD_BYTES, (response) => response.destroy());
  private heartbeat: Timer | undefined;
  private isClosed = false;

  /** `onOpen` hears of each connection that has become a stream, and that will close with it. */
  constructor(private readonly onOpen: (response: ServerResponse) => void = () => {}) {}

  get size(): number {
    return this.open.size;
  }

  /**
   * The feed's first value decides the status, so that a bad request is an HTTP error. It may be `undefined`, which is no
   * event. This resolves then, so that a stream does not count as a request under way. `feedBytes` is about how much
   * the feed keeps in memory while nobody asks it for more.
   */
  async send(response: ServerResponse, feed: Feed<ServerEvent | undefined>, feedBytes = 0): Promise<void> {
    if (response.destroyed) return;
    if (this.isClosed) throw STOPPING;
    if (this.open.size >= this.limit) throw FULL;
    this.open.set(response, feed);
    response.once("close", () => {
      this.open.delete(response);
      this.unread.release(response);
      void feed.return();
    });
    const first = await feed.next();
    if (first.done) throw STOPPING;
    response.shouldKeepAlive = false;
    response.writeHead(200, HEADERS);
    if (response.req.method === "HEAD") return void response.end();
    this.onOpen(response);
    this.heartbeat ??= realTimers.after(HEARTBEAT_MS, () => this.beat(), false);
    response.write(`retry: ${RETRY_MS}\n\n`);
    void this.pump(response, feed, first.value, feedBytes);
  }

  /** Ends every stream, since a port that stops waits for its responses. Browsers then connect again. */
  close(): void {
    this.isClosed = true;
    this.heartbeat?.cancel();
    for (const [response, feed] of this.open) {
      if (response.writableNeedDrain) response.destroy();
      else void feed.return();
    }
  }

  private async pump(
    response: ServerResponse,
    feed: Feed<ServerEvent | undefined>,
    first: ServerEvent | undefined,
    feedBytes: number,
  ): Promise<void> {
    try {
      await this.write(response, first, feedBytes);
      for await (const event of feed) await this.write(response, event, feedBytes);
    } catch (error) {
      response.write(`event: error\ndata: {${errorMember(toRingletError(error))}}\n\n`);
    }
    response.end();
  }

  private async write(response: ServerResponse, event: ServerEvent | undefined, feedBytes: number): Promise<void> {
    if (!event || response.destroyed || response.write(encodeEvent(event))) return;
    this.unread.set(response, response.writableLength);
    const countFeed = (): void => this.unread.set(response, response.writableLength + feedBytes);
    const stall = feedBytes > 0 ? realTimers.after(STALL_MS, countFeed, false) : undefined;
    await new Promise<void>((resolve) => {
      const done = (): void => {
        response.off("drain", done).off("close", done);
        resolve();
      };
      response.on("drain", done).on("close", done);
    });
    stall?.cancel();
    this.unread.release(response);
  }

  private beat(): void {
    for (const response of this.open.keys()) {
      if (response.headersSent && !response.writableEnded && !response.writableNeedDrain) response.write(":\n\n");
    }
    this.heartbeat = this.open.size > 0 ? realTimers.after(HEARTBEAT_MS, () => this.beat(), false) : undefined;
  }
}

/** A line break in a value would end the field, and what followed could pose as an event. In JSON it is only spacing. */
function encodeEvent({ id, json }: ServerEvent): Buffer {
  if (!json) return Buffer.from(`id: ${id}\n\n`);
  const head = Buffer.from(`id: ${id}\ndata: `);
  const bytes = Buffer.concat([head, json, Buffer.from("\n\n")]);
  const data = bytes.subarray(head.length, -2);
  for (const byte of LINE_BREAKS) {
    for (let at = data.indexOf(byte); at >= 0; at = data.indexOf(byte, at)) data[at] = SPACE;
  }
  return bytes;
}
