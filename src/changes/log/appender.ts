import { messageOf, RingletError, toRingletError } from "../../base/errors.js";
import { MAX_VALUE_BYTES } from "../../base/limits.js";
import { STALE_MAP } from "../../forwarding/generation.js";
import { placeEntry, type SentEntry } from "../../model/log-entry.js";
import { type Head, PAGE_BYTES, tailStart } from "../../model/shard.js";
import type { Appended } from "../../protocol/changes.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import { RecentIds } from "./recent-ids.js";
import type { LogParts } from "./sends.js";
import type { ShardStore } from "./shard-store.js";

/** With a tail this long, appends wait for its pages to be stored. A write also takes no more appends past this. */
const MAX_TAIL_BYTES = MAX_VALUE_BYTES / 2;
/** With this much of it, they wait for the pages that are on their way. */
const BUSY_TAIL_BYTES = 2 * PAGE_BYTES;
/** Each peer has one append under way. More are those that it has given up on. */
const MAX_WAITING_APPENDS = 1024;

export interface Append {
  readonly floor: number;
  readonly entries: readonly SentEntry[];
  readonly caller: Waiter<Appended, void>;
}

/** Adds changes to one shard, each once. What it keeps in memory is committed, and so stays true if it is deposed. */
export class Appender {
  private readonly queue: Append[] = [];
  private isRunning = false;
  /** As of this peer's latest append. Another may have appended since, so a write checks the end. */
  private head: Head | undefined = undefined;
  private recent = new RecentIds(0);
  /** The bytes below this offset are in pages. */
  private sealed = 0;
  private sealing: Promise<void> | undefined = undefined;

  constructor(
    private readonly parts: Pick<LogParts, "log">,
    readonly store: ShardStore,
  ) {}

  add(append: Append): void {
    if (this.queue.length >= MAX_WAITING_APPENDS) throw new RingletError("overloaded", "Too many appends wait here");
    this.queue.push(append);
    if (!this.isRunning) void this.drain();
  }

  /** Called now and then, so that a shard that has gone quiet holds no memory. */
  rest(): void {
    if (this.isRunning) return;
    this.recent.age();
    this.head = undefined;
  }

  private async drain(): Promise<void> {
    this.isRunning = true;
    while (this.queue.length > 0) {
      // A write of the head repeats all that is not in pages yet. Under heavy load that would be most of what it writes.
      if (this.head && this.unsealedBytes(this.head) >= BUSY_TAIL_BYTES) await this.sealing?.catch(() => {});
      const batch: Append[] = [];
      for (let bytes = 0; this.queue.length > 0 && bytes < MAX_TAIL_BYTES; ) {
        const append = this.queue.shift() as Append;
        for (const entry of append.entries) bytes += entry.bytes.length;
        batch.push(append);
      }
      try {
        const { start, end, taken } = await this.write(batch);
        for (const append of batch) append.caller.reply({ start, end, isRefused: !taken.includes(append) });
      } catch (error) {
        this.head = undefined;
        for (const { caller } of batch) caller.fail(toRingletError(error));
      }
    }
    this.isRunning = false;
  }

  private async write(batch: readonly Append[]): Promise<{ start: number; end: number; taken: Append[] }> {
    const seen = this.head ?? (await this.store.read());
    this.head = seen;
    if (this.recent.end !== seen.end) this.recent = new RecentIds(seen.end);
    // The ids before the start are gone, so nothing could show that such a change is not a repeat.
    const taken = batch.filter(({ floor, entries }) => floor >= seen.start || entries.length === 0);
    const fresh = await this.withoutRepeats(seen, taken);
    if (fresh.length === 0) return { start: seen.start, end: seen.end, taken };
    while (this.unsealedBytes(seen) >= MAX_TAIL_BYTES) await this.seal(seen);
    let isAppended = false;
    const head = await this.store.update((held, now) => {
      // What another owner has appended meanwhile was not searched for repeats.
      isAppended = held.end === seen.end;
      return isAppended ? this.extended(held, fresh, now) : held;
    });
    if (!isAppended) throw STALE_MAP;
    this.head = head;
    this.recent.add(fresh, head.end);
    if (this.unsealedBytes(head) >= PAGE_BYTES) {
      this.seal(head).catch((error) => this.parts.log.debug({}, `Could not store a page yet: ${messageOf(error)}`));
    }
    return { start: head.start, end: head.end, taken };
  }

  /** An item's changes are appended in order, so one is a repeat if its shard has that counter or a higher one. */
  private async withoutRepeats(head: Head, appends: readonly Append[]): Promise<SentEntry[]> {
    const { recent } = this;
    const entries = appends.flatMap((append) => append.entries);
    const highest = new Map<Position, number>();
    for (const { position } of entries) highest.set(position, recent.counterOf(position) ?? 0);
    const floor = Math.min(...appends.map((append) => (append.entries.length > 0 ? append.floor : recent.from)));
    if (floor < recent.from) {
      for await (const found of this.store.entries(head, floor, recent.from)) {
        for (const { position, counter } of found) {
          if (counter > (highest.get(position) ?? counter)) highest.set(position, counter);
        }
      }
    }
    return entries.filter(({ position, counter }) => {
      const isNew = counter > (highest.get(position) ?? 0);
      if (isNew) highest.set(position, counter);
      return isNew;
    });
  }

  private extended(head: Head, entries: readonly SentEntry[], now: number): Head {
    const kept = head.tail.subarray(Math.max(0, this.sealed - tailStart(head)));
    const tail = Buffer.concat([kept, ...entries.map(({ bytes }) => bytes)]);
    let { end } = head;
    for (const { bytes } of entries) {
      placeEntry(tail, kept.length + end - head.end, end, now);
      end += bytes.length;
    }
    return { start: head.start, end, freed: head.freed, tail };
  }

  private unsealedBytes(head: Head): number {
    return head.end - Math.max(this.sealed, tailStart(head));
  }

  private seal(head: Head): Promise<void> {
    this.sealing ??= this.store
      .seal(head, this.sealed)
      .then((offset) => {
        this.sealed = offset;
      })
      .finally(() => {
        this.sealing = undefined;
      });
    return this.sealing;
  }
}
