// The calls that only a strong table can serve, each compiled to one command.
import { invalid, messageOf, RingletError } from "../base/errors.js";
import { checkValueBytes } from "../base/limits.js";
import { type Change, KEEP_EXPIRY } from "../model/command.js";
import type { Content } from "../model/content.js";
import { parseDocument, parseValidDocument } from "../model/document-text.js";
import type { Patch } from "../model/patch.js";
import { compilePatch } from "../model/patch-source.js";
import { isPlainObject } from "../model/where.js";
import type { Answer } from "../protocol/strong-items.js";
import { positionIn } from "../ring/keys.js";
import type { ItemTarget } from "./calls.js";
import type { Eventually, Format } from "./format.js";
import { dateOf, formattedItem, type Item } from "./items.js";
import type { JsonNumber } from "./json/numbers.js";
import { stringify } from "./json/stringify.js";
import { type IncrementOptions, needsStrongTable, type PatchOptions, type TouchOptions, ttlMsOf } from "./options.js";
import { dispatch } from "./session/dispatch.js";
import type { Reading } from "./session/quorum-operations.js";
import { type CommandIntent, conditionOf, StrongCommand } from "./session/strong-operations.js";
import type { ByField, Field } from "./typing.js";

/** Changes to a JSON value, by paths such as `owner.name` or `lines[0].price`. All are made at once, or none. */
export interface PatchRequest<T = unknown, F extends string = string> {
  /** Gives each path its value, and makes any objects that are missing on the way. */
  readonly set?: ByField<T, unknown> | undefined;
  /** A path that is missing already is no error. */
  readonly remove?: readonly Field<T, F>[] | undefined;
  /** Adds exactly, in decimal. A missing number counts as 0. */
  readonly add?: ByField<T, number | JsonNumber> | undefined;
  /** Adds elements to the end of an array. A missing one counts as empty. */
  readonly append?: ByField<T, readonly unknown[]> | undefined;
}

/** A patch with the length of its JSON, by which the client paces its requests. */
export interface SizedPatch {
  readonly patch: Patch;
  readonly bytes: number;
}

export function patchOf(request: PatchRequest): SizedPatch {
  // JSON leaves out what is undefined. For `set` that is what `put` does, but a decrement must not vanish in silence.
  for (const operands of [request?.add, request?.append]) {
    if (!isPlainObject(operands)) continue;
    for (const path in operands) if (operands[path] === undefined) throw invalid(`The patch has undefined for ${path}`);
  }
  return patchIn(stringify(request ?? null), compilePatch, parseValidDocument);
}

export function patchIn(json: string, compile: typeof compilePatch, parse = parseDocument): SizedPatch {
  const bytes = Buffer.byteLength(json);
  checkValueBytes(bytes);
  return { patch: compile(parse(json)), bytes };
}

export function patchIntent(format: Format, { patch, bytes }: SizedPatch, options: PatchOptions): CommandIntent {
  const change = { kind: "patch", patch, upsert: options.upsert ?? false } as const;
  if (options.initialTtl !== undefined && !change.upsert)
    throw invalid("initialTtl needs upsert, or nothing is created");
  return intentOf(format, change, options, bytes);
}

/** Gives the new item as it is stored. */
export function runPatch(target: ItemTarget, patch: SizedPatch, options: PatchOptions): Promise<Reading> {
  const intent = patchIntent(target.format, patch, options);
  return run(target, intent, ({ value, expiresAt }, version) => {
    if (!value) throw tookEffect("the item has changed too much since to tell what it gave");
    const content: Content = { kind: "json", expiresAt, bytes: value };
    return { contents: [content], version, basis: "quorum" };
  });
}

export function patchedItem<V>(target: ItemTarget, reading: Reading, { raw }: PatchOptions): Eventually<Item<V>> {
  try {
    const item = formattedItem<V>(target, reading, { raw }) as Eventually<Item<V>>;
    return item instanceof Promise ? item.catch(failUnreadable) : item;
  } catch (cause) {
    return failUnreadable(cause);
  }
}

function failUnreadable(cause: unknown): never {
  throw tookEffect(`its result cannot be read. ${messageOf(cause)}`, { cause });
}

export function incrementIntent(format: Format, by: number, options: IncrementOptions): CommandIntent {
  const { min = Number.NEGATIVE_INFINITY, max = Number.POSITIVE_INFINITY } = options;
  if (!Number.isSafeInteger(by)) throw invalid("increment takes an integer within ±(2^53 - 1)");
  if (min > max) throw invalid(`No number is at least the min of ${min} and at most the max of ${max}`);
  return intentOf(format, { kind: "increment", by, min, max }, options);
}

export function runIncrement<Result>(
  target: ItemTarget,
  by: number,
  options: IncrementOptions,
  present: (item: Item<number>) => Result,
): Promise<Result> {
  return run(target, incrementIntent(target.format, by, options), ({ number, expiresAt }, version) =>
    present({ value: number, version, expiresAt: dateOf(expiresAt) }),
  );
}

/** Gives nothing if the key is absent. */
export function runTouch(target: ItemTarget, options: TouchOptions): Promise<Omit<Item<never>, "value"> | undefined> {
  if (options.ttl === undefined) throw invalid('touch needs the new lifetime, as in { ttl: "30m" }');
  return run(target, intentOf(target.format, { kind: "touch" }, options), ({ outcome, expiresAt }, version) =>
    outcome === "done" ? { version, expiresAt: dateOf(expiresAt) } : undefined,
  );
}

/** A codec may store a value in any shape, so a path could miss its field and no error would show it. */
export function checkSeesFields(format: Format, what: string): void {
  if (format.codec)
    throw invalid(
      `${what} works on plain JSON, and this handle has a codec: use update or ifVersion, or a handle without one`,
    );
}

function intentOf(format: Format, change: Change, options: PatchOptions, bytes = 0): CommandIntent {
  const { ttl, initialTtl, ifVersion, idempotencyKey } = options;
  if (ttl !== undefined && initialTtl !== undefined) throw invalid("Give ttl or initialTtl, not both");
  if (change.kind !== "touch" || options.if) checkSeesFields(format, options.if ? "if" : change.kind);
  const [ttlMs, initialTtlMs] = [ttlMsOf(ttl) || KEEP_EXPIRY, ttlMsOf(initialTtl)];
  const returnsValue = change.kind === "patch";
  return {
    change,
    condition: conditionOf(options.if),
    ttlMs,
    initialTtlMs,
    returnsValue,
    ifVersion,
    idempotencyKey,
    bytes,
  };
}

function run<Result>(
  { session, name, key }: ItemTarget,
  intent: CommandIntent,
  present: (answer: Answer, version: string) => Result,
): Promise<Result> {
  return dispatch(session, name, (table) => {
    if (!table.options.strong) throw needsStrongTable(table, intent.change.kind);
    return new StrongCommand(session, positionIn(table, key), intent, present);
  });
}

/** Every other code would promise that nothing was written. */
function tookEffect(but: string, options?: ErrorOptions): RingletError {
  return new RingletError("outcome-unknown", `The patch took effect, but ${but}`, options);
}
