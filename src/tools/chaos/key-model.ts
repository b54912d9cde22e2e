// One key of a strong table as it behaves with one caller at a time: what a history must be an ordering of.
import type { PeerClocks } from "./clocks.js";
import { ENDLESS, type Lifetime } from "./expiry.js";
import type { Action, Operation, Value } from "./history.js";

export interface Item {
  readonly value: Value;
  readonly lifetime: Lifetime;
}

export const ABSENT: Item = { value: null, lifetime: ENDLESS };

export interface Write {
  readonly action: Action;
  /** Absent if it has no ttl. A put then clears the expiry, and an increment keeps it. */
  readonly lifetime: Lifetime | undefined;
}

/** An operation, with what the peers' clocks mean for it. */
export interface Call extends Operation, Write {
  /** A wall time that every clock had reached throughout the call. */
  readonly reached: number;
}

export function callOf(op: Operation, lifetime: Lifetime | undefined, clocks: PeerClocks): Call {
  return { ...op, lifetime, reached: clocks.slowest(op.start, op.end) };
}

/** Whether a call that met `item` would have got the answer that it did. */
export function isAnsweredBy(call: Call, item: Item): boolean {
  // Such an item has to expire first.
  if (item.lifetime.latest <= call.reached) return false;
  if (call.outcome !== "ok") return !holds(call.action, item.value);
  if (call.action.type === "get") return shows(call, item);
  const after = applied(call, item);
  if (after && call.action.type === "touch") return shows({ ...call, result: after.value }, after);
  return after !== undefined && (call.action.type !== "increment" || shows(call, after));
}

/** The item after a write, unless the write cannot succeed. */
export function applied({ action, lifetime }: Write, item: Item): Item | undefined {
  if (!holds(action, item.value)) return undefined;
  if (action.type === "put") return { value: action.value, lifetime: lifetime ?? ENDLESS };
  if (action.type === "delete") return ABSENT;
  if (action.type === "touch") return { value: item.value, lifetime: lifetime ?? item.lifetime };
  if (action.type !== "increment" || typeof item.value === "string") return undefined;
  const given = action.isInitial && item.value !== null ? undefined : lifetime;
  return { value: (item.value ?? 0) + action.by, lifetime: given ?? item.lifetime };
}

export function expectationOf(action: Action): Value | undefined {
  return action.type === "put" || action.type === "delete" ? action.expect : undefined;
}

function holds(action: Action, value: Value): boolean {
  if (action.type === "touch") return value !== null;
  if (action.type === "increment" && action.max !== undefined) {
    return value === null ? action.via !== "patch" && action.by <= action.max : Number(value) + action.by <= action.max;
  }
  const expected = expectationOf(action);
  return expected === undefined || expected === value;
}

function shows({ result, expiresAt, reached }: Call, { value, lifetime }: Item): boolean {
  if (result !== value) return false;
  if (expiresAt === undefined) return lifetime === ENDLESS;
  return expiresAt > reached && expiresAt >= lifetime.earliest && expiresAt <= lifetime.latest;
}
