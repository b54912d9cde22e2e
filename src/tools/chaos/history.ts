import type { ErrorCode } from "../../base/errors.js";
import type { Key, SortKey } from "../../ring/keys.js";

/** What a key is used for, which decides the promise that it is judged by. */
export type Model = "register" | "set" | "sloppy-set" | "linearizable";

/** `null` is absence. No text is written twice, so a text names the write that made it. */
export type Value = string | number | null;

/**
 * `expect` makes a write conditional: on the item that held that text, or on absence. `via` says how it was asked, where
 * that was not by the plain call and a version: by a condition on the document's fields, or by a patch with one.
 */
export type Action =
  | { readonly type: "get" }
  | {
      readonly type: "put";
      readonly value: string;
      readonly ttlMs?: number;
      readonly expect?: string | null;
      readonly via?: Via;
    }
  | { readonly type: "delete"; readonly expect?: string; readonly via?: Via }
  | {
      readonly type: "increment";
      readonly by: number;
      readonly ttlMs?: number;
      /** The ttl counts only if the increment creates the item. */
      readonly isInitial?: boolean | undefined;
      readonly idempotencyKey?: string;
      /** It fails if the sum would be higher. By a patch, it also fails if the key is absent. */
      readonly max?: number | undefined;
      readonly via?: Via;
    }
  /** Of a counter. The absence of the key counts as a failed condition. */
  | { readonly type: "touch"; readonly ttlMs: number }
  | { readonly type: "add"; readonly element: string };

export type Via = "if" | "patch" | undefined;

export interface Place {
  readonly table: string;
  readonly key: string;
  readonly sort?: SortKey | undefined;
}

export function keyOf({ key, sort }: Place): Key {
  return sort === undefined ? key : [key, sort];
}

export function describePlace({ table, key, sort }: Place): string {
  return sort === undefined ? `${table}/${key}` : `${table}/${key}/${sort}`;
}

/** One call, as its caller saw it. All times are in milliseconds on one clock that never jumps. */
export interface Operation extends Place {
  readonly model: Model;
  readonly caller: number;
  readonly action: Action;
  readonly start: number;
  readonly end: number;
  readonly outcome: "ok" | ErrorCode;
  /** What a get or an increment returned. */
  readonly result?: Value | readonly string[];
  /** The result's `expiresAt`, counted from the history's start. */
  readonly expiresAt?: number | undefined;
  /** Why it failed. */
  readonly message?: string;
  /** Present on a get that stands for one key's part in a listing. A key that was not listed was read as absent. */
  readonly listing?: "scan" | "query" | "local find" | "global find";
  /** The field that a find searched. */
  readonly field?: string;
  /** Present on a get that stands for a state that a watcher was shown. */
  readonly watched?: true;
  /** Its caller's signal ended it, which says nothing of the cluster's health. */
  readonly cancelled?: boolean | undefined;
  /** Made after the cluster had healed and every write had ended, so what it misses is lost. */
  readonly final?: boolean;
}

export type ViolationKind =
  | "lost write"
  | "delete that returned"
  | "stale read"
  | "read that went backwards"
  | "expired value"
  | "wrong expiry"
  | "repeat that took effect"
  | "phantom value"
  | "not linearizable"
  | "aborted read"
  | "intermediate read"
  | "read that missed its own writes"
  | "duplicate append"
  | "incompatible orders"
  | "dependency cycle"
  | "broken sum"
  | "write skew"
  | "watcher left behind"
  | "lock held twice"
  | "fence that did not rise"
  | "lost change"
  | "repeated change"
  | "change out of order"
  | "phantom change"
  | "too tangled to judge"
  | "unexpected error"
  | "replicas that did not converge";

export interface Violation extends Place {
  readonly kind: ViolationKind;
  readonly explanation: string;
  /** The fewest operations that show it. */
  readonly history: readonly Operation[];
}

export function violation(
  kind: ViolationKind,
  explanation: string,
  culprit: Operation,
  ...before: Operation[]
): Violation {
  const history = [...before, culprit].sort((a, b) => a.start - b.start);
  return { kind, table: culprit.table, key: culprit.key, sort: culprit.sort, explanation, history };
}

export function isWrite({ action }: Operation): boolean {
  return action.type !== "get";
}

export function isConditional(action: Action): boolean {
  return "expect" in action || action.type === "touch" || (action.type === "increment" && action.max !== undefined);
}

export function mayHaveHappened({ outcome }: Pick<Operation, "outcome">): boolean {
  return outcome === "ok" || outcome === "outcome-unknown";
}

/** Whether the cluster gave an answer. A failed condition is one. */
export function wasAnswered({ outcome }: Pick<Operation, "outcome">): boolean {
  return outcome === "ok" || outcome === "condition-failed";
}

/** A read showed `value`, which `write` cannot have given it. */
export function phantom(read: Operation, value: unknown, write: Operation | undefined): Violation {
  const shown = JSON.stringify(value);
  if (!write) return violation("phantom value", `A read returned ${shown}, which nobody wrote`, read);
  const why = mayHaveHappened(write) ? "had not yet begun" : `failed with ${write.outcome}, meaning "did not happen"`;
  return violation("phantom value", `A read returned ${shown}, whose write ${why}`, read, write);
}

export function describeSpan({ start, end }: Pick<Operation, "start" | "end">): string {
  return [start, end].map((ms) => `${(ms / 1000).toFixed(4)}s`).join(" to ");
}

function describeOperation({
  caller,
  action,
  start,
  end,
  outcome,
  result,
  final,
  listing,
  field,
  watched,
}: Operation): string {
  const answer = outcome !== "ok" || result === undefined ? outcome : describeValue(result);
  const who = final ? "last read" : `${watched ? "watcher" : "caller"} ${caller}`;
  const what = field
    ? `${listing} by ${field}`
    : (listing ?? describeAction(action) + ("via" in action && action.via ? ` (${action.via})` : ""));
  return `${describeSpan({ start, end })}  ${who.padEnd(9)}  ${what} -> ${answer}`;
}

export function describeViolation({ kind, explanation, history, ...place }: Violation): string {
  return [`${kind} in ${describePlace(place)}: ${explanation}`, ...history.map(describeOperation)].join("\n  ");
}

function describeValue(value: Value | readonly string[]): string {
  return value === null ? "absent" : JSON.stringify(value);
}

function describeAction(action: Action): string {
  if (action.type === "get") return "get";
  const ttl = "ttlMs" in action && action.ttlMs ? ` for ${action.ttlMs}ms` : "";
  if (action.type === "increment") {
    const max = action.max === undefined ? "" : ` up to ${action.max}`;
    const key = action.idempotencyKey ? ` as ${action.idempotencyKey}` : "";
    return `increment by ${action.by}${max}${ttl}${action.isInitial ? " if new" : ""}${key}`;
  }
  if (action.type === "touch") return `touch${ttl}`;
  if (action.type === "add") return `add ${describeValue(action.element)}`;
  const condition = action.expect === undefined ? "" : ` if ${describeValue(action.expect)}`;
  if (action.type === "delete") return `delete${condition}`;
  return `put ${describeValue(action.value)}${ttl}${condition}`;
}
