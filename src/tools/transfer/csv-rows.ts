// Cuts a file into rows of cells, and refuses quotes that could be read in two ways.
import { once } from "node:events";
import { type CsvError, parse } from "csv-parse";
import { invalid, type RingletError } from "../../base/errors.js";
import { MAX_VALUE_BYTES } from "../../base/limits.js";
import { type Header, LINE_BREAK, PARSING, SELDOM_QUOTED } from "./csv-header.js";
import { type Notes, noteOnce, type Quoting } from "./csv-options.js";
import { atLine } from "./text.js";

export interface Row {
  readonly line: number;
  readonly cells: readonly string[];
  /** Which cells were in quotes. */
  readonly quoted: readonly boolean[];
}

export interface Dialect extends Header {
  /** `undefined` is "csv" where that leaves no doubt. */
  readonly quoting: Quoting | undefined;
  readonly keyAt: number;
}

const IF_TEXT = "If this file's quotes are just text, add --quoting none";
const NONE_QUOTED: readonly boolean[] = [];

/** `texts` begin with the header, which is passed over. */
export async function* rowsOf(texts: AsyncIterable<string>, dialect: Dialect, notes: Notes): AsyncGenerator<Row[]> {
  const { delimiter, isSpaced, quoting = "csv" } = dialect;
  const parser = parse({
    ...PARSING,
    delimiter,
    quote: quoting === "csv" && '"',
    ltrim: isSpaced,
    raw: true,
    max_record_size: 2 * MAX_VALUE_BYTES,
  });
  const records: { record: string[]; raw: string }[] = [];
  let failure: CsvError | undefined;
  parser
    .on("data", (record) => records.push(record))
    .on("error", (error: CsvError) => {
      failure = error;
    });

  let line = dialect.line;
  const drain = (): Row[] => {
    const rows: Row[] = [];
    for (const { record: cells, raw } of records.splice(0)) {
      const hasQuotes = raw.includes('"');
      const breaks = hasQuotes ? cells.reduce((sum, cell) => sum + (cell.match(LINE_BREAK)?.length ?? 0), 0) : 0;
      const isHeader = line === dialect.line;
      try {
        const quoted = hasQuotes && quoting === "csv" && !isHeader ? quotedCells(raw, cells, dialect) : NONE_QUOTED;
        const row = { line, cells, quoted };
        if (hasQuotes && dialect.quoting === undefined) checkDoubts(row, raw, breaks, dialect, notes);
        if (!isHeader) rows.push(row);
      } catch (error) {
        throw atLine(line, error);
      }
      line += 1 + breaks;
    }
    if (failure) throw atLine(line, explain(failure));
    return rows;
  };
  for await (const text of texts) {
    await new Promise((done) => parser.write(text, () => setImmediate(done)));
    yield drain();
  }
  await once(parser.end(), "end").catch(() => {});
  yield drain();
}

/** The parser lets a quote stand anywhere. That is right inside a cell, but one that opens a cell must also end it. */
function quotedCells(raw: string, cells: readonly string[], { isSpaced, delimiter, quoting }: Dialect): boolean[] {
  let at = 0;
  return cells.map((cell) => {
    while (isSpaced && raw[at] !== delimiter && raw[at]?.trim() === "") at++;
    const isQuoted = raw[at] === '"';
    const written = isQuoted ? `"${cell.replaceAll('"', '""')}"` : cell;
    if (isQuoted && !raw.startsWith(written, at)) throw strayQuote(raw);
    if (!isQuoted && quoting === undefined && /^ +"[^"]*$/.test(cell)) {
      throw invalid(`A space comes before a cell's opening quote: delete it. ${IF_TEXT}`);
    }
    at += written.length + 1;
    return isQuoted;
  });
}

/** Two stray quotes make a valid cell of all that lies between them, so the rows there would be lost. */
function checkDoubts({ line, cells, quoted }: Row, raw: string, breaks: number, dialect: Dialect, notes: Notes): void {
  const { delimiter, keyAt, hasQuotedName } = dialect;
  const isSeldomQuoted = SELDOM_QUOTED.includes(delimiter);
  if (breaks === 0) {
    if (!isSeldomQuoted || hasQuotedName || !cells.some((cell, at) => quoted[at] && !/[",;\t|]/.test(cell))) return;
    noteOnce(notes, "quotes", line, `The quotes around a cell were removed. ${IF_TEXT}`);
    return;
  }
  const [first = [], ...others] = raw.split(LINE_BREAK, breaks + 1).map((text) => text.split(delimiter));
  const widths = [cells.length, dialect.cells.length];
  const rowLike = others.filter((other) => widths.includes(other.length));
  if (first.length < Math.min(...widths) || rowLike.length === 0) return;
  // Prose has commas too. It seldom has tabs, or what looks like this row's key in the key's place.
  const hasKey = (other: string[]): boolean => shapeOf(other[keyAt]) === shapeOf(first[keyAt]);
  const span = `A quote opens here and closes on line ${line + breaks}`;
  if (isSeldomQuoted || line === dialect.line || rowLike.some(hasKey)) {
    throw invalid(`${span}, and the lines between could be rows. ${IF_TEXT}. If they are one cell, add --quoting csv`);
  }
  noteOnce(notes, "lines", line, `${span}, so those lines were read as one row. ${IF_TEXT}`);
}

function shapeOf(key = ""): string {
  return [/\d/, /\S\s+\S/].map((pattern) => pattern.test(key)).join();
}

function strayQuote(raw: string): RingletError {
  const fix = raw.includes('\\"')
    ? 'write a quote as "" and not as \\", in R with qmethod = "double"'
    : 'put the whole cell in quotes, and write its own as ""';
  return invalid(`A cell has a stray quote: ${fix}. ${IF_TEXT}`);
}

function explain({ code, message }: CsvError): string {
  if (code === "CSV_QUOTE_NOT_CLOSED") return `A quote is opened and never closed. ${IF_TEXT}`;
  if (code !== "CSV_MAX_RECORD_SIZE") return message;
  return `The row is over the limit of 1 MiB, or a quote in it is never closed. ${IF_TEXT}`;
}
