import type { Clock } from "../base/clock.js";
import type { File } from "./files.js";

/** A read from the page cache takes a few microseconds, and a little more for each byte. */
const SLOW_MS = 0.05;
const SLOW_MS_PER_BYTE = 1e-6;
/** A slow read counts as this many fast ones. Three in a row make the disk slow: one alone may be the scheduler's doing. */
const SLOW_SCORE = 8;
const MAX_SCORE = 4 * SLOW_SCORE;
/** Slow reads may hold the thread for this long in one turn of the event loop. */
const TURN_MS = 8;
/** While the disk is slow, the reads that ask whether it still is hold the thread for one part in this many. */
const PROBE_RATIO = 20;

/**
 * Decides whether reads may hold the thread. One from the page cache costs a fraction of a trip to the thread pool, but
 * Node cannot ask whether a block is cached. So this goes by how long the latest reads took.
 */
export class ReadTimer {
  private score = 0;
  private heldMs = 0;
  private probeAt = 0;

  constructor(private readonly clock: Clock) {}

  get isSlow(): boolean {
    return this.score >= 3 * SLOW_SCORE || this.isTurnSpent;
  }

  get isTurnSpent(): boolean {
    return this.heldMs >= TURN_MS;
  }

  /** Whether one read should hold the thread although the disk is slow, to time it again. */
  get isProbeDue(): boolean {
    return !this.isTurnSpent && this.clock.elapsed() >= this.probeAt;
  }

  read(file: File, into: Buffer, length: number, offset: number): number {
    const began = this.clock.elapsed();
    const got = file.readSync(into, length, offset);
    const tookMs = this.clock.elapsed() - began;
    if (tookMs > SLOW_MS + length * SLOW_MS_PER_BYTE) this.noteSlow(began, tookMs);
    else if (this.score > 0) this.score--;
    return got;
  }

  private noteSlow(began: number, tookMs: number): void {
    this.score = Math.min(this.score + SLOW_SCORE, MAX_SCORE);
    this.probeAt = began + Math.min(tookMs * PROBE_RATIO, 1000);
    if (this.heldMs === 0) this.clock.soon(this.endTurn);
    this.heldMs += tookMs;
  }

  private readonly endTurn = (): void => {
    this.heldMs = 0;
  };
}
