import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { RingletError } from "../base/errors.js";
import { Holdings } from "../base/holdings.js";
import { realTimers, type Timer } from "../base/timers.js";
import { STREAM_MS } from "../base/timings.js";
import { type EventSource, EventStream, type StreamListener } from "./event-stream.js";
import { destroySocket, ofSocket } from "./sockets.js";

/** Past this, a new stream is refused. */
const MAX_STREAMS = 16_384;
/** Past this, the stream that has gone longest unread loses its connection. */
const MAX_UNREAD_BYTES = 128 * 1024 * 1024;
const FULL = new RingletError("overloaded", "This port has 16,384 event streams open: add a gateway");
export const STOPPING = new RingletError("unavailable", "This process is stopping: try another");

/** A port's server-sent events. They share one timer, and one listener for each event of their sockets. */
export class EventStreams implements StreamListener {
  limit = MAX_STREAMS;
  private readonly open = new Map<Socket, EventStream>();
  private readonly unread = new Holdings<Socket>(MAX_UNREAD_BYTES, (socket) => socket.destroy());
  private readonly stalls = new Map<Socket, Timer>();
  private heartbeat: Timer | undefined = undefined;
  private isClosed = false;
  private readonly onClose = ofSocket((socket) => this.forget(socket));
  private readonly onDrain = ofSocket((socket) => {
    this.release(socket);
    const stream = this.open.get(socket);
    if (stream?.isReady) stream.source.resume(stream);
  });

  /** `onOpen` hears of each connection that has become a stream. From then on it is this class that closes it. */
  constructor(private readonly onOpen: (socket: Socket) => void = () => {}) {}

  get size(): number {
    return this.open.size;
  }

  /** Whether the connection has become a stream, and so outlives its response. */
  has(socket: Socket): boolean {
    return this.open.get(socket)?.hasBegun ?? false;
  }

  /**
   * The source's first word decides the status, so that a bad request is an HTTP error. This settles then, so that a
   * stream does not count as a request under way.
   */
  async send(response: ServerResponse, source: EventSource): Promise<void> {
    const { socket } = response;
    if (!socket || socket.destroyed) return;
    if (this.isClosed) throw STOPPING;
    if (this.open.size >= this.limit) throw FULL;
    let stream!: EventStream;
    const opened = new Promise<void>((resolve, reject) => {
      stream = new EventStream(socket, source, this, { response, resolve, reject });
    });
    this.open.set(socket, stream);
    socket.on("close", this.onClose);
    source.resume(stream);
    try {
      await opened;
    } finally {
      // The connection may go on to other requests.
      if (!stream.hasBegun) this.forget(socket.off("close", this.onClose));
    }
  }

  /** Ends every stream, and waits for no reader. */
  close(): void {
    this.isClosed = true;
    this.heartbeat?.cancel();
    for (const [socket, stream] of this.open) {
      if (socket.writableNeedDrain) socket.destroy();
      else stream.end(STOPPING);
    }
  }

  /** After `close`, for the streams whose readers have not taken their last bytes. */
  destroy(): void {
    for (const socket of this.open.keys()) socket.destroy();
  }

  onBegin({ socket }: EventStream): void {
    if (socket.listenerCount("error") === 0) socket.on("error", destroySocket);
    this.onOpen(socket);
    this.heartbeat ??= realTimers.after(STREAM_MS.heartbeat, () => this.beat(), false);
  }

  onFull({ socket, source: { heldBytes } }: EventStream): void {
    socket.once("drain", this.onDrain);
    this.unread.set(socket, socket.writableLength);
    if (heldBytes === 0) return;
    const countSource = (): void => this.unread.set(socket, socket.writableLength + heldBytes);
    this.stalls.set(socket, realTimers.after(STREAM_MS.stall, countSource, false));
  }

  private release(socket: Socket): void {
    this.stalls.get(socket)?.cancel();
    this.stalls.delete(socket);
    this.unread.release(socket);
  }

  private forget(socket: Socket): void {
    this.open.get(socket)?.stop();
    this.open.delete(socket);
    this.release(socket);
  }

  private beat(): void {
    for (const stream of this.open.values()) stream.beat();
    this.heartbeat = this.open.size > 0 ? realTimers.after(STREAM_MS.heartbeat, () => this.beat(), false) : undefined;
  }
}
