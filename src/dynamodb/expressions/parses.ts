// A program sends the same few expressions with every request, so each is parsed once.
import { type Clause, Parser, type Steps, type Syntax } from "./parser.js";
import { type Parameter, Tokens } from "./tokens.js";

/** Of the texts in one cache. A parse takes up to about 100 bytes for each character. */
export const MAX_CACHED_LENGTH = 64 * 1024;

export class Parses<Parse> {
  private readonly parses = new Map<string, Parse>();
  /** Of all its texts. */
  length = 0;

  constructor(private readonly rule: (parser: Parser) => Parse) {}

  of(text: string, parameter: Parameter): Parse {
    let parse = this.parses.get(text);
    if (parse) return parse;
    const tokens = new Tokens(text, parameter);
    parse = this.rule(new Parser(tokens));
    tokens.expectEnd();
    // Emptying it costs each text in use one more parse, and spares every hit the upkeep of an order.
    if (this.length + text.length > MAX_CACHED_LENGTH) {
      this.parses.clear();
      this.length = 0;
    }
    this.parses.set(text, parse);
    this.length += text.length;
    return parse;
  }
}

export const CONDITIONS: Parses<Syntax> = new Parses((parser) => parser.condition());
export const UPDATES: Parses<Clause[]> = new Parses((parser) => parser.update());
export const PROJECTIONS: Parses<Steps[]> = new Parses((parser) => parser.projection());
