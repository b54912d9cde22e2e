import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { systemClock } from "../../base/clock.js";
import { realTimers } from "../../base/timers.js";
import { SOURCE_PATTERN } from "./surroundings.js";

export const LOOPBACK = "127.0.0.1";
/** What one direction of a connection holds before its sender has to wait, as with a full TCP window. */
const MAX_HELD_BYTES = 1024 * 1024;

/** What happens to bytes that go from one peer's machine to another's. */
export class Conditions {
  private readonly cuts = new Set<string>();
  private readonly delaysMs = new Map<number, number>();
  private readonly healListeners = new Set<() => void>();

  cut(from: number, to: number): void {
    this.cuts.add(`${from} ${to}`);
  }

  slow(peer: number, delayMs: number): void {
    this.delaysMs.set(peer, delayMs);
  }

  heal(): void {
    this.cuts.clear();
    this.delaysMs.clear();
    const listeners = [...this.healListeners];
    this.healListeners.clear();
    for (const listener of listeners) listener();
  }

  isCut({ from, to }: Route): boolean {
    return this.cuts.has(`${from} ${to}`);
  }

  delayMs({ from, to }: Route): number {
    return from === to ? 0 : (this.delaysMs.get(from) ?? 0) + (this.delaysMs.get(to) ?? 0);
  }

  onceHealed(listener: () => void): void {
    this.healListeners.add(listener);
  }
}

interface Route {
  readonly from: number;
  readonly to: number;
}

/** The source of a connection that did not say where it sits. No partition cuts it off. */
const OUTSIDE = -1;

/** One peer's address. It stays the same across restarts, and all traffic to the peer passes through it. */
export class PeerProxy {
  /** Where the peer listens, while it runs. */
  port: number | undefined = undefined;
  private readonly server = createServer({ noDelay: true, allowHalfOpen: true }, (socket) => this.accept(socket));
  private readonly sockets = new Set<Socket>();

  constructor(
    private readonly peer: number,
    private readonly conditions: Conditions,
  ) {}

  async listen(): Promise<string> {
    await once(this.server.listen(0, LOOPBACK), "listening");
    return `${LOOPBACK}:${(this.server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private accept(caller: Socket): void {
    const hangUp = (): void => void caller.destroy();
    this.track(caller)
      .once("end", hangUp)
      .once("data", (first) => {
        caller.off("end", hangUp);
        const text = first.toString("latin1");
        const source = Number(SOURCE_PATTERN.exec(text)?.[1] ?? OUTSIDE);
        const back = new Direction({ from: this.peer, to: source }, this.conditions, caller);
        if (this.port === undefined) {
          // Behind a partition, a dead peer is as silent as a live one.
          back.send(undefined);
          return;
        }
        const peer = this.track(connect({ port: this.port, host: LOOPBACK, noDelay: true, allowHalfOpen: true }));
        const forth = new Direction({ from: source, to: this.peer }, this.conditions, peer);
        forth.send(Buffer.from(text.replace(SOURCE_PATTERN, "GET "), "latin1"));
        forth.readFrom(caller);
        back.readFrom(peer);
      });
  }

  private track(socket: Socket): Socket {
    this.sockets.add(socket);
    return socket.on("error", () => socket.destroy()).once("close", () => this.sockets.delete(socket));
  }
}

/**
 * One direction of one connection. A cut refuses nothing and closes nothing: bytes and even the end of the stream
 * wait in silence, and arrive if it heals, as TCP's retransmissions would.
 */
class Direction {
  /** No bytes means the end of the stream. */
  private readonly held: { bytes: Buffer | undefined; dueAt: number }[] = [];
  private heldBytes = 0;
  private source: Socket | undefined = undefined;
  private waiting = false;

  constructor(
    private readonly route: Route,
    private readonly conditions: Conditions,
    private readonly destination: Socket,
  ) {
    destination.on("drain", () => this.regulate()).on("close", () => this.regulate());
  }

  readFrom(source: Socket): void {
    this.source = source;
    const end = (): void => this.send(undefined);
    source
      .on("data", (bytes) => this.send(bytes))
      .once("end", end)
      .once("close", end);
  }

  send(bytes: Buffer | undefined): void {
    this.held.push({ bytes, dueAt: systemClock.elapsed() + this.conditions.delayMs(this.route) });
    this.heldBytes += bytes?.length ?? 0;
    if (!this.waiting) this.deliver();
    else this.regulate();
  }

  private deliver(): void {
    const { held, destination } = this;
    this.waiting = false;
    for (let next = held[0]; next && !this.waiting; next = held[0]) {
      const earlyMs = next.dueAt - systemClock.elapsed();
      this.waiting = earlyMs > 0 || this.conditions.isCut(this.route);
      if (earlyMs > 0) realTimers.after(earlyMs, () => this.deliver(), false);
      else if (this.waiting) this.conditions.onceHealed(() => this.deliver());
      else {
        held.shift();
        this.heldBytes -= next.bytes?.length ?? 0;
        if (!next.bytes) destination.end();
        else if (destination.writable) destination.write(next.bytes);
      }
    }
    this.regulate();
  }

  private regulate(): void {
    if (this.heldBytes > MAX_HELD_BYTES || this.destination.writableNeedDrain) this.source?.pause();
    else this.source?.resume();
  }
}
