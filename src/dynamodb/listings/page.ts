// What Query and Scan share: their parameters, and how rows become one page.
import * as v from "valibot";
import type { Row } from "../../client/listing/listing.js";
import { type Condition, holds } from "../../model/condition.js";
import type { Members } from "../../model/document.js";
import type { StoredItem } from "../../model/record.js";
import { positionIn } from "../../ring/keys.js";
import type { Position } from "../../ring/position.js";
import { validation } from "../errors.js";
import type { Bindings } from "../expressions/bindings.js";
import { compileCondition } from "../expressions/condition.js";
import { compileFilter } from "../expressions/legacy-conditions.js";
import { type Projection, project } from "../expressions/projection.js";
import { Meter, ReturnConsumedCapacity } from "../items/capacity.js";
import { bindingParameters, projectionIn, projectionParameters } from "../items/expressions.js";
import { itemOf } from "../items/reads.js";
import { isInIndex, shownBy } from "../tables/index-items.js";
import { type DynamoTable, keysOf, type SecondaryIndex } from "../tables/table.js";
import { itemIn, itemSize } from "../values/items.js";
import { keyAttributes, keyOfItem } from "../values/keys.js";
import { printItem } from "../values/print.js";
import { readItem } from "../values/read.js";
import { transcodeRun } from "../values/transcode.js";
import { members, name, oneOf, tableName, whole } from "../wire/parameters.js";
import { jsonOf } from "../wire/replies.js";
import { VALUE_AT } from "./stored.js";

/** The item that reaches this is a page's last. */
const MAX_PAGE_SIZE = 1024 * 1024;

export const pageParameters = v.object({
  TableName: tableName,
  IndexName: v.optional(name),
  Limit: v.optional(whole(1, 2 ** 31 - 1, ", as a Limit is,")),
  Select: v.optional(oneOf(["ALL_ATTRIBUTES", "ALL_PROJECTED_ATTRIBUTES", "SPECIFIC_ATTRIBUTES", "COUNT"])),
  ConsistentRead: v.optional(v.boolean()),
  ExclusiveStartKey: v.optional(members),
  FilterExpression: v.optional(v.string()),
  ConditionalOperator: v.optional(oneOf(["AND", "OR"])),
  ReturnConsumedCapacity,
  ...bindingParameters,
  ...projectionParameters,
});
type Request = v.InferOutput<typeof pageParameters>;

/** Checked as far as it can be without its table. */
export interface Wish {
  readonly request: Request;
  readonly start: Members | undefined;
  readonly filter: Condition | undefined;
  readonly projection: Projection | undefined;
  readonly limit: number;
}

/** An index gives rows, and the table itself gives stored items. */
export type Rows = AsyncIterable<{ readonly rows: readonly (Row | StoredItem)[] }>;

/** `olderFilter` is a QueryFilter or a ScanFilter. */
export function wishOf(request: Request, olderFilter: unknown, bindings: Bindings): Wish {
  const { Select, FilterExpression, ExclusiveStartKey, Limit: limit = Number.POSITIVE_INFINITY } = request;
  const filter =
    FilterExpression === undefined
      ? compileFilter(olderFilter, request.ConditionalOperator)
      : compileCondition(FilterExpression, bindings, "FilterExpression");
  const projection = projectionIn(request, bindings);
  bindings.checkAllUsed();
  if (Select !== undefined && (Select === "SPECIFIC_ATTRIBUTES") !== (projection !== undefined)) {
    throw validation("Select is SPECIFIC_ATTRIBUTES just if there is a ProjectionExpression or AttributesToGet");
  }
  if (Select === "ALL_PROJECTED_ATTRIBUTES" && request.IndexName === undefined) {
    throw validation("Select ALL_PROJECTED_ATTRIBUTES needs an IndexName");
  }
  return { request, start: ExclusiveStartKey && readItem(ExclusiveStartKey), filter, projection, limit };
}

