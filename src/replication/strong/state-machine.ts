import { invalid, RingletError } from "../../base/errors.js";
import { REPLICATION_MS } from "../../base/timings.js";
import type { ChangeType } from "../../model/changes.js";
import { type Content, contentLiveUntil, expiresBy, NEVER } from "../../model/content.js";
import { applyDeltas } from "../../model/delta.js";
import { ABSENT, evaluate, returnedBy, Value } from "../../model/evaluate.js";
import type { Stamp } from "../../model/stamp.js";
import { INVOCATION, type KeyState, type Outcome, type Receipt } from "../../model/strong-record.js";
import { NO_WORK, type Work } from "../../model/work.js";
import {
  type Answer,
  type CommandReply,
  type CommandRequest,
  EVERY_STAMP,
  type Forgotten,
  type StrongReading,
} from "../../protocol/strong-items.js";
import type { AgreedTime } from "../replica-clocks.js";
import { ChangeRecorder, type Logging, workToStore } from "./change-recorder.js";
import { fingerprint, GAP, hasKey, prune, RETRY } from "./receipts.js";
import { BYTES_PER_LINK, chainTo, MAX_RETURNED_BYTES, withValues } from "./returned-values.js";

/** Past this, a new idempotency key is refused as `overloaded`: forgetting one early would break its promise. */
const MAX_IDEMPOTENCY_KEYS = 10_000;
/** Stamps, lifetimes and versions stay far enough below 2^53 to be added to. */
const MAX_TIME = 2 ** 52.9;

/** An item as its record has it. With an intent, that may not be the item's value. */
export interface Sighting extends StrongReading {
  readonly intent: Work["intent"];
  /** Rises with every change of the key, even across a purge. */
  readonly counter: number;
  /** The time by which expiry is judged. */
  readonly reached: number;
}

/** Applies a batch of commands to one key, in order. Nothing that it answers is true until `finish()` is committed. */
export class KeyStateMachine {
  /** Whether the state differs from the one that it began with. */
  changed = false;
  /** Change it with `setWork`, and the item with `install`. */
  work: Work;
  item: { readonly version: number; readonly value: Value };
  private time: number;
  private readonly receipts: Receipt[];
  /** What this batch's commands returned. */
  private returned: Map<Receipt, Buffer> | undefined = undefined;
  private documentBytes = 0;
  /** Present if the table has a log. */
  private readonly recorder: ChangeRecorder | undefined;

  constructor(
    private readonly before: KeyState,
    mark: number,
    readonly agreed: AgreedTime,
    logging?: Logging,
  ) {
    this.time = Math.max(before.time, mark);
    this.item = { version: before.version, value: new Value(before.content) };
    this.receipts = [...before.receipts];
    this.work = before.work ?? NO_WORK;
    this.recorder = logging && new ChangeRecorder(logging, this.work.changes);
    this.expireIfDue();
  }

  /**
   * Whether further commands must wait for the next round. The values that this batch and the one before it returned
   * must both fit in the record. And a thousand patches of a large document would hold the thread for seconds.
   */
  get isFull(): boolean {
    return this.documentBytes >= MAX_RETURNED_BYTES / 2 || this.isBacklogged;
  }

  /** Whether this round has filled the record with changes. There is room again once they are delivered. */
  get isBacklogged(): boolean {
    return this.recorder?.hasRecorded === true && this.recorder.isFull;
  }

  /** Throws if the record has no room for another change. */
  checkRoom(): void {
    this.recorder?.checkRoom();
  }

  /** Has the state written if it holds changes that are delivered, of a log that has ended, or with a useless floor. */
  tidyChanges(): void {
    if (this.recorder ? this.recorder.isUntidy : this.work.changes) this.changed = true;
  }

  read(): StrongReading {
    return { version: this.item.version, content: this.item.value.content };
  }

  sight(): Sighting {
    const { version, value } = this.item;
    const { reached } = this.agreed;
    return { version, content: value.content, intent: this.work.intent, counter: this.time, reached };
  }

  /** Throws, changing nothing, if the command is refused. Gives nothing if an intent is in its way. */
  apply({
    stamp,
    idempotency,
    isInvocation,
    retrySince,
    settledThrough,
    command,
  }: CommandRequest): CommandReply | undefined {
    if (stamp.time > MAX_TIME || Math.max(command.ttlMs, command.initialTtlMs) > 2 ** 48) {
      throw invalid("The stamp or ttl is too high");
    }
    const caller = idempotency || stamp.origin;
    const request =
      idempotency && (isInvocation ? (retrySince === undefined ? INVOCATION : RETRY) : fingerprint(command));
    let forgotten = this.before.forgotten;
    let keys = 0;
    for (const receipt of this.receipts) {
      if (hasKey(receipt)) keys++;
      if (receipt.caller !== caller) continue;
      // The stamp names a retry whatever the clocks say. Only a caller's own repeat of a key can lapse.
      if (receipt.time === stamp.time || (idempotency && !this.isStale(receipt))) return this.repeat(receipt, request);
      forgotten = Math.max(forgotten, receipt.settledThrough);
    }
    if (retrySince !== undefined && this.mayHaveDropped(retrySince))
      return { outcome: "forgotten", through: EVERY_STAMP };
    if (stamp.time <= forgotten) return { outcome: "forgotten", through: forgotten };
    if (this.work.intent) return undefined;
    if (
      idempotency &&
      request !== INVOCATION &&
      keys >= MAX_IDEMPOTENCY_KEYS &&
      this.receipts.every((old) => !this.isStale(old))
    ) {
      throw new RingletError("overloaded", "This item has had 10,000 idempotency keys in 5 minutes: try again later");
    }
    const effect = evaluate(command, this.item, this.agreed.start);
    const { outcome, number, value } = effect;
    if (value) this.checkRoom();
    const returned = returnedBy(command, this.item.value.content, effect);
    this.changed = true;
    this.time = Math.max(this.time + 1, stamp.time);
    if (value) this.write(value);
    const { version } = this.item;
    const { expiresAt, bytes } = this.item.value.content;
    const keepKeyMs = isInvocation ? REPLICATION_MS.keepInvocation : REPLICATION_MS.keepIdempotency;
    const receipt = {
      outcome,
      version,
      number,
      expiresAt,
      caller,
      time: stamp.time,
      settledThrough: idempotency ? 0 : Math.min(settledThrough, stamp.time - 1),
      request,
      keepUntil: this.agreed.start + (idempotency ? keepKeyMs : REPLICATION_MS.keepReceipt),
      returned: undefined,
    };
    this.receipts.push(receipt);
    if (returned || command.condition || command.rules || command.change.kind === "patch")
      this.documentBytes += Math.max(bytes.length, returned?.length ?? 0);
    if (!returned) return receipt;
    this.returned ??= new Map();
    this.returned.set(receipt, returned);
    return { outcome, version, number, expiresAt, value: returned };
  }

