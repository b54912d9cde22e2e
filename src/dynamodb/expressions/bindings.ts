// One request's ExpressionAttributeNames and ExpressionAttributeValues, and which of them its expressions have used.
import type { Document } from "../../model/document.js";
import { printDocument, printString } from "../../model/document-text.js";
import type { Path } from "../../model/path.js";
import { shown, validation } from "../errors.js";
import { checkName, objectOf, readValue, stringOf } from "../values/read.js";
import type { Steps } from "./parser.js";
import { invalidIn, type Parameter } from "./tokens.js";

const NAMES = "ExpressionAttributeNames";
const VALUES = "ExpressionAttributeValues";
const PLACEHOLDERS = { [NAMES]: /^#\w{1,254}$/, [VALUES]: /^:\w{1,254}$/ };
/** A command repeats a name or a value at each use, and must fit in a frame together with an item. */
const MAX_SUBSTITUTED_BYTES = 2 * 1024 * 1024;

interface Binding<Value> {
  readonly value: Value;
  readonly bytes: number;
  isUsed: boolean;
}

export class Bindings {
  /** Of the names and values so far, counted at each use. */
  bytes = 0;
  private readonly names: ReadonlyMap<string, Binding<string>> | undefined;
  private readonly values: ReadonlyMap<string, Binding<Document>> | undefined;

  constructor(names: unknown, values: unknown) {
    this.names = bind(names, NAMES, (name) => checkName(stringOf(name, "An attribute name")));
    this.values = bind(values, VALUES, (value) => readValue(value));
  }

  path(steps: Steps, parameter: Parameter): Path {
    return steps.map((step) =>
      typeof step === "string" && step[0] === "#" ? this.use(this.names, step, parameter) : step,
    );
  }

  value(placeholder: string, parameter: Parameter): Document {
    return this.use(this.values, placeholder, parameter);
  }

  /** Call it once every expression of the request is compiled. */
  checkAllUsed(): void {
    checkUsed(this.names, NAMES);
    checkUsed(this.values, VALUES);
  }

  private use<Value>(
    bindings: ReadonlyMap<string, Binding<Value>> | undefined,
    placeholder: string,
    parameter: Parameter,
  ): Value {
    const binding = bindings?.get(placeholder);
    if (!binding) {
      throw invalidIn(parameter, `${shown(placeholder)} is not defined in ${placeholder[0] === "#" ? NAMES : VALUES}`);
    }
    binding.isUsed = true;
    this.bytes += binding.bytes;
    if (this.bytes <= MAX_SUBSTITUTED_BYTES) return binding.value;
    throw invalidIn(parameter, "its names and values, counted at each use, are over the limit of 2 MB");
  }
}

function bind<Value extends Document>(
  wire: unknown,
  parameter: typeof NAMES | typeof VALUES,
  read: (wire: unknown) => Value,
): Map<string, Binding<Value>> | undefined {
  if (wire === undefined || wire === null) return undefined;
  const given = objectOf(wire, parameter);
  const bindings = new Map<string, Binding<Value>>();
  for (const placeholder in given) {
    if (!PLACEHOLDERS[parameter].test(placeholder)) {
      const form = `${parameter === NAMES ? "#" : ":"} and then 1 to 254 letters, digits or underscores`;
      throw validation(`${parameter} has the invalid key ${shown(placeholder)}: a placeholder is ${form}`);
    }
    const value = read(given[placeholder]);
    bindings.set(placeholder, {
      value,
      bytes: Buffer.byteLength(typeof value === "string" ? printString(value) : printDocument(value)),
      isUsed: false,
    });
  }
  if (bindings.size === 0) throw validation(`${parameter} must not be empty`);
  return bindings;
}

function checkUsed(bindings: ReadonlyMap<string, Binding<unknown>> | undefined, parameter: string): void {
  for (const [placeholder, { isUsed }] of bindings ?? []) {
    if (!isUsed) throw validation(`${parameter} defines ${placeholder}, which is unused in expressions`);
  }
}
