// An owner answers with an outcome and a number, which fit in a receipt. The caller has the command, and finds the words.
import { invalid, RingletError } from "../../base/errors.js";
import type { Command } from "../../model/command.js";
import { MAX_SUM_DIGITS } from "../../model/decimal.js";
import { printPath } from "../../model/path.js";
import type { Result } from "../../model/strong-record.js";

/** `token` is the item's current version, as users see it. */
export function failureOf({ expected, change }: Command, result: Result, token: string): RingletError {
  const { outcome, version, number } = result;
  const failed = (why: string): RingletError =>
    new RingletError("condition-failed", `${why}, so nothing was written`, { version: version ? token : undefined });
  const edit = change.kind === "patch" && "edits" in change.patch ? change.patch.edits[number] : undefined;
  const cannot = edit ? `Cannot ${edit.kind} at ${printPath(edit.path)}` : "Cannot patch";
  switch (outcome) {
    case "not-found":
      if (change.kind === "touch")
        return new RingletError("not-found", "The key is absent, so there is nothing to touch");
      return new RingletError("not-found", "The key is absent, so there is nothing to patch: upsert would create it");
    case "not-an-integer":
      return invalid("The stored value is not a JSON integer");
    case "not-a-document":
      return invalid(
        "The stored value is text or binary, not JSON, so it cannot be patched. Over HTTP, put it as application/json",
      );
    case "bad-path":
      return invalid(`${cannot}: each name needs an object, and each [index] an array that has that element`);
    case "wrong-type":
      return invalid(`${cannot}: the value there is not ${edit?.kind === "add" ? "a number" : "an array"}`);
    case "overflow":
      if (!edit) return invalid("The result would be beyond ±(2^53 - 1)");
      return invalid(`${cannot}: the sum would have over ${MAX_SUM_DIGITS} digits on one side of its point`);
    case "missing-operand":
      return invalid(`${cannot}: it reads a path that is missing`);
    case "too-deep":
    case "bad-field":
      return invalid(`${cannot}: the result would break the table's rules`);
    case "too-large":
      return new RingletError("too-large", `The patched value would have ${number} bytes: the limit is 1 MiB`);
    case "out-of-bounds": {
      const { by, min, max } = change as Extract<Command["change"], { kind: "increment" }>;
      const bound = number + by < min ? `below the min of ${min}` : `above the max of ${max}`;
      return failed(`The value is ${number}, and adding ${by} would leave it ${bound}`);
    }
    default:
      if (version === 0) return failed("The key is absent");
      if (outcome === "unmet") return failed("The item does not meet the condition");
      return failed(expected === 0 ? "The key already exists" : "The key has changed since that version");
  }
}
