import { invalid, PartlyDone, RingletError, toRingletError } from "../../base/errors.js";
import type { Database } from "../../client/database.js";
import type { TableInfo } from "../../client/descriptions.js";
import { isExportedItem, storedFormOf } from "../../dynamodb/exports.js";
import { type DynamoTable, dynamoTableOf } from "../../dynamodb/tables/table.js";
import { tableNamed } from "../../ring/cluster-map.js";
import { type Key, parseSortKey } from "../../ring/keys.js";
import { csvEntries } from "./csv-import.js";
import type { CsvOptions, Notes } from "./csv-options.js";
import { type Entry, entryOfDocument, entryOfLine, parseJson } from "./json-lines.js";
import { idOf, Loader, type NumberedEntry } from "./loader.js";
import { SeenKeys } from "./seen-keys.js";
import { atLine, type Bytes, linesOf, onLine } from "./text.js";

export type Format = "csv" | "jsonl";

export interface ImportOptions extends Omit<CsvOptions, "isSortNumber"> {
  readonly table: string;
  readonly format: Format;
  /** `bytes` is about how much of the input the stored rows make up. */
  onProgress(rows: number, bytes: number): void;
}

export interface Imported {
  readonly rows: number;
  /** Rows whose key came earlier in the file too. The last one is kept. */
  readonly duplicates: number;
  readonly firstDuplicates: readonly { readonly line: number; readonly key: Key }[];
  /** The file had too many keys to remember, so there may be more duplicates. */
  readonly isCountPartial: boolean;
  /** What was changed, left out or could have been read in another way: a sentence for each kind. */
  readonly notes: readonly string[];
}

const DUPLICATES_NAMED = 10;

/** Stops at the first bad line. What came before it may be stored, and importing again is harmless. */
export async function importItems(db: Database, input: Bytes, options: ImportOptions): Promise<Imported> {
  const info = await db.describeTable(options.table);
  const table = db.table(options.table);
  const loader = new Loader();
  const seen = new SeenKeys();
  const firstDuplicates: { line: number; key: Key }[] = [];
  let duplicates = 0;
  const read = { rows: 0, bytes: 0 };
  async function* metered(): Bytes {
    for await (const chunk of input) {
      read.bytes += chunk.length;
      yield chunk;
    }
  }
  const notes: Notes = new Map();
  const dynamo = info.dynamodb && dynamoTableOf(tableNamed(db.origin.map, info.name));
  const batches = entriesOf(metered(), info, dynamo, options, notes);
  try {
    for await (const entries of batches) {
      for (const { line, key, contents } of entries) {
        if (contents.length > 1 && info.strong)
          throw atLine(line, "A strong table cannot hold a conflict: merge it first");
        if (seen.add(idOf(key)) && ++duplicates <= DUPLICATES_NAMED) firstDuplicates.push({ line, key });
      }
      await loader.add(table, entries);
      read.rows += entries.length;
      if (loader.written > 0) options.onProgress(loader.written, (read.bytes * loader.written) / read.rows);
    }
    await loader.finish();
  } catch (error) {
    await loader.finish().catch(() => {});
    const { code, message } = toRingletError(error);
    const Failure = loader.mayHaveChanged ? PartlyDone : RingletError;
    throw new Failure(code, `${message}. Rows stored so far: ${loader.written}`);
  }
  return { rows: loader.written, duplicates, firstDuplicates, isCountPartial: seen.isFull, notes: [...notes.values()] };
}

function entriesOf(
  input: Bytes,
  info: TableInfo,
  dynamo: DynamoTable | undefined,
  options: ImportOptions,
  notes: Notes,
): AsyncGenerator<NumberedEntry[]> {
  const { format, key, sort, numbers } = options;
  const layout = { id: 0, name: info.name, options: info };
  const toKey = (text: string, sortText?: string): Key => {
    if (sortText !== undefined) return [text, parseSortKey(layout, sortText)];
    if (!info.sort) return text;
    throw invalid(`${info.name} has a sort key: name its column with --sort`);
  };
  // An item's key must be made from its attributes, as the DynamoDB API makes it, or no GetItem would find it.
  if (dynamo && (format === "csv" || key !== undefined)) {
    throw invalid(`${info.name} is a DynamoDB table: it takes DynamoDB's JSON export, or Ringlet's, without --key`);
  }
  if (format === "csv") return csvEntries(input, { ...options, isSortNumber: info.sort === "number" }, toKey, notes);
  if (numbers.length > 0) throw invalid("--number is for CSV: JSON has its own numbers");
  if ((options.quoting ?? options.null ?? options.decimal ?? options.rowNames) !== undefined) {
    throw invalid("--quoting, --null, --decimal and --row-names are for CSV");
  }
  if (key === undefined && sort !== undefined) throw invalid("--sort needs --key too");
  if (key !== undefined) return jsonEntries(input, (text) => entryOfDocument(text, { key, sort }, toKey));
  return jsonEntries(input, (text) =>
    isExportedItem(text) ? storedFormOf(parseJson(text) as object, dynamo, Date.now()) : entryOfLine(text),
  );
}

async function* jsonEntries(input: Bytes, entryOf: (text: string) => Entry): AsyncGenerator<NumberedEntry[]> {
  for await (const lines of linesOf(input)) {
    yield lines.map(({ line, text }) => ({ line, ...onLine(line, () => entryOf(text)) }));
  }
}
