import { DynamoDBDocument } from "@aws-sdk/lib-dynamodb";
import { beforeAll, expect, test, vi } from "vitest";
import { RingletError } from "../../../src/base/errors.js";
import { StrongCommand } from "../../../src/client/session/strong-operations.js";
import { batchWriteItem } from "../../../src/dynamodb/items/batches.js";
import { updateItem } from "../../../src/dynamodb/items/single.js";
import { MAX_RECEIPTS } from "../../../src/replication/strong/receipts.js";
import { definition, failure, N, putAll, refused, S, sdkFor } from "../sdk.js";

export function itemTests({ address, db, sdk, unlucky }) {
  const TableName = "items";
  const keyOf = (id) => ({ id: S(id), at: N(0) });
  const get = async (id) => (await sdk.getItem({ TableName, Key: keyOf(id) })).Item;
  const adding = (id, more) => ({
    TableName,
    Key: keyOf(id),
    UpdateExpression: "ADD n :one",
    ExpressionAttributeValues: { ":one": N(1) },
    ...more,
  });
  beforeAll(() =>
    sdk.createTable(
      definition(TableName, ["id:S", "at:N"], { global: { byTag: ["tag:S"] }, local: { byRank: ["id:S", "rank:N"] } }),
    ),
  );

  test("the document client stores and finds every type", async () => {
    const documents = DynamoDBDocument.from(sdkFor(address));
    const Item = {
      id: "all",
      at: -0.5,
      list: [null, true, { deep: "é" }],
      bytes: Uint8Array.of(0, 255),
      set: new Set(["a", "b"]),
      big: 10n ** 37n + 1n,
    };
    await documents.put({ TableName, Item });
    expect((await documents.get({ TableName, Key: { id: "all", at: -0.5 } })).Item).toEqual(Item);
  });

  test.each([
    ["NONE", undefined],
    ["ALL_OLD", { ...keyOf("ALL_OLD"), n: N(1), other: S("x") }],
    ["UPDATED_OLD", { n: N(1) }],
    ["ALL_NEW", { ...keyOf("ALL_NEW"), n: N(2), other: S("x") }],
    ["UPDATED_NEW", { n: N(2) }],
  ])("an update that is sent twice has one effect, and gives %s", async (ReturnValues, expected) => {
    await sdk.putItem({ TableName, Item: { ...keyOf(ReturnValues), n: N(1), other: S("x") } });
    const ReturnConsumedCapacity = ReturnValues === "UPDATED_NEW" ? "TOTAL" : "NONE";
    const { Attributes, $metadata } = await unlucky.updateItem(
      adding(ReturnValues, { ReturnValues, ReturnConsumedCapacity }),
    );
    expect([Attributes, $metadata.attempts, (await get(ReturnValues)).n]).toEqual([expected, 2, N(2)]);
  });

  test("a conditional put or delete that is sent twice gives its first result", async () => {
    const Item = { ...keyOf("once"), v: N(1) };
    const put = {
      TableName,
      Item,
      ConditionExpression: "attribute_not_exists(id)",
      ReturnValuesOnConditionCheckFailure: "ALL_OLD",
    };
    await unlucky.putItem(put);
    await expect(unlucky.putItem(put)).rejects.toMatchObject({ ...failure("ConditionalCheckFailedException"), Item });
    expect((await unlucky.deleteItem({ TableName, Key: keyOf("once"), ReturnValues: "ALL_OLD" })).Attributes).toEqual(
      Item,
    );
    await expect(sdk.putItem({ ...put, ReturnValues: "ALL_NEW" })).rejects.toMatchObject(refused(/ReturnValues/));
  });

  test("a batch that is sent again does not undo a write made in between", async () => {
    const late = sdkFor(address, { maxAttempts: 2 });
    let attempts = 0;
    const overtake = (next) => async (args) => {
      const reply = await next(args);
      if (attempts++ > 0) return reply;
      await sdk.putItem({ TableName, Item: { ...keyOf("batch"), v: S("later") } });
      throw Object.assign(new Error("The reply was lost"), { name: "TimeoutError" });
    };
    late.middlewareStack.add(overtake, { step: "deserialize", priority: "high" });
    await putAll(late, TableName, [{ ...keyOf("batch"), v: S("earlier") }]);
    expect([attempts, (await get("batch")).v]).toEqual([2, S("later")]);
  });

  test("a retry that a busy item may have forgotten fails, and does not count twice", async () => {
    const late = sdkFor(address, { maxAttempts: 2 });
    const crowdOut = (next) => async (args) => {
      const reply = await next(args);
      if (!args.request.headers["amz-sdk-request"].startsWith("attempt=1")) return reply;
      const other = (_, at) => updateItem({ session: db.origin, id: `${at}` }, { TableName, Key: keyOf("busy") });
      await Promise.all(Array.from({ length: MAX_RECEIPTS }, other));
      throw Object.assign(new Error("The reply was lost"), { name: "TimeoutError" });
    };
    late.middlewareStack.add(crowdOut, { step: "deserialize", priority: "high" });
    await expect(late.updateItem(adding("busy"))).rejects.toMatchObject(failure("InternalServerError", /too busy/));
    expect((await sdk.updateItem(adding("busy", { ReturnValues: "ALL_NEW" }))).Attributes.n).toEqual(N(2));
  });

  test("a retried batch does not give back as unprocessed what an earlier attempt may have written", async () => {
    const puts = ["first", "second"].map((id) => ({ PutRequest: { Item: keyOf(id) } }));
    const withSecondPutOff = (retrySince) => {
      const overloaded = new RingletError("overloaded", "Busy");
      const { run } = StrongCommand.prototype;
      const spy = vi.spyOn(StrongCommand.prototype, "run").mockImplementation(function (...args) {
        return this.command.change.content.bytes.includes("second")
          ? Promise.reject(overloaded)
          : run.apply(this, args);
      });
      const call = { session: db.origin, id: "batch", retrySince };
      return batchWriteItem(call, { RequestItems: { [TableName]: puts } }).finally(() => spy.mockRestore());
    };
    expect((await withSecondPutOff(undefined)).UnprocessedItems).toEqual({ [TableName]: [puts[1]] });
    await expect(withSecondPutOff(0)).rejects.toMatchObject({ code: "overloaded" });
  });

  test("a batch with one bad item writes nothing", async () => {
    for (const bad of [keyOf("good"), { id: S("no sort key") }, { ...keyOf("tag"), tag: N(1) }]) {
      await expect(putAll(sdk, TableName, [keyOf("good"), bad])).rejects.toMatchObject(refused());
    }
    expect(await get("good")).toBeUndefined();
  });

  test("keys past 16 MB of items come back unprocessed", async () => {
    const Keys = Array.from({ length: 42 }, (_, at) => keyOf(`big${at}`));
    await putAll(
      sdk,
      TableName,
      Keys.map((key) => ({ ...key, text: S("x".repeat(409_000)) })),
    );
    const { Responses, UnprocessedKeys } = await sdk.batchGetItem({
      RequestItems: { [TableName]: { Keys, ProjectionExpression: "id" } },
    });
    expect(Responses[TableName]).toEqual(Keys.slice(0, 41).map(({ id }) => ({ id })));
    expect(UnprocessedKeys).toEqual({ [TableName]: { Keys: Keys.slice(41), ProjectionExpression: "id" } });
  });

  test("capacity is counted by size, for the table and for each index", async () => {
    const units = (CapacityUnits) => ({ CapacityUnits });
    const put = (more) =>
      sdk.putItem({
        TableName,
        Item: { ...keyOf("sized"), ...more },
        ReturnConsumedCapacity: "INDEXES",
        ReturnItemCollectionMetrics: "SIZE",
      });
    expect(await put({ tag: S("a"), text: S("x".repeat(4100)) })).toMatchObject({
      ConsumedCapacity: { ...units(10), Table: units(5), GlobalSecondaryIndexes: { byTag: units(5) } },
      ItemCollectionMetrics: { ItemCollectionKey: { id: S("sized") }, SizeEstimateRangeGB: [0, 1] },
    });
    const read = (ConsistentRead) =>
      sdk.getItem({ TableName, Key: keyOf("sized"), ConsistentRead, ReturnConsumedCapacity: "TOTAL" });
    expect(
      (await Promise.all([true, false].map(read))).map(({ ConsumedCapacity }) => ConsumedCapacity.CapacityUnits),
    ).toEqual([2, 1]);
    expect((await put({ tag: S("b"), rank: N(1) })).ConsumedCapacity).toEqual({
      TableName,
      ...units(12),
      Table: units(5),
      GlobalSecondaryIndexes: { byTag: units(6) },
      LocalSecondaryIndexes: { byRank: units(1) },
    });
  });
}
