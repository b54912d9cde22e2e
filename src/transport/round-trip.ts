import { LINK_MS } from "../base/timings.js";

/** A few calls may all be long polls, which say nothing of the path. */
const MIN_SAMPLES = 8;

/**
 * A link's round trip: the quickest answer of this window and the last. Queueing and pauses only ever add to an answer's
 * time, so the minimum leaves them out. Time is counted in whole timeout ticks, which makes it 0 on a LAN.
 */
export class RoundTrip {
  ms: number;
  private windowMinMs = Number.POSITIVE_INFINITY;
  private windowAgeMs = 0;
  private samples = 0;

  constructor(handshakeMs: number) {
    this.ms = Math.min(handshakeMs, LINK_MS.maxRoundTrip);
  }

  sample(ms: number): void {
    this.samples++;
    if (ms >= this.windowMinMs) return;
    this.windowMinMs = ms;
    this.ms = Math.min(this.ms, ms);
  }

  /** A window begins at its first answer, so the late answers of a peer that thaws share it with prompt ones. */
  tick(ms: number): void {
    if (this.samples === 0) return;
    this.windowAgeMs += ms;
    if (this.windowAgeMs < LINK_MS.roundTripWindow || this.samples < MIN_SAMPLES) return;
    this.ms = Math.min(this.windowMinMs, LINK_MS.maxRoundTrip);
    this.windowMinMs = Number.POSITIVE_INFINITY;
    this.windowAgeMs = 0;
    this.samples = 0;
  }
}
