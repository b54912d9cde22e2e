import { once } from "node:events";
import { type CsvError, parse } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { RingletError } from "../base/errors.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import { type Key, parseNumber } from "../ring/keys.js";
import { encodeJson } from "./json-lines.js";
import type { NumberedEntry } from "./loader.js";
import { atLine, type Bytes, textOf } from "./text.js";

export interface Columns {
  /** "key", or else "id", unless given. */
  readonly key?: string | undefined;
  readonly sort?: string | undefined;
  readonly isSortNumber?: boolean;
  readonly numbers: readonly string[];
}

const DELIMITERS = [",", ";", "\t"];
const LINE_BREAK = /\r\n|\n|\r/g;
/** The header must begin within this much of the file. */
const HEAD_LENGTH = 64 * 1024;
const MAX_TITLE_LINES = 20;
const DIALECT = { record_delimiter: ["\r\n", "\n", "\r"], relax_column_count: true };

interface Header {
  readonly line: number;
  readonly offset: number;
  readonly delimiter: string;
  readonly key: string;
  /** Whether a space follows each delimiter, as people type it. */
  readonly isSpaced: boolean;
}

/** Column names are the same whatever their case or the space around them. */
function nameOf(cell: string): string {
  return cell.trim().toLowerCase();
}

/** Each row becomes a JSON object of its columns. Cells stay text, unless their column is among `numbers`. */
export async function* csvEntries(
  input: Bytes,
  columns: Columns,
  toKey: (key: string, sort?: string) => Key,
): AsyncGenerator<NumberedEntry[]> {
  const texts = textOf(input);
  let head = "";
  for (let next = await texts.next(); !next.done; next = await texts.next()) {
    head += next.value;
    if (head.length >= HEAD_LENGTH) break;
  }
  const header = findHeader(head, columns);
  const parser = parse({
    ...DIALECT,
    delimiter: header.delimiter,
    ltrim: header.isSpaced,
    max_record_size: 2 * MAX_VALUE_BYTES,
  });
  const records: string[][] = [];
  let failure: CsvError | undefined;
  parser
    .on("data", (record) => records.push(record))
    .on("error", (error: CsvError) => {
      failure = error;
    });

  let line = header.line;
  let toEntry: ((cells: string[]) => Omit<NumberedEntry, "line">) | undefined;
  const drain = (): NumberedEntry[] => {
    const entries: NumberedEntry[] = [];
    for (const cells of records.splice(0)) {
      try {
        if (!toEntry) toEntry = rowReader(cells.map(nameOf), header, columns, toKey);
        else if (cells.some((cell) => cell.trim() !== "")) entries.push({ line, ...toEntry(cells) });
      } catch (error) {
        throw atLine(line, error);
      }
      line += 1 + cells.reduce((sum, cell) => sum + (cell.match(LINE_BREAK)?.length ?? 0), 0);
    }
    if (failure) throw atLine(line, explain(failure));
    return entries;
  };
  const feed = (text: string): Promise<unknown> => new Promise((done) => parser.write(text, () => setImmediate(done)));
  await feed(head.slice(header.offset));
  yield drain();
  for await (const text of texts) {
    await feed(text);
    yield drain();
  }
  await once(parser.end(), "end").catch(() => {});
  yield drain();
}

/** The header is the first line that names the key's column. That tells the delimiter too. */
function findHeader(head: string, columns: Columns): Header {
  const keys = columns.key === undefined ? ["key", "id"] : [nameOf(columns.key)];
  const starts = [0, ...Array.from(head.matchAll(LINE_BREAK), (match) => match.index + match[0].length)];
  for (const [at, offset] of starts.slice(0, MAX_TITLE_LINES + 1).entries()) {
    const readings = DELIMITERS.map((delimiter) => ({ delimiter, cells: firstRow(head.slice(offset), delimiter) }))
      .map((reading) => ({ ...reading, key: keys.find((key) => reading.cells.map(nameOf).includes(key)) }))
      .sort((a, b) => b.cells.length - a.cells.length);
    const { delimiter, cells = [], key } = readings.find((reading) => reading.key !== undefined) ?? {};
    if (delimiter === undefined || key === undefined) continue;
    // In a file with no such column, a cell of data may read "ID", as Idaho's does. The true header is then above it.
    const isAsWide = (start: number): boolean => filledIn(firstRow(head.slice(start), delimiter)) >= filledIn(cells);
    if (columns.key === undefined && starts.slice(0, at).some(isAsWide)) {
      throw atLine(at + 1, `Either this or an earlier line could be the header: name the key's column with --key`);
    }
    const isSpaced = cells.length > 1 && cells.slice(1).every((cell) => cell.startsWith(" "));
    return { line: at + 1, offset, delimiter, key, isSpaced };
  }
  const first = JSON.stringify(head.trim().split(LINE_BREAK, 1)[0]?.slice(0, 200));
  const wanted = keys.map((key) => JSON.stringify(key)).join(" or ");
  throw atLine(1, `No header has a column ${wanted}: name the key's column with --key. The file begins ${first}`);
}

