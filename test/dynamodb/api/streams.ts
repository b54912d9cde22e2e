import { expect, test } from "vitest";
import { consumerOf, definition, failure, N, refused, S } from "../sdk.js";

const PATIENCE = { timeout: 30_000 };

export function streamTests({ db, sdk, streams, unlucky }) {
  const Key = { id: { B: Uint8Array.of(1, 255) }, at: N(-1.5) };
  const withStream = (StreamViewType) => ({ StreamSpecification: { StreamEnabled: true, StreamViewType } });
  const create = async (TableName, view) =>
    (await sdk.createTable(definition(TableName, ["id:B", "at:N"], withStream(view)))).TableDescription.LatestStreamArn;
  const recordsOf = async (arn, count, limit = undefined) => {
    const { read, records } = await consumerOf(streams, arn, limit);
    await expect.poll(async () => (await read()).length, PATIENCE).toBe(count);
    return records;
  };

  test.each(["NEW_AND_OLD_IMAGES", "NEW_IMAGE", "OLD_IMAGE", "KEYS_ONLY"])(
    "%s shows each change once",
    async (TableName) => {
      const arn = await create(TableName, TableName);
      const [first, second] = [1, 2].map((n) => ({ ...Key, n: N(n) }));
      for (const Item of [first, first]) await sdk.putItem({ TableName, Item });
      await sdk.transactWriteItems({ TransactItems: [{ Put: { TableName, Item: second } }] });
      for (let twice = 0; twice < 2; twice++) await sdk.deleteItem({ TableName, Key });
      const record = (name, before, after) => [
        name,
        Key,
        TableName.includes("OLD") ? before : undefined,
        TableName.includes("NEW") ? after : undefined,
      ];
      const records = await recordsOf(arn, 3, 1);
      expect(
        records.map(({ eventName, dynamodb }) => [eventName, dynamodb.Keys, dynamodb.OldImage, dynamodb.NewImage]),
      ).toEqual([
        record("INSERT", undefined, first),
        record("MODIFY", first, second),
        record("REMOVE", second, undefined),
      ]);
    },
  );

  test("an iterator begins at a record, after one, or at the next to come", async () => {
    const TableName = "placed";
    const StreamArn = await create(TableName, "NEW_IMAGE");
    const put = (n) => sdk.putItem({ TableName, Item: { ...Key, n: N(n) } });
    for (const n of [1, 2, 3]) await put(n);
    const { ShardId, dynamodb } = (await recordsOf(StreamArn, 3))[1];
    const open = (ShardIteratorType, SequenceNumber) =>
      streams.getShardIterator({ StreamArn, ShardId, ShardIteratorType, SequenceNumber });
    const iterators = [
      await open("AT_SEQUENCE_NUMBER", dynamodb.SequenceNumber),
      await open("AFTER_SEQUENCE_NUMBER", dynamodb.SequenceNumber),
      await open("LATEST"),
    ];
    await put(4);
    const numbers = async ({ ShardIterator }) =>
      (await streams.getRecords({ ShardIterator })).Records.map(({ dynamodb }) => dynamodb.NewImage.n.N).join("");
    await expect.poll(() => Promise.all(iterators.map(numbers)), PATIENCE).toEqual(["234", "34", "4"]);
    for (const wrong of [String(BigInt(dynamodb.SequenceNumber) + 100n), "9".repeat(21)]) {
      await expect(open("AT_SEQUENCE_NUMBER", wrong)).rejects.toMatchObject(refused());
    }

    await sdk.updateTable({ TableName, StreamSpecification: { StreamEnabled: false } });
    const { LatestStreamArn } = (await unlucky.updateTable({ TableName, ...withStream("KEYS_ONLY") })).TableDescription;
    await expect(numbers(iterators[0])).rejects.toMatchObject(failure("ResourceNotFoundException"));
    expect((await streams.listStreams({ TableName })).Streams).toMatchObject([{ StreamArn: LatestStreamArn }]);
    expect(LatestStreamArn).not.toBe(StreamArn);
  });

  test("an expiry is the service's own delete, and Ringlet's own option gives a stream too", async () => {
    const TableName = "lapsing";
    await sdk.createTable(definition(TableName, ["id:S"]));
    await db.alterTable(TableName, { changes: "1h" });
    await sdk.updateTimeToLive({ TableName, TimeToLiveSpecification: { AttributeName: "until", Enabled: true } });
    const Item = { id: S("a"), until: N(Math.floor(Date.now() / 1000)) };
    await sdk.putItem({ TableName, Item });
    const records = await recordsOf((await sdk.describeTable({ TableName })).Table.LatestStreamArn, 2);
    expect(records[1]).toMatchObject({
      eventName: "REMOVE",
      userIdentity: { Type: "Service" },
      dynamodb: { OldImage: Item },
    });
  });
}
