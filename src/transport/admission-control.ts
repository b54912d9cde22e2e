// Which of its callers' requests a process works on now, which wait, and which are refused.

import { Reader } from "../base/bytes.js";
import type { Clock, Timer } from "../base/clock.js";
import { invariant } from "../base/errors.js";
import { Holdings } from "../base/holdings.js";
import { Queue } from "../base/queue.js";
import { LINK_MS } from "../base/timings.js";

const MIB = 1024 * 1024;
/** For all clients together, and for one link. Past these, a request waits: more at once would only slow each of them. */
const MAX_RUNNING = { calls: 2048, bytes: 64 * MIB };
const MAX_RUNNING_ON_LINK = { calls: 512, bytes: 8 * MIB };
/** Past these, it is refused. */
const MAX_WAITING = { calls: 16_384, bytes: 64 * MIB };
const MAX_WAITING_ON_LINK = { calls: 2048, bytes: 16 * MIB };
/** Any link may have this much waiting, so that a flood on others cannot shut it out. */
const ALWAYS_WAITING = { calls: 16, bytes: 16 * 1024 };
/** Past this much of its replies unread, a link's requests wait for its reader. */
export const MAX_UNREAD_ON_LINK_BYTES = 8 * MIB;
/** Past this, for all clients together, the one that has gone longest without reading is disconnected. */
const MAX_UNREAD_BYTES = 256 * MIB;
/** After this much work, gossip and other links get their turn. */
const TURN = { calls: 1024, ms: 10 };
/** How many of a link's waiting requests start before the next link's, with large ones counted as many. */
const CALLS_PER_VISIT = 16;
/** A request counts as one more for each so many bytes. */
export const BYTES_PER_CALL = 8 * 1024;
const CALLS_BETWEEN_CLOCK_READS = 8;

export interface SourceLink {
  /** Bytes that have arrived and are not yet looked at. */
  readonly unparsedBytes: number;
  readOn(): void;
  close(reason: string): void;
}

/** The answering half of a link, as admission control sees it. */
export interface Source {
  /** What a member forwards was admitted there. It skips the total, or two full peers would wait on each other. */
  readonly isMember: boolean;
  /** Bytes that wait for the other side to read. */
  readonly unreadBytes: number;
  readonly link: SourceLink;
  start(code: number, id: number, body: Reader): void;
  shed(id: number): void;
}

interface Waiting {
  readonly code: number;
  readonly id: number;
  readonly body: Reader;
  readonly since: number;
}

class Load {
  calls = 0;
  bytes = 0;

  add(calls: number, bytes: number): void {
    this.calls += calls;
    this.bytes += bytes;
    invariant(this.calls >= 0, "no more requests to end than began");
  }

  isBelow(limit: { calls: number; bytes: number }): boolean {
    return this.calls < limit.calls && this.bytes < limit.bytes;
  }
}

/** One link's share of admission control. */
export class Lane {
  readonly running = new Load();
  readonly waiting = new Load();
  readonly queue = new Queue<Waiting>();
  /** When it last waited for its own reader or its own large values, which is no sign of overload. */
  heldBackAt = 0;

  constructor(readonly source: Source) {}

  get isHeldBack(): boolean {
    return this.running.bytes >= MAX_RUNNING_ON_LINK.bytes || this.source.unreadBytes >= MAX_UNREAD_ON_LINK_BYTES;
  }
}

/** Links take turns, so each gets an equal share of a process that is short of time. */
export class AdmissionControl {
  private readonly running = new Load();
  private readonly waiting = new Load();
  /** The lanes with requests waiting, the next to be served first. */
  private readonly roundRobin = new Set<Lane>();
  private readonly slowReaders = new Set<Lane>();
  private readonly unread = new Holdings<Lane>(MAX_UNREAD_BYTES, ({ source }) =>
    source.link.close("it does not read its replies"),
  );
  /** With large ones counted as many. */
  private turnCalls = 0;
  /** What `turnCalls` was when the clock was last read in this turn. */
  private callsAtClockRead = 0;
  private turnBeganAt = 0;
  private serveDue = false;
  private poller: Timer | undefined = undefined;

  constructor(private readonly clock: Clock) {}

  /** Whether a request that has just arrived may start at once. If not, `defer` it. */
  admits(lane: Lane): boolean {
    // A place that has just come free belongs to those that have waited for it.
    return lane.queue.length === 0 && !this.serveDue && this.hasRoom(lane) && this.spendTurn();
  }