  /** What became of the step with this stamp, if it may have run before. */
  recall({ origin, time }: Stamp): Receipt | Forgotten | undefined {
    let through = this.before.forgotten;
    for (const receipt of this.receipts) {
      if (receipt.caller !== origin) continue;
      if (receipt.time === time) return receipt;
      through = Math.max(through, receipt.settledThrough);
    }
    return time <= through ? { outcome: "forgotten", through } : undefined;
  }

  /** Leaves a receipt for a step. Once that is dropped or purged, the stamp counts as forgotten for ever. */
  remember({ origin: caller, time }: Stamp, settled: number, outcome: Outcome): void {
    this.tick(time);
    const settledThrough = Math.max(0, Math.min(settled, time - 1));
    const keepUntil = this.agreed.start + REPLICATION_MS.keepReceipt;
    this.receipts.push({
      outcome,
      version: 0,
      number: 0,
      expiresAt: NEVER,
      caller,
      time,
      settledThrough,
      request: 0,
      keepUntil,
      returned: undefined,
    });
  }

  /** Has the state written, and gives a version above all earlier ones. */
  tick(atLeast = 0): number {
    this.changed = true;
    this.time = Math.max(this.time + 1, atLeast);
    return this.time;
  }

  setWork(work: Work): void {
    this.changed = true;
    this.work = work;
    this.expireIfDue();
  }

  /** Stores what a committed intent holds, under the version that its prepare gave out. */
  install(version: number, content: Content): void {
    this.tick();
    this.replace(version, new Value(content), "delete");
  }

  finish(): KeyState {
    const { before, item } = this;
    const { content } = item.value;
    const { kept, forgotten, gap } = prune(this.receipts, before.forgotten, this.agreed.reached);
    const receipts = withValues(kept, this.receipts, this.returned, before.content.bytes, content.bytes);
    if (gap) receipts.unshift(gap);
    if (this.recorder || this.work !== NO_WORK) this.work = workToStore(this.work, this.recorder, content);
    const work = this.work === NO_WORK ? undefined : this.work;
    return { time: this.time + 1, version: item.version, forgotten, content, receipts, work };
  }

  /**
   * An expiry is committed as a delete. If it were only reported, a next owner with a slower clock could undo it.
   * Like any writer it waits for an intent, whose attempt may yet commit on the strength of the item being there.
   */
  private expireIfDue(): void {
    const { reached } = this.agreed;
    // The replicas' clocks have been asked afresh only if something was due when the round began.
    if (this.work.intent || !isDue(this.before, reached) || !hasLapsed(this.item.value.content, reached)) return;
    this.tick();
    this.replace(0, ABSENT, "expire");
  }

  private repeat(receipt: Receipt, request: number): Answer {
    if (Math.min(receipt.request, INVOCATION) !== Math.min(request, INVOCATION)) {
      throw invalid("This idempotency key was already used on this item for a different request");
    }
    const chain = receipt.returned && chainTo(receipt, this.receipts);
    const value = chain ? applyDeltas(chain, this.before.content.bytes) : this.returned?.get(receipt);
    this.documentBytes += (value?.length ?? 0) + BYTES_PER_LINK * (chain?.length ?? 0);
    return { ...receipt, value };
  }

  /** Whether an invocation with a stamp from this time on may have lost its receipt early. */
  private mayHaveDropped(since: number): boolean {
    const [first] = this.receipts;
    return first?.request === GAP && !this.isStale(first) && since <= this.before.forgotten;
  }

  private isStale({ keepUntil }: Receipt): boolean {
    return keepUntil <= this.agreed.reached;
  }

  private write(value: Value): void {
    this.replace(value.content.kind === "tombstone" ? 0 : this.time, value, "delete");
  }

  /** The one place where the item changes. `time` has risen since the last call, so it can count the change. */
  private replace(version: number, value: Value, removal: ChangeType): void {
    const type = value.content.kind === "tombstone" ? removal : "put";
    this.recorder?.record(type, this.time, this.agreed.start, version, this.item.value.content);
    this.item = { version, value };
  }
}

export function hasLapsed(content: Content, now: number): boolean {
  return expiresBy(contentLiveUntil(content), now);
}

/** Whether the item has expired, or would have if its intent were committed. */
export function isDue({ content, work }: KeyState, now: number): boolean {
  const intended = work?.intent?.write?.content;
  return hasLapsed(content, now) || (intended !== undefined && hasLapsed(intended, now));
}
