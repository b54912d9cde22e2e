// The program that reads format 1's base, which is an LMDB database. It answers each message with the next piece.
import { Buffer } from "node:buffer";
import type { Database, RootDatabase } from "lmdb";
import { Writer } from "../../base/bytes.js";
import { messageOf } from "../../base/errors.js";

const BATCH_BYTES = 512 * 1024;

export interface Outline {
  readonly items: number;
  /** Of the pages in use. The file may be far larger, since it never shrinks. */
  readonly bytes: number;
  /** The bookkeeping, in the order of its keys. */
  readonly meta: readonly (readonly [key: string, value: string])[];
}

/** The outline comes first, then batches of entries in order, and `done` last. */
export type Piece =
  | { readonly outline: Outline }
  | { readonly batch: Buffer }
  | { readonly done: true }
  | { readonly failed: "load" | "read"; readonly message: string };

type Stats = Record<"entryCount" | "pageSize" | "treeLeafPageCount" | "overflowPages", number>;

function* piecesOf(root: RootDatabase): Generator<Piece> {
  // A peer that was killed in its first start may have made neither table.
  const table = (name: string): Database<Buffer, Buffer> | undefined =>
    root.openDB({ name, keyEncoding: "binary", encoding: "binary" });
  const [items, meta] = [table("items"), table("meta")];
  const stats = items?.getStats() as Stats | undefined;
  yield {
    outline: {
      items: stats?.entryCount ?? 0,
      bytes: stats ? (stats.treeLeafPageCount + stats.overflowPages) * stats.pageSize : 0,
      meta: Array.from(meta?.getRange() ?? [], ({ key, value }) => [key.toString("latin1"), value.toString("latin1")]),
    },
  };
  let batch = new Writer(2 * BATCH_BYTES);
  // Left to itself, the library starts above the keys that begin with a zero.
  for (const { key, value } of items?.getRange({ start: Buffer.of(0) }) ?? []) {
    if (batch.latin1(key.toString("latin1")).bytes(value).length < BATCH_BYTES) continue;
    yield { batch: batch.finish() };
    batch = new Writer(2 * BATCH_BYTES);
  }
  yield { batch: batch.finish() };
}

let pieces: Generator<Piece> | undefined;

async function nextPiece(): Promise<Piece> {
  const lmdb = await import("lmdb").catch(messageOf);
  if (typeof lmdb === "string") return { failed: "load", message: lmdb };
  try {
    pieces ??= piecesOf(lmdb.open({ path: process.argv[2] as string, readOnly: true, noSubdir: false }));
    return pieces.next().value ?? { done: true };
  } catch (error) {
    return { failed: "read", message: messageOf(error) };
  }
}

process.on("message", async () => process.send?.(await nextPiece(), () => {}));
