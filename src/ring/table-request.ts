import { isDeepStrictEqual } from "node:util";
import * as v from "valibot";
import { invalid, type RingletError } from "../base/errors.js";
import { parseInput } from "../base/parse.js";
import { parseSize } from "../base/units.js";
import { CHANGES_RULE, type ChangesRequest, changeOptionsFor, keptMs, MAX_SHARDS } from "./change-options.js";
import { PARTITIONINGS, type Partitioning, STAGED_NAME, type Table, type TableOptions } from "./cluster-map.js";
import { checkRevision, type DynamoSchema, dynamoSchema } from "./dynamo-schema.js";
import { positionOf } from "./position.js";
import { majority } from "./quorum.js";

/** A table's options as a user writes them. Parsing changes nothing in one, so it can be sent on and parsed again. */
export interface TableRequest extends ChangesRequest {
  /** Makes every operation linearizable, and allows conditions and increments. It cannot be altered later. */
  readonly strong?: boolean;
  /** Partitions by key range, so that `scan` is sorted and asks only the ranges that it needs. */
  readonly ordered?: boolean;
  /** Gives each key many items, ordered by a sort key of this type. */
  readonly sort?: "string" | "number";
  /** Hashes one key's items into this many buckets, which `query` merges: for a key that takes too many appends. */
  readonly spread?: number;
  /** Copies of each item: 3 unless given. */
  readonly replicas?: number;
  /** Replicas that a read waits for: a majority unless given. */
  readonly r?: number;
  /** Replicas that a write waits for: a majority unless given. */
  readonly w?: number;
  /** Lets any reachable peers stand in for replicas, at the price of stale reads. */
  readonly sloppy?: boolean;
  readonly partitioning?: Partitioning;
  /** `fixed`: how many there are (64). `per-peer`: how many for each peer (16). `dynamic`: the fewest. */
  readonly ranges?: number;
  /** Keys that always begin a range. */
  readonly splitAt?: readonly string[];
  /** The size above which a range splits: "256MiB" unless given. */
  readonly splitSize?: string;
  /** Refuses to drop the table, or to replace it in a restore, until this is set to `false`. */
  readonly protected?: boolean;
  /** Set by the DynamoDB API, and carried by backups. */
  readonly dynamodb?: DynamoSchema;
}

const DEFAULT_REPLICAS = 3;
const MAX_REPLICAS = 15;
const DEFAULT_RANGES: Record<Partitioning, number> = { dynamic: 1, fixed: 64, "per-peer": 16 };
/** The map is sent whole at every epoch, so its size is bounded. */
const MAX_RANGES = 4096;
const MAX_RANGES_PER_PEER = 256;
const MAX_SPREAD = 64;
const MAX_SPLIT_KEYS = 256;
const DEFAULT_SPLIT_SIZE = "256MiB";
const MIN_SPLIT_BYTES = 1024;

function countUpTo(name: string, most: number): v.GenericSchema<number> {
  const message = `${name} must be a whole number from 1 to ${most}`;
  return v.pipe(v.number(message), v.integer(message), v.minValue(1, message), v.maxValue(most, message));
}

