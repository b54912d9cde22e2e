import { RingletError } from "../base/errors.js";
import { type Content, contentLiveUntil, NEVER, type ValueKind } from "../storage/content.js";
import type { GetOptions } from "./options.js";
import type { Reading } from "./quorum-operations.js";
import { decodeValue } from "./values.js";

export interface Item<T> {
  readonly value: T;
  /** Pass it as `after` to replace just what this read saw. */
  readonly version: string;
  readonly expiresAt: Date | undefined;
  /** Present when too few replicas were reachable, so the value may be stale. */
  readonly sloppy?: true;
}

export interface RawItem extends Item<Uint8Array> {
  readonly kind: ValueKind;
}

/** Concurrent writes left several values. A write `after` this error's version replaces them all. */
export class ConflictError<T = unknown> extends RingletError {
  override readonly name = "ConflictError";

  constructor(
    readonly values: T[],
    readonly version: string,
  ) {
    super("conflict", `The key has ${values.length} conflicting values: merge them, and write after this version`);
  }
}

/** Stand-ins know only what was written while the replicas were away, so they cannot say that a key is absent. */
export function checkKnowsAbsence({ contents, basis }: Reading): void {
  if (contents.length > 0 || basis !== "stand-ins") return;
  throw new RingletError(
    "unavailable",
    "None of this key's replicas can be reached, and no stand-in has a value for it",
  );
}

export function itemOf<T>(reading: Reading, { raw, merge }: GetOptions<T>): Item<T> | undefined {
  const { contents, version, basis } = reading;
  const [first] = contents;
  checkKnowsAbsence(reading);
  if (!first) return undefined;
  const decode = (raw ? copyBytes : decodeValue) as (content: Content) => T;
  if (contents.length > 1 && !merge) throw new ConflictError(contents.map(decode), version);
  const value = contents.length > 1 && merge ? merge(contents.map(decode)) : decode(first);
  const item = { value, version, expiresAt: dateOf(latestExpiry(contents)) };
  if (!raw && basis === "quorum") return item;
  return { ...item, ...(raw && { kind: first.kind }), ...(basis !== "quorum" && { sloppy: true }) };
}

/** A merged value lives as long as the longest-lived of its parts. */
export function latestExpiry(contents: readonly Content[]): number {
  let latest = 0;
  for (const content of contents) latest = Math.max(latest, contentLiveUntil(content));
  return Number.isFinite(latest) ? latest : NEVER;
}

export function dateOf(expiresAt: number): Date | undefined {
  return expiresAt === NEVER ? undefined : new Date(expiresAt);
}

function copyBytes({ bytes }: Content): Uint8Array {
  return new Uint8Array(bytes);
}
