import type { Clock } from "../../base/clock.js";
import { isTransient, RingletError } from "../../base/errors.js";
import type { Content } from "../../model/content.js";
import { encodeOverwrite, type RecordBytes } from "../../model/record.js";
import { laterStamp, type Stamp } from "../../model/stamp.js";
import {
  type DirectPut,
  type Exception,
  outcomesOf,
  type PutsRequest,
  putsCall,
} from "../../protocol/write-batches.js";
import type { ClusterMap, PeerId, Range } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import type { Link } from "../../transport/link.js";
import type { ReplicaChoice } from "./replica-choice.js";
import type { Batch, Wave, Waves } from "./waves.js";

/** Gets exactly one of `stored` and `notStored`, and before that perhaps `slow`. */
export interface DirectWriter {
  readonly position: Position;
  /** A write quorum has it on disk. `highest` is the highest stamp that any of them holds. */
  stored(stamp: Stamp, highest: Stamp): void;
  /** One replica failed or refused. With `inDoubt`, some may have it all the same. */
  notStored(error: RingletError, from: PeerId, inDoubt: boolean): void;
  slow(from: PeerId): void;
}

/**
 * An origin sends a plain write to a write quorum itself, which takes one round trip and not two. It is done only if all
 * of them store it. So hedging, stand-ins and the wording of errors stay in one place, the coordinator.
 */
export class DirectWrites {
  constructor(
    readonly clock: Clock,
    private readonly waves: Waves,
    readonly choice: ReplicaChoice,
  ) {}

  /** Whether it was sent. If not, it needs a coordinator. */
  write(
    map: ClusterMap,
    range: Range,
    w: number | undefined,
    stamp: Stamp,
    content: Content,
    writer: DirectWriter,
  ): boolean {
    const { replicas } = range;
    const wave = this.waves.open(map);
    const parcels = this.choice.choose(wave, map, range, w);
    if (!parcels) return false;
    const attempt = new Attempt(writer, writer.position, encodeOverwrite(stamp, content), stamp, parcels.length);
    for (const parcel of parcels) {
      attempt.asked |= 1 << replicas.indexOf(parcel.link.peer);
      parcel.writes ??= new WriteBatch(this, wave, parcel.link);
      (parcel.writes as WriteBatch).puts.push(attempt);
    }
    wave.reserve(parcels);
    return true;
  }
}

/** The writes that one replica gets in one call. */
class WriteBatch implements Batch, PutsRequest, Waiter<readonly Exception[]> {
  readonly puts: Attempt[] = [];
  readonly epoch: number;
  private sentAt = 0;

  constructor(
    private readonly writes: DirectWrites,
    private readonly wave: Wave,
    private readonly link: Link,
  ) {
    this.epoch = wave.epoch;
  }

  send(): void {
    this.sentAt = this.writes.clock.elapsed();
    this.link.sharedCalls += this.puts.length - 1;
    this.link.call(putsCall, this, this);
  }

  reply(exceptions: readonly Exception[], from: PeerId): void {
    const { puts, writes } = this;
    this.link.sharedCalls -= puts.length - 1;
    if (exceptions.some(({ outcome }) => showsTrouble(outcome))) writes.choice.avoid(from);
    else writes.choice.noteAnswer(this.wave, from, writes.clock.elapsed() - this.sentAt);
    const outcomes = outcomesOf(exceptions, puts.length);
    for (let at = 0; at < puts.length; at++) (puts[at] as Attempt).take(outcomes[at], from);
  }

  fail(error: RingletError, from: PeerId): void {
    this.link.sharedCalls -= this.puts.length - 1;
    if (showsTrouble(error)) this.writes.choice.avoid(from);
    for (const attempt of this.puts) attempt.take(error, from);
  }

  slow(from: PeerId): void {
    this.writes.choice.avoid(from);
    for (const attempt of this.puts) attempt.slow(from);
  }
}

/** Whether the fault is the replica's, and so likely to meet the next write too. */
export function showsTrouble(outcome: Exception["outcome"]): boolean {
  return outcome instanceof RingletError && isTransient(outcome) && outcome.code !== "stale-map";
}

/** One write's answers so far. It waits for all, since only then does it know whether any replica has the write. */
class Attempt implements DirectPut {
  asked = 0;
  private highest: Stamp;
  private failure: { readonly error: RingletError; readonly from: PeerId } | undefined;
  private mayBeStored = false;
  private wasSlow = false;

  constructor(
    private readonly writer: DirectWriter,
    readonly position: Position,
    readonly record: RecordBytes,
    private readonly stamp: Stamp,
    private awaited: number,
  ) {
    this.highest = stamp;
  }

  take(outcome: Exception["outcome"] | undefined, from: PeerId): void {
    if (outcome instanceof RingletError) {
      this.failure ??= { error: outcome, from };
      this.mayBeStored ||= outcome.code === "outcome-unknown";
    } else {
      this.mayBeStored = true;
      if (outcome) this.highest = laterStamp(this.highest, outcome.highest);
    }
    if (--this.awaited > 0) return;
    if (this.failure) this.writer.notStored(this.failure.error, this.failure.from, this.mayBeStored);
    else this.writer.stored(this.stamp, this.highest);
  }

  slow(from: PeerId): void {
    if (this.wasSlow) return;
    this.wasSlow = true;
    this.writer.slow(from);
  }
}
