import { invalid } from "../../base/errors.js";
import { CellReader } from "./csv-cells.js";
import { exportedEntries, isExportHeader } from "./csv-export.js";
import { findHeader, hasOnlyStrayQuotes, nameOf } from "./csv-header.js";
import { type CsvOptions, type Notes, noteOnce, type ToKey } from "./csv-options.js";
import { type Dialect, type Row, rowsOf } from "./csv-rows.js";
import { type Entry, encodeJson } from "./json-lines.js";
import type { NumberedEntry } from "./loader.js";
import { atLine, type Bytes, onLine, textOf } from "./text.js";

/** The header must begin within this much of the file, which also shows whether its quotes are text. */
const HEAD_LENGTH = 64 * 1024;
/** What psql prints below its rows. */
const FOOTER = /^\((\d+) rows?\)$/;

/** Each row becomes a JSON object of its columns. Cells stay text, unless their column is among `numbers`. */
export async function* csvEntries(
  input: Bytes,
  options: CsvOptions,
  toKey: ToKey,
  notes: Notes = new Map(),
): AsyncGenerator<NumberedEntry[]> {
  const texts = textOf(input);
  let head = "";
  for (let next = await texts.next(); !next.done; next = await texts.next()) {
    head += next.value;
    if (head.length >= HEAD_LENGTH) break;
  }
  const header = findHeader(head.slice(0, 2 * HEAD_LENGTH), options);
  if (head.slice(0, header.offset).trim() !== "") {
    noteOnce(notes, "title", 1, `What lies above the header, which is on line ${header.line}, was left out`);
  }
  async function* fromHeader(): AsyncGenerator<string> {
    yield head.slice(header.offset);
    yield* texts;
  }
  const keyAt = header.cells.map(nameOf).indexOf(header.key);
  const isPlain = options.key === undefined && options.sort === undefined && options.numbers.length === 0;
  if (isPlain && isExportHeader(header.cells)) {
    const rows = rowsOf(fromHeader(), { ...header, keyAt, quoting: "csv" }, notes);
    return yield* exportedEntries(rows, header.cells.length, toKey);
  }
  const sample = head.slice(header.offset, head.length < HEAD_LENGTH ? undefined : head.lastIndexOf("\n", HEAD_LENGTH));
  const quoting = options.quoting ?? (hasOnlyStrayQuotes(sample, header) ? "none" : undefined);
  if (quoting !== options.quoting) {
    const fix = "If some enclose cells, add --quoting csv";
    notes.set("quotes", `The file has stray quotes, so all were kept as text. ${fix}`);
  }
  const dialect = { ...header, keyAt, quoting };
  let count = 0;
  const toEntry = onLine(header.line, () => rowReader(dialect, options, toKey, notes));
  const isData = (row: Row): boolean => row.cells.some((cell) => cell.trim() !== "") && !isFooter(row, count, notes);
  for await (const rows of rowsOf(fromHeader(), dialect, notes)) {
    const entries: NumberedEntry[] = [];
    for (const row of rows) {
      if (!isData(row)) continue;
      entries.push({ line: row.line, ...onLine(row.line, () => toEntry(row)) });
      count++;
    }
    yield entries;
  }
}

function isFooter({ line, cells, quoted }: Row, rowsAbove: number, notes: Notes): boolean {
  const stated = cells.length === 1 && !quoted[0] ? FOOTER.exec(cells[0] as string)?.[1] : undefined;
  if (stated === undefined) return false;
  if (Number(stated) !== rowsAbove) {
    const fix = "write the file with psql --csv";
    throw atLine(line, `This footer counts ${stated} rows, and ${rowsAbove} came before it: ${fix}`);
  }
  noteOnce(notes, "footer", line, "The count of rows was left out");
  return true;
}

