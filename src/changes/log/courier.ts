import { NO_BYTES, Writer } from "../../base/bytes.js";
import { sleep } from "../../base/clock.js";
import { messageOf } from "../../base/errors.js";
import { CHANGES_MS } from "../../base/timings.js";
import { NO_FLOOR, type PendingChange } from "../../model/changes.js";
import type { Content } from "../../model/content.js";
import { writeEntry } from "../../model/log-entry.js";
import { headPosition, type ShardName } from "../../model/shard.js";
import type { Logging } from "../../replication/strong/change-recorder.js";
import type { Position } from "../../ring/position.js";
import type { Clearing } from "./clearing.js";
import { Delivered } from "./delivered.js";
import { lingerMs } from "./linger.js";
import { type LogParts, runHere, TIDY } from "./sends.js";

/** An append takes changes until it has this many bytes. */
const APPEND_BYTES = 256 * 1024;
/** Past this many items, or bytes of their values, more wait only in their records, for a replica's reminder. */
const MAX_WAITING = { items: 50_000, bytes: 32 * 1024 * 1024 };

/** An item's committed changes, as its latest round here left them. */
interface Parcel {
  readonly list: readonly PendingChange[];
  readonly content: Content;
  readonly bytes: number;
  /** When the oldest of them was handed over, in elapsed time. */
  readonly since: number;
}

/**
 * Takes the changes of this peer's items to one shard, many to an append. All that it knows is also in the records or in
 * the shard, so it may forget any of it, and may go on after it is deposed.
 */
export class Courier {
  /** Changes that the shard has confirmed. */
  count = 0;
  private readonly head: Position;
  private readonly waiting = new Map<Position, Parcel>();
  private waitingBytes = 0;
  private readonly delivered: Delivered;
  private known = { start: 0, end: 0, at: Number.NEGATIVE_INFINITY };
  private isSending = false;
  private failingSince: number | undefined;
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
    const [oldest] = this.waiting.values();
    const since = Math.min(oldest?.since ?? Number.POSITIVE_INFINITY, this.failingSince ?? Number.POSITIVE_INFINITY);
    const isStale = this.waiting.size === 0 && this.parts.clock.elapsed() - this.triedAt > CHANGES_MS.forgetFailure;
    return isStale ? 0 : Math.max(0, this.parts.clock.elapsed() - since);
  }

  /** An old floor would be right too, but the shard would have to search all that came after it. */
  loggingOf(position: Position): Logging {
    const { start, end } = this.known;
    const delivered = this.delivered.through(position);
    return { log: this.name.log, floor: this.isFresh ? end : NO_FLOOR, start, delivered };
  }

  take(position: Position, list: readonly PendingChange[], content: Content): void {
    const old = this.waiting.get(position);
    if (!old && (this.waiting.size >= MAX_WAITING.items || this.waitingBytes >= MAX_WAITING.bytes)) return;
    let bytes = content.bytes.length;
    for (const { previous } of list) bytes += previous.bytes.length;
    this.waitingBytes += bytes - (old?.bytes ?? 0);
    this.waiting.set(position, { list, content, bytes, since: old?.since ?? this.parts.clock.elapsed() });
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
    return this.onProgress.length === 0 && this.waitingBytes < APPEND_BYTES;
  }

  private get isFresh(): boolean {
    return this.parts.clock.elapsed() - this.known.at < CHANGES_MS.keepFloor;
  }

  private async sendAll(): Promise<void> {
    const { clock, log } = this.parts;
    for (let waitMs = CHANGES_MS.firstRetry; this.waiting.size > 0; ) {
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
        if (waitMs > CHANGES_MS.maxRetry) for (const position of this.waiting.keys()) this.remove(position);
        else await sleep(clock, waitMs);
        waitMs *= 2;
      }
      this.triedAt = clock.elapsed();
      for (const done of this.onProgress.splice(0)) done();
    }
    this.isSending = false;
  }

  private async sendSome(): Promise<void> {
    if (!this.isFresh) await this.append(0, NO_BYTES);
    const writer = new Writer(4096);
    const sent: [Position, Parcel, number][] = [];
    let [floor, count] = [Number.MAX_SAFE_INTEGER, 0];
    for (const [position, parcel] of this.waiting) {
      if (writer.length >= APPEND_BYTES) break;
      const { list, content } = parcel;
      // Each append has all of an item's undelivered changes up to some one, so none can overtake an earlier one.
      let through = this.delivered.through(position);
      if (list.some((change) => change.counter > through && change.floor < this.known.start)) {
        // A floor counts only once it is committed. That round hands the changes over again.
        this.remove(position);
        runHere(this.parts.router, position, TIDY).catch(() => {});
        continue;
      }
      for (const [at, change] of list.entries()) {
        if (change.counter <= through || writer.length >= APPEND_BYTES) continue;
        writeEntry(writer, position, change, list[at + 1]?.previous ?? content);
        floor = Math.min(floor, change.floor);
        through = change.counter;
        count++;
      }
      sent.push([position, parcel, through]);
    }
    if (count > 0 && !(await this.append(floor, writer.finish()))) return;
    this.count += count;
    for (const [position, parcel, through] of sent) {
      const latest = this.waiting.get(position) ?? parcel;
      this.remove(position);
      this.delivered.note(position, through, parcel.since);
      if ((latest.list.at(-1)?.counter ?? 0) > through) this.take(position, latest.list, latest.content);
    }
  }

  /** Gives whether the shard now has them all. */
  private async append(floor: number, entries: Buffer): Promise<boolean> {
    const { start, end, isRefused } = await this.parts.sends.append({ position: this.head, hops: 0, floor, entries });
    const { known } = this;
    this.known = { start: Math.max(start, known.start), end: Math.max(end, known.end), at: this.parts.clock.elapsed() };
    return !isRefused;
  }

  private remove(position: Position): void {
    this.waitingBytes -= this.waiting.get(position)?.bytes ?? 0;
    this.waiting.delete(position);
  }
}
