import * as v from "valibot";
import { type ClusterMap, holdersOf, PARTITIONINGS, rangesOf, type Table, type TableOptions } from "./cluster-map.js";
import { dynamoSchema } from "./dynamo-schema.js";
import { type Span, tableSpan } from "./position.js";

export const whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
export const count = v.pipe(whole, v.minValue(1));
export const bytesSchema = v.pipe(v.string(), v.regex(/^[^\u0100-\uffff]*$/, "A position has one byte a character"));

export const peerIdSchema = v.pipe(v.string(), v.nonEmpty(), v.maxLength(64));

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

const peers = v.pipe(
  v.array(peerIdSchema),
  v.check((ids) => isDistinct(ids), "A list names a peer twice"),
);
const preferenceList = v.pipe(peers, v.nonEmpty("A preference list is empty"));

const range = v.object({
  start: bytesSchema,
  end: bytesSchema,
  generation: count,
  replicas: preferenceList,
  next: v.optional(preferenceList),
  former: peers,
  mark: v.pipe(v.number(), v.finite(), v.minValue(0)),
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
    ring: v.array(range),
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
    removed: peers,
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
  return new Set(items).size === items.length;
}

function isGapless({ id, ring }: Table): boolean {
  const span = tableSpan(id);
  const isChained = ring.every(({ start, end }, at) => start < end && start === (ring[at - 1]?.end ?? span.start));
  return isChained && ring.at(-1)?.end === span.end;
}

function namesOnlyMembers(map: ClusterMap): boolean {
  const members = new Set(map.members.map(({ id }) => id));
  return rangesOf(map).every((range) => [...holdersOf(range), ...range.former].every((id) => members.has(id)));
}