function fieldNames({ cells, line }: Dialect, { keepCase }: CsvOptions, notes: Notes): string[] {
  const names = cells.map((cell) => (keepCase ? cell.trim() : nameOf(cell)));
  const repeated = names.find((name, at) => name !== "" && names.indexOf(name) !== at);
  if (repeated) {
    const isCaseAlone = new Set(cells.filter((_, at) => names[at] === repeated).map((cell) => cell.trim())).size > 1;
    const fix = isCaseAlone ? "rename one, or add --keep-case" : "rename one";
    throw invalid(`Two columns are called ${JSON.stringify(repeated)}: ${fix}`);
  }
  const changes = names.flatMap((name, at) =>
    name === "" || name === cells[at] ? [] : [`${JSON.stringify(cells[at])} as ${JSON.stringify(name)}`],
  );
  const fix = names.some((name, at) => name !== cells[at]?.trim()) ? ". To keep their case, add --keep-case" : "";
  if (changes.length > 0) noteOnce(notes, "names", line, `Column names were changed: ${changes.join(", ")}${fix}`);
  return names;
}

function rowReader(dialect: Dialect, options: CsvOptions, toKey: ToKey, notes: Notes): (row: Row) => Entry {
  const names = fieldNames(dialect, options, notes);
  const folded = names.map(nameOf);
  const columnOf = (name: string): number => {
    const at = names.includes(name) ? names.indexOf(name) : folded.indexOf(nameOf(name));
    if (at >= 0) return at;
    throw invalid(`There is no column ${JSON.stringify(name)}: the header has ${names.join(", ")}`);
  };
  const keyAt = columnOf(options.key ?? dialect.key);
  const sortAt = options.sort === undefined ? undefined : columnOf(options.sort);
  const numbers = new Set(options.numbers.map(columnOf));
  const labels = names.map((name) => name && `${JSON.stringify(name)}:`);
  const width = names.findLastIndex((name) => name !== "") + 1;
  const reader = new CellReader(dialect, options, notes);
  const keyIn = (row: Row, at: number, isNumber = false): string => {
    const value = isNumber ? reader.number(row, at, names[at] as string) : reader.text(row, at);
    if (value !== null) return String(value);
    throw invalid(`The ${at === keyAt ? "key" : "sort key"} in ${names[at]} has no value`);
  };
  return (row) => {
    const { cells } = row;
    if (cells.length < width) throw invalid(`The row has ${cells.length} of the header's ${width} columns`);
    if (width > 1 && folded.every((name, at) => name === nameOf(cells[at] ?? "")))
      throw invalid("The header is repeated here: delete this line");
    const members: string[] = [];
    for (let at = 0; at < cells.length; at++) {
      const label = labels[at];
      if (!label) checkUnnamed(row, at, names.length, notes);
      else {
        const value = numbers.has(at) ? reader.number(row, at, names[at] as string) : reader.text(row, at);
        members.push(label + JSON.stringify(value));
      }
    }
    const key = toKey(keyIn(row, keyAt), sortAt === undefined ? undefined : keyIn(row, sortAt, options.isSortNumber));
    return { key, contents: [encodeJson(`{${members.join()}}`)] };
  };
}

/** A cell under no name is not stored, so it must be blank, or the row number that pandas and R put first. */
function checkUnnamed({ line, cells, quoted }: Row, at: number, columns: number, notes: Notes): void {
  const cell = (cells[at] as string).trim();
  // A quoted blank is a cell that was written: the row is then wider than its header, and its cells may be shifted.
  if (cell === "" && !(quoted[at] && at >= columns)) return;
  if (at === 0 && /^\d+$/.test(cell)) {
    const fix = "To store it, add --row-names NAME";
    noteOnce(notes, "row numbers", line, `The first column has no name, and was left out as row numbers. ${fix}`);
    return;
  }
  const orRowNames = cells.length === columns + 1 ? ". If rows begin with R's row names, add --row-names NAME" : "";
  const fix = at === 0 ? "name it with --row-names NAME" : `name it, or quote the cell before it${orRowNames}`;
  throw invalid(`Column ${at + 1} has a value and no name: ${fix}`);
}