const SPLIT_AT_RULE = `splitAt must be a list of at most ${MAX_SPLIT_KEYS} keys`;
const fields = {
  ordered: v.optional(v.boolean("ordered must be true or false")),
  sort: v.optional(v.picklist(["string", "number"], "sort must be string or number")),
  spread: v.optional(countUpTo("spread", MAX_SPREAD)),
  strong: v.optional(v.boolean("strong must be true or false")),
  replicas: v.optional(countUpTo("replicas", MAX_REPLICAS)),
  r: v.optional(countUpTo("r", MAX_REPLICAS)),
  w: v.optional(countUpTo("w", MAX_REPLICAS)),
  sloppy: v.optional(v.boolean("sloppy must be true or false")),
  partitioning: v.optional(v.picklist(PARTITIONINGS, `partitioning must be one of ${PARTITIONINGS.join(", ")}`)),
  ranges: v.optional(countUpTo("ranges", MAX_RANGES)),
  splitAt: v.optional(
    v.pipe(v.array(v.string(SPLIT_AT_RULE), SPLIT_AT_RULE), v.maxLength(MAX_SPLIT_KEYS, SPLIT_AT_RULE)),
  ),
  splitSize: v.optional(v.string('splitSize must be a size with a unit, such as "256MiB"')),
  changes: v.optional(
    v.union(
      [v.pipe(v.string(), v.minLength(1, CHANGES_RULE), v.maxLength(32, CHANGES_RULE)), v.literal(false)],
      CHANGES_RULE,
    ),
  ),
  changeShards: v.optional(countUpTo("changeShards", MAX_SHARDS)),
  protected: v.optional(v.boolean("protected must be true or false")),
  dynamodb: v.optional(dynamoSchema),
};
export const tableRequestSchema = v.strictObject(
  fields,
  ({ input }) => `There is no table option ${JSON.stringify(input)}: the options are ${Object.keys(fields).join(", ")}`,
);

/** Checks all that can be judged without knowing the table. An option that is `undefined` is left out. */
export function parseTableRequest(input: unknown = {}): TableRequest {
  if (typeof input !== "object" || input === null || Array.isArray(input)) {
    throw invalid('A table\'s options must be an object, such as {"replicas": 3}');
  }
  const given = Object.entries(parseInput(tableRequestSchema, input)).filter(([, value]) => value !== undefined);
  const request: TableRequest = Object.fromEntries(given);
  for (const key of request.splitAt ?? []) positionOf(0, key);
  if (request.splitSize !== undefined) splitBytes(request.splitSize);
  keptMs(request.changes);
  checkQuorums(request, request.replicas ?? MAX_REPLICAS);
  return request;
}

export function isTableName(name: unknown): name is string {
  return typeof name === "string" && /^\w[\w.-]{0,254}$/.test(name);
}

export function checkTableName(name: unknown): string {
  if (isTableName(name)) return name;
  throw invalid(
    'A table\'s name has 1 to 255 ASCII letters, digits, "_", "." or "-", and does not begin with "." or "-"',
  );
}

export function checkUnprotected({ name, options }: Pick<Table, "name" | "options">): void {
  // A restore that fails must be able to drop what it has staged.
  if (!options.protected || STAGED_NAME.test(name)) return;
  throw invalid(`The table "${name}" is protected: first run "ringlet table alter ${name} --no-protected"`);
}

/** The options of a new table, with the defaults filled in. */
export function optionsFor(input: TableRequest): TableOptions {
  const { splitAt = [], splitSize, changes, changeShards, ...request } = parseTableRequest(input);
  const { partitioning = "dynamic", replicas = DEFAULT_REPLICAS, sloppy = false, strong = false } = request;
  const { ranges = DEFAULT_RANGES[partitioning] } = request;
  checkQuorums(request, replicas);
  const { ordered = false, spread = 1 } = request;
  if (spread > 1 && (ordered || !request.sort)) {
    throw invalid("spread is for a hashed table with a sort key: give sort, and leave out ordered");
  }
  if (ordered && (partitioning !== "dynamic" || ranges > 1)) {
    throw invalid("An ordered table splits as it grows: use splitAt, not partitioning or ranges");
  }
  if (request.dynamodb && (!strong || ordered || spread > 1 || request.sort !== (request.dynamodb.range && "string"))) {
    throw invalid("A DynamoDB table is strong and hashed, and has a string sort key just if it has a range key");
  }
  const log = changeOptionsFor({ strong }, { changes, changeShards });
  const options = { ...request, ordered, spread, strong, replicas, sloppy, partitioning, ranges, ...log };
  if (partitioning === "per-peer" && ranges > MAX_RANGES_PER_PEER) {
    throw invalid(`With per-peer partitioning, ranges is at most ${MAX_RANGES_PER_PEER} a peer`);
  }
  if (partitioning !== "dynamic") {
    if (splitAt.length > 0 || splitSize !== undefined) throw notDynamic(partitioning);
    return options;
  }
  return {
    ...options,
    splitSize: splitBytes(splitSize ?? DEFAULT_SPLIT_SIZE),
    ...(splitAt.length > 0 && { splitAt: splitKeys(splitAt) }),
  };
}

