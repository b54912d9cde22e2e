import { Reader } from "../base/bytes.js";
import type { Clock, Timer } from "../base/clock.js";
import { invariant, messageOf, RingletError } from "../base/errors.js";
import { LINK_MS, TIMEOUT_MS } from "../base/timings.js";
import type { PeerId } from "../ring/cluster-map.js";
import { BUSY, BUSY_BYTES } from "./answering.js";
import type { Call, Waiter } from "./call.js";
import { failureCodec, REPLY } from "./frames.js";
import type { Heartbeat } from "./heartbeat.js";
import { PendingCalls } from "./pending-calls.js";
import { RoundTrip } from "./round-trip.js";

interface Pending {
  readonly id: number;
  readonly call: Call<unknown, unknown>;
  readonly waiter: Waiter<unknown>;
  /** How much the link had sent before it. */
  readonly sentBefore: number;
  ageMs: number;
  wasSlow: boolean;
}

interface CallingLink {
  readonly peer: PeerId;
  readonly open: boolean;
  readonly heartbeat: Heartbeat;
  readonly isPaused: boolean;
  stalled: boolean;
  describe(): string;
  /** Whether a large value has been arriving since this was last asked. */
  wasCarrying(): boolean;
  close(reason: string): void;
}

/** Past this many calls at a member that still answers, load is the cause, and hedges would add to it. So they wait. */
const CROWDED_CALLS = 128;
const CROWDED_SLOW_FACTOR = 4;

/** The half of a link that waits for answers to this side's calls, and judges them slow or timed out. */
export class Calling {
  readonly pending = new PendingCalls<Pending>();
  readonly roundTrip: RoundTrip;
  latestAnswered = 0;
  /** How long calls have waited with nothing heard. */
  silentMs = 0;
  /** When a call last waited long enough to see a tick. */
  tickedAt: number;
  /** Called at each tick while a ping's answer is overdue. */
  onSilence: (() => void) | undefined = undefined;
  /** What to allow for each round trip that the other side makes to a third. */
  onwardMs = (): number => this.roundTrip.ms;
  private ticker: Timer | undefined = undefined;

  constructor(
    private readonly clock: Clock,
    private readonly link: CallingLink,
    private readonly toMember: boolean,
    handshakeMs: number,
  ) {
    this.roundTrip = new RoundTrip(handshakeMs - (handshakeMs % LINK_MS.tick));
    this.tickedAt = clock.elapsed();
  }

  add<Request, Reply>(id: number, call: Call<Request, Reply>, waiter: Waiter<Reply>, sentBefore: number): void {
    this.pending.add({ id, call, waiter, sentBefore, ageMs: 0, wasSlow: false } as Pending);
    this.ticker ??= this.clock.after(LINK_MS.tick, () => this.tick());
  }

  settle(id: number, code: number, body: Reader): void {
    const { link } = this;
    const pending = this.pending.take(id);
    if (!pending) return;
    this.latestAnswered = id;
    this.roundTrip.sample(pending.ageMs);
    let reply: unknown;
    let failure: RingletError | undefined;
    try {
      if (code === REPLY) reply = pending.call.reply.read(body);
      else failure = readFailure(body);
    } catch (error) {
      // The call may have taken effect, so the reader's `invalid` would be a false promise.
      failure = new RingletError("outcome-unknown", `Unreadable reply from ${link.describe()}: ${messageOf(error)}`);
    }
    if (failure) pending.waiter.fail(failure, link.peer);
    else pending.waiter.reply(reply, link.peer);
  }

  close(reason: string): void {
    this.ticker?.cancel();
    const lost = new RingletError("outcome-unknown", `Lost the connection to ${this.link.describe()}: ${reason}`);
    for (const { id } of this.pending.list()) this.pending.take(id)?.waiter.fail(lost, this.link.peer);
    invariant(this.pending.size === 0, "a closed link to leave no call waiting");
  }

  /** Ages calls by ticks and not by the clock, so that a pause of this process is not blamed on the other side. */
  private tick(): void {
    const { link, roundTrip } = this;
    const isCarrying = link.wasCarrying();
    const isCrowded = this.pending.size > CROWDED_CALLS;
    this.tickedAt = this.clock.elapsed();
    this.silentMs = isCarrying ? 0 : this.silentMs + LINK_MS.tick;
    // In a standing queue even the quickest answer has waited, so the estimate may fall but not rise.
    if (!isCrowded && !isCarrying) roundTrip.tick(LINK_MS.tick);
    const slowFactor = this.toMember && isCrowded ? CROWDED_SLOW_FACTOR : 1;
    const onwardMs = this.onwardMs();
    const waiting = this.pending.list();
    // While this side has stopped reading, it could not hear an answer.
    if (isCarrying || link.isPaused) link.heartbeat.heard();
    else if (waiting[0] && link.heartbeat.tick(LINK_MS.tick, waiting[0].sentBefore, roundTrip.ms)) this.onSilence?.();
    for (const pending of waiting) {
      const { id, call, waiter } = pending;
      if (!link.open) break;
      // Waiting in line behind large values is not slowness. Asking elsewhere would only fetch them twice.
      if (isCarrying && id > this.latestAnswered) break;
      const timeoutMs = call.timeoutMs ?? TIMEOUT_MS.call;
      // A call may be made just before a tick, so its first does not count.
      const waitedMs = pending.ageMs;
      pending.ageMs += LINK_MS.tick;
      if (waitedMs >= timeoutMs) {
        if (this.silentMs >= Math.max(timeoutMs, TIMEOUT_MS.call)) link.close(`silent for ${timeoutMs} ms`);
        else this.giveUp(id, `No reply from ${link.describe()} to ${call.name} in ${timeoutMs} ms`);
      } else if (call.slowMs !== undefined && !pending.wasSlow) {
        const travelMs = roundTrip.ms + (call.onwardTrips ?? 0) * onwardMs;
        if (waitedMs < call.slowMs + travelMs) continue;
        if (this.silentMs >= call.slowMs + travelMs) link.stalled = true;
        else if (waitedMs < call.slowMs * slowFactor + travelMs) continue;
        pending.wasSlow = true;
        waiter.slow?.(link.peer);
      }
    }
    const busy = link.open && this.pending.size > 0;
    this.ticker = busy ? this.clock.after(LINK_MS.tick, () => this.tick()) : undefined;
    if (!busy) this.silentMs = 0;
  }

  private giveUp(id: number, message: string): void {
    this.pending.take(id)?.waiter.fail(new RingletError("outcome-unknown", message), this.link.peer);
  }
}

function readFailure(body: Reader): RingletError {
  const bytes = body.rest();
  if (bytes.equals(BUSY_BYTES)) return BUSY;
  const { code, message } = failureCodec.read(new Reader(bytes));
  return new RingletError(code, message);
}
