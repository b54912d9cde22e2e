import { messageOf, RingletError } from "../../base/errors.js";

/** Room for a key's conflicting values, or for one value in which every character is escaped. */
export const MAX_LINE_LENGTH = 256 * 1024 * 1024;

export type Bytes = AsyncIterable<Uint8Array>;

/** UTF-8, with or without a byte-order mark. */
export async function* textOf(input: Bytes): AsyncGenerator<string> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let line = 1;
  const decode = (chunk?: Uint8Array): string => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      // The first bytes may end a character that the chunk before began.
      const lossy = new TextDecoder().decode(chunk).replace(/^\ufffd{1,3}/, line > 1 ? "" : "$&");
      const badLine = line + countLines(lossy.split("\ufffd", 1)[0] ?? "");
      throw atLine(badLine, 'This is not UTF-8: save the file as "CSV UTF-8" or UTF-8 text');
    }
  };
  for await (const chunk of input) {
    const text = decode(chunk);
    line += countLines(text);
    yield text;
  }
  yield decode();
}

export interface Line {
  readonly line: number;
  readonly text: string;
}

/** The lines that are not blank, as many at a time as have arrived. */
export async function* linesOf(input: Bytes): AsyncGenerator<Line[]> {
  let line = 0;
  let unfinished = "";
  const numbered = (texts: string[]): Line[] =>
    texts.map((text) => ({ line: ++line, text })).filter(({ text }) => text.trim() !== "");
  for await (const text of textOf(input)) {
    const texts = text.split("\n");
    texts[0] = unfinished + texts[0];
    unfinished = texts.pop() as string;
    if (unfinished.length > MAX_LINE_LENGTH) throw atLine(line + 1, "The line is over the limit of 256 MiB");
    yield numbered(texts);
  }
  yield numbered([unfinished]);
}

export function atLine(line: number, cause: unknown): RingletError {
  return new RingletError(cause instanceof RingletError ? cause.code : "invalid", `Line ${line}: ${messageOf(cause)}`);
}

/** Names the line in whatever `read` throws. */
export function onLine<T>(line: number, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw atLine(line, error);
  }
}

function countLines(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  return count;
}
