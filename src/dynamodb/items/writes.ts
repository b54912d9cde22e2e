// One write of one item, compiled to a command. Single calls, batches and transactions all use it.
import * as v from "valibot";
import { RingletError } from "../../base/errors.js";
import { dispatch } from "../../client/session/dispatch.js";
import { type CommandIntent, StrongCommand } from "../../client/session/strong-operations.js";
import type { Change } from "../../model/command.js";
import type { Condition } from "../../model/condition.js";
import type { Members } from "../../model/document.js";
import { applyPatch } from "../../model/patch.js";
import type { Answer } from "../../protocol/strong-items.js";
import { type Key, positionIn } from "../../ring/keys.js";
import { compileCondition } from "../expressions/condition.js";
import { compileExpected } from "../expressions/legacy-conditions.js";
import { compileAttributeUpdates } from "../expressions/legacy-updates.js";
import { errorOf } from "../expressions/outcomes.js";
import { changeOf, compileUpdate, type Update } from "../expressions/update.js";
import { type DynamoTable, dynamoTableOf } from "../tables/table.js";
import { checkIndexKeys, contentOf, itemIn } from "../values/items.js";
import { keyOf, keyOfItem } from "../values/keys.js";
import { readItem } from "../values/read.js";
import type { Call } from "../wire/call.js";
import { oneOf, tableName } from "../wire/parameters.js";
import { bindingParameters, bindingsOf } from "./expressions.js";

export const writeParameters = {
  TableName: tableName,
  ConditionExpression: v.optional(v.string()),
  ReturnValuesOnConditionCheckFailure: v.optional(oneOf(["ALL_OLD", "NONE"])),
  ...bindingParameters,
};

export interface WriteRequest extends v.InferOutput<v.ObjectSchema<typeof writeParameters, undefined>> {
  readonly Item?: unknown;
  readonly Key?: unknown;
  readonly UpdateExpression?: string | undefined;
  readonly AttributeUpdates?: unknown;
  readonly Expected?: unknown;
  readonly ConditionalOperator?: "AND" | "OR" | undefined;
}

/** Checked as far as it can be without its table. */
export interface Write {
  readonly tableName: string;
  readonly kind: "put" | "update" | "delete" | "check";
  /** A put's item, or else the key. */
  readonly attributes: Members;
  readonly update: Update;
  readonly condition: Condition | undefined;
  readonly bytes: number;
  readonly returnsUnmet: boolean;
}

export interface Planned {
  readonly table: DynamoTable;
  readonly attributes: Members;
  readonly key: Key;
  readonly intent: CommandIntent;
}

/** Which value the owner is to send back. The new item follows from the old one, so `old` gives both. */
export type Wanted = "old" | "new" | undefined;

export function compileWrite(kind: Write["kind"], request: WriteRequest): Write {
  const { ConditionExpression, Expected, ConditionalOperator, UpdateExpression, AttributeUpdates } = request;
  const attributes = readItem(kind === "put" ? request.Item : request.Key);
  const bindings = bindingsOf(request);
  let update: Update = [];
  if (UpdateExpression !== undefined) update = compileUpdate(UpdateExpression, bindings);
  else if (AttributeUpdates !== undefined) update = compileAttributeUpdates(AttributeUpdates);
  const condition =
    ConditionExpression === undefined
      ? compileExpected(Expected, ConditionalOperator)
      : compileCondition(ConditionExpression, bindings, "ConditionExpression");
  bindings.checkAllUsed();
  const returnsUnmet = request.ReturnValuesOnConditionCheckFailure === "ALL_OLD";
  return { tableName: request.TableName, kind, attributes, update, condition, bytes: bindings.bytes, returnsUnmet };
}

export function planWrite(write: Write, table: DynamoTable, wanted: Wanted, call?: Call): Planned {
  const { kind, attributes, condition, bytes, returnsUnmet } = write;
  const { schema, rules } = table;
  const key = kind === "put" ? keyOfItem(schema, attributes) : keyOf(schema, attributes);
  let change: Change;
  if (kind === "put") {
    checkIndexKeys(attributes, rules);
    change = { kind, content: contentOf(attributes) };
  } else change = kind === "update" ? changeOf(write.update, attributes) : { kind };
  const [returnsOld, returnsValue] = [wanted === "old", wanted === "new"];
  const intent = {
    change,
    condition,
    rules,
    bytes,
    ttlMs: 0,
    returnsOld,
    returnsValue,
    returnsUnmet,
    invocation: call?.id,
    retrySince: call?.retrySince,
    everyOutcome: true,
    withVersion: false,
  };
  return { table, attributes, key, intent };
}

export interface Written {
  readonly planned: Planned;
  readonly answer: Answer;
}

/** Rejects unless the write was made. */
export async function runWrite(call: Call, write: Write, wanted: Wanted): Promise<Written> {
  const { session } = call;
  const written = await dispatch(session, write.tableName, (entry) => {
    const planned = planWrite(write, dynamoTableOf(entry), wanted, call);
    return new StrongCommand(session, positionIn(entry, planned.key), planned.intent, (answer) => ({
      planned,
      answer,
    }));
  });
  if (written.answer.outcome !== "done") throw errorOf(written.answer, written.planned.table.rules);
  return written;
}

/** The item before and after a write that wanted `old`, or after one that wanted `new`. */
export function imagesOf({ planned: { intent, attributes }, answer: { value } }: Written): {
  before?: Members;
  after?: Members;
} {
  if (!value)
    throw new RingletError(
      "outcome-unknown",
      "The write took effect, but its item has changed too much since to tell what it gave",
    );
  const item = value.length > 0 ? itemIn(value) : undefined;
  const { change, returnsOld } = intent;
  if (!returnsOld) return { after: item };
  if (change.kind === "patch") return { before: item, after: applyPatch(item ?? new Map(), change.patch) as Members };
  return { before: item, after: change.kind === "put" ? attributes : change.kind === "delete" ? undefined : item };
}
