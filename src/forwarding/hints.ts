import { RingletError } from "../base/errors.js";
import type { Position, Span } from "../ring/position.js";
import type { Parts } from "./parts.js";
import { rangeOfGeneration } from "./replica.js";
import type { ReplicaWrite } from "./replica-calls.js";

/**
 * Hints are records like any other, kept above every table behind one of these prefixes, so they are journalled
 * and merged per key by the same code. `missed`: a replica did not take a write; anti-entropy would mend it too.
 * `standIn`: the copy counted towards `w`, so it is never dropped before it is delivered.
 */
export const HINT_PREFIXES = { missed: "\xff\x01", standIn: "\xff\x02" } as const;
export const HINT_SPAN: Span = { start: "\xff\x01", end: "\xff\x03" };

export const DEFAULT_HINT_LIMIT_BYTES = 256 * 1024 * 1024;
/** Past this, a peer stops standing in, and says so. */
const STAND_IN_LIMIT_BYTES = 4 * 1024 * 1024 * 1024;
const RECOUNT_MS = 1000;

/** Writes that this peer keeps for replicas that could not take them. */
export class Hints {
  /** Goes up with every hint dropped. Dots issued before then can no longer be vouched for from here. */
  drops = 0;
  private bytes = 0;
  private countedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly parts: Parts,
    private readonly limitBytes: number,
  ) {}

  /** Best effort: past the limit or on a failing disk, the write is left to anti-entropy. */
  keepMissed(write: ReplicaWrite): void {
    // Under a later generation the key's tombstone may be purged already, and this hint would revive the key.
    if (!rangeOfGeneration(this.parts, write) || !this.reserve(write, this.limitBytes)) return;
    try {
      this.parts.store.apply(HINT_PREFIXES.missed + write.position, write.record);
    } catch (error) {
      if (!(error instanceof RingletError)) throw error;
    }
  }

  /** Where to keep a stand-in's copy. Throws when there is no room for it. */
  standInPlace(write: ReplicaWrite): Position {
    if (this.reserve(write, STAND_IN_LIMIT_BYTES)) return HINT_PREFIXES.standIn + write.position;
    throw new RingletError("overloaded", "This peer holds 4 GiB of writes for unreachable replicas: bring them back");
  }

  drop(place: Position): void {
    this.drops++;
    this.parts.store.drop(place);
  }

  private reserve({ position, record }: ReplicaWrite, limitBytes: number): boolean {
    const now = this.parts.clock.elapsed();
    if (now - this.countedAt >= RECOUNT_MS) {
      this.countedAt = now;
      this.bytes = this.parts.store.summarize(HINT_SPAN).bytes;
    }
    const bytes = this.bytes + position.length + record.length;
    if (bytes <= limitBytes) this.bytes = bytes;
    return bytes <= limitBytes;
  }
}
