import { hash } from "node:crypto";
import * as v from "valibot";
import { hasCode } from "../../base/errors.js";
import { DYNAMODB_MS } from "../../base/timings.js";
import type { Session } from "../../client/session/session.js";
import type { Entry } from "../../client/transaction/draft.js";
import { TransactionError } from "../../client/transaction/failures.js";
import { KeyReused, once } from "../../client/transaction/idempotency.js";
import { runTransaction } from "../../client/transaction/retries.js";
import type { Run } from "../../client/transaction/run.js";
import { DynamoError } from "../errors.js";
import { errorOf } from "../expressions/outcomes.js";
import { knownTable } from "../tables/table.js";
import { keyOf } from "../values/keys.js";
import { readItem } from "../values/read.js";
import { operation } from "../wire/call.js";
import { list, members, tableName, text } from "../wire/parameters.js";
import { jsonOf } from "../wire/replies.js";
import { checkDistinct } from "./batches.js";
import { cancelled, checkKeys } from "./cancellation.js";
import { Meter, ReturnConsumedCapacity } from "./capacity.js";
import { collectionMetrics, ReturnItemCollectionMetrics } from "./collections.js";
import { projectionParameters, soleProjectionIn } from "./expressions.js";
import { shownOf } from "./reads.js";
import { compileWrite, imagesOf, type Planned, planWrite, type Write, writeParameters } from "./writes.js";

const MAX_ACTIONS = 100;
/** Libraries match on these words. */
const REPEATED = "Transaction request cannot include multiple operations on one item";

const { ProjectionExpression, ExpressionAttributeNames } = projectionParameters;
const get = v.object({
  Get: v.object({ TableName: tableName, Key: members, ProjectionExpression, ExpressionAttributeNames }),
});

export const transactGetItems = operation(
  v.object({ TransactItems: list(get, 1, MAX_ACTIONS), ReturnConsumedCapacity }),
  async ({ session }, request) => {
    const gets = request.TransactItems.map(({ Get }) => ({
      tableName: Get.TableName,
      attributes: readItem(Get.Key),
      projection: soleProjectionIn(Get),
    }));
    await checkKeys(session, gets);
    await checkDistinct(session, gets, ({ attributes }, { schema }) => keyOf(schema, attributes), REPEATED);
    const found = await transact(session, gets.length, (run) =>
      Promise.all(
        gets.map(async ({ tableName, attributes, projection }) => {
          const table = await knownTable(session, tableName);
          return { table, item: shownOf(await run.read(tableName, keyOf(table.schema, attributes)), projection) };
        }),
      ),
    );
    const meter = Meter.ifAsked(request.ReturnConsumedCapacity, "Read");
    for (const { table, item } of found) meter?.read(table, item?.size ?? 0, true);
    const responses = found.map(({ item }) => (item ? `{"Item":${item.json}}` : "{}"));
    return jsonOf(`"Responses":[${responses}]`, { ConsumedCapacity: meter?.report() });
  },
);

const action = v.pipe(
  v.object({
    ConditionCheck: v.optional(v.object({ ...writeParameters, Key: members, ConditionExpression: v.string() })),
    Put: v.optional(v.object({ ...writeParameters, Item: members })),
    Delete: v.optional(v.object({ ...writeParameters, Key: members })),
    Update: v.optional(v.object({ ...writeParameters, Key: members, UpdateExpression: v.string() })),
  }),
  v.check((given) => Object.keys(given).length === 1, "must have one of ConditionCheck, Put, Delete and Update"),
);
const KINDS = { ConditionCheck: "check", Put: "put", Delete: "delete", Update: "update" } as const;

export const transactWriteItems = operation(
  v.object({
    TransactItems: list(action, 1, MAX_ACTIONS),
    ClientRequestToken: v.optional(text(1, 36)),
    ReturnConsumedCapacity,
    ReturnItemCollectionMetrics,
  }),
  async ({ session, id }, request) => {
    const { TransactItems, ClientRequestToken: token = id } = request;
    const writes = TransactItems.flatMap((given) =>
      Object.entries(given).map(([name, own]) => compileWrite(KINDS[name as keyof typeof KINDS], own)),
    );
    await checkKeys(session, writes);
    await checkDistinct(session, writes, (write, table) => planWrite(write, table, undefined).key, REPEATED);
    const meter = Meter.ifAsked(request.ReturnConsumedCapacity, "Write");
    /** Of the latest attempt. It is empty if an earlier call with the token has committed. */
    let steps: { planned: Planned; entry: Entry }[] = [];
    const add = async (run: Run, write: Write): Promise<void> => {
      const planned = planWrite(write, await knownTable(session, write.tableName), meter && "old");
      steps.push({ planned, entry: await run.write(write.tableName, planned.key, planned.intent) });
    };
    const digest = hash("sha256", JSON.stringify(TransactItems, inOneOrder));
    await transact(session, writes.length, (run) => {
      steps = [];
      const work = async (): Promise<void> => {
        for (const write of writes) await add(run, write);
      };
      return token === undefined ? work() : once(run, `dynamodb ${token}`, digest, work, DYNAMODB_MS.keepToken);
    }).catch((error: unknown) => {
      if (error instanceof KeyReused) {
        throw new DynamoError(
          "IdempotentParameterMismatchException",
          "This ClientRequestToken was used for other TransactItems",
        );
      }
      if (!(error instanceof TransactionError)) throw error;
      throw cancelled(
        steps.map(
          ({
            planned,
            entry: {
              answers: [answer],
            },
          }) => (answer && answer.outcome !== "done" ? errorOf(answer, planned.table.rules) : undefined),
        ),
      );
    });
    for (const { planned, entry } of meter ? steps : []) {
      const [answer] = entry.answers;
      const { before, after } = answer?.value ? imagesOf({ planned, answer }) : {};
      meter?.write(planned.table, before, after);
    }
    const measured = request.ReturnItemCollectionMetrics === "SIZE" ? steps.map(({ planned }) => planned) : [];
    return { ConsumedCapacity: meter?.report(), ItemCollectionMetrics: await collectionMetrics(session, measured) };
  },
);

/** The core runs a transaction again when another comes first, so a caller hears of a conflict only if it never wins. */
function transact<Result>(session: Session, actions: number, body: (run: Run) => Promise<Result>): Promise<Result> {
  return session
    .accept(() => runTransaction(session, body))
    .catch((error: unknown) => {
      if (!hasCode(error, "conflict")) throw error;
      throw cancelled(Array(actions).fill(new DynamoError("TransactionConflictException", error.message)));
    });
}

/** Some languages write a map's members in a different order each time. */
function inOneOrder(_name: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
