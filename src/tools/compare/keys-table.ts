// A file of keys whose header names the column of counts, as spreadsheets, data frames and database shells write it.
import type { Line } from "../transfer/text.js";

const SEPARATORS = ["\t", ",", ";", "|"];
const MAX_TITLE_LINES = 20;
const COUNT_NAME = /^(counts?|count\(\*\)|requests|hits|freq)$/;
/** A blank row, or what a database shell prints around its rows. */
const NO_ROW = /^([\s,;|]*|-+(\+-+)+|\(\d+ rows?\))$/;

export interface Written {
  readonly line: number;
  readonly key: string;
  readonly count: string | undefined;
  /** What stood between the key and the count. */
  readonly separator: string | undefined;
}

/** `undefined` if there is no such header. */
export function rowsOfTable(lines: readonly Line[]): Written[] | undefined {
  for (const [at, { text }] of lines.slice(0, MAX_TITLE_LINES + 1).entries()) {
    for (const separator of SEPARATORS) {
      const cellsOf = splitter(separator);
      const header = cellsOf(text);
      const names = header.map((cell) => unquoted(cell.trim()).toLowerCase());
      // "n" is R's name for it, and too likely a part of a key to be looked for below the first line.
      const countAt = names.findIndex((name) => COUNT_NAME.test(name) || (at === 0 && name === "n"));
      const named = names.findIndex((name) => name === "key" || name === "id");
      const keyAt = named >= 0 ? named : names.findIndex((name, column) => name !== "" && column !== countAt);
      if (countAt < 0 || keyAt < 0) continue;
      const isPadded = header[keyAt]?.startsWith(" ");
      const rows = lines.slice(at + 1).filter((row) => !NO_ROW.test(row.text));
      return rows.map(({ line, text }) => {
        const cells = cellsOf(text);
        // A program that quotes nothing leaves a key's own separators in the row.
        if (cells.length > 2 && names.length === 2)
          cells.splice(keyAt, 0, cells.splice(keyAt, cells.length - 1).join(separator));
        const key = cells[keyAt] ?? "";
        const count = unquoted(cells[countAt]?.trim() ?? "") || undefined;
        return { line, key: unquoted(isPadded ? key.trim() : key), count, separator };
      });
    }
  }
  return undefined;
}

/** A spreadsheet quotes a cell that has a separator or a quote. */
export function unquoted(cell: string): string {
  return /^".*"$/s.test(cell) ? cell.slice(1, -1).replaceAll('""', '"') : cell;
}

/** Each line is cut by itself, so a stray quote cannot swallow the next. The cells keep their quotes. */
export function splitter(separator: string): (text: string) => string[] {
  const cell = new RegExp(`( *"(?:[^"]|"")*"|[^${separator}]*)[${separator}]`, "gy");
  return (text) => Array.from((text + separator).matchAll(cell), (match) => match[1] as string);
}
