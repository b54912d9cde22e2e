import { RingletError } from "../base/errors.js";
import { REPLICATION_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { TOMBSTONE } from "../model/content.js";
import { HINT_PREFIXES, HINT_SPAN } from "../model/key-space.js";
import { encodeOverwrite, highestTimeOf, type RecordBytes } from "../model/record.js";
import type { ReplicaWrite } from "../protocol/replicas.js";
import { memberById } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";

export const DEFAULT_HINT_LIMIT_BYTES = 256 * 1024 * 1024;
/** Past this, a peer stops standing in, and says so. */
const STAND_IN_LIMIT_BYTES = 4 * 1024 * 1024 * 1024;

/** Writes that this peer keeps for replicas that could not take them. */
export class Hints {
  /** Goes up with every stand-in's copy dropped. The copy's dots are forgotten with it, so their actor must change. */
  drops = 0;
  /** Goes up with every write that some replica may lack, whether or not a hint was kept. */
  misses = 0;
  private bytes = 0;
  private countedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly parts: Pick<Parts, "self" | "clock" | "maps" | "store">,
    private readonly limitBytes: number,
  ) {}

  /** Best effort: past the limit or on a failing disk, the write is left to anti-entropy. */
  keepMissed({ position, record }: Pick<ReplicaWrite, "position" | "record">): void {
    this.misses++;
    const place = HINT_PREFIXES.missed + position;
    // A later miss changes the hint, so the delivery of an earlier one does not drop it.
    const hint = encodeOverwrite({ time: highestTimeOf(record), origin: 0 }, TOMBSTONE);
    this.keep(place, hint, false);
  }

  private keep(place: Position, hint: RecordBytes, isFetched: boolean): void {
    const { store } = this.parts;
    try {
      const fetching = isFetched ? undefined : store.fetch(place);
      if (fetching) void fetching.then(() => this.keep(place, hint, true));
      else if (this.reserve(place.length + hint.length, this.limitBytes)) store.apply(place, hint);
    } catch (error) {
      if (!(error instanceof RingletError)) throw error;
    }
  }

  /**
   * A leaving peer delivers its stand-in copies before it gives up its last range, and then it is gone. So a copy
   * taken by a peer that is leaving, or has no range, might never be delivered.
   */
  get mayStandIn(): boolean {
    const { self, maps } = this.parts;
    return (
      memberById(maps.current, self)?.state === "active" &&
      maps.current.tables.some(({ ring }) => ring.some(({ replicas }) => replicas.includes(self)))
    );
  }

  /** Where to keep a stand-in's copy. Throws when this peer cannot keep it. */
  standInPlace({ position, record }: ReplicaWrite): Position {
    if (!this.mayStandIn) throw new RingletError("unavailable", "A peer that is joining or leaving does not stand in");
    const place = HINT_PREFIXES.standIn + position;
    if (this.reserve(place.length + record.length, STAND_IN_LIMIT_BYTES)) return place;
    throw new RingletError("overloaded", "This peer holds 4 GiB of writes for unreachable replicas: bring them back");
  }

  drop(place: Position): void {
    if (place.startsWith(HINT_PREFIXES.standIn)) this.drops++;
    this.parts.store.drop(place);
  }

  private reserve(wanted: number, limitBytes: number): boolean {
    const now = this.parts.clock.elapsed();
    if (now - this.countedAt >= REPLICATION_MS.recountHints) {
      this.countedAt = now;
      this.bytes = this.parts.store.totals(HINT_SPAN).bytes;
    }
    const fits = this.bytes + wanted <= limitBytes;
    if (fits) this.bytes += wanted;
    return fits;
  }
}
