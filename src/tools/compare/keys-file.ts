// The keys to compare on: a user's file, or made-up ones.
import { invalid, RingletError } from "../../base/errors.js";
import { checkKeyBytes } from "../../base/limits.js";
import { atLine, type Bytes, type Line, linesOf, onLine } from "../transfer/text.js";
import { rowsOfTable, splitter, unquoted, type Written } from "./keys-table.js";

/** All are held in memory, and a sample this large says as much as the whole. */
const MAX_LINES = 2_000_000;

export interface Keys {
  readonly requests: ReadonlyMap<string, number>;
  /** How many lines were read as having a count. */
  readonly countedLines: number;
}

interface Format {
  readonly pattern: RegExp;
  /** Whether a file is in this format, given how many of its lines match. */
  readonly fits: (matching: number, lines: readonly Line[]) => boolean;
  readonly header?: RegExp;
}

const COUNT = "\\d{1,15}(?:\\.\\d+)?(?:[eE]\\+\\d\\d?)?";
const IS_COUNT = new RegExp(`^${COUNT}$`);
const trailing = (separator: string): RegExp =>
  new RegExp(`^(?<key>.+)${separator}(?<count>${COUNT}|"${COUNT}")\\s*$`, "s");
const some = (matching: number): boolean => matching > 0;

/** A file has one format, the first that fits, so that a key in a file with tabs may end in a space and a number. */
const FORMATS: readonly Format[] = [
  { pattern: trailing("\\t *"), fits: some, header: /\t\D+$/ },
  // As `uniq -c` prints it.
  {
    pattern: /^ *(?<count>\d{1,15}) (?<key>.+)$/s,
    fits: (matching, lines) => matching === lines.length && lines.some(({ text }) => text.startsWith(" ")),
  },
  { pattern: trailing("(?<separator>[,;]) *"), fits: some, header: /[,;]\D+$/ },
  { pattern: trailing("(?<! ) +"), fits: some, header: /^key +\D+$/i },
];

/** A line without a count is one request, and repeats add up, so a request log serves as it is. */
export async function readKeys(input: Bytes, { counts = true } = {}): Promise<Keys> {
  const lines: Line[] = [];
  for await (const batch of linesOf(input)) {
    for (const { line, text } of batch) {
      for (const [at, part] of text.replace(/\r$/, "").split("\r").entries()) {
        // Keeps the patterns off a line that no count could bring within the limit.
        if (part.length > 4096) checkKey(part, line + at);
        if (part.trim() !== "") lines.push({ line: line + at, text: part });
      }
    }
    if (lines.length > MAX_LINES) throw new RingletError("too-large", "There are over 2,000,000 lines: give a sample");
  }
  const requests = new Map<string, number>();
  let countedLines = 0;
  for (const written of counts ? (rowsOfTable(lines) ?? rowsOfList(lines)) : lines.map(wholeLine)) {
    const key = checkKey(written.key, written.line);
    if (written.count !== undefined) countedLines++;
    requests.set(key, (requests.get(key) ?? 0) + countOf(written));
  }
  if (requests.size === 0) throw invalid("There are no keys: give one a line");
  return { requests, countedLines };
}

/** Numbered users, of whom the newer are the busier: the nth newest makes 1/sqrt(n) of the newest's requests. */
export function generatedKeys(count: number): Keys {
  const entry = (_: unknown, at: number): [string, number] => [
    `user:${String(at).padStart(7, "0")}`,
    Math.round(1000 / Math.sqrt(count - at)),
  ];
  return { requests: new Map(Array.from({ length: count }, entry)), countedLines: 0 };
}

function matchesOf({ pattern }: Format, lines: readonly Line[]): number {
  return lines.reduce((sum, { text }) => sum + Number(pattern.test(text)), 0);
}

function wholeLine({ line, text }: Line): Written {
  return { line, key: text, count: undefined, separator: undefined };
}

function rowsOfList(lines: readonly Line[]): Written[] {
  const format = FORMATS.find((each) => each.fits(matchesOf(each, lines), lines));
  const rows = lines.slice(format?.header?.test(lines[0]?.text ?? "") ? 1 : 0);
  const matches = (text: string): Record<string, string | undefined> => format?.pattern.exec(text)?.groups ?? {};
  const separator = matches(rows.find(({ text }) => format?.pattern.test(text))?.text ?? "").separator ?? "\t";
  const cellsOf = splitter(separator);
  return rows.flatMap(({ line, text }) => {
    const { key, count } = matches(text);
    if (key !== undefined)
      return { line, key: unquoted(key.replace(/[\t,;]$/, "")), count: unquoted(count ?? ""), separator };
    // A spreadsheet leaves a separator before an empty count. Anything else there is a count that did not match.
    const [first = "", ...others] = cellsOf(text);
    const rest = others.join("").trim() || undefined;
    if (!format) return { line, key: text, count: rest, separator };
    return first === "" && !rest ? [] : { line, key: unquoted(first), count: rest, separator };
  });
}

function countOf({ line, count = "1", separator }: Written): number {
  // Spreadsheets that separate with semicolons may use a point for thousands.
  if (IS_COUNT.test(count) && !(separator === ";" && /^[1-9]\d{0,2}\.\d{3}$/.test(count))) return Number(count);
  throw atLine(
    line,
    `${JSON.stringify(count.slice(0, 40))} stands where a request count should, in plain digits such as 1200: ` +
      "correct it, put the whole key in quotes, or give --no-counts",
  );
}

function checkKey(key: string, line: number): string {
  onLine(line, () => checkKeyBytes(Buffer.byteLength(key)));
  return key;
}
