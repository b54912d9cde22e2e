// The one grammar. It leaves placeholders as they are, so that a parse serves every request with the same text.
import { MAX_PATH_STEPS } from "../../model/path.js";
import { RESERVED_WORDS } from "./reserved-words.js";
import { invalidIn, type Tokens } from "./tokens.js";

/** A step that begins with `#` is a placeholder. */
export type Steps = readonly (string | number)[];

/** An operator is a call too, by its sign or its keyword in upper case. */
export type Syntax =
  | { readonly kind: "path"; readonly steps: Steps }
  | { readonly kind: "value"; readonly placeholder: string }
  | { readonly kind: "call"; readonly name: string; readonly operands: readonly Syntax[] };

export interface Clause {
  readonly keyword: "SET" | "REMOVE" | "ADD" | "DELETE";
  readonly steps: Steps;
  readonly operand: Syntax | undefined;
}

export const MAX_OPERATORS = 300;
/** Each level needs an operator of its own, and may have parentheses round it. */
const MAX_NESTING = 2 * MAX_OPERATORS + 2;
const MAX_INDEX = 2 ** 32 - 1;
const NAME = /^(?:#\w|[A-Za-z])/;
const FUNCTION = /^[a-z]\w*$/;
const VALUE = /^:\w/;

export class Parser {
  private operators = 0;
  private nesting = 0;
  /** The node that the last `)` closed. */
  private enclosed: Syntax | undefined = undefined;

  constructor(private readonly tokens: Tokens) {}

  condition(): Syntax {
    return this.chain("OR", () => this.chain("AND", () => this.negation()));
  }

  update(): Clause[] {
    const { tokens } = this;
    const clauses: Clause[] = [];
    while (tokens.peek()) {
      const keyword = tokens.take("SET", "REMOVE", "ADD", "DELETE");
      if (!keyword) throw tokens.unexpected("SET, REMOVE, ADD or DELETE");
      if (clauses.some((clause) => clause.keyword === keyword)) this.fail(`${keyword} may be used only once`);
      do clauses.push({ keyword, steps: this.path(), operand: this.operandOf(keyword) });
      while (tokens.take(","));
    }
    return clauses;
  }

  projection(): Steps[] {
    return this.list(() => this.path());
  }

  private operandOf(keyword: Clause["keyword"]): Syntax | undefined {
    if (keyword === "REMOVE") return undefined;
    if (keyword !== "SET") return this.value();
    this.tokens.expect("=");
    return this.arithmetic();
  }

  private chain(keyword: string, part: () => Syntax): Syntax {
    const operands = [part()];
    while (this.tokens.take(keyword)) {
      this.countOperator();
      operands.push(part());
    }
    return operands.length > 1 ? { kind: "call", name: keyword, operands } : (operands[0] as Syntax);
  }

  private negation(): Syntax {
    const { tokens } = this;
    if (tokens.take("NOT")) return this.call("NOT", () => [this.negation()]);
    const operand = (): Syntax => this.operand(() => this.condition());
    const left = operand();
    const name = tokens.take("=", "<>", "<", "<=", ">", ">=", "BETWEEN", "IN");
    if (!name) return left;
    return this.call(name, () => {
      if (name === "IN") return [left, ...this.arguments(operand)];
      const right = operand();
      if (name !== "BETWEEN") return [left, right];
      tokens.expect("AND");
      return [left, right, operand()];
    });
  }

  private arithmetic(): Syntax {
    const operand = (): Syntax => this.operand(() => this.arithmetic());
    const left = operand();
    const sign = this.tokens.take("+", "-");
    return sign ? this.call(sign, () => [left, operand()]) : left;
  }

  /** Parentheses may hold an operand or a condition. Trying one and then the other would take exponential time. */
  private operand(inside: () => Syntax): Syntax {
    const { tokens } = this;
    if (VALUE.test(tokens.peek())) return this.value();
    if (tokens.take("(")) {
      if (++this.nesting > MAX_NESTING) this.fail("its parentheses are nested too deeply");
      const syntax = inside();
      tokens.expect(")");
      if (syntax === this.enclosed) this.fail("it has redundant parentheses");
      this.nesting--;
      this.enclosed = syntax;
      return syntax;
    }
    if (tokens.peek(1) !== "(") return { kind: "path", steps: this.path() };
    return this.call(tokens.next(FUNCTION, "a function"), () => this.arguments(() => this.operand(inside)));
  }

  private value(): Syntax {
    return { kind: "value", placeholder: this.tokens.next(VALUE, "a placeholder such as :value") };
  }

  private path(): Steps {
    const { tokens } = this;
    const steps: (string | number)[] = [this.name()];
    for (let sign = tokens.take(".", "["); sign; sign = tokens.take(".", "[")) {
      steps.push(sign === "." ? this.name() : this.index());
    }
    if (steps.length > MAX_PATH_STEPS) this.fail(`a path has ${steps.length} levels, and the limit is 32`);
    return steps;
  }

  private name(): string {
    const name = this.tokens.next(NAME, "an attribute name");
    if (!RESERVED_WORDS.has(name.toUpperCase())) return name;
    return this.fail(`${name} is a reserved keyword: write #${name}, and define that in ExpressionAttributeNames`);
  }

  private index(): number {
    const index = Number(this.tokens.next(/^\d/, "a list index"));
    if (index > MAX_INDEX) this.fail(`a list index is over the limit of ${MAX_INDEX}`);
    this.tokens.expect("]");
    return index;
  }

  private arguments(operand: () => Syntax): Syntax[] {
    this.tokens.expect("(");
    const operands = this.list(operand);
    this.tokens.expect(")");
    return operands;
  }

  private list<Item>(item: () => Item): Item[] {
    const items = [item()];
    while (this.tokens.take(",")) items.push(item());
    return items;
  }

  /** Counts before it descends, which bounds the recursion. */
  private call(name: string, operands: () => Syntax[]): Syntax {
    this.countOperator();
    return { kind: "call", name, operands: operands() };
  }

  private countOperator(): void {
    if (++this.operators > MAX_OPERATORS) this.fail(`it has more than ${MAX_OPERATORS} operators and functions`);
  }

  private fail(why: string): never {
    throw invalidIn(this.tokens.parameter, why);
  }
}
