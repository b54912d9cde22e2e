// The operations on one item.
import * as v from "valibot";
import { validation } from "../errors.js";
import { updatedIn } from "../expressions/projection.js";
import { printItem } from "../values/print.js";
import { readItem } from "../values/read.js";
import { type Call, type Operation, operation } from "../wire/call.js";
import { members, oneOf, tableName } from "../wire/parameters.js";
import { jsonOf } from "../wire/replies.js";
import { Meter, ReturnConsumedCapacity } from "./capacity.js";
import { collectionMetrics, ReturnItemCollectionMetrics } from "./collections.js";
import { projectionParameters, soleProjectionIn } from "./expressions.js";
import { runRead } from "./reads.js";
import { compileWrite, imagesOf, runWrite, type Write, type WriteRequest, writeParameters } from "./writes.js";

export const getItem = operation(
  v.object({
    TableName: tableName,
    Key: members,
    ConsistentRead: v.optional(v.boolean()),
    ReturnConsumedCapacity,
    ...projectionParameters,
  }),
  ({ session }, request) => {
    const key = readItem(request.Key);
    const projection = soleProjectionIn(request);
    const meter = Meter.ifAsked(request.ReturnConsumedCapacity);
    const isConsistent = request.ConsistentRead;
    return runRead(session, request.TableName, key, projection).then(({ table, item }) => {
      meter?.read(table, item?.size ?? 0, isConsistent);
      return jsonOf(item ? `"Item":${item.json}` : "", meter && { ConsumedCapacity: meter.report()[0] });
    });
  },
);

const common = v.object({
  ...writeParameters,
  Expected: v.optional(members),
  ConditionalOperator: v.optional(oneOf(["AND", "OR"])),
  ReturnValues: v.optional(oneOf(["NONE", "ALL_OLD", "UPDATED_OLD", "ALL_NEW", "UPDATED_NEW"])),
  ReturnConsumedCapacity,
  ReturnItemCollectionMetrics,
});

export const putItem: Operation = operation(v.object({ ...common.entries, Item: members }), (call, request) =>
  write(call, "put", request),
);

export const deleteItem: Operation = operation(v.object({ ...common.entries, Key: members }), (call, request) =>
  write(call, "delete", request),
);

export const updateItem: Operation = operation(
  v.object({
    ...common.entries,
    Key: members,
    UpdateExpression: v.optional(v.string()),
    AttributeUpdates: v.optional(members),
  }),
  (call, request) => write(call, "update", request),
);

async function write(
  call: Call,
  kind: Write["kind"],
  request: v.InferOutput<typeof common> & WriteRequest,
): Promise<string> {
  const { ReturnValues: returned = "NONE" } = request;
  if (kind !== "update" && returned !== "NONE" && returned !== "ALL_OLD") {
    throw validation(`ReturnValues of a ${kind} must be NONE or ALL_OLD`);
  }
  const compiled = compileWrite(kind, request);
  const meter = Meter.ifAsked(request.ReturnConsumedCapacity);
  const isOld = returned.endsWith("OLD");
  const written = await runWrite(call, compiled, meter || isOld ? "old" : returned === "NONE" ? undefined : "new");
  const isMeasured = request.ReturnItemCollectionMetrics === "SIZE";
  if (returned === "NONE" && !meter && !isMeasured) return "{}";

  const { table } = written.planned;
  const { before, after } = returned !== "NONE" || written.answer.value ? imagesOf(written) : {};
  meter?.write(table, before, after);
  const whole = returned === "NONE" ? undefined : isOld ? before : after;
  const shown = whole && returned.startsWith("UPDATED") ? updatedIn(whole, compiled.update) : whole;
  const metrics = isMeasured ? await collectionMetrics(call.session, [written.planned]) : undefined;
  return jsonOf(shown?.size ? `"Attributes":${printItem(shown)}` : "", {
    ConsumedCapacity: meter?.report()[0],
    ItemCollectionMetrics: metrics?.[table.name]?.[0],
  });
}
