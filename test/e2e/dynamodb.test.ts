import { afterAll, expect, test, vi } from "vitest";
import { startGateway } from "../../dist/index.js";
import { startCluster } from "../../dist/tools/testing/index.js";
import { consumerOf, definition, N, putAll, S, sdkFor, streamsFor } from "../dynamodb/sdk.js";

const PATIENCE = { timeout: 60_000, interval: 20 };
const ACCOUNTS = ["a", "b", "c", "d", "e", "f"];
const TableName = "bank";

const cluster = await startCluster();
const gateway = await startGateway({ port: 0, join: cluster.addresses });
afterAll(async () => {
  await gateway.close();
  await cluster.close();
});

test("through the SDK and a gateway, updates, transfers and a stream stay exact while each peer is killed", async () => {
  const [sdk, streams] = [sdkFor, streamsFor].map((client) => client(gateway.address, { maxAttempts: 10 }));
  const StreamSpecification = { StreamEnabled: true, StreamViewType: "NEW_AND_OLD_IMAGES" };
  const created = await sdk.createTable(definition(TableName, ["id:S"], { StreamSpecification }));
  const ids = ["counter", ...ACCOUNTS];
  await putAll(
    sdk,
    TableName,
    ids.map((id) => ({ id: S(id), n: N(0) })),
  );
  const consumer = await consumerOf(streams, created.TableDescription.LatestStreamArn);
  const adding = (id, by) => ({
    TableName,
    Key: { id: S(id) },
    UpdateExpression: "ADD n :by",
    ExpressionAttributeValues: { ":by": N(by) },
  });
  const values = async (some) => {
    const { Responses } = await sdk.transactGetItems({
      TransactItems: some.map((id) => ({ Get: { TableName, Key: { id: S(id) } } })),
    });
    return Responses.map(({ Item }) => Number(Item.n.N));
  };

  // No call may fail but by its condition, so every write is known to have happened or not.
  const expected = Object.fromEntries(ids.map((id) => [id, 0]));
  const done = { counted: 0, moved: 0 };
  const count = async () => {
    const { Item } = await sdk.getItem({ TableName, Key: { id: S("counter") } });
    const update = adding("counter", 1);
    update.ExpressionAttributeValues[":seen"] = Item.n;
    try {
      const { Attributes } = await sdk.updateItem({
        ...update,
        ConditionExpression: "n = :seen",
        ReturnValues: "UPDATED_OLD",
      });
      expect(Attributes.n).toEqual(Item.n);
      expected.counter = ++done.counted;
    } catch (error) {
      if (error.name !== "ConditionalCheckFailedException") throw error;
    }
  };
  let transfers = 0;
  const transfer = async () => {
    const at = ++transfers;
    const [from, to] = [at, at + 1 + (at % 5)].map((account) => ACCOUNTS[account % ACCOUNTS.length]);
    await sdk.transactWriteItems({ TransactItems: [{ Update: adding(from, -at) }, { Update: adding(to, at) }] });
    expected[from] -= at;
    expected[to] += at;
    done.moved++;
  };
  const audit = async () => expect((await values(ACCOUNTS)).reduce((sum, money) => sum + money)).toBe(0);

  let isRunning = true;
  const load = Promise.all(
    [count, count, transfer, transfer, audit, consumer.read].map(async (step) => {
      while (isRunning) await step();
    }),
  );
  const moreIsDone = () => {
    const before = { ...done };
    return vi.waitUntil(() => done.counted > before.counted + 5 && done.moved > before.moved + 5, PATIENCE);
  };
  const killEach = async () => {
    for (const peer of [0, 1, 2]) {
      await moreIsDone();
      await cluster.kill(peer);
      await moreIsDone();
      await cluster.restart(peer);
      await cluster.waitUntilHealthy();
    }
  };
  await Promise.all([load, killEach().finally(() => (isRunning = false))]);

  expect(await values(ids)).toEqual(Object.values(expected));
  await expect
    .poll(async () => (await consumer.read()).length, PATIENCE)
    .toBe(ids.length + done.counted + 2 * done.moved);
  const copy = {};
  for (const { Keys, OldImage, NewImage } of consumer.records.map(({ dynamodb }) => dynamodb)) {
    expect(OldImage && Number(OldImage.n.N)).toBe(copy[Keys.id.S]);
    copy[Keys.id.S] = Number(NewImage.n.N);
  }
  expect(copy).toEqual(expected);
  expect(cluster.crashes).toEqual([]);
});
