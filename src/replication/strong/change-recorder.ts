import { RingletError } from "../../base/errors.js";
import { MAX_VALUE_BYTES } from "../../base/limits.js";
import { type ChangeType, NO_FLOOR, type PendingChange, type PendingChanges } from "../../model/changes.js";
import { type Content, NEVER } from "../../model/content.js";
import { isFinished, NO_WORK, type Work } from "../../model/work.js";

/** With this many changes in a record, or this many bytes of earlier values, writes are refused as `overloaded`. */
export const MAX_PENDING_CHANGES = 8192;
export const MAX_PENDING_BYTES = 4 * MAX_VALUE_BYTES;

const BACKLOGGED = new RingletError(
  "overloaded",
  'Too many changes of this item have yet to reach the log of its table: try again, or see "ringlet status"',
);

/** What an owner knows of an item's shard, before a round. */
export interface Logging {
  readonly log: number;
  /** An offset that the shard had reached lately, or `NO_FLOOR`. */
  readonly floor: number;
  /** An offset that the shard has been trimmed to. */
  readonly start: number;
  /** The item's changes up to this counter are in the shard. */
  readonly delivered: number;
}

/** The changes of one item during a round. */
export class ChangeRecorder {
  /** Whether a write would drop a change, or alter a floor. */
  isUntidy = false;
  hasRecorded = false;
  private readonly list: PendingChange[] = [];
  private bytes = 0;

  constructor(
    private readonly logging: Logging,
    held: PendingChanges | undefined,
  ) {
    const { log, floor: reached, start, delivered } = logging;
    for (const change of held?.list ?? []) {
      const isDone = held?.log !== log || change.counter <= delivered;
      // A shard is trimmed only past changes that have left their records. If this round commits, the change had not
      // left, so it is not in the trimmed part. A deposed owner's round fails, and it keeps the floor that is refused.
      const floor = change.floor === NO_FLOOR ? reached : Math.max(change.floor, start);
      this.isUntidy ||= isDone || floor !== change.floor;
      if (!isDone) this.add(floor === change.floor ? change : { ...change, floor });
    }
  }

  get isFull(): boolean {
    return this.list.length >= MAX_PENDING_CHANGES || this.bytes >= MAX_PENDING_BYTES;
  }

  get pending(): PendingChanges | undefined {
    return this.list.length > 0 ? { log: this.logging.log, list: this.list } : undefined;
  }

  checkRoom(): void {
    if (this.isFull) throw BACKLOGGED;
  }

  /** Never refuses, since a resolve or an expiry must not fail. */
  record(type: ChangeType, counter: number, now: number, version: number, previous: Content): void {
    if (type !== "put" && previous.kind === "tombstone") return;
    this.hasRecorded = true;
    this.add({ type, counter, floor: this.logging.floor, time: Math.max(0, Math.floor(now)), version, previous });
  }

  private add(change: PendingChange): void {
    this.list.push(change);
    this.bytes += change.previous.bytes.length;
  }
}

/**
 * The work that a record is written with. With a log, an expiry is work too, so that it is committed with no read.
 * Without one, the changes that an earlier log never got are dropped.
 */
export function workToStore(work: Work, recorder: ChangeRecorder | undefined, { expiresAt }: Content): Work {
  const stored = { dueAt: 0, intent: work.intent, decisions: work.decisions, changes: recorder?.pending };
  if (!isFinished(stored)) return stored;
  return recorder && expiresAt !== NEVER ? { ...NO_WORK, dueAt: expiresAt } : NO_WORK;
}
