// The one lexer, for every kind of expression.
import { type DynamoError, shown, validation } from "../errors.js";

export type Parameter = `${"Condition" | "Filter" | "KeyCondition" | "Update" | "Projection"}Expression`;

const MAX_EXPRESSION_BYTES = 4096;
/** Whatever is no word, placeholder, index or sign is one character that no rule of the grammar takes. */
const TOKEN = /[#:]\w+|[A-Za-z]\w*|\d+|<[=>]|>=|[^ \t\r\n]/gu;

export function invalidIn(parameter: Parameter, why: string): DynamoError {
  return validation(`Invalid ${parameter}: ${why}`);
}

/** The parser looks one token ahead and never goes back, so its time is linear however the text is nested. */
export class Tokens {
  private readonly tokens: readonly string[];
  private at = 0;

  constructor(
    text: string,
    readonly parameter: Parameter,
  ) {
    const bytes = Buffer.byteLength(text);
    if (bytes > MAX_EXPRESSION_BYTES) throw invalidIn(parameter, `it has ${bytes} bytes, and the limit is 4,096`);
    this.tokens = text.match(TOKEN) ?? [];
    if (this.tokens.length === 0) throw invalidIn(parameter, "it is empty");
  }

  /** Empty at the end. */
  peek(ahead = 0): string {
    return this.tokens[this.at + ahead] ?? "";
  }

  /** The next token, which must match. */
  next(pattern: RegExp, wanted: string): string {
    const token = this.peek();
    if (!pattern.test(token)) throw this.unexpected(wanted);
    this.at++;
    return token;
  }

  /** Moves past the next token if it is one of these. Keywords are given in upper case, and may be written in any. */
  take<Token extends string>(...choices: readonly Token[]): Token | undefined {
    const token = this.peek().toUpperCase() as Token;
    if (!choices.includes(token)) return undefined;
    this.at++;
    return token;
  }

  expect(token: string): void {
    if (!this.take(token)) throw this.unexpected(shown(token));
  }

  expectEnd(): void {
    if (this.at < this.tokens.length) throw this.unexpected("the end");
  }

  unexpected(wanted: string): DynamoError {
    const found = this.peek() ? shown(this.peek()) : "the end";
    const place = this.at > 0 ? `after ${shown(this.peek(-1))}` : "at the start";
    return invalidIn(this.parameter, `syntax error ${place}: expected ${wanted}, but found ${found}`);
  }
}
