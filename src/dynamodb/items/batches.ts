import * as v from "valibot";
import { hasCode } from "../../base/errors.js";
import type { Session } from "../../client/session/session.js";
import { type Key, positionIn } from "../../ring/keys.js";
import { validation } from "../errors.js";
import { byCurrentMap, type DynamoTable, knownTable } from "../tables/table.js";
import { keyOf } from "../values/keys.js";
import { readItem } from "../values/read.js";
import { isPutOff } from "../wire/attempts.js";
import { operation } from "../wire/call.js";
import { list, members, parse, tableName } from "../wire/parameters.js";
import { jsonOf } from "../wire/replies.js";
import { Meter, ReturnConsumedCapacity } from "./capacity.js";
import { collectionMetrics, ReturnItemCollectionMetrics } from "./collections.js";
import { projectionParameters, soleProjectionIn } from "./expressions.js";
import { runRead } from "./reads.js";
import { compileWrite, imagesOf, planWrite, runWrite } from "./writes.js";

const MAX_GETS = 100;
const MAX_WRITES = 25;
/** Keys whose items would take a reply past this come back unprocessed. */
const MAX_REPLY_BYTES = 16 * 1024 * 1024;
/** Libraries match on these words. */
const DUPLICATES = "Provided list of item keys contains duplicates";

const gets = v.object({
  Keys: list(members, 1, MAX_GETS),
  ConsistentRead: v.optional(v.boolean()),
  ...projectionParameters,
});
const writes = list(
  v.pipe(
    v.object({
      PutRequest: v.optional(v.object({ Item: members })),
      DeleteRequest: v.optional(v.object({ Key: members })),
    }),
    v.check((write) => Object.keys(write).length === 1, "must have one of PutRequest and DeleteRequest"),
  ),
  1,
  MAX_WRITES,
);

export const batchGetItem = operation(
  v.object({ RequestItems: members, ReturnConsumedCapacity }),
  async ({ session }, request) => {
    const parts = partsOf(request.RequestItems, gets, ({ Keys }) => Keys.length, MAX_GETS).map(
      ({ part, ...names }) => ({
        ...names,
        part,
        keys: part.Keys.map((key) => readItem(key)),
        projection: soleProjectionIn(part),
      }),
    );
    const all = parts.flatMap(({ name, keys }) => keys.map((key) => ({ tableName: name, key })));
    await checkDistinct(session, all, ({ key }, table) => keyOf(table.schema, key), DUPLICATES);
    const read = ({ name, keys, projection }: (typeof parts)[number]) =>
      Promise.all(keys.map((key) => runRead(session, name, key, projection)));
    const results = await Promise.all(parts.map(async (own) => ({ ...own, found: await read(own) })));

    const meter = Meter.ifAsked(request.ReturnConsumedCapacity);
    const unprocessed: [string, object][] = [];
    let room = MAX_REPLY_BYTES;
    const responses = results.map(({ given, part, found }) => {
      const items: string[] = [];
      const Keys = part.Keys.filter((_, at) => {
        const { table, item } = found[at] as (typeof found)[number];
        const size = item?.size ?? 0;
        room -= size;
        if (room < 0) return true;
        meter?.read(table, size, part.ConsistentRead);
        if (item) items.push(item.json);
        return false;
      });
      if (Keys.length > 0) unprocessed.push([given, { ...part, Keys }]);
      return `${JSON.stringify(given)}:[${items}]`;
    });
    return jsonOf(`"Responses":{${responses}}`, {
      UnprocessedKeys: Object.fromEntries(unprocessed),
      ConsumedCapacity: meter?.report(),
    });
  },
);

export const batchWriteItem = operation(
  v.object({ RequestItems: members, ReturnConsumedCapacity, ReturnItemCollectionMetrics }),
  async (call, request) => {
    const all = partsOf(request.RequestItems, writes, ({ length }) => length, MAX_WRITES).flatMap(
      ({ given, name, part }) =>
        part.map((asked) => {
          const { PutRequest, DeleteRequest } = asked;
          return {
            given,
            asked,
            ...compileWrite(PutRequest ? "put" : "delete", { TableName: name, ...PutRequest, ...DeleteRequest }),
          };
        }),
    );
    await checkDistinct(call.session, all, (write, table) => planWrite(write, table, undefined).key, DUPLICATES);
    const meter = Meter.ifAsked(request.ReturnConsumedCapacity);
    const results = await Promise.allSettled(all.map((write) => runWrite(call, write, meter && "old")));

    // A caller sends unprocessed items again as a new call. So a write in doubt fails the whole batch instead, which the
    // SDK retries under the same invocation id. In a retry, any write that fails may have been made by an earlier attempt.
    const failures = results.flatMap((result) => (result.status === "rejected" ? [result.reason as unknown] : []));
    const grave =
      failures.find((error) => hasCode(error, "outcome-unknown")) ?? failures.find((error) => !isPutOff(error));
    const isInDoubt = call.retrySince !== undefined && failures.length > 0;
    if (grave || isInDoubt || failures.length === all.length) throw grave ?? failures[0];
    const unprocessed = new Map<string, object[]>();
    for (const [at, { given, asked }] of all.entries()) {
      if (results[at]?.status === "rejected") unprocessed.set(given, [...(unprocessed.get(given) ?? []), asked]);
    }
    const done = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
    for (const written of meter ? done : []) {
      const { before, after } = written.answer.value ? imagesOf(written) : {};
      meter?.write(written.planned.table, before, after);
    }
    const measured = request.ReturnItemCollectionMetrics === "SIZE" ? done.map(({ planned }) => planned) : [];
    return {
      UnprocessedItems: Object.fromEntries(unprocessed),
      ConsumedCapacity: meter?.report(),
      ItemCollectionMetrics: await collectionMetrics(call.session, measured),
    };
  },
);

/** `given` is a table's name or its ARN, and the reply must repeat it. */
function partsOf<Part>(
  items: Record<string, unknown>,
  schema: v.GenericSchema<unknown, Part>,
  countOf: (part: Part) => number,
  most: number,
): { given: string; name: string; part: Part }[] {
  let count = 0;
  const parts = Object.keys(items).map((given) => {
    const name = parse(tableName, given, "requestItems.tableName");
    const part = parse(schema, items[given], `requestItems.${name}`);
    count += countOf(part);
    if (count > most) throw validation(`requestItems has too many items: the limit is ${most}`);
    return { given, name, part };
  });
  if (parts.length === 0) throw validation("requestItems must name at least one table");
  return parts;
}

/** Also has each request checked against its table, so that none is sent if any is at fault. */
export function checkDistinct<Request extends { readonly tableName: string }>(
  session: Session,
  requests: readonly Request[],
  keyIn: (request: Request, table: DynamoTable) => Key,
  message: string,
): Promise<void> {
  return byCurrentMap(session, async () => {
    const positions = new Set<string>();
    for (const request of requests) {
      const table = await knownTable(session, request.tableName);
      if (positions.size === positions.add(positionIn(table.entry, keyIn(request, table))).size)
        throw validation(message);
    }
  });
}
