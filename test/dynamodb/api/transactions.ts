import { beforeAll, expect, test } from "vitest";
import { definition, failure, N, putAll, refused, S } from "../sdk.js";

export function transactionTests({ sdk, viaGateway, unlucky }) {
  const TableName = "accounts";
  const add = (id, amount) => ({
    Update: {
      TableName,
      Key: { id: S(id) },
      UpdateExpression: "SET money = money + :n",
      ConditionExpression: "money >= :least",
      ExpressionAttributeValues: { ":n": N(amount), ":least": N(-amount) },
      ReturnValuesOnConditionCheckFailure: "ALL_OLD",
    },
  });
  const balances = async (...ids) => {
    const { Responses } = await sdk.transactGetItems({
      TransactItems: ids.map((id) => ({ Get: { TableName, Key: { id: S(id) } } })),
    });
    return Responses.map(({ Item }) => Item && Number(Item.money.N));
  };
  beforeAll(async () => {
    await sdk.createTable(definition(TableName, ["id:S"]));
    await putAll(
      sdk,
      TableName,
      [..."abcdef"].map((id) => ({ id: S(id), money: N(10) })),
    );
  });

  test("a token makes a transaction happen once, and fits no other", async () => {
    const request = {
      TransactItems: [add("a", -3), add("b", 3)],
      ClientRequestToken: "token",
      ReturnConsumedCapacity: "TOTAL",
    };
    expect((await sdk.transactWriteItems(request)).ConsumedCapacity).toEqual([
      { TableName, CapacityUnits: 4, WriteCapacityUnits: 4 },
    ]);
    await viaGateway.transactWriteItems(request);
    await unlucky.transactWriteItems({ TransactItems: request.TransactItems });
    expect(await balances("a", "nobody", "b")).toEqual([4, undefined, 16]);
    await expect(sdk.transactWriteItems({ ...request, TransactItems: [add("a", 1)] })).rejects.toMatchObject(
      failure("IdempotentParameterMismatchException", /ClientRequestToken/),
    );
  });

  test("a cancelled transaction writes nothing, and gives a reason for each action", async () => {
    const misfit = { Update: { TableName, Key: { id: S("new") }, UpdateExpression: "SET a = b" } };
    await expect(
      sdk.transactWriteItems({ TransactItems: [add("c", 11), add("d", -11), misfit] }),
    ).rejects.toMatchObject({
      ...failure("TransactionCanceledException", /\[None, ConditionalCheckFailed, ValidationError\]$/),
      CancellationReasons: [{ Code: "None" }, { Item: { id: S("d"), money: N(10) } }, { Code: "ValidationError" }],
    });
    await expect(sdk.transactWriteItems({ TransactItems: [add("c", 1), add("c", 1)] })).rejects.toMatchObject(
      refused(/one item/),
    );
    expect(await balances("c", "d", "new")).toEqual([10, 10, undefined]);
  });

  test("of transfers made at once, just those that the money covers are made, and no read sees half of one", async () => {
    const transfer = (_, at) =>
      (at % 2 ? sdk : viaGateway).transactWriteItems({ TransactItems: [add("e", -1), add("f", 1)] });
    const transfers = Promise.allSettled(Array.from({ length: 14 }, transfer));
    for (let read = 0; read < 10; read++) expect((await balances("e", "f")).reduce((e, f) => e + f)).toBe(20);
    const failures = (await transfers).flatMap(({ reason }) => reason?.CancellationReasons[0].Code ?? []);
    expect([failures, await balances("e", "f")]).toEqual([Array(4).fill("ConditionalCheckFailed"), [0, 20]]);
  });
}
