// The one evaluator of commands. It is pure: its caller decides whether, and under which version, the effect is stored.
import { NO_BYTES } from "../base/bytes.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import { ANY_VERSION, type Change, type Command, KEEP_EXPIRY } from "./command.js";
import { holds } from "./condition.js";
import { type Content, NEVER, TOMBSTONE } from "./content.js";
import type { Document } from "./document.js";
import { documentIn, printDocument } from "./document-text.js";
import { Misfit } from "./edit.js";
import { breachOf, expiryIn, type ItemRules, LOOSEST_RULES } from "./item-rules.js";
import { applyPatch } from "./patch.js";
import { DELETED, type Outcome } from "./strong-record.js";

/** An item's content with its document, which is parsed at most once however many commands look at it. */
export class Value {
  private isParsed: boolean;

  constructor(
    readonly content: Content,
    private parsed?: Document,
  ) {
    this.isParsed = parsed !== undefined;
  }

  get document(): Document | undefined {
    if (!this.isParsed) this.parsed = documentIn(this.content);
    this.isParsed = true;
    return this.parsed;
  }
}

export const ABSENT: Value = new Value(TOMBSTONE);

export interface Effect {
  readonly outcome: Outcome;
  /** See `Result`. */
  readonly number: number;
  /** What to store. Present just if the outcome is "done", and the command is no check. */
  readonly value?: Value;
}

/** An item that has expired must be given as `ABSENT`, with version 0. Lifetimes are counted from `now`. */
export function evaluate(
  command: Command,
  item: { readonly version: number; readonly value: Value },
  now: number,
): Effect {
  const { expected, condition, change, rules } = command;
  const { content } = item.value;
  const exists = content.kind !== "tombstone";
  const needsItem = change.kind === "touch" || (change.kind === "patch" && !change.upsert);
  if (needsItem && !exists) return { outcome: "not-found", number: 0 };
  if (expected !== ANY_VERSION && expected !== item.version) return { outcome: "condition-failed", number: 0 };
  if (condition && !holds(condition, item.value.document)) return { outcome: "unmet", number: 0 };

  const ttlMs = (!exists && command.initialTtlMs) || command.ttlMs;
  const given = change.kind === "put" ? change.content.expiresAt : NEVER;
  const expiresAt = ttlMs === KEEP_EXPIRY ? content.expiresAt : ttlMs === 0 ? given : now + ttlMs;
  switch (change.kind) {
    case "check":
      return { outcome: "done", number: 0 };
    case "delete":
      return { outcome: "done", number: exists ? DELETED.item : DELETED.nothing, value: ABSENT };
    case "increment":
      return increment(change, content, expiresAt);
    case "patch":
      return expiring(patch(change, exists ? item.value.document : new Map(), expiresAt, rules), rules, now);
    default: {
      const { kind, bytes } = change.kind === "put" ? change.content : content;
      return expiring({ outcome: "done", number: 0, value: new Value({ kind, expiresAt, bytes }) }, rules, now);
    }
  }
}

/** What the answer carries, if the command asked for anything. An item that had no JSON gives no bytes. */
export function returnedBy(command: Command, before: Content, { outcome, value }: Effect): Buffer | undefined {
  const wantsOld = outcome === "done" ? command.returnsOld : outcome === "unmet" && command.returnsUnmet;
  if (wantsOld) return before.kind === "json" ? before.bytes : NO_BYTES;
  return command.returnsValue ? value?.content.bytes : undefined;
}

function expiring(effect: Effect, rules: ItemRules | undefined, now: number): Effect {
  if (!effect.value || rules?.expiryField === undefined) return effect;
  const { content, document } = effect.value;
  const expiresAt = expiryIn(document, rules.expiryField, now);
  return {
    outcome: "done",
    number: 0,
    value: new Value({ kind: content.kind, expiresAt, bytes: content.bytes }, document),
  };
}

function increment({ by, min, max }: Change & { kind: "increment" }, content: Content, expiresAt: number): Effect {
  const current = integerIn(content);
  if (current === undefined) return { outcome: "not-an-integer", number: 0 };
  const sum = current + by;
  if (sum < min || sum > max) return { outcome: "out-of-bounds", number: current };
  if (!Number.isSafeInteger(sum)) return { outcome: "overflow", number: current };
  return {
    outcome: "done",
    number: sum,
    value: new Value({ kind: "json", expiresAt, bytes: Buffer.from(String(sum)) }),
  };
}

function patch(
  change: Change & { kind: "patch" },
  document: Document | undefined,
  expiresAt: number,
  rules: ItemRules | undefined,
): Effect {
  if (document === undefined) return { outcome: "not-a-document", number: 0 };
  const patched = applyPatch(document, change.patch);
  if (patched instanceof Misfit) return { outcome: patched.outcome, number: patched.edit };
  // Actions can copy a large value to thousands of places, so their result is measured before it is printed.
  const applied = rules ?? ("actions" in change.patch ? LOOSEST_RULES : undefined);
  const breach = applied && breachOf(applied, patched, document);
  if (breach) return breach;
  const bytes = Buffer.from(printDocument(patched));
  if (bytes.length > MAX_VALUE_BYTES) return { outcome: "too-large", number: bytes.length };
  return { outcome: "done", number: 0, value: new Value({ kind: "json", expiresAt, bytes }, patched) };
}

/** An absent key counts from 0. */
function integerIn({ kind, bytes }: Content): number | undefined {
  if (kind === "tombstone") return 0;
  const text = kind === "json" && bytes.length <= 64 ? bytes.toString("latin1").trim() : "";
  return /^-?\d+$/.test(text) && Number.isSafeInteger(Number(text)) ? Number(text) : undefined;
}
