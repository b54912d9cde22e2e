// What the parameters from before expressions have in common: each maps top-level attributes to small objects.
import { MAX_VALUE_BYTES } from "../../base/limits.js";
import { MAX_ACTIONS } from "../../model/actions.js";
import { printDocument } from "../../model/document-text.js";
import type { Formula } from "../../model/formula.js";
import { type DynamoError, shown, validation } from "../errors.js";
import { checkName, objectOf, readValue, stringOf } from "../values/read.js";

/** Of attributes and values together. With two more for the key, they are within what an owner takes. */
const MAX_PARTS = MAX_ACTIONS / 2;

export interface Entry {
  readonly name: string;
  /** `undefined` for a member that is null. */
  get(member: string): unknown;
  value(wire: unknown): Formula & { kind: "value" };
  invalid(why: string): DynamoError;
}

export function entriesOf(wire: unknown, parameter: string): Entry[] {
  let [parts, bytes] = [0, 0];
  const count = (text: string): void => {
    bytes += Buffer.byteLength(text);
    if (++parts <= MAX_PARTS && bytes <= MAX_VALUE_BYTES) return;
    throw validation(`${parameter} is over the limit of ${MAX_PARTS} names and values, or of 1 MiB`);
  };
  return Object.entries(objectOf(wire ?? {}, parameter)).map(([name, inner]) => {
    count(checkName(name));
    const members = objectOf(inner ?? {}, `Each member of ${parameter}`);
    return {
      name,
      get: (member) => members[member] ?? undefined,
      value(own) {
        const value = readValue(own);
        count(printDocument(value));
        return { kind: "value", value };
      },
      invalid: (why) => validation(`Invalid ${parameter} for ${shown(name)}: ${why}`),
    };
  });
}

export function choiceOf<Choice extends string>(wire: unknown, parameter: string, choices: readonly Choice[]): Choice {
  const choice = stringOf(wire, parameter) as Choice;
  if (choices.includes(choice)) return choice;
  throw validation(`${parameter} must be one of ${choices.join(", ")}, not ${shown(choice)}`);
}
