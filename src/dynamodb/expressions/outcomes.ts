// Why an owner refused a command, as DynamoDB reports it.
import { defined } from "../../base/errors.js";
import { MAX_VALUE_BYTES } from "../../base/limits.js";
import type { ItemRules } from "../../model/item-rules.js";
import type { Answer } from "../../protocol/strong-items.js";
import { DynamoError, validation } from "../errors.js";
import { badIndexKey, itemIn, tooLarge, tooLargeAsJson } from "../values/items.js";
import { wireItem } from "../values/print.js";
import { tooDeep } from "../values/read.js";

/** For any outcome but "done". */
export function errorOf(answer: Pick<Answer, "outcome" | "number" | "value">, rules: ItemRules): DynamoError {
  const { outcome, number, value } = answer;
  switch (outcome) {
    case "bad-path":
      // Libraries look for these words, and then create the missing map and try again.
      return validation("The document path provided in the update expression is invalid for update");
    case "missing-operand":
      return validation("The update reads an attribute that does not exist in the item");
    case "wrong-type":
      return validation("The update meets an attribute that has an incorrect data type for its operator");
    case "overflow":
      return validation("The update's result has more than 38 significant digits, or lies outside 1E-130 to 1E+126");
    case "too-large":
      return number > MAX_VALUE_BYTES ? tooLargeAsJson() : tooLarge();
    case "too-deep":
      return tooDeep();
    case "bad-field":
      return badIndexKey(defined(rules.fields[number], "the rule that the owner applied"));
    case "not-a-document":
      return validation("The stored value is not a JSON object, so it cannot be updated: put a whole item");
    default: {
      const fields = value?.length ? { Item: wireItem(itemIn(value)) } : {};
      return new DynamoError("ConditionalCheckFailedException", "The conditional request failed", fields);
    }
  }
}
