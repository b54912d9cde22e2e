// Items as CSV for a spreadsheet, and back again.
import { stringify } from "csv-stringify/sync";
import { invalid } from "../../base/errors.js";
import type { Row } from "../../client/listing/listing.js";
import { type Content, NEVER } from "../../model/content.js";
import type { Table } from "../../ring/cluster-map.js";
import { keyAt } from "../../ring/keys.js";
import type { ToKey } from "./csv-options.js";
import type { Row as CsvRow } from "./csv-rows.js";
import { type Entry, entryOfLine } from "./json-lines.js";
import { idOf, type NumberedEntry } from "./loader.js";
import { onLine } from "./text.js";

/**
 * A spreadsheet runs a cell that begins with one of these, or with their full-width forms.
 * One that has apostrophes before it gets another too, so that import can take exactly one away.
 */
const FORMULA = /^'*(\s*[=+\-@＝＋－＠]|[\t\r])/;
const PLAIN_NUMBER = /^-\d+(\.\d+)?$/;

/** The mark tells spreadsheets that the file is UTF-8. */
export function csvHeader(hasSortKey: boolean): string {
  return `\ufeff${rowsOf([columnsOf(hasSortKey)])}`;
}

function columnsOf(hasSortKey: boolean): string[] {
  return ["key", ...(hasSortKey ? ["sort"] : []), "kind", "value", "expiresAt"];
}

export function isExportHeader(cells: readonly string[]): boolean {
  return cells.join("\n") === columnsOf(cells.includes("sort")).join("\n");
}

/** A conflict is a row for each value. */
export function csvRowsOf({ position, reading }: Row, table: Table): string {
  const { key, sort } = keyAt(table, position);
  const cellsOf = ({ kind, bytes, expiresAt }: Content): string[] => {
    const value = bytes.toString(kind === "binary" ? "base64" : "utf8");
    return [
      asText(key),
      ...(sort === undefined ? [] : [typeof sort === "number" ? String(sort) : asText(sort)]),
      kind,
      kind === "json" && PLAIN_NUMBER.test(value) ? value : asText(value),
      expiresAt === NEVER ? "" : new Date(expiresAt).toISOString(),
    ];
  };
  return rowsOf(reading.contents.map(cellsOf));
}

/** Rows of one key that follow each other are its conflict, so an entry is whole only once another key has come. */
export async function* exportedEntries(
  batches: AsyncIterable<CsvRow[]>,
  width: number,
  toKey: ToKey,
): AsyncGenerator<NumberedEntry[]> {
  const entries: NumberedEntry[] = [];
  for await (const rows of batches) {
    for (const { line, cells } of rows.filter((row) => row.cells.some((cell) => cell !== ""))) {
      const { key, contents } = onLine(line, () => entryOfCells(cells, width, toKey));
      const last = entries.at(-1);
      if (!last || idOf(last.key) !== idOf(key)) entries.push({ line, key, contents });
      else entries[entries.length - 1] = { ...last, contents: [...last.contents, ...contents] };
    }
    yield entries.splice(0, entries.length - 1);
  }
  yield entries;
}

function entryOfCells(cells: readonly string[], width: number, toKey: ToKey): Entry {
  if (cells.length !== width) throw invalid(`The row has ${cells.length} of the header's ${width} columns`);
  const texts = cells.map((cell) => (cell.startsWith("'") && FORMULA.test(cell) ? cell.slice(1) : cell));
  const [kind, value, expiresAt] = texts.splice(-3);
  const [key = "", sort] = texts;
  const item = { key, kind, [kind === "json" ? "source" : "value"]: value, expiresAt: expiresAt || undefined };
  return { key: toKey(key, sort), contents: entryOfLine(JSON.stringify(item)).contents };
}

function asText(cell: string): string {
  return FORMULA.test(cell) ? `'${cell}` : cell;
}

/** A cell with another locale's separator is quoted too, or what follows that could be run as a formula. */
function rowsOf(rows: string[][]): string {
  return stringify(rows, { record_delimiter: "windows", quoted_match: /[;\t\r\n]/ }).slice(0, -1);
}
