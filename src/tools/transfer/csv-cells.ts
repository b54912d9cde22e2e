// What one cell of a CSV file stands for.
import { invalid, type RingletError } from "../../base/errors.js";
import { parseNumber } from "../../ring/keys.js";
import { type CsvOptions, type Notes, noteOnce } from "./csv-options.js";
import type { Dialect, Row } from "./csv-rows.js";

/** How R, database shells and spreadsheets write a missing value. As text, each could also be meant: NA is Namibia. */
const NULL_WORDS = new Set(["NA", "NULL", "\\N", "#N/A"]);
/** As PostgreSQL's COPY and `mysql --batch` write them. */
const ESCAPES: Record<string, string> = { "\\": "\\", 0: "\0", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

export class CellReader {
  constructor(
    private readonly dialect: Dialect,
    private readonly options: CsvOptions,
    private readonly notes: Notes,
  ) {}

  text({ line, cells, quoted }: Row, at: number): string | null {
    const cell = cells[at] as string;
    if (quoted[at]) return cell;
    const { quoting, null: nullWord } = this.options;
    if (cell === nullWord || (quoting === "backslash" && cell === "\\N")) return null;
    if (quoting === undefined && this.dialect.delimiter === "\t" && cell.includes("\\")) this.checkEscapes(cell, line);
    if (nullWord === undefined && cell.length <= 4 && NULL_WORDS.has(cell)) {
      noteOnce(this.notes, "null", line, `${cell} was stored as text. If it means no value, add --null ${shell(cell)}`);
    }
    return quoting === "backslash" ? cell.replaceAll(/\\(.?)/gs, (_, letter) => unescaped(letter)) : cell;
  }

  number({ line, cells }: Row, at: number, column: string): number | null {
    const written = (cells[at] as string).trim();
    if (written === "\\N" && this.options.quoting === undefined && this.dialect.delimiter === "\t") throw copyText();
    if (written === "" || written === this.options.null || NULL_WORDS.has(written)) return null;
    const text = this.withPoint(written, column);
    const number = parseNumber(text, `The column ${column}`);
    if (isExact(text, number)) return number;
    const shown = `${written.slice(0, 40)} in ${column}`;
    if (number === 0 || Math.abs(number) > Number.MAX_SAFE_INTEGER) {
      throw invalid(`${shown} would become ${number}: import that column as text`);
    }
    noteOnce(this.notes, `rounded ${column}`, line, `${shown} was rounded to ${number}. As text it keeps every digit`);
    return number;
  }

  /** Spreadsheets that separate with semicolons write a decimal comma, and may use a point for thousands. */
  private withPoint(text: string, column: string): string {
    const { decimal } = this.options;
    const isEither = decimal === undefined && this.dialect.delimiter === ";";
    if (isEither && /^-?[1-9]\d{0,2}[.,]\d{3}$/.test(text)) {
      throw invalid(
        `${text} in ${column} could be thousands or a fraction: save it with no thousands separator, ` +
          `or for a fraction add --decimal ${text.includes(",") ? "comma" : "point"}`,
      );
    }
    if (isEither || (decimal === "comma" && !text.includes("."))) return text.replace(",", ".");
    if (!text.includes(decimal === "comma" ? "." : ",")) return text;
    throw invalid(
      `${text.slice(0, 40)} in ${column} must be a number with no thousands separator` +
        (decimal === undefined ? ". If the comma begins a fraction, add --decimal comma" : ""),
    );
  }

  private checkEscapes(cell: string, line: number): void {
    if (cell === "\\N") throw copyText();
    if (!/\\[\\nt]/.test(cell)) return;
    const fix = "If COPY or mysql --batch wrote this file, add --quoting backslash";
    noteOnce(this.notes, "escapes", line, `Backslashes were stored as they are. ${fix}`);
  }
}

function copyText(): RingletError {
  return invalid(
    "\\N is how COPY writes no value. If it wrote this file, add --quoting backslash. " +
      "To keep backslashes as they are, add --quoting none or --quoting csv",
  );
}

function unescaped(letter: string): string {
  const char = ESCAPES[letter];
  if (char !== undefined) return char;
  throw invalid(`\\${letter} is no escape. If backslashes are just text, add --quoting none`);
}

/** Whether the number, printed with as many digits, has the digits of the text. */
function isExact(text: string, number: number): boolean {
  if (text.length <= 15 && !/e/i.test(text)) return true;
  const digits = digitsOf(text);
  if (digits === digitsOf(String(number))) return true;
  return digits.length <= 100 && digits === digitsOf(number.toPrecision(digits.length));
}

function digitsOf(text: string): string {
  return /[1-9](\d*[1-9])?/.exec(text.replace(/e.*/i, "").replace(".", ""))?.[0] ?? "";
}

function shell(word: string): string {
  return /^\w+$/.test(word) ? word : `'${word}'`;
}
