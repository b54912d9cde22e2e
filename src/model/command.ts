// Every write to a strong table is one command: a condition, a change, and what to return. `evaluate.ts` runs it.
import type { Condition } from "./condition.js";
import type { Content } from "./content.js";
import type { ItemRules } from "./item-rules.js";
import type { Patch } from "./patch.js";

export const ANY_VERSION = -1;
export const KEEP_EXPIRY = -1;

export type Change =
  | { readonly kind: "put"; readonly content: Content }
  | { readonly kind: "delete" }
  /** The sum must lie within the bounds, which may be infinite. */
  | { readonly kind: "increment"; readonly by: number; readonly min: number; readonly max: number }
  /** With `upsert`, an absent item counts as an empty object. */
  | { readonly kind: "patch"; readonly patch: Patch; readonly upsert: boolean }
  /** Changes only the expiry. */
  | { readonly kind: "touch" }
  /** Changes nothing, and only tests the condition. */
  | { readonly kind: "check" };

export interface Command {
  /** The version that the item must have: 0 for absent, or `ANY_VERSION`. */
  readonly expected: number;
  /** What the item's document must meet. */
  readonly condition: Condition | undefined;
  readonly change: Change;
  /** The item's lifetime from now, or `KEEP_EXPIRY`. With 0 it has the expiry of a put's content, or none. */
  readonly ttlMs: number;
  /** Takes the place of `ttlMs` if the command creates the item. Otherwise 0. */
  readonly initialTtlMs: number;
  /** Whether the answer includes the item's new value. */
  readonly returnsValue: boolean;
  /** Whether it includes the JSON that the item had before, in place of the new value. */
  readonly returnsOld: boolean;
  /** Whether it includes the item's JSON if that does not meet the condition. */
  readonly returnsUnmet: boolean;
  /** With an `expiryField`, they override the lifetimes above. */
  readonly rules: ItemRules | undefined;
}

/** A command with no condition, which keeps the expiry and returns no value, but for what `rest` says. */
export function commandOf(change: Change, rest: Partial<Command> = {}): Command {
  return {
    expected: rest.expected ?? ANY_VERSION,
    condition: rest.condition,
    change,
    ttlMs: rest.ttlMs ?? KEEP_EXPIRY,
    initialTtlMs: rest.initialTtlMs ?? 0,
    returnsValue: rest.returnsValue ?? false,
    returnsOld: rest.returnsOld ?? false,
    returnsUnmet: rest.returnsUnmet ?? false,
    rules: rest.rules,
  };
}

/** A tombstone is stored by a delete. */
export function storing(content: Content): Change {
  return content.kind === "tombstone" ? { kind: "delete" } : { kind: "put", content };
}

export function unboundedIncrement(by: number): Change {
  return { kind: "increment", by, min: Number.NEGATIVE_INFINITY, max: Number.POSITIVE_INFINITY };
}

/** Whether release 0.1.0 can run it: a put, a delete or an unbounded increment, on a version at most. */
export function isBasic({ condition, change, initialTtlMs, returnsValue, returnsOld, rules }: Command): boolean {
  if (condition || initialTtlMs > 0 || returnsValue || returnsOld || rules) return false;
  if (change.kind === "increment") return !Number.isFinite(change.min) && !Number.isFinite(change.max);
  return change.kind === "put" || change.kind === "delete";
}
