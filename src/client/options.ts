import { invalid, type RingletError } from "../base/errors.js";
import { parseDuration } from "../base/units.js";
import type { ValueKind } from "../model/content.js";
import type { Where } from "../model/where.js";
import type { Table } from "../ring/cluster-map.js";

/** Every call takes these. */
export interface CallOptions {
  /** Cancels the call, which rejects with the signal's reason, or with `outcome-unknown` if a write had left. */
  readonly signal?: AbortSignal | undefined;
  /** How long the whole call may take, such as "200ms", with its retries and its wait for room. */
  readonly timeout?: string | undefined;
}

export interface ReadOptions extends CallOptions {
  /** How many replicas must answer. */
  readonly r?: number | undefined;
  /** Whether stand-ins may answer when too few replicas can. */
  readonly sloppy?: boolean | undefined;
}

export interface GetOptions<T> extends ReadOptions {
  /** Turns conflicting values into one. Without it, a conflict throws `ConflictError`. */
  readonly merge?: ((values: T[]) => T) | undefined;
  /** Gives the stored bytes, undecoded. */
  readonly raw?: boolean | undefined;
}

export interface DeleteOptions extends CallOptions {
  /** How many replicas must have it on disk. */
  readonly w?: number | undefined;
  readonly sloppy?: boolean | undefined;
  /** Replaces only what the read or write that gave this version saw. `null` replaces nothing. */
  readonly after?: string | null;
  /** Strong tables only. */
  readonly ifVersion?: string;
  /** Strong tables only. What the item's fields must meet, such as `{ state: "draft" }`. */
  readonly if?: Where;
  /** Strong tables only. For 5 minutes, the same request under the same key gets the first one's result. */
  readonly idempotencyKey?: string;
}

export type DeleteManyOptions = CallOptions & Pick<DeleteOptions, "w" | "sloppy">;

export interface IncrementOptions extends CallOptions, Pick<DeleteOptions, "idempotencyKey"> {
  /** Without it, the item keeps its expiry. */
  readonly ttl?: string | undefined;
  /** The lifetime of an item that this call creates. One that exists keeps its expiry. */
  readonly initialTtl?: string | undefined;
  /** A result below this is `condition-failed`, and is not stored. */
  readonly min?: number;
  /** A result above this is `condition-failed`, and is not stored. */
  readonly max?: number;
}

type Guards = CallOptions & Pick<DeleteOptions, "if" | "ifVersion" | "idempotencyKey">;

export interface PatchOptions extends Guards, Pick<IncrementOptions, "ttl" | "initialTtl"> {
  /** Patches an empty object if the key is absent, which is otherwise `not-found`. */
  readonly upsert?: boolean | undefined;
  /** Gives the new value's bytes, undecoded. */
  readonly raw?: boolean | undefined;
}

export interface TouchOptions extends Guards {
  /** The item's new lifetime, from now. */
  readonly ttl: string;
}

export interface PutOptions extends DeleteOptions {
  /** A duration with its unit, such as "30m". Without it, the item never expires. */
  readonly ttl?: string | undefined;
  /** Stores a `Uint8Array` as this kind, byte for byte. */
  readonly kind?: ValueKind | undefined;
  /** Strong tables only. */
  readonly ifAbsent?: boolean;
}

export interface UpdateOptions<T> extends ReadOptions, Pick<DeleteOptions, "w">, Pick<IncrementOptions, "ttl"> {
  /** Required on a quorum table, where concurrent updates all survive. */
  readonly merge?: ((values: T[]) => T) | undefined;
}

type Check = (value: unknown) => true | string;

const optional =
  (check: Check): Check =>
  (value) =>
    value === undefined || check(value);
const isCount: Check = (value) =>
  (Number.isInteger(value) && (value as number) >= 1 && (value as number) <= 255) || "a whole number of replicas";
const isBoolean: Check = (value) => typeof value === "boolean" || "true or false";
const isString: Check = (value) => typeof value === "string" || "a string";
const isDuration: Check = (value) => typeof value === "string" || 'a duration with its unit, such as "30m"';
const isFunction: Check = (value) => typeof value === "function" || "a function";
const hasMethods = (value: unknown, ...names: string[]): boolean =>
  names.every((name) => typeof Object(value)[name] === "function");
