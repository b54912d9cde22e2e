import * as v from "valibot";
import { invalid } from "./errors.js";

/** Checks a user's input, and refuses it with the message of the first rule that it breaks. */
export function parseInput<Output>(schema: v.GenericSchema<unknown, Output>, input: unknown): Output {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  throw invalid(result.issues[0].message);
}
