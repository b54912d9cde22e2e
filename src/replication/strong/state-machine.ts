import { crc32 } from "node:zlib";
import { invalid, RingletError } from "../../base/errors.js";
import { REPLICATION_MS } from "../../base/timings.js";
import { type Content, contentLiveUntil, NEVER, TOMBSTONE } from "../../model/content.js";
import type { KeyState, Receipt, Result } from "../../model/strong-record.js";
import {
  ANY_VERSION,
  type Change,
  type ChangeReply,
  KEEP_EXPIRY,
  type StrongReading,
} from "../../protocol/strong-items.js";
import type { AgreedTime } from "../replica-clocks.js";

/** Past this, the oldest receipts are forgotten. */
export const MAX_RECEIPTS = 2048;
/** Past this, a new idempotency key is refused as `overloaded`: forgetting one early would break its promise. */
const MAX_IDEMPOTENCY_KEYS = 10_000;
/** Stamps, lifetimes and versions stay far enough below 2^53 to be added to. */
const MAX_TIME = 2 ** 52.9;

/** Applies a batch of operations to one key, in order. Nothing that it answers is true until `finish()` is committed. */
export class KeyStateMachine {
  /** Whether the state differs from the one that it began with. */
  changed = false;
  private time: number;
  private version: number;
  private content: Content;
  private readonly receipts: Receipt[];

  constructor(
    private readonly before: KeyState,
    mark: number,
    private readonly agreed: AgreedTime,
  ) {
    this.time = Math.max(before.time, mark);
    this.version = before.version;
    this.content = before.content;
    this.receipts = [...before.receipts];
    // An expiry is committed as a delete. If it were only reported, a next owner with a slower clock could undo it.
    if (isDue(before, agreed.reached)) {
      this.changed = true;
      this.write(TOMBSTONE);
    }
  }

  read(): StrongReading {
    return { version: this.version, content: this.content };
  }

  /** Throws, changing nothing, if the operation is refused. */
  apply(change: Change): ChangeReply {
    const { stamp, idempotency, settledThrough } = change;
    if (stamp.time > MAX_TIME || change.ttlMs > 2 ** 48) throw invalid("The stamp or ttl is too high");
    const caller = idempotency || stamp.origin;
    const request = idempotency && fingerprint(change);
    let forgotten = this.before.forgotten;
    let keys = 0;
    for (const receipt of this.receipts) {
      if (receipt.request) keys++;
      if (receipt.caller !== caller) continue;
      // The stamp names a retry whatever the clocks say. Only a caller's own repeat of a key can lapse.
      if (receipt.time === stamp.time || (idempotency && !this.isStale(receipt))) return checkSame(receipt, request);
      forgotten = Math.max(forgotten, receipt.settledThrough);
    }
    if (stamp.time <= forgotten) return { outcome: "forgotten", through: forgotten };
    if (idempotency && keys >= MAX_IDEMPOTENCY_KEYS && this.receipts.every((old) => !this.isStale(old))) {
      throw new RingletError("overloaded", "This item has had 10,000 idempotency keys in 5 minutes: try again later");
    }
    this.changed = true;
    this.time = Math.max(this.time + 1, stamp.time);
    const receipt = {
      outcome: this.perform(change),
      version: this.version,
      number: typeof change.effect === "number" ? (integerIn(this.content) ?? 0) : 0,
      expiresAt: this.content.expiresAt,
      caller,
      time: stamp.time,
      settledThrough: idempotency ? 0 : Math.min(settledThrough, stamp.time - 1),
      request,
      keepUntil: this.agreed.start + (idempotency ? REPLICATION_MS.keepIdempotency : REPLICATION_MS.keepReceipt),
    };
    this.receipts.push(receipt);
    return receipt;
  }

  finish(): KeyState {
    const settled = new Map<number, number>();
    for (const { caller, settledThrough } of this.receipts) {
      settled.set(caller, Math.max(settledThrough, settled.get(caller) ?? 0));
    }
    // A caller's latest receipt outlives those that it settles, and refuses their late duplicates in their place.
    const unsettled = this.receipts.filter(({ caller, time }) => time > (settled.get(caller) ?? 0));
    let excess = unsettled.filter(({ request }) => !request).length - MAX_RECEIPTS;
    let forgotten = this.before.forgotten;
    const receipts = unsettled.filter((receipt) => {
      const isKept = (receipt.request !== 0 || excess-- <= 0) && !this.isStale(receipt);
      if (!isKept) forgotten = Math.max(forgotten, receipt.time);
      return isKept;
    });
    return { time: this.time + 1, version: this.version, forgotten, content: this.content, receipts };
  }

  private isStale({ keepUntil }: Receipt): boolean {
    return keepUntil <= this.agreed.reached;
  }

  private perform({ expected, effect, ttlMs }: Change): Result["outcome"] {
    if (expected !== ANY_VERSION && expected !== this.version) return "condition-failed";
    const given = typeof effect === "number" ? NEVER : effect.expiresAt;
    const expiresAt = ttlMs === KEEP_EXPIRY ? this.content.expiresAt : ttlMs === 0 ? given : this.agreed.start + ttlMs;
    if (typeof effect !== "number") {
      this.write(effect.kind === "tombstone" ? TOMBSTONE : { kind: effect.kind, expiresAt, bytes: effect.bytes });
      return "done";
    }
    const current = integerIn(this.content);
    if (current === undefined) return "not-an-integer";
    if (!Number.isSafeInteger(current + effect)) return "overflow";
    this.write({ kind: "json", expiresAt, bytes: Buffer.from(String(current + effect)) });
    return "done";
  }

  private write(content: Content): void {
    this.content = content;
    this.version = content.kind === "tombstone" ? 0 : this.time;
  }
}

export function isDue({ content }: KeyState, now: number): boolean {
  return content.kind !== "tombstone" && contentLiveUntil(content) <= now;
}

/** An absent key counts from 0. */
function integerIn({ kind, bytes }: Content): number | undefined {
  if (kind === "tombstone") return 0;
  const text = kind === "json" && bytes.length <= 64 ? bytes.toString("latin1").trim() : "";
  return /^-?\d+$/.test(text) && Number.isSafeInteger(Number(text)) ? Number(text) : undefined;
}

/** Never 0. */
function fingerprint({ expected, ttlMs, effect }: Change): number {
  const head = crc32(`${expected} ${ttlMs} ${typeof effect === "number" ? effect : effect.kind}`);
  return 1 + (typeof effect === "number" || effect.bytes.length === 0 ? head : crc32(effect.bytes, head));
}

function checkSame(receipt: Receipt, request: number): Receipt {
  if (receipt.request === request) return receipt;
  throw invalid("This idempotency key was already used on this item for a different request");
}
