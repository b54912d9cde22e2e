// Finds a file's header, and from it and the lines below, how the file is written.
import { parse } from "csv-parse/sync";
import type { CsvOptions, Quoting } from "./csv-options.js";
import { atLine } from "./text.js";

/** R's `write.table` separates with spaces, which counts only in a header whose every name is quoted. */
const DELIMITERS = [",", ";", "\t", "|", " "];
const QUOTED_NAMES = /^"[^"]*"( "[^"]*")+$/;
/** Most programs that separate with these quote nothing, so a quote in their files is just text. */
export const SELDOM_QUOTED = ["\t", "|"];
export const LINE_BREAK = /\r\n|\n|\r/g;
export const PARSING = { record_delimiter: ["\r\n", "\n", "\r"], relax_column_count: true, relax_quotes: true };
const MAX_TITLE_LINES = 20;
/** The rule that a database shell draws above or below its header. */
const RULE = /^[|+┌├: ]*[-─]{2}[-─|+┬┼┐┤: ]*$/;
const QUOTED = /^"[^"]*(""[^"]*)*"$/;

export interface Header {
  readonly line: number;
  readonly offset: number;
  readonly delimiter: string;
  readonly key: string;
  readonly cells: readonly string[];
  /** Whether a space follows each delimiter, as people type it. */
  readonly isSpaced: boolean;
  readonly hasQuotedName: boolean;
}

/** A column is found whatever its case or the space around it. */
export function nameOf(cell: string): string {
  return cell.trim().toLowerCase();
}

/** Above their row names, pandas and `write.csv` leave an empty cell, and `write.table` leaves none. */
function withRowNames(cells: readonly string[], { rowNames }: CsvOptions): readonly string[] {
  if (rowNames === undefined || filledIn(cells) === 0) return cells;
  return [rowNames, ...cells.slice(cells[0]?.trim() === "" ? 1 : 0)];
}

/** The header is the first line that names the key's column. That tells the delimiter too. */
export function findHeader(head: string, options: CsvOptions): Header {
  if (head.startsWith("-[ RECORD 1 ]")) throw drawnTable(1);
  const keys = options.key === undefined ? ["key", "id"] : [nameOf(options.key)];
  const lines = head.split(LINE_BREAK, MAX_TITLE_LINES + 2);
  const starts = [0, ...Array.from(head.matchAll(LINE_BREAK), (match) => match.index + match[0].length)];
  const cellsAt = (offset: number, delimiter: string): readonly string[] =>
    withRowNames(firstRow(head.slice(offset), delimiter, options.quoting), options);
  for (const [at, offset] of starts.slice(0, MAX_TITLE_LINES + 1).entries()) {
    const text = lines[at] ?? "";
    const readings = DELIMITERS.filter((delimiter) => delimiter !== " " || QUOTED_NAMES.test(text))
      .map((delimiter) => ({ delimiter, cells: cellsAt(offset, delimiter) }))
      .map((reading) => ({ ...reading, key: keys.find((key) => reading.cells.map(nameOf).includes(key)) }))
      .sort((a, b) => b.cells.length - a.cells.length);
    const { delimiter, cells = [], key } = readings.find((reading) => reading.key !== undefined) ?? {};
    if (delimiter === undefined || key === undefined) continue;
    if (options.quoting === undefined && RULE.test(lines[at + 1] ?? "")) throw drawnTable(at + 2);
    // In a file with no such column, a cell of data may read "ID", as Idaho's does. The true header is then above it.
    const isAsWide = (start: number): boolean => filledIn(cellsAt(start, delimiter)) >= filledIn(cells);
    if (options.key === undefined && starts.slice(0, at).some(isAsWide)) {
      throw atLine(at + 1, `Either this or an earlier line could be the header: name the key's column with --key`);
    }
    const written = text.replaceAll(/"[^"]*"/g, '""').split(delimiter);
    const isSpaced = written.length > 1 && written.slice(1).every((cell) => cell.startsWith(" "));
    const hasQuotedName = written.some((cell) => cell.trim() === '""');
    return { line: at + 1, offset, delimiter, key, cells, isSpaced, hasQuotedName };
  }
  const ruleAt = lines.slice(0, 3).findIndex((text) => RULE.test(text));
  if (ruleAt >= 0) throw drawnTable(ruleAt + 1);
  const first = JSON.stringify(head.trim().split(LINE_BREAK, 1)[0]?.slice(0, 200));
  const wanted = keys.map((key) => JSON.stringify(key)).join(" or ");
  throw atLine(1, `No header has a column ${wanted}: name the key's column with --key. The file begins ${first}`);
}

/**
 * Whether these whole lines, from the header on, come from a program that quotes nothing. They do if some quote
 * encloses no cell, none is doubled as a spreadsheet would have it, and each line with one is a full row by itself.
 */
export function hasOnlyStrayQuotes(sample: string, { delimiter, hasQuotedName }: Header): boolean {
  if (hasQuotedName || !SELDOM_QUOTED.includes(delimiter)) return false;
  const [names = "", ...lines] = sample.split(LINE_BREAK);
  const width = names.split(delimiter).length;
  const rows = lines.filter((text) => text.includes('"')).map((text) => text.split(delimiter));
  const cells = rows.flat().filter((cell) => cell.includes('"'));
  return (
    rows.every((row) => row.length === width) &&
    cells.some((cell) => !QUOTED.test(cell)) &&
    !cells.some((cell) => QUOTED.test(cell) && cell.slice(1, -1).includes('"'))
  );
}

function firstRow(text: string, delimiter: string, quoting: Quoting = "csv"): string[] {
  try {
    return parse(text, { ...PARSING, delimiter, quote: quoting === "csv" && '"', ltrim: true, to: 1 })[0] ?? [];
  } catch {
    return [];
  }
}

function filledIn(cells: readonly string[]): number {
  return cells.filter((cell) => cell.trim() !== "").length;
}

/** Its padding cannot be told from a cell's own spaces, and long cells are wrapped. */
function drawnTable(line: number): Error {
  return atLine(
    line,
    "This table is drawn for a screen: write it with psql --csv, sqlite3 -csv -header or mysql --batch",
  );
}