function filledIn(cells: readonly string[]): number {
  return cells.filter((cell) => cell.trim() !== "").length;
}

function firstRow(text: string, delimiter: string): string[] {
  try {
    return parseAll(text, { ...DIALECT, delimiter, to: 1 })[0] ?? [];
  } catch {
    return [];
  }
}

function rowReader(
  names: string[],
  header: Header,
  columns: Columns,
  toKey: (key: string, sort?: string) => Key,
): (cells: string[]) => Omit<NumberedEntry, "line"> {
  const repeated = names.find((name, at) => name !== "" && names.indexOf(name) !== at);
  if (repeated) throw new RingletError("invalid", `Two columns are called ${JSON.stringify(repeated)}: rename one`);
  const columnOf = (name: string): number => {
    if (names.includes(nameOf(name))) return names.indexOf(nameOf(name));
    throw new RingletError("invalid", `There is no column ${JSON.stringify(name)}: the header has ${names.join(", ")}`);
  };
  const keyAt = columnOf(header.key);
  const sortAt = columns.sort === undefined ? undefined : columnOf(columns.sort);
  const numbers = new Set(columns.numbers.map(columnOf));
  const labels = names.map((name) => name && `${JSON.stringify(name)}:`);
  const width = names.findLastIndex((name) => name !== "") + 1;
  return (cells) => {
    if (cells.length < width)
      throw new RingletError("invalid", `The row has ${cells.length} of the header's ${width} columns`);
    if (width > 1 && names.every((name, at) => name === nameOf(cells[at] ?? "")))
      throw new RingletError("invalid", "The header is repeated here: delete this line");
    const members: string[] = [];
    for (const [at, cell] of cells.entries()) {
      const label = labels[at];
      if (label)
        members.push(
          label + (numbers.has(at) ? numberIn(cell, names[at] as string, header.delimiter) : JSON.stringify(cell)),
        );
      else if (cell.trim() !== "") {
        throw new RingletError(
          "invalid",
          `Column ${at + 1} has a value and no name: name it, or quote the cell before it`,
        );
      }
    }
    let sort = sortAt === undefined ? undefined : cells[sortAt];
    if (columns.isSortNumber && sort?.trim()) sort = numberIn(sort, columns.sort as string, header.delimiter);
    const key = toKey(cells[keyAt] as string, sort);
    return { key, contents: [encodeJson(`{${members.join()}}`)] };
  };
}

/** Spreadsheets that separate with semicolons write a decimal comma, and may use a point for thousands. */
function numberIn(cell: string, column: string, delimiter: string): string {
  const text = cell.trim();
  if (text === "") return "null";
  const isSemicolons = delimiter === ";";
  if (isSemicolons && /^-?[1-9]\d{0,2}[.,]\d{3}$/.test(text)) {
    throw new RingletError(
      "invalid",
      `${text} in ${column} could be thousands or a fraction: save it with no thousands separator and not three decimals`,
    );
  }
  return String(parseNumber(isSemicolons ? text.replace(",", ".") : text, `The column ${column}`));
}

function explain({ code, message }: CsvError): string {
  if (code === "CSV_QUOTE_NOT_CLOSED") return "A quote is opened and never closed";
  if (code === "CSV_MAX_RECORD_SIZE") return "The row is over the limit of 1 MiB, or a quote in it is never closed";
  return code.includes("QUOTE") ? 'A cell has a stray quote: put the cell in quotes, and write its own as ""' : message;
}
