import * as v from "valibot";
import { invalid } from "../base/errors.js";
import { parseInput } from "../base/parse.js";
import { type ClusterMap, type Index, type Table, tableNamed } from "./cluster-map.js";
import { newTable } from "./map-edits.js";
import { nextMap } from "./next-map.js";
import { optionsFor } from "./table-request.js";

export interface IndexRequest {
  /** "string" unless given. Values of any other type are left out. */
  readonly type?: Index["type"] | undefined;
  /** Partitions it by term. "hashed" answers equality alone. Without this, it lives beside the items. */
  readonly global?: Index["global"];
}

/** Every write to a table works out its entries in each index, so their number is bounded. */
const MAX_INDEXES = 32;

export const indexRequestSchema = v.strictObject(
  {
    type: v.optional(v.picklist(["string", "number"], "type must be string or number")),
    global: v.optional(v.picklist(["hashed", "ordered"], "global must be hashed or ordered")),
  },
  ({ input }) => `An index takes the options type and global, not ${JSON.stringify(input)}`,
);

export function parseIndexRequest(input: unknown = {}): IndexRequest {
  return parseInput(indexRequestSchema, input);
}

/** An index that exists need only have the options that are asked for. */
export function createIndex(map: ClusterMap, name: string, field: string, request: unknown): ClusterMap | undefined {
  const { type, global } = parseIndexRequest(request);
  if (field.length > 200 || !/^[^.=<>\p{Cc}]+(\.[^.=<>\p{Cc}]+)*$/u.test(field) || !field.isWellFormed()) {
    throw invalid('A field is a dotted path such as "maker.name", of up to 200 characters with no =, < or >');
  }
  const table = tableNamed(map, name);
  const existing = table.indexes.find((index) => index.field === field);
  if (existing && (type ?? existing.type) === existing.type && (global ?? existing.global) === existing.global)
    return undefined;
  if (existing) throw invalid(`${name} already has another kind of index on ${field}: drop it first`);
  if (table.indexes.length >= MAX_INDEXES) throw invalid(`A table has ${MAX_INDEXES} indexes at most`);
  const index: Index = { id: map.epoch + 1, field, type: type ?? "string", ...(global && { global }), built: false };
  const tables = withIndexes(map, table, [...table.indexes, index]);
  if (!global) return nextMap(map, { tables });
  const options = optionsFor({ replicas: table.options.replicas, ordered: global === "ordered" });
  const entries = { ...newTable(index.id, entriesName(name, field), options, map.members), indexOf: table.id };
  return nextMap(map, { tables: [...tables, entries] });
}

/** The name of a global index's table. No table that a user can name has a slash in it. */
export function entriesName(table: string, field: string): string {
  return `${table}/${field}`;
}

export function findIndex({ tables }: ClusterMap, id: number): { table: Table; index: Index } | undefined {
  for (const table of tables) {
    const index = table.indexes.find((candidate) => candidate.id === id);
    if (index) return { table, index };
  }
  return undefined;
}

export function dropIndex(map: ClusterMap, id: number): ClusterMap | undefined {
  const table = findIndex(map, id)?.table;
  if (!table) return undefined;
  const kept = table.indexes.filter((index) => index.id !== id);
  return nextMap(map, { tables: withIndexes(map, table, kept).filter((other) => other.id !== id) });
}

export function markBuilt(map: ClusterMap, ids: readonly number[]): ClusterMap | undefined {
  const isDue = (index: Index): boolean => !index.built && ids.includes(index.id);
  if (!map.tables.some(({ indexes }) => indexes.some(isDue))) return undefined;
  const mark = (index: Index): Index => (isDue(index) ? { ...index, built: true } : index);
  return nextMap(map, { tables: map.tables.map((table) => ({ ...table, indexes: table.indexes.map(mark) })) });
}

export function indexOn(table: Table, field: string): Index {
  const index = table.indexes.find((candidate) => candidate.field === field);
  if (index) return index;
  throw invalid(
    `${table.name} has no index on ${JSON.stringify(field)}: make one with "ringlet index create ${field} ` +
      `--table ${table.name}" (add "--type number" for numbers), or with createIndex`,
  );
}

function withIndexes(map: ClusterMap, changed: Table, indexes: readonly Index[]): Table[] {
  return map.tables.map((table) => (table === changed ? { ...table, indexes } : table));
}