const isSignal = (value: unknown): boolean => hasMethods(value, "addEventListener") && "aborted" in (value as object);
const isBound: Check = (value) => (typeof value === "number" && !Number.isNaN(value)) || "a number";
const checkedWithTable: Check = () => true;
const checkedAsCredentials: Check = () => true;
const isVersion: Check = (value) => (typeof value === "string" && value !== "") || "a version from get or put";

/** A condition has no `optional`: one that is present but undefined must never turn into an overwrite. */
const CHECKS = {
  r: optional(isCount),
  w: optional(isCount),
  sloppy: optional(isBoolean),
  raw: optional(isBoolean),
  direct: optional(isBoolean),
  merge: optional(isFunction),
  ttl: optional(isDuration),
  timeout: optional(isDuration),
  signal: optional((value) => isSignal(value) || "an AbortSignal"),
  schema: optional((value) => hasMethods(Object(value)["~standard"], "validate") || "a Standard Schema"),
  codec: optional((value) => hasMethods(value, "stringify", "parse") || "an object with stringify and parse"),
  log: optional((value) => hasMethods(value, "debug", "info", "warn", "error") || "a logger, such as pino's"),
  table: optional(isString),
  retryFor: optional(isDuration),
  kind: optional((value) => value === "json" || value === "text" || value === "binary" || "json, text or binary"),
  reverse: optional(isBoolean),
  wait: optional(isBoolean),
  onProgress: optional(isFunction),
  limit: optional((value) => (Number.isSafeInteger(value) && (value as number) >= 1) || "a whole number from 1 up"),
  cursor: optional(
    (value) => (typeof value === "string" && value !== "") || "a cursor from an earlier listing or change",
  ),
  prefix: optional(isString),
  orderBy: optional(isString),
  fields: checkedWithTable,
  // An unset tenant must not widen a search to every tenant.
  key: isString,
  from: checkedWithTable,
  to: checkedWithTable,
  type: checkedWithTable,
  global: checkedWithTable,
  token: checkedAsCredentials,
  tls: checkedAsCredentials,
  after: (value) => value === null || isVersion(value),
  ifVersion: isVersion,
  if: (value) => (typeof value === "object" && value !== null) || 'conditions, such as { state: "draft" }',
  min: isBound,
  max: isBound,
  initialTtl: optional(isDuration),
  upsert: optional(isBoolean),
  ifAbsent: isBoolean,
  idempotencyKey: (value) => (typeof value === "string" && /^.{1,256}$/s.test(value)) || "1 to 256 characters",
} satisfies Record<string, Check>;

export type OptionName = keyof typeof CHECKS;

export const CALL_OPTIONS: readonly OptionName[] = ["signal", "timeout"];
export const GET_OPTIONS: readonly OptionName[] = ["r", "sloppy", "merge", "raw", ...CALL_OPTIONS];
export const DELETE_OPTIONS: readonly OptionName[] = [
  "w",
  "sloppy",
  "after",
  "ifVersion",
  "if",
  "idempotencyKey",
  ...CALL_OPTIONS,
];
export const PUT_OPTIONS: readonly OptionName[] = [...DELETE_OPTIONS, "ttl", "kind", "ifAbsent"];
export const PUT_MANY_OPTIONS: readonly OptionName[] = ["w", "sloppy", "ttl", ...CALL_OPTIONS];
export const DELETE_MANY_OPTIONS: readonly OptionName[] = ["w", "sloppy", ...CALL_OPTIONS];
export const INDEX_OPTIONS: readonly OptionName[] = ["fields", "type", "global", "wait", "onProgress", ...CALL_OPTIONS];
export const INCREMENT_OPTIONS: readonly OptionName[] = [
  "ttl",
  "initialTtl",
  "min",
  "max",
  "idempotencyKey",
  ...CALL_OPTIONS,
];
export const TOUCH_OPTIONS: readonly OptionName[] = ["ttl", "if", "ifVersion", "idempotencyKey", ...CALL_OPTIONS];
export const PATCH_OPTIONS: readonly OptionName[] = ["upsert", "initialTtl", "raw", ...TOUCH_OPTIONS];
export const BOUND_OPTIONS: readonly OptionName[] = [
  "from",
  "to",
  "prefix",
  "reverse",
  "limit",
  "cursor",
  "r",
  "raw",
  ...CALL_OPTIONS,
];
export const FIND_OPTIONS: readonly OptionName[] = [
  "key",
  "orderBy",
  "reverse",
  "limit",
  "cursor",
  "r",
  "raw",
  ...CALL_OPTIONS,
];
export const UPDATE_OPTIONS: readonly OptionName[] = ["r", "w", "sloppy", "merge", "ttl", ...CALL_OPTIONS];

