// JSON's numbers have any size and precision, and JavaScript's do not.
import { invalid } from "../../base/errors.js";

export { JsonNumber } from "../../model/decimal.js";

/** Whether reading it as a `number` would give another integer, infinity, or a false zero. */
export function isUnfit(literal: string): boolean {
  const number = Number(literal);
  if (number === 0) return /^[^eE]*[1-9]/.test(literal);
  return !Number.isFinite(number) || (!Number.isSafeInteger(number) && /^-?\d+$/.test(literal));
}

/** Whether `JSON.stringify` writes it so that it reads back the same. */
export function isOrdinary(number: number): boolean {
  return Math.abs(number) <= Number.MAX_SAFE_INTEGER && !Object.is(number, -0);
}

/** A large number gets an exponent: in plain digits it would pass for an exact integer. */
export function literalOf(number: number): string {
  if (isOrdinary(number)) return String(number);
  return number === 0 ? "-0" : number.toExponential().replace("+", "");
}

/**
 * How the numbers of a value were written, so that an update writes those that it left alone in the same way.
 * A number is known by its field's name and its value, which both survive copying and reordering.
 */
export class Spellings {
  private readonly literals = new Map<string, string[]>();

  note(field: string, literal: string): void {
    append(this.literals, idOf(field, literalOf(Number(literal))), literal);
  }

  /** Respells the numbers among the parts of a JSON text. `fields` has the field of each, by its index. */
  restore(parts: string[], fields: ReadonlyMap<number, string>): void {
    const places = new Map<string, number[]>();
    for (const [at, field] of fields) append(places, idOf(field, parts[at] as string), at);
    for (const [id, indexes] of places) {
      const literals = this.literals.get(id) ?? [];
      const rounded = literals.find(mayBeRounded);
      const isMatched = literals.length === indexes.length;
      if (!isMatched && literals.some((literal) => rounded !== undefined && literal !== rounded)) {
        throw invalid(
          `JavaScript cannot tell ${rounded?.slice(0, 40)} from a number beside it: read the item with { raw: true }`,
        );
      }
      for (const [nth, at] of indexes.entries())
        parts[at] = (isMatched ? literals[nth] : rounded) ?? (parts[at] as string);
    }
  }
}

/** Any 15 digits survive being read. */
function mayBeRounded(literal: string): boolean {
  return literal.length > 15 && literal !== literalOf(Number(literal));
}

function idOf(field: string, literal: string): string {
  return `${literal} ${field}`;
}

function append<T>(lists: Map<string, T[]>, id: string, element: T): void {
  const list = lists.get(id);
  if (list) list.push(element);
  else lists.set(id, [element]);
}
