// A table of the map, as the DynamoDB API sees it.
import { hash } from "node:crypto";
import { isTransient, RingletError } from "../../base/errors.js";
import { fetchTable, findTable } from "../../client/session/find-table.js";
import type { Session } from "../../client/session/session.js";
import { printPath } from "../../model/path.js";
import type { Index, Table } from "../../ring/cluster-map.js";
import type { DynamoIndex, DynamoSchema } from "../../ring/dynamo-schema.js";
import type { IndexRequest } from "../../ring/index-edits.js";
import { DynamoError } from "../errors.js";
import { rulesOf } from "../values/items.js";
import type { KeyAttribute, KeySchema } from "../values/keys.js";
import { NOT_FOUND } from "../wire/replies.js";

export interface SecondaryIndex extends DynamoIndex {
  /** The compound index that serves it. */
  readonly core: Index;
  /** The attributes that it shows, unless it shows all. */
  readonly projected: ReadonlySet<string> | undefined;
}

export interface DynamoTable {
  readonly name: string;
  readonly entry: Table;
  readonly schema: DynamoSchema;
  readonly indexes: readonly SecondaryIndex[];
  readonly rules: ReturnType<typeof rulesOf>;
}

const known = new WeakMap<Table, DynamoTable>();

export function dynamoTableOf(entry: Table): DynamoTable {
  const cached = known.get(entry);
  if (cached) return cached;
  const { name, options } = entry;
  const schema = options.dynamodb;
  if (!schema) {
    throw new DynamoError("ResourceNotFoundException", `${NOT_FOUND}: ${name} was not made by CreateTable`);
  }
  const indexes = schema.indexes.flatMap((index) => servedIndex(entry, schema, index) ?? []);
  const rules = rulesOf(indexes, schema.ttl?.enabled ? schema.ttl.attribute : undefined);
  const table = { name, entry, schema, indexes, rules };
  known.set(entry, table);
  return table;
}

export async function latestTable(session: Session, name: string): Promise<DynamoTable> {
  return dynamoTableOf(await fetchTable(session, name));
}

/**
 * Runs `work` by the map that this client has. If that is refused and the map was out of date, it runs once more, since
 * a table or an index may have been made anew. So `work` must have no effect before it fails.
 */
export async function byCurrentMap<Result>(session: Session, work: () => Promise<Result>): Promise<Result> {
  const { epoch } = session.map;
  try {
    return await work();
  } catch (error) {
    if (error instanceof RingletError && isTransient(error)) throw error;
    if ((await session.latestMap().catch(() => session.map)).epoch === epoch) throw error;
    return work();
  }
}

export function knownTable(session: Session, name: string): Promise<DynamoTable> {
  return findTable(session, name).then(dynamoTableOf);
}

export function keysOf({ hash, range }: KeySchema): KeyAttribute[] {
  return range ? [hash, range] : [hash];
}

/** The core takes shorter names than DynamoDB, and a dot only between other characters. */
export function coreNameOf(name: string): string {
  if (name.length <= 200 && name.split(".").every(Boolean)) return name;
  return `${name.slice(0, 180).replaceAll(".", "_")}~${hash("sha256", name).slice(0, 16)}`;
}

export function coreRequestOf(index: DynamoIndex): IndexRequest {
  return { fields: keysOf(index).map(({ name }) => printPath([name])), global: index.global ? "hashed" : undefined };
}

function servedIndex({ indexes }: Table, schema: DynamoSchema, index: DynamoIndex): SecondaryIndex | undefined {
  const { fields, global } = coreRequestOf(index);
  const core = indexes.find(({ name }) => name === coreNameOf(index.name));
  if (!core || core.global !== global || JSON.stringify(core.fields) !== JSON.stringify(fields)) return undefined;
  const shown = [...[...keysOf(schema), ...keysOf(index)].map(({ name }) => name), ...index.included];
  return { ...index, core, projected: index.projection === "ALL" ? undefined : new Set(shown) };
}
