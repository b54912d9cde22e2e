import { NO_BYTES } from "../../base/bytes.js";
import { sleep } from "../../base/clock.js";
import { messageOf } from "../../base/errors.js";
import { CHANGES_MS } from "../../base/timings.js";
import { NO_FLOOR, type PendingChange } from "../../model/changes.js";
import type { Content } from "../../model/content.js";
import { headPosition, type ShardName } from "../../model/shard.js";
import type { Logging } from "../../replication/strong/change-recorder.js";
import type { Position } from "../../ring/position.js";
import { APPEND_BYTES, Backlog } from "./backlog.js";
import type { Clearing } from "./clearing.js";
import { Delivered } from "./delivered.js";
import { lingerMs } from "./linger.js";
import { type LogParts, runHere, TIDY } from "./sends.js";

/** Past this many, an item whose changes need a new floor waits for a replica's reminder. */
const MAX_FLOORLESS = 50_000;

/**
 * Takes the changes of this peer's items to one shard, many to an append. All that it knows is also in the records or in
 * the shard, so it may forget any of it, and may go on after it is deposed.
 */
export class Courier {
  /** Changes that the shard has confirmed. */
  count = 0;
  private readonly head: Position;
  private readonly backlog = new Backlog();
  /** Items with a change that has no floor, or one that has been trimmed. */
  private readonly floorless = new Set<Position>();
  private readonly delivered: Delivered;
  private known = { start: 0, end: 0, at: Number.NEGATIVE_INFINITY };
  private isSending = false;
  private failingSince: number | undefined = undefined;
  private triedAt = 0;
  private onProgress: (() => void)[] = [];

  constructor(
    private readonly parts: LogParts,
    private readonly name: ShardName,
    clearing: Clearing,
  ) {
    this.head = headPosition(name);
    this.delivered = new Delivered(parts, clearing);
  }

  /** How long the oldest change here has waited. */
  get delayMs(): number {
    const since = Math.min(
      this.backlog.oldest?.since ?? Number.POSITIVE_INFINITY,
      this.failingSince ?? Number.POSITIVE_INFINITY,
    );
    const isStale = !this.isSending && this.parts.clock.elapsed() - this.triedAt > CHANGES_MS.forgetFailure;
    return isStale ? 0 : Math.max(0, this.parts.clock.elapsed() - since);
  }

  /** An old floor would be right too, but the shard would have to search all that came after it. */
  loggingOf(position: Position): Logging {
    const { start, end } = this.known;
    const delivered = this.delivered.through(position);
    return { log: this.name.log, floor: this.isFresh ? end : NO_FLOOR, start, delivered };
  }

  take(position: Position, list: readonly PendingChange[], content: Content): void {
    const { backlog, floorless, known } = this;
    const through = Math.max(backlog.through(position), this.delivered.through(position));
    if ((list.at(-1) as PendingChange).counter <= through) return;
    const now = this.parts.clock.elapsed();
    for (let at = 0; at < list.length; at++) {
      const change = list[at] as PendingChange;
      if (change.counter <= through) continue;
      if (change.floor < known.start) {
        if (floorless.size < MAX_FLOORLESS) floorless.add(position);
        break;
      }
      if (!backlog.add(position, change, list[at + 1]?.previous ?? content, now)) break;
    }
    if (this.isSending) return;
    this.isSending = true;
    // The rounds that one sync completes all end in this turn.
    this.parts.clock.soon(() => void this.sendAll());
  }

  /** Resolves after the next append, or at once if the shard is out of reach. */
  progress(): Promise<void> {
    if (!this.isSending || this.failingSince !== undefined) return Promise.resolve();
    return Promise.race([
      new Promise<void>((done) => this.onProgress.push(done)),
      sleep(this.parts.clock, CHANGES_MS.room),
    ]);
  }

  private get hasTime(): boolean {
    return this.onProgress.length === 0 && this.backlog.bytes < APPEND_BYTES;
  }

  private get isFresh(): boolean {
    return this.parts.clock.elapsed() - this.known.at < CHANGES_MS.keepFloor;
  }

  private async sendAll(): Promise<void> {
    const { clock, log } = this.parts;
    for (let waitMs = CHANGES_MS.firstRetry; this.backlog.oldest || this.floorless.size > 0; ) {
      const [began, count] = [clock.elapsed(), this.count];
      try {
        await this.sendSome();
        this.failingSince = undefined;
        waitMs = CHANGES_MS.firstRetry;
        const restMs = lingerMs(this.count - count, clock.elapsed() - began);
        if (restMs > 0 && this.hasTime) await sleep(clock, restMs);
      } catch (error) {
        log.debug({}, `Could not append changes yet: ${messageOf(error)}`);
        if (began - this.triedAt > CHANGES_MS.forgetFailure) this.failingSince = undefined;
        this.failingSince ??= began;
        // The replicas' reminders bring them back, to whoever owns the items by then.
        if (waitMs > CHANGES_MS.maxRetry) {
          this.backlog.dropAll();
          this.floorless.clear();
        } else await sleep(clock, waitMs);
        waitMs *= 2;
      }
      this.triedAt = clock.elapsed();
      for (const done of this.onProgress.splice(0)) done();
    }
    this.isSending = false;
  }

  private async sendSome(): Promise<void> {
    if (!this.isFresh) await this.append(0, NO_BYTES);
    // A floor counts only once it is committed. That round hands the changes over again.
    for (const position of this.floorless) runHere(this.parts.router, position, TIDY).catch(() => {});
    this.floorless.clear();
    const parcel = this.backlog.seal();
    if (!parcel) return;
    if (await this.append(parcel.floor, parcel.entries.finish())) {
      this.count += parcel.ids.length;
      this.delivered.note(parcel.ids, parcel.since);
      this.backlog.dropOldest();
    } else for (const position of this.backlog.dropAll()) this.floorless.add(position);
  }

  /** Gives whether the shard now has them all. */
  private async append(floor: number, entries: Buffer): Promise<boolean> {
    const { start, end, isRefused } = await this.parts.sends.append({ position: this.head, hops: 0, floor, entries });
    const { known } = this;
    this.known = { start: Math.max(start, known.start), end: Math.max(end, known.end), at: this.parts.clock.elapsed() };
    return !isRefused;
  }
}
