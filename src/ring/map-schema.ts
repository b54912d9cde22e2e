import * as v from "valibot";
import { type ClusterMap, PARTITIONINGS, peersOf, type Table, type TableOptions } from "./cluster-map.js";
import { dynamoSchema } from "./dynamo-schema.js";
import { checkedOnce } from "./known-rings.js";
import { type Span, tableSpan } from "./position.js";

const BYTES = /^[^\u0100-\uffff]*$/;
const NOT_BYTES = "A position has one byte a character";
const MAX_ID_LENGTH = 64;

export const whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
export const count = v.pipe(whole, v.minValue(1));
export const bytesSchema = v.pipe(v.string(), v.regex(BYTES, NOT_BYTES));

export const peerIdSchema = v.pipe(v.string(), v.nonEmpty(), v.maxLength(MAX_ID_LENGTH));

export const spanSchema: v.GenericSchema<unknown, Span> = v.pipe(
  v.object({ start: bytesSchema, end: bytesSchema }),
  v.check(({ start, end }) => start < end, "A span must end after it starts"),
);

const tableOptionsSchema: v.GenericSchema<unknown, TableOptions> = v.object({
  replicas: count,
  r: v.optional(count),
  w: v.optional(count),
  strong: v.boolean(),
  ordered: v.boolean(),
  sort: v.optional(v.picklist(["string", "number"])),
  spread: count,
  sloppy: v.boolean(),
  partitioning: v.picklist(PARTITIONINGS),
  ranges: count,
  splitAt: v.optional(v.array(v.string())),
  splitSize: v.optional(count),
  changes: v.optional(v.string()),
  changeShards: v.optional(count),
  protected: v.optional(v.boolean()),
  dynamodb: v.optional(dynamoSchema),
});

// A map may have tens of thousands of ranges, and a pipe of valibot's costs several times as much as one predicate.
const isPeerId = (id: unknown): boolean => typeof id === "string" && id.length > 0 && id.length <= MAX_ID_LENGTH;
const isPeerList = (ids: unknown): ids is string[] => Array.isArray(ids) && ids.every(isPeerId) && isDistinct(ids);
const peers = v.custom<string[]>(isPeerList, "A list names a peer twice, or has something other than ids");
const preferenceList = v.custom<string[]>(
  (ids) => isPeerList(ids) && ids.length > 0,
  "A preference list is empty, names a peer twice, or has something other than ids",
);
const bound = v.custom<string>((at) => typeof at === "string" && BYTES.test(at), NOT_BYTES);

const range = v.object({
  start: bound,
  end: bound,
  generation: v.custom<number>(
    (epoch) => Number.isSafeInteger(epoch) && (epoch as number) > 0,
    "A generation is an epoch",
  ),
  replicas: preferenceList,
  next: v.optional(preferenceList),
  former: peers,
  mark: v.custom<number>((time) => Number.isFinite(time) && (time as number) >= 0, "A mark is a time"),
  purged: v.optional(v.object({ time: whole, expiredBy: whole })),
  bytes: v.optional(whole),
  hot: v.optional(v.literal(true)),
});

const index = v.object({
  id: count,
  name: v.optional(v.string()),
  fields: v.optional(v.pipe(v.array(v.string()), v.nonEmpty())),
  field: v.string(),
  type: v.picklist(["string", "number"]),
  global: v.optional(v.picklist(["hashed", "ordered"])),
  built: v.boolean(),
});

const table = v.pipe(
  v.object({
    id: count,
    name: v.string(),
    options: tableOptionsSchema,
    ring: checkedOnce(v.array(range)),
    indexes: v.array(index),
    indexOf: v.optional(count),
  }),
  v.check((candidate) => isGapless(candidate), "A ring must be sorted and cover its table without a gap"),
);

const member = v.object({
  id: peerIdSchema,
  address: v.string(),
  zone: v.string(),
  host: v.optional(v.string()),
  weight: v.pipe(v.number(), v.finite(), v.gtValue(0)),
  state: v.picklist(["joining", "active", "leaving", "removed"]),
});

export const clusterMapSchema: v.GenericSchema<unknown, ClusterMap> = v.pipe(
  v.object({
    cluster: v.string(),
    epoch: count,
    level: v.optional(count),
    purgeEpoch: v.optional(count),
    cutEpoch: v.optional(count),
    members: v.array(member),
    removed: v.pipe(
      v.array(peerIdSchema),
      v.check((ids) => isDistinct(ids), "A list names a peer twice"),
    ),
    tables: v.array(table),
    rebalance: v.object({ mode: v.picklist(["auto", "manual"]), paused: v.boolean(), limit: whole }),
    changes: v.array(v.string()),
  }),
  v.check(
    ({ members, tables }) =>
      [members.map(({ id }) => id), tables.map(({ id }) => id), tables.map(({ name }) => name)].every(isDistinct),
    "A map lists a member or a table twice",
  ),
  v.check((map) => namesOnlyMembers(map), "A range names a peer that is not a member"),
);

function isDistinct(items: readonly unknown[]): boolean {
  return items.length > 8
    ? new Set(items).size === items.length
    : items.every((item, at) => items.indexOf(item) === at);
}

function isGapless({ id, ring }: Table): boolean {
  const span = tableSpan(id);
  const isChained = ring.every(({ start, end }, at) => start < end && start === (ring[at - 1]?.end ?? span.start));
  return isChained && ring.at(-1)?.end === span.end;
}

function namesOnlyMembers(map: ClusterMap): boolean {
  const members = new Set(map.members.map(({ id }) => id));
  return map.tables.every(({ ring }) => peersOf(ring).every((id) => members.has(id)));
}