  defer(lane: Lane, code: number, id: number, { buffer: frame, offset, end }: Reader): void {
    const isOwed = lane.waiting.isBelow(ALWAYS_WAITING) && frame.length < ALWAYS_WAITING.bytes;
    if (!isOwed && !(lane.waiting.isBelow(MAX_WAITING_ON_LINK) && this.waiting.isBelow(MAX_WAITING))) {
      lane.source.shed(id);
      return;
    }
    // A few bytes keep their whole frame alive, so it is frames that are counted.
    const { last } = lane.queue;
    const sibling = last?.body.buffer === frame ? last : undefined;
    lane.queue.push({ code, id, body: new Reader(frame, offset, end), since: sibling?.since ?? this.clock.elapsed() });
    const bytes = sibling ? 0 : frame.length;
    lane.waiting.add(1, bytes);
    this.waiting.add(1, bytes);
    this.roundRobin.add(lane);
    this.serveSoon();
  }

  /** Counts requests and their bytes as they start, and with negative numbers as they end. */
  count(lane: Lane, calls: number, bytes: number): void {
    lane.running.add(calls, bytes);
    if (!lane.source.isMember) this.running.add(calls, bytes);
    // Some work goes on after its handler has returned, where the turn's clock does not see it.
    if (bytes > 0) this.turnCalls += Math.floor(bytes / BYTES_PER_CALL);
    if (calls < 0 && this.roundRobin.size > 0) this.serveSoon();
  }

  /** Keeps an eye on a client's link until it has read what it was sent. */
  watch(lane: Lane): void {
    this.slowReaders.add(lane);
    this.pollSoon();
  }

  forget(lane: Lane): void {
    while (lane.queue.length > 0) this.takeFrom(lane);
    this.roundRobin.delete(lane);
    this.slowReaders.delete(lane);
    this.unread.release(lane);
  }

  /** The event loop has come round. */
  endTurn(): void {
    this.turnCalls = 0;
    this.callsAtClockRead = 0;
  }

  private hasRoom(lane: Lane): boolean {
    if (lane.running.calls >= MAX_RUNNING_ON_LINK.calls || lane.isHeldBack) return false;
    if (lane.source.isMember || this.running.isBelow(MAX_RUNNING)) return true;
    // Requests that are stuck on an absent replica must not keep a new client from the map, or an operator from status.
    return lane.running.calls === 0 && this.running.bytes < MAX_RUNNING.bytes;
  }

  private spendTurn(): boolean {
    if (this.turnCalls >= TURN.calls) return false;
    if (++this.turnCalls - this.callsAtClockRead < CALLS_BETWEEN_CLOCK_READS) return true;
    const now = this.clock.elapsed();
    if (this.callsAtClockRead === 0) this.turnBeganAt = now;
    else if (now - this.turnBeganAt >= TURN.ms) this.turnCalls = TURN.calls;
    this.callsAtClockRead = this.turnCalls;
    return true;
  }

  private serveSoon(): void {
    if (this.serveDue) return;
    this.serveDue = true;
    this.clock.soon(() => {
      this.serveDue = false;
      this.endTurn();
      this.serve();
    });
  }

  private serve(): void {
    const now = this.clock.elapsed();
    // A lane that is served goes to the back, where this loop meets it again.
    for (const lane of this.roundRobin) {
      if (lane.isHeldBack) lane.heldBackAt = now;
      while (now - Math.max(lane.queue.first?.since ?? now, lane.heldBackAt) > LINK_MS.maxQueued) {
        lane.source.shed(this.takeFrom(lane).id);
      }
      const spent = this.turnCalls;
      while (
        this.turnCalls < spent + CALLS_PER_VISIT &&
        lane.queue.length > 0 &&
        this.hasRoom(lane) &&
        this.spendTurn()
      ) {
        const { code, id, body } = this.takeFrom(lane);
        lane.source.start(code, id, body);
      }
      if (this.turnCalls > spent || lane.queue.length === 0) this.roundRobin.delete(lane);
      if (lane.queue.length > 0) this.roundRobin.add(lane);
      if (this.turnCalls >= TURN.calls) {
        this.serveSoon();
        return;
      }
    }
    if (this.roundRobin.size > 0) this.pollSoon();
  }

  private takeFrom(lane: Lane): Waiting {
    const waiting = lane.queue.shift() as Waiting;
    const frame = waiting.body.buffer;
    const bytes = lane.queue.first?.body.buffer === frame ? 0 : frame.length;
    lane.waiting.add(-1, -bytes);
    this.waiting.add(-1, -bytes);
    return waiting;
  }

  private pollSoon(): void {
    this.poller ??= this.clock.after(LINK_MS.readerPoll, () => {
      this.poller = undefined;
      for (const lane of this.slowReaders) {
        const { source } = lane;
        source.link.readOn();
        const bytes = source.unreadBytes + source.link.unparsedBytes;
        if (bytes > 0 && this.slowReaders.has(lane)) this.unread.set(lane, bytes);
        else {
          this.slowReaders.delete(lane);
          this.unread.release(lane);
        }
      }
      if (this.slowReaders.size > 0) this.pollSoon();
      if (this.roundRobin.size > 0) this.serveSoon();
    });
  }
}