export const NO_OPTIONS = {};

/** A checked copy. A request may be planned long after its call, when the caller has changed its own object. */
export function takeOptions<Options extends object>(options: Options, allowed: readonly OptionName[]): Options {
  if (options === NO_OPTIONS) return options;
  const copy = copyOptions(options, allowed);
  checkOptions(copy, allowed);
  return copy;
}

/** The options with these names, and the others. What is not an object goes with the others, for their check to refuse. */
export function splitOptions<Options extends object, Name extends OptionName & keyof Options>(
  options: Options,
  names: readonly Name[],
): [Pick<Options, Name>, Omit<Options, Name>] {
  const picked = {} as Pick<Options, Name>;
  if (typeof options !== "object" || options === null || !names.some((name) => name in options))
    return [picked, options];
  const others = copyOptions(options, names);
  for (const name of names) {
    picked[name] = others[name];
    delete others[name];
  }
  return [picked, others];
}

/** Keeps all that is wrong with them, for a later check. */
export function copyOptions<Options extends object>(options: Options, allowed: readonly OptionName[]): Options {
  if (typeof options !== "object" || options === null) return options;
  const copy = { ...options };
  if (Object.getPrototypeOf(options) === Object.prototype) return copy;
  // Inherited options count too, and so do a class's getters.
  for (const name in options) copy[name] = options[name];
  for (const name of allowed as readonly (keyof Options)[]) if (name in options) copy[name] = options[name];
  return copy;
}

export function checkOptions(options: object, allowed: readonly OptionName[]): void {
  if (typeof options !== "object" || options === null) throw invalid("Options must be an object");
  for (const name in options) {
    if (!allowed.includes(name as OptionName)) {
      throw invalid(`Unknown option ${JSON.stringify(name)}: use ${allowed.join(", ")}`);
    }
    const verdict = CHECKS[name as OptionName]((options as Record<string, unknown>)[name]);
    if (verdict !== true) throw invalid(`The option ${name} must be ${verdict}`);
  }
}

/** An option for the other kind of table must be refused: ignoring it would drop a promise that the caller counts on. */
export function checkSuits(table: Table, options: PutOptions & ReadOptions): void {
  if (table.options.strong) {
    if ((options.r ?? options.w) !== undefined || options.sloppy) {
      throw invalid(`${table.name} is a strong table, which always uses majorities: no r, w or sloppy`);
    }
    if (options.after === undefined) return;
    throw invalid(`${table.name} is a strong table, which has no conflicts: use ifVersion, not after`);
  }
  if (options.ifVersion !== undefined || options.ifAbsent || options.if) throw needsStrongTable(table, "A condition");
  if (options.idempotencyKey !== undefined) throw needsStrongTable(table, "An idempotency key");
}

export function needsStrongTable({ name }: Table, what: string): RingletError {
  return invalid(
    `${what} needs a strong table, and ${name} is a quorum table: make one with "ringlet table create NAME --strong"`,
  );
}

/** 0 when there is none. */
export function ttlMsOf(ttl: string | undefined): number {
  if (ttl === undefined) return 0;
  const ms = Math.ceil(parseDuration(ttl));
  if (ms > 0 && ms < 2 ** 48) return ms;
  throw invalid("The ttl must be above zero and under 8,000 years");
}

/** Beyond this, `setTimeout` fires at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export function timeoutMsOf(timeout: string): number {
  return Math.min(parseDuration(timeout), MAX_TIMEOUT_MS);
}
