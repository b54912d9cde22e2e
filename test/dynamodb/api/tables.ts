import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { connect } from "../../../src/index.js";
import { backUp } from "../../../src/tools/transfer/backup.js";
import { importItems } from "../../../src/tools/transfer/import.js";
import { restore } from "../../../src/tools/transfer/restore.js";
import { attributes, definition, failure, index, itemsOf, N, putAll, refused, S, sdkFor } from "../sdk.js";

const PATIENCE = { timeout: 30_000 };

export function tableTests({ box, db, sdk, viaGateway, unlucky }) {
  const described = async (TableName) => (await viaGateway.describeTable({ TableName })).Table;

  test("a table is created once, described, updated, listed and deleted", async () => {
    const TableName = `_${"x".repeat(254)}`;
    const ProvisionedThroughput = { ReadCapacityUnits: 5, WriteCapacityUnits: 7 };
    const request = definition(TableName, ["id:B", "at:N"], { BillingMode: undefined, ProvisionedThroughput });
    await unlucky.createTable(request);
    await expect(sdk.createTable(request)).rejects.toMatchObject(failure("ResourceInUseException"));
    const { KeySchema, AttributeDefinitions } = request;
    expect(await described(TableName)).toMatchObject({
      TableStatus: "ACTIVE",
      KeySchema,
      AttributeDefinitions,
      ProvisionedThroughput,
    });
    const more = { TableName, ProvisionedThroughput: { ReadCapacityUnits: 9, WriteCapacityUnits: 9 } };
    await unlucky.updateTable(more);
    await expect(sdk.updateTable(more)).rejects.toMatchObject(refused(/will not change/));
    await sdk.updateTable({ TableName, BillingMode: "PAY_PER_REQUEST" });
    expect((await described(TableName)).ProvisionedThroughput.ReadCapacityUnits).toBe(0);
    expect((await sdk.listTables({})).TableNames).toEqual([TableName]);
    await sdk.deleteTable({ TableName });
    await expect(described(TableName)).rejects.toMatchObject(failure("ResourceNotFoundException"));
  });

  test("Ringlet's own tables are out of its reach", async () => {
    await expect(sdk.createTable(definition("default", ["id:S"]))).rejects.toMatchObject(
      failure("ResourceInUseException"),
    );
    await expect(sdk.createTable(definition("ringlet-locks", ["id:S"]))).rejects.toMatchObject(
      refused(/keeps the name/),
    );
    await expect(sdk.scan({ TableName: "default" })).rejects.toMatchObject(failure("ResourceNotFoundException"));
  });

  test("a gateway follows a table that is made anew with another key", async () => {
    for (const [key, value] of [
      ["id:S", S("a")],
      ["id:N", N(1)],
      ["id:S", S("b")],
    ]) {
      await sdk.createTable(definition("brief", [key]));
      await putAll(viaGateway, "brief", [{ id: value }]);
      expect(await itemsOf(sdk, "scan", { TableName: "brief" })).toEqual([{ id: value }]);
      await sdk.deleteTable({ TableName: "brief" });
    }
  });

  test("tags that are added at once through different peers are all kept", async () => {
    const created = await sdk.createTable(definition("tagged", ["id:S"], { Tags: [{ Key: "old", Value: "" }] }));
    const ResourceArn = created.TableDescription.TableArn;
    const Tags = ["a", "b", "c", "d"].map((Key) => ({ Key, Value: Key }));
    await Promise.all(Tags.map((tag, at) => (at % 2 ? sdk : viaGateway).tagResource({ ResourceArn, Tags: [tag] })));
    await sdk.untagResource({ ResourceArn, TagKeys: ["old"] });
    expect(new Set((await sdk.listTagsOfResource({ ResourceArn })).Tags)).toEqual(new Set(Tags));
    expect((await described(ResourceArn)).TableName).toBe("tagged");
  });

  test("deletion protection holds against Ringlet's own drop too", async () => {
    const TableName = "precious";
    await sdk.createTable(definition(TableName, ["id:S"], { DeletionProtectionEnabled: true }));
    await expect(sdk.deleteTable({ TableName })).rejects.toMatchObject(refused(/protected/));
    await expect(db.dropTable(TableName)).rejects.toMatchObject({ code: "invalid" });
    await sdk.updateTable({ TableName, DeletionProtectionEnabled: false });
    await db.dropTable(TableName);
  });

  test("an index is added to a table that has items, and dropped", async () => {
    const [TableName, IndexName] = ["growing", ".by..colour"];
    await sdk.createTable(definition(TableName, ["id:N"]));
    await putAll(sdk, TableName, [{ id: N(1), "a.b": S("red") }, { id: N(2), "a.b": { L: [S("red")] } }, { id: N(3) }]);
    const Create = index(IndexName, ["a.b:S"]);
    await unlucky.updateTable({
      TableName,
      AttributeDefinitions: attributes(["a.b:S"]),
      GlobalSecondaryIndexUpdates: [{ Create }],
    });
    await expect
      .poll(async () => (await described(TableName)).GlobalSecondaryIndexes[0].IndexStatus, PATIENCE)
      .toBe("ACTIVE");
    const KeyConditions = { "a.b": { ComparisonOperator: "EQ", AttributeValueList: [S("red")] } };
    for (const [operation, more] of [
      ["query", { KeyConditions }],
      ["scan", {}],
    ]) {
      expect(await itemsOf(sdk, operation, { TableName, IndexName, ...more })).toEqual([{ id: N(1), "a.b": S("red") }]);
    }
    const Item = { id: N(4), "a.b": N(0) };
    await expect(sdk.putItem({ TableName, Item })).rejects.toMatchObject(refused(/index key/));
    await sdk.updateTable({ TableName, GlobalSecondaryIndexUpdates: [{ Delete: { IndexName } }] });
    await sdk.putItem({ TableName, Item });
    expect(await db.table(TableName).listIndexes()).toEqual([]);
  });

  test("a change of time to live reaches the items that were there before", async () => {
    const [on, off] = ["expiring", "reprieved"];
    const now = Math.floor(Date.now() / 1000);
    const items = [
      { id: N(1), until: N(now - 5) },
      { id: N(2), until: N(now + 3600) },
      { id: N(3), until: S("soon") },
    ];
    const set = (TableName, Enabled) =>
      sdk.updateTimeToLive({ TableName, TimeToLiveSpecification: { AttributeName: "until", Enabled } });
    const expiries = async (name) =>
      Object.fromEntries((await db.table(name).scan().toArray()).map(({ key, expiresAt }) => [key, expiresAt]));
    const status = async (TableName) =>
      (await sdk.describeTimeToLive({ TableName })).TimeToLiveDescription.TimeToLiveStatus;
    for (const name of [on, off]) await sdk.createTable(definition(name, ["id:N"]));
    await set(off, true);
    for (const name of [on, off]) await putAll(sdk, name, items);
    const expiring = { 2: new Date((now + 3600) * 1000), 3: undefined };
    expect(await expiries(off)).toStrictEqual(expiring);
    await Promise.all([set(on, true), set(off, false)]);
    await expect(set(on, true)).rejects.toMatchObject(refused(/already enabled/));
    await expect.poll(() => Promise.all([on, off].map(status)), PATIENCE).toEqual(["ENABLED", "DISABLED"]);
    expect(await expiries(on)).toStrictEqual(expiring);
    expect(await expiries(off)).toStrictEqual({ 2: undefined, 3: undefined });
  });

  test("a table loads DynamoDB's export, shows in status, and comes back whole from a backup", async () => {
    const TableName = "loaded";
    const peer = await box.start();
    const [own, ownSdk] = [box.keep(await connect(peer.address)), sdkFor(peer.address)];
    await ownSdk.createTable(
      definition(TableName, ["id:S", "n:N"], { global: { byTag: ["tag:S"] }, DeletionProtectionEnabled: true }),
    );
    const item = { id: S("a"), n: N(`1${"0".repeat(36)}1`), tag: S("t"), set: { NS: ["1", "2"] } };
    const load = (table, text) =>
      importItems(own, Readable.from([Buffer.from(text)]), { table, format: "jsonl", numbers: [], onProgress() {} });
    const line = JSON.stringify({ Item: { ...item, bytes: { B: "AP8=" } } });
    await load(TableName, line);
    await expect(load(TableName, '\n{"Item":{"id":{"S":"b"}}}')).rejects.toThrow(/Line 2: .*"n" is missing/);
    await expect(load("default", line)).rejects.toThrow(/made with CreateTable/);
    expect((await own.status()).tables).toContainEqual(expect.objectContaining({ name: TableName, items: 1 }));
    expect((await ownSdk.describeTable({ TableName })).Table.ItemCount).toBe(1);

    const pieces = [];
    await backUp(
      own,
      async (text) => void pieces.push(Buffer.from(text)),
      () => {},
    );
    const restoreAll = () => restore(own, Readable.from(pieces), { approve() {}, onProgress() {} });
    await expect(restoreAll()).rejects.toThrow(/is protected/);
    await own.alterTable(TableName, { protected: false });
    await ownSdk.deleteTable({ TableName });
    await restoreAll();
    expect((await ownSdk.describeTable({ TableName })).Table.DeletionProtectionEnabled).toBe(true);
    expect(await itemsOf(ownSdk, "scan", { TableName, IndexName: "byTag" })).toEqual([
      { ...item, bytes: { B: Uint8Array.of(0, 255) } },
    ]);
  });
}