/** The request that makes a table with these options. */
export function requestFor({ splitSize, ...options }: TableOptions): TableRequest {
  return parseTableRequest({ ...options, splitSize: splitSize === undefined ? undefined : `${splitSize}B` });
}

/** The names of the options that a request gives and that a table does not have. */
export function unmetOptions(options: TableOptions, input: TableRequest): string[] {
  const { splitSize, splitAt, ...request } = parseTableRequest(input);
  const asked = {
    ...request,
    ...(splitSize !== undefined && { splitSize: splitBytes(splitSize) }),
    ...(splitAt && { splitAt: splitKeys(splitAt) }),
    ...(request.changes !== undefined && { changes: keptMs(request.changes) }),
  };
  const quorum = options.strong ? undefined : majority(options.replicas);
  const { r = quorum, w = quorum } = options;
  const actual: Record<string, unknown> = {
    protected: false,
    ...options,
    r,
    w,
    splitAt: options.splitAt ?? [],
    changes: keptMs(options.changes),
  };
  return Object.entries(asked).flatMap(([name, value]) => (isDeepStrictEqual(value, actual[name]) ? [] : name));
}

export function alteredOptions(options: TableOptions, input: TableRequest): TableOptions {
  const { splitSize, partitioning, ranges, splitAt, changes, changeShards, ...request } = parseTableRequest(input);
  if ((partitioning ?? ranges ?? splitAt) !== undefined) {
    throw invalid(
      "partitioning, ranges and splitAt are set when a table is created: make a new table and copy the items over",
    );
  }
  const fixed = (["strong", "ordered", "sort", "spread"] as const).find(
    (name) => (request[name] ?? options[name]) !== options[name],
  );
  if (fixed) {
    throw invalid(`${fixed} is set when a table is created: make a new table and copy the items over`);
  }
  if (request.dynamodb) checkRevision(options.dynamodb, request.dynamodb);
  const { changes: _, changeShards: __, ...others } = options;
  const altered = { ...others, ...request, ...changeOptionsFor(options, { changes, changeShards }) };
  checkQuorums(altered, altered.replicas);
  if (splitSize === undefined) return altered;
  if (options.partitioning !== "dynamic") throw notDynamic(options.partitioning);
  return { ...altered, splitSize: splitBytes(splitSize) };
}

function checkQuorums(request: Pick<TableRequest, "r" | "w" | "sloppy" | "strong">, replicas: number): void {
  if (request.strong && (request.r ?? request.w ?? request.sloppy)) {
    throw invalid("A strong table always uses majorities: leave out r, w and sloppy");
  }
  const { r = 1, w = 1 } = request;
  const [name, asked] = r > w ? ["r", r] : ["w", w];
  if (asked <= replicas) return;
  throw invalid(`${name} is ${asked}, but replicas is ${replicas}: lower ${name} or raise replicas`);
}

function splitKeys(keys: readonly string[]): string[] {
  return [...new Set(keys)].sort();
}

function splitBytes(text: string): number {
  const bytes = parseSize(text, "splitSize");
  if (bytes < MIN_SPLIT_BYTES) throw invalid("splitSize must be at least 1KiB");
  return bytes;
}

function notDynamic(partitioning: Partitioning): RingletError {
  return invalid(
    `splitAt and splitSize apply only to dynamic partitioning, and this table's is ${partitioning}: leave them out`,
  );
}
