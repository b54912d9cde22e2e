import * as v from "valibot";
import { invalid } from "../base/errors.js";
import { parseInput } from "../base/parse.js";
import { type ClusterMap, type Index, type Table, tableNamed } from "./cluster-map.js";
import { newHiddenTable } from "./hidden-tables.js";
import { nextMap } from "./next-map.js";
import { optionsFor } from "./table-request.js";

export interface IndexRequest {
  /** Makes a compound index, ordered by these fields in turn. It holds values of every type. */
  readonly fields?: readonly string[] | undefined;
  /** Without `fields`, the index's name is its one field, which has this type. "string" unless given. */
  readonly type?: Index["type"] | undefined;
  /** Partitions it by term. "hashed" needs equality on its first field. Without this, it lives beside the items. */
  readonly global?: Index["global"];
}

/** Every write to a table works out its entries in each index, so their number is bounded. */
export const MAX_INDEXES = 32;
const MAX_FIELDS = 8;
const FIELDS_RULE = `fields must be a list of 1 to ${MAX_FIELDS} paths, such as ["status", "createdAt"]`;

export const indexRequestSchema = v.strictObject(
  {
    fields: v.optional(
      v.pipe(
        v.array(v.string(FIELDS_RULE), FIELDS_RULE),
        v.minLength(1, FIELDS_RULE),
        v.maxLength(MAX_FIELDS, FIELDS_RULE),
      ),
    ),
    type: v.optional(v.picklist(["string", "number"], "type must be string or number")),
    global: v.optional(v.picklist(["hashed", "ordered"], "global must be hashed or ordered")),
  },
  ({ input }) => `An index takes the options fields, type and global, not ${JSON.stringify(input)}`,
);

export function parseIndexRequest(input: unknown = {}): IndexRequest {
  const request = parseInput(indexRequestSchema, input);
  const { fields, type } = request;
  if (fields && type) throw invalid("An index with fields holds every type, so it takes no type");
  if (fields && new Set(fields).size < fields.length) throw invalid("An index cannot have a field twice");
  if (fields?.some((field) => !isName(field, /^[^=<>\p{Cc}]+$/u))) {
    throw invalid("A field is a path of up to 200 characters with no =, < or >");
  }
  return request;
}

function isName(text: string, pattern: RegExp): boolean {
  return text.length <= 200 && pattern.test(text) && text.isWellFormed();
}

export function nameOfIndex({ name, field }: Pick<Index, "name" | "field">): string {
  return name ?? field;
}

/** What makes another index like this one, under `nameOfIndex`. */
export function requestOfIndex({ fields, type, global }: Index): IndexRequest {
  return { ...(fields ? { fields } : { type }), ...(global && { global }) };
}

/** An index that exists need only have the options that are asked for. */
export function createIndex(
  map: ClusterMap,
  name: string,
  indexName: string,
  request: unknown,
): ClusterMap | undefined {
  const { fields, type, global } = parseIndexRequest(request);
  if (!isName(indexName, /^[^.=<>\p{Cc}]+(\.[^.=<>\p{Cc}]+)*$/u)) {
    const what = fields
      ? "An index's name is a word or a dotted path"
      : 'A field is a dotted path such as "maker.name"';
    throw invalid(`${what}, of up to 200 characters with no =, < or >`);
  }
  const table = tableNamed(map, name);
  const existing = table.indexes.find((index) => nameOfIndex(index) === indexName);
  if (existing) {
    const held = requestOfIndex(existing);
    const asked = [fields ?? held.fields, type ?? held.type, global ?? held.global];
    if (JSON.stringify(asked) === JSON.stringify([held.fields, held.type, held.global])) return undefined;
    throw invalid(`${name} already has another kind of index on ${indexName}: drop it first`);
  }
  if (table.indexes.length >= MAX_INDEXES) throw invalid(`A table has ${MAX_INDEXES} indexes at most`);
  const named = fields ? { field: `(${fields.join(", ")})`, name: indexName, fields } : { field: indexName };
  const index: Index = { id: map.epoch + 1, ...named, type: type ?? "string", ...(global && { global }), built: false };
  const tables = withIndexes(map, table, [...table.indexes, index]);
  if (!global) return nextMap(map, { tables });
  const options = optionsFor({ replicas: table.options.replicas, ordered: global === "ordered" });
  const entries = newHiddenTable(map, entriesName(name, index), options, table);
  return nextMap(map, { tables: [...tables, entries] });
}

/** The name of a global index's table. No table that a user can name has a slash in it. */
export function entriesName(table: string, index: Index): string {
  return `${table}/${nameOfIndex(index)}`;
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

export function indexNamed(table: Table, name: string): Index {
  const index = table.indexes.find((candidate) => nameOfIndex(candidate) === name);
  if (index) return index;
  throw invalid(`The index ${JSON.stringify(name)} of ${table.name} was dropped`);
}

function withIndexes(map: ClusterMap, changed: Table, indexes: readonly Index[]): Table[] {
  return map.tables.map((table) => (table === changed ? { ...table, indexes } : table));
}
