import { stringify } from "csv-stringify/sync";
import type { Row } from "../client/listing/listing.js";
import type { Table } from "../ring/cluster-map.js";
import { keyAt } from "../ring/keys.js";
import { type Content, NEVER } from "../storage/content.js";

/** A spreadsheet runs a cell that begins with one of these, or with their full-width forms. */
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r])/;
const PLAIN_NUMBER = /^-\d+(\.\d+)?$/;

/** The mark tells spreadsheets that the file is UTF-8. */
export function csvHeader(hasSortKey: boolean): string {
  return `\ufeff${rowsOf([["key", ...(hasSortKey ? ["sort"] : []), "kind", "value", "expiresAt"]])}`;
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

function asText(cell: string): string {
  return FORMULA.test(cell) ? `'${cell}` : cell;
}

/** A cell with another locale's separator is quoted too, or what follows that could be run as a formula. */
function rowsOf(rows: string[][]): string {
  return stringify(rows, { record_delimiter: "windows", quoted_match: /[;\t\r\n]/ }).slice(0, -1);
}
