import type { Database } from "../../client/database.js";
import type { TableInfo } from "../../client/descriptions.js";
import type { Listing, Row } from "../../client/listing/listing.js";
import type { Table } from "../../ring/cluster-map.js";
import { majority } from "../../ring/quorum.js";

const CHUNK_LENGTH = 64 * 1024;

export interface Chunk {
  /** Whole lines. */
  readonly text: string;
  readonly items: number;
}

/** Every live item of a table. It reads enough replicas to meet every write that the table's own `w` acknowledged. */
export function scanWhole(db: Database, { name, strong, replicas, r, w }: TableInfo, limit?: number): Listing<unknown> {
  const needed = Math.max(majority(replicas), replicas - w + 1);
  return db.table(name).scan({ r: strong || r >= needed ? undefined : needed, raw: true, limit });
}

export async function* chunksOf(
  db: Database,
  info: TableInfo,
  lineOf: (row: Row, table: Table) => string,
): AsyncGenerator<Chunk> {
  let chunk = { text: "", items: 0 };
  for await (const line of scanWhole(db, info).presented(lineOf)) {
    chunk.text += `${line}\n`;
    chunk.items++;
    if (chunk.text.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = { text: "", items: 0 };
  }
  yield chunk;
}
