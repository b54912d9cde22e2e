// The shapes of bodies. Those that Ringlet checks on the wire are converted from the very schemas that check them.

import { toJsonSchema } from "@valibot/to-json-schema";
import type { GenericSchema } from "valibot";
import { PUBLIC_CODES } from "../../base/errors.js";
import { CHANGE_TYPES } from "../../model/changes.js";
import { verificationSchema } from "../../protocol/damage.js";
import { hotSchema } from "../../protocol/hot-report.js";
import { progressSchema } from "../../protocol/rebalance-reports.js";
import { statusSchema } from "../../protocol/status.js";
import { indexRequestSchema } from "../../ring/index-edits.js";
import { tableRequestSchema } from "../../ring/table-request.js";
import { BATCH_OPTIONS, MAX_BATCH_REQUESTS, type Operations, TRANSACTION_REQUESTS } from "../batch-request.js";

export type Schema = Readonly<Record<string, unknown>>;
type Members = Readonly<Record<string, Schema>>;

export const TEXT = { type: "string" };
export const INTEGER = { type: "integer" };
const BOOLEAN = { type: "boolean" };
const DURATION = { type: "string", examples: ["30m"] };
export const TIME = { type: "string", format: "date-time" };
const KIND = { enum: ["json", "text", "binary"] };
const SORT_KEY = { type: ["string", "number"] };
const VALUE = { description: "JSON as it is, text as a string, and binary as base64" };

export function ref(name: string): Schema {
  return { $ref: `#/components/schemas/${name}` };
}

export function listOf(items: Schema): Schema {
  return { type: "array", items };
}

export function object(required: Members, optional: Members = {}): Schema {
  return { type: "object", required: Object.keys(required), properties: { ...required, ...optional } };
}

function converted(schema: GenericSchema): Schema & { properties: Members } {
  const { $schema: _dialect, ...rest } = toJsonSchema(schema, { target: "draft-2020-12", ignoreActions: ["readonly"] });
  return rest as { properties: Members };
}

const error = object({ code: { enum: PUBLIC_CODES }, message: TEXT });
const reading = {
  version: TEXT,
  expiresAt: TIME,
  sloppy: BOOLEAN,
  kind: KIND,
  value: VALUE,
  kinds: listOf(KIND),
  values: { ...listOf(VALUE), description: "In place of `value`, when writes conflict" },
};

const byPath = (values: Schema): Schema => ({ type: "object", additionalProperties: values });
const patch: Members = {
  set: { ...byPath({}), examples: [{ "owner.name": "Ada" }] },
  remove: listOf(TEXT),
  add: byPath({ type: "number" }),
  append: byPath({ type: "array" }),
  if: { oneOf: [{ type: "object" }, listOf(TEXT)], examples: [{ left: { gte: 1 } }, ["left>=1"]] },
  upsert: BOOLEAN,
  ttl: DURATION,
  initialTtl: DURATION,
};

const batchOptions: Members = {
  ...patch,
  min: INTEGER,
  max: INTEGER,
  r: INTEGER,
  w: INTEGER,
  sloppy: BOOLEAN,
  value: VALUE,
  kind: KIND,
  by: INTEGER,
  after: { type: ["string", "null"] },
  ifVersion: TEXT,
  ifAbsent: BOOLEAN,
  idempotencyKey: TEXT,
};

function requestOf([op, names]: [string, readonly string[]]): Schema {
  const { value, ...options } = Object.fromEntries(names.map((name) => [name, batchOptions[name] as Schema]));
  const required = { op: { const: op }, key: TEXT, ...(value && { value }) };
  return { ...object(required, { table: TEXT, sort: SORT_KEY, ...options }), additionalProperties: false };
}

function requestsOf(operations: Operations): Schema {
  const oneOf = Object.entries(operations).map(requestOf);
  return object({ requests: { ...listOf({ oneOf }), maxItems: MAX_BATCH_REQUESTS } });
}

const results = listOf(object({ status: INTEGER }, { error, existed: BOOLEAN, ...reading }));
const failure = object(
  { index: INTEGER, table: TEXT, key: TEXT, code: { enum: PUBLIC_CODES }, message: TEXT },
  { sort: SORT_KEY, version: TEXT },
);

const tableRequest = converted(tableRequestSchema);
const {
  sort,
  splitAt,
  splitSize: _asText,
  protected: isProtected,
  dynamodb,
  changes: _orFalse,
  changeShards,
  ...tableOptions
} = tableRequest.properties;

const placement = { generation: INTEGER, replicas: listOf(ref("Peer")) };
const bounds = {
  from: { ...INTEGER, description: "The first hash, out of 2^32. Absent in an ordered table" },
  to: { ...INTEGER, description: "The hash after the last" },
  fromKey: ref("Key"),
  toKey: ref("Key"),
  movingTo: listOf(ref("Peer")),
};
const pair = { type: "array", prefixItems: [TEXT, SORT_KEY], minItems: 2, maxItems: 2 };

const explain = object({ ranges: INTEGER, peers: INTEGER }, { index: TEXT, order: TEXT });

export const SCHEMAS: Members = {
  Error: object(
    { error },
    {
      version: { ...TEXT, description: "After a failed condition, if the item exists" },
      failures: { ...listOf(failure), description: "Each request of a transaction that its item refused" },
    },
  ),
  NoSingleValue: object({ error }, reading),
  Key: object({ key: TEXT }, { sort: SORT_KEY }),
  Item: object({ key: TEXT }, { sort: SORT_KEY, ...reading }),
  Change: object(
    { type: { enum: CHANGE_TYPES }, key: TEXT, version: TEXT, time: TIME, cursor: TEXT },
    { sort: SORT_KEY, expiresAt: TIME, kind: KIND, value: VALUE, previousKind: KIND, previous: VALUE },
  ),
  Page: object(
    { items: listOf(ref("Item")) },
    {
      cursor: { ...TEXT, description: "Present while there may be more" },
      explain,
    },
  ),
  Count: object({ count: INTEGER }, { explain }),
  Batch: requestsOf(BATCH_OPTIONS),
  BatchResults: object({ results }),
  Transaction: requestsOf(TRANSACTION_REQUESTS),
  TransactionResults: object({ results }, { repeated: { const: true, description: "It had committed before" } }),
  Patch: { ...object({}, patch), additionalProperties: false },
  TableRequest: tableRequest,
  Table: object({ name: TEXT, ...tableOptions, ranges: INTEGER }, {
    sort,
    splitAt,
    splitSize: INTEGER,
    protected: isProtected,
    dynamodb,
    changes: DURATION,
    changeShards,
  } as Members),
  IndexRequest: converted(indexRequestSchema),
  Index: converted(statusSchema.entries.indexes.item),
  Status: converted(statusSchema),
  Moves: converted(progressSchema),
  Hot: converted(hotSchema),
  Verification: converted(verificationSchema),
  Peer: object({ id: TEXT, address: TEXT }),
  Range: object(placement, bounds),
  Location: object(
    { table: TEXT, key: { oneOf: [TEXT, pair] }, ranges: INTEGER, ...placement },
    { hash: INTEGER, ...bounds },
  ),
};
