import { LINK_MS } from "../base/timings.js";
import type { Socket } from "./network.js";

/** A ping waits in line behind what was sent before it, which is reckoned to travel no faster than this. */
const SLOW_BYTES_PER_MS = 100;
/** The same when a ping was answered since the link was last idle, which makes a slow upload the likelier cause. */
const CRAWLING_BYTES_PER_MS = 10;
/** A ping goes ahead of this many bytes, so that its answer does not have to wait for them. */
const LONG_SEND_BYTES = 48 * 1024;

/**
 * Tells a connection that has gone dead from a peer that is slow to answer. A NAT or firewall that has forgotten a
 * connection drops its packets and says nothing. Time is counted in its link's ticks, while calls are waiting.
 */
export class Heartbeat {
  /** Of all the frames so far. */
  sentBytes = 0;
  /** How many times the other side has been heard. */
  beats = 0;
  private quietMs = 0;
  private pongTimeoutMs = LINK_MS.minPong;
  private ping: { readonly sentBefore: number; readonly bytesPerMs: number; waitedMs: number } | undefined = undefined;
  /** `sentBytes` when the link was last idle, until a ping has gone. */
  private sentWhenIdle: number | undefined = undefined;

  constructor(private readonly socket: Socket) {}

  /** Call it before a frame is sent. */
  sending(bytes: number): void {
    const { sentWhenIdle } = this;
    if (sentWhenIdle !== undefined && this.sentBytes + bytes - sentWhenIdle >= LONG_SEND_BYTES) this.probe();
    this.sentBytes += bytes;
  }

  heard(): void {
    this.beats++;
    this.quietMs = 0;
    if (!this.ping) return;
    this.pongTimeoutMs = Math.min(Math.max(2 * this.ping.waitedMs, LINK_MS.minPong), LINK_MS.maxPong);
    this.ping = undefined;
  }

  /** The first call after a time with none. */
  wake(): void {
    this.quietMs = 0;
    this.sentWhenIdle = this.sentBytes;
  }

  probe(): void {
    if (this.ping || !this.socket.ping) return;
    const bytesPerMs = this.sentWhenIdle === undefined ? CRAWLING_BYTES_PER_MS : SLOW_BYTES_PER_MS;
    this.ping = { sentBefore: this.sentBytes, bytesPerMs, waitedMs: 0 };
    this.sentWhenIdle = undefined;
    this.socket.ping();
  }

  /** Whether a ping's answer is overdue. `arrivedBytes` of all that was sent are taken to be out of its way. */
  tick(ms: number, arrivedBytes: number, roundTripMs: number): boolean {
    const { ping } = this;
    this.quietMs += ms;
    if (!ping) {
      if (this.quietMs >= LINK_MS.pingAfter + roundTripMs) this.probe();
      return false;
    }
    ping.waitedMs += ms;
    const queuedMs = Math.max(ping.sentBefore - arrivedBytes, 0) / ping.bytesPerMs;
    return ping.waitedMs >= this.pongTimeoutMs + roundTripMs + queuedMs;
  }
}
