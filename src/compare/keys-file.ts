// The keys to compare on: a user's file, or made-up ones.
import { RingletError } from "../base/errors.js";
import { checkKeyBytes } from "../base/limits.js";
import { atLine, type Bytes, type Line, linesOf } from "../transfer/text.js";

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

const trailing = (separator: string): RegExp =>
  new RegExp(`^(?<key>.+)${separator}"?(?<count>\\d{1,15}(?:\\.\\d+)?)"?\\s*$`, "s");
const some = (matching: number): boolean => matching > 0;

/** A file has one format, the first that fits, so that a key in a file with tabs may end in a space and a number. */
const FORMATS: readonly Format[] = [
  { pattern: trailing("\\t *"), fits: some, header: /\t\D+$/ },
  // As `uniq -c` prints it.
  {
    pattern: /^ *(?<count>\d{1,15}) (?<key>.+)$/s,
    fits: (matching, lines) => matching === lines.length && lines.some(({ text }) => text.startsWith(" ")),
  },
  { pattern: trailing("[,;] *"), fits: some, header: /[,;]\D+$/ },
  { pattern: trailing("(?<! ) +"), fits: some, header: /^key +\D+$/i },
];

/** A line without a count is one request, and repeats add up, so a request log serves as it is. */
export async function readKeys(input: Bytes, { counts = true } = {}): Promise<Keys> {
  const lines: Line[] = [];
  for await (const batch of linesOf(input)) {
    for (const { line, text } of batch) {
      // Keeps the patterns off a line that no count could bring within the limit.
      if (text.length > 4096) checkKey(text, line);
      lines.push({ line, text: text.replace(/\r$/, "") });
    }
    if (lines.length > MAX_LINES) throw new RingletError("too-large", "There are over 2,000,000 lines: give a sample");
  }
  const format = counts ? FORMATS.find((each) => each.fits(matchesOf(each, lines), lines)) : undefined;
  if (format?.header?.test(lines[0]?.text ?? "")) lines.shift();
  const requests = new Map<string, number>();
  let countedLines = 0;
  for (const { line, text } of lines) {
    const { key: written = text, count } = format?.pattern.exec(text)?.groups ?? {};
    if (count !== undefined) countedLines++;
    else if (counts && /\t\s*\S/.test(text)) {
      throw atLine(line, "After a tab comes a request count, such as 12: correct it, or give --no-counts");
    }
    const key = checkKey(format ? unquoted(written) : written, line);
    requests.set(key, (requests.get(key) ?? 0) + Number(count ?? 1));
  }
  if (requests.size === 0) throw new RingletError("invalid", "There are no keys: give one a line");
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

/** A spreadsheet quotes a key that has a comma or a quote, and leaves a separator before an empty count. */
function unquoted(field: string): string {
  const text = field.replace(/[\t,;]$/, "");
  return /^".*"$/s.test(text) ? text.slice(1, -1).replaceAll('""', '"') : text;
}

function checkKey(key: string, line: number): string {
  try {
    checkKeyBytes(Buffer.byteLength(key));
  } catch (error) {
    throw atLine(line, error);
  }
  return key;
}
