// One fast clock must not hide an item: an update would then replace a value that it never saw, and a backup would miss it.
import type { RingletError } from "../base/errors.js";
import type { PeerId, Range } from "../ring/cluster-map.js";
import { type Call, nothing } from "../transport/call.js";
import { HedgedRound } from "./hedged-round.js";
import { REPLICA_SLOW_MS, REPLICA_TIMEOUT_MS } from "./replica-calls.js";
import type { RoundParts } from "./write-round.js";

const wallTimeCall: Call<void, number> = {
  code: 27,
  name: "wall-time",
  audience: "member",
  slowMs: REPLICA_SLOW_MS,
  timeoutMs: REPLICA_TIMEOUT_MS,
  request: nothing,
  reply: { write: (writer, now) => writer.f64(now), read: (reader) => reader.f64() },
};

export function serveWallTime({ handlers, clock }: RoundParts): void {
  handlers.on(wallTimeCall, (_, caller) => caller.reply(clock.now()));
}

/** A wall time that a read quorum has reached. It costs a round, so it is asked only about items that look expired. */
export function quorumTime(parts: RoundParts, range: Range, r: number | undefined): Promise<number> {
  return new Promise((resolve, reject) => new TimeRound(parts, range, r, resolve, reject).start());
}

class TimeRound extends HedgedRound<number> {
  private earliest: number;

  constructor(
    parts: RoundParts,
    range: Range,
    r: number | undefined,
    private readonly resolve: (now: number) => void,
    protected readonly onFailure: (error: RingletError) => void,
  ) {
    super(parts, range, r);
    this.earliest = parts.clock.now();
  }

  protected ask(peer: PeerId): void {
    this.parts.links.call(peer, wallTimeCall, undefined, this);
  }

  protected take(now: number): void {
    if (now < this.earliest) this.earliest = now;
  }

  protected onQuorum(): void {
    this.resolve(this.earliest);
  }
}
