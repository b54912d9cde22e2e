// Runs a command as an owner does: from its bytes, on a stored item.
import { Reader, Writer } from "../../src/base/bytes.js";
import { errorOf } from "../../src/dynamodb/expressions/outcomes.js";
import { changeOf } from "../../src/dynamodb/expressions/update.js";
import { contentOf, itemIn, rulesOf } from "../../src/dynamodb/values/items.js";
import { wireItem } from "../../src/dynamodb/values/print.js";
import { readItem } from "../../src/dynamodb/values/read.js";
import { commandOf } from "../../src/model/command.js";
import { readCommand, writeCommand } from "../../src/model/command-format.js";
import { evaluate, Value } from "../../src/model/evaluate.js";

export function run(item, command, now = 0) {
  const received = readCommand(new Reader(writeCommand(new Writer(), command).finish()));
  return evaluate(received, { version: 1, value: new Value(contentOf(readItem(item))) }, now);
}

export function meets(item, condition): boolean {
  return run(item, commandOf({ kind: "check" }, { condition })).outcome === "done";
}

/** The new item, or the message of the refusal. */
export function updated(item, update, rules = rulesOf([])) {
  const { outcome, number, value } = run(item, commandOf(changeOf(update, new Map()), { rules }));
  return value ? wireItem(itemIn(value.content.bytes)) : errorOf({ outcome, number }, rules).message;
}