export function indexIn(
  { indexes }: DynamoTable,
  { IndexName, ConsistentRead, Select }: Request,
): SecondaryIndex | undefined {
  if (IndexName === undefined) return undefined;
  const index = indexes.find(({ name }) => name === IndexName);
  // Mappers match on these words, to tell that they must add the index.
  if (!index) throw validation(`The table does not have the specified index: ${IndexName}`);
  if (!index.global) return index;
  if (ConsistentRead) throw validation("Consistent reads are not supported on global secondary indexes");
  if (!index.core.built)
    throw validation(`The index ${IndexName} is still being built: wait for its IndexStatus to be ACTIVE`);
  if (Select === "ALL_ATTRIBUTES" && index.projected) {
    throw validation(`Select ALL_ATTRIBUTES needs a ProjectionType of ALL, which ${IndexName} does not have`);
  }
  return index;
}

/** A start key is any key of the right shape. No item need have it. */
export function startPosition(
  { entry, schema }: DynamoTable,
  index: SecondaryIndex | undefined,
  start: Members,
): Position {
  const names = new Set([schema, index ?? schema].flatMap(keysOf).map(({ name }) => name));
  const fits = start.size === names.size && isInIndex(start, schema) && isInIndex(start, index ?? schema);
  if (fits) return positionIn(entry, keyOfItem(schema, start));
  throw validation(
    `The provided starting key is invalid: ExclusiveStartKey must have just ${[...names].join(", ")}, with their types`,
  );
}

export async function pageOf(
  table: DynamoTable,
  index: SecondaryIndex | undefined,
  wish: Wish,
  source: Rows,
): Promise<string> {
  const { request, filter, projection, limit } = wish;
  // A local index fetches from its table what it lacks, and a global one cannot.
  const wantsAll = request.Select === "ALL_ATTRIBUTES" || projection !== undefined;
  const isPlain = !index && !filter && !projection && request.Select !== "COUNT";
  const items: string[] = [];
  let [count, scanned, size] = [0, 0, 0];
  let last: Members | undefined;
  reading: for await (const { rows } of source) {
    for (let at = 0; at < rows.length; at++) {
      // A page's last item goes the long way, since its key is wanted.
      const recordAt = (ahead: number): Buffer | undefined =>
        scanned + ahead + 1 < limit ? (rows[at + ahead] as StoredItem | undefined)?.record : undefined;
      const run = isPlain ? transcodeRun(recordAt, VALUE_AT, MAX_PAGE_SIZE - size) : undefined;
      if (run) {
        items.push(run.json);
        [count, scanned, size, at] = [count + run.count, scanned + run.count, size + run.size, at + run.count - 1];
        continue;
      }
      const row = rows[at] as Row | StoredItem;
      const item = "record" in row ? itemIn(row.record.subarray(VALUE_AT)) : itemOf(row.reading);
      if (!item || (index && !isInIndex(item, index))) continue;
      const held = index ? shownBy(index, item) : item;
      const visible = index?.global ? held : item;
      if (!filter || holds(filter, visible)) {
        count++;
        if (request.Select !== "COUNT")
          items.push(printItem(projection ? project(visible, projection) : wantsAll ? visible : held));
      }
      size += itemSize(wantsAll ? visible : held);
      if (++scanned < limit && size < MAX_PAGE_SIZE) continue;
      last = new Map([...keyAttributes(table.schema, item), ...(index ? keyAttributes(index, item) : [])]);
      break reading;
    }
  }
  const meter = Meter.ifAsked(request.ReturnConsumedCapacity);
  meter?.read(table, size, request.ConsistentRead, index);
  const listed = request.Select === "COUNT" ? "" : `"Items":[${items.join(",")}],`;
  const more = last ? `,"LastEvaluatedKey":${printItem(last)}` : "";
  return jsonOf(
    `${listed}"Count":${count},"ScannedCount":${scanned}${more}`,
    meter && { ConsumedCapacity: meter.report()[0] },
  );
}
