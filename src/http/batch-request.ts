import { createHash } from "node:crypto";
import * as v from "valibot";
import { NO_BYTES } from "../base/bytes.js";
import { invalid, RingletError } from "../base/errors.js";
import { parseInput } from "../base/parse.js";
import type { SizedPatch } from "../client/commands.js";
import { TRANSACTION_OPTIONS } from "../client/transaction/table.js";
import { encodeValue } from "../client/values.js";
import type { ValueKind } from "../model/content.js";
import { DEFAULT_TABLE } from "../ring/cluster-map.js";
import { type Key, parseNumber } from "../ring/keys.js";
import type { JsonBody } from "./body.js";
import { childSources, memberSources } from "./json-source.js";
import { PATCH_BODY_OPTIONS, PATCH_MEMBERS, patchFrom, whereIn } from "./patches.js";

export const MAX_BATCH_REQUESTS = 1000;
const BATCH_RULE = 'A batch is {"requests": [...]}, each request like {"op": "get", "key": "cart:ada"}';

/** The options of each operation, whose values the client checks. */
export const BATCH_OPTIONS = {
  get: ["r", "sloppy"],
  put: ["value", "kind", "ttl", "w", "sloppy", "after", "ifVersion", "ifAbsent", "if", "idempotencyKey"],
  delete: ["w", "sloppy", "after", "ifVersion", "if", "idempotencyKey"],
  increment: ["by", "min", "max", "ttl", "initialTtl", "idempotencyKey"],
  patch: [...PATCH_MEMBERS, ...PATCH_BODY_OPTIONS, "ifVersion", "idempotencyKey"],
  touch: ["ttl", "if", "ifVersion", "idempotencyKey"],
};

/** The same for a transaction, which has one idempotency key for all its requests, and only strong tables. */
export const TRANSACTION_REQUESTS = {
  get: [],
  put: ["value", ...TRANSACTION_OPTIONS.put],
  delete: TRANSACTION_OPTIONS.delete,
  increment: ["by", ...TRANSACTION_OPTIONS.increment],
  patch: [...PATCH_MEMBERS, ...TRANSACTION_OPTIONS.patch],
  touch: ["ttl", "if", "ifVersion"],
  check: TRANSACTION_OPTIONS.check,
};

export type Operations = Readonly<Record<string, readonly string[]>>;

const batchSchema = v.strictObject({ requests: v.array(v.unknown()) });
const targetSchema = v.object(
  {
    op: v.unknown(),
    table: v.optional(v.string("table must be a string"), DEFAULT_TABLE),
    key: v.string("key must be a string"),
    sort: v.optional(v.union([v.string(), v.number()], "sort must be a string or a number")),
  },
  'A request needs an op and a key, as in {"op": "get", "key": "cart:ada"}',
);

const TARGET_MEMBERS = Object.keys(targetSchema.entries);

export interface BatchRequest {
  readonly op: keyof typeof TRANSACTION_REQUESTS;
  readonly table: string;
  readonly key: Key;
  readonly options: Record<string, unknown>;
  /** Empty but for a put. */
  readonly bytes: Buffer;
  readonly patch?: SizedPatch;
}

/** Throws if this is no batch at all. A bad request gives an error in its place, and spoils none of the others. */
export function parseBatch(
  { source, value }: JsonBody,
  operations: Operations = BATCH_OPTIONS,
): (BatchRequest | RingletError)[] {
  if (!v.is(batchSchema, value)) throw invalid(BATCH_RULE);
  if (value.requests.length > MAX_BATCH_REQUESTS) {
    throw new RingletError("too-large", `The batch has ${value.requests.length} requests: the limit is 1,000`);
  }
  return childSources(memberSources(source).get("requests") as string).map((text, index) => {
    try {
      return parseRequest(value.requests[index], text, operations);
    } catch (error) {
      if (error instanceof RingletError) return error;
      throw error;
    }
  });
}

/**
 * Gives each write that has no idempotency key of its own one made from the batch's. An item remembers keys for itself
 * alone, so only its own writes need to be told apart, or the second would pass for a repeat of the first.
 */
export function shareIdempotencyKey(entries: readonly (BatchRequest | RingletError)[], batchKey: string): void {
  // Hashed, so that the number still fits after a key of the greatest length.
  const prefix = createHash("sha256").update(batchKey).digest("base64");
  const writes = new Map<string, number>();
  for (const entry of entries) {
    if (entry instanceof RingletError || entry.op === "get" || entry.options.idempotencyKey !== undefined) continue;
    const item = JSON.stringify([entry.table, entry.key]);
    const count = (writes.get(item) ?? 0) + 1;
    writes.set(item, count);
    entry.options.idempotencyKey = `${prefix} ${count}`;
  }
}

function parseRequest(parsed: unknown, source: string, operations: Operations): BatchRequest {
  const { op: asked, table, key: name, sort } = parseInput(targetSchema, parsed);
  const taken = typeof asked === "string" && Object.hasOwn(operations, asked) && operations[asked];
  if (!taken) throw invalid(`op must be one of ${Object.keys(operations).join(", ")}`);
  const op = asked as BatchRequest["op"];
  const members = memberSources(source);
  // From its text, since `JSON.parse` would round a long integer to the sort key of another item.
  const sortKey = typeof sort === "number" ? parseNumber(members.get("sort") as string, "sort") : sort;
  const key = sortKey === undefined ? name : ([name, sortKey] as const);
  const request = parsed as Record<string, unknown>;
  const { value } = request;
  const options: Record<string, unknown> = {};
  for (const member of members.keys()) {
    if (TARGET_MEMBERS.includes(member)) continue;
    if (!taken.includes(member)) {
      const [shown, allowed] = [JSON.stringify(member.slice(0, 40)), [...TARGET_MEMBERS, ...taken]];
      throw invalid(`Unknown option ${shown}: ${op} takes ${allowed.join(", ")}`);
    }
    if (member === "if") options.if = whereIn(members.get(member) as string);
    else if (member !== "value" && !PATCH_MEMBERS.includes(member)) options[member] = request[member];
  }
  // `JSON.parse` would round a long fraction to a whole number.
  for (const member of ["by", "min", "max"]) {
    if (!/^-?\d+$/.test(members.get(member) ?? "1")) throw invalid(`${member} must be a whole number`);
  }
  if (op === "patch") {
    const patch = patchFrom([...members].filter(([member]) => PATCH_MEMBERS.includes(member)));
    return { op, table, key, options, bytes: NO_BYTES, patch };
  }
  if (op !== "put") return { op, table, key, options, bytes: NO_BYTES };
  const text = members.get("value");
  if (text === undefined) throw invalid("A put needs a value");
  if (options.kind === undefined) options.kind = typeof value === "string" ? "text" : "json";
  return { op, table, key, options, bytes: bytesOf(options.kind as ValueKind, value, text) };
}

function bytesOf(kind: ValueKind, value: unknown, source: string): Buffer {
  if (kind !== "text" && kind !== "binary") return Buffer.from(source);
  if (typeof value !== "string") throw invalid(`A value of kind ${kind} must be a string`);
  if (kind === "text") return encodeValue(value).bytes;
  const bytes = Buffer.from(value, "base64");
  // Node's decoder skips whatever is not base64.
  if (bytes.toString("base64") === value) return bytes;
  throw invalid("A value of kind binary must be base64, with its padding and no line breaks");
}
