import fc from "fast-check";
import { beforeAll, expect, test, vi } from "vitest";
import { definition, itemsOf, N, pages, putAll, refused, S } from "../sdk.js";

const PATIENCE = { timeout: 30_000 };
/** Longer than an index entry keeps, so that only the items can tell their order. */
const LONG = "w".repeat(300);

export function listingTests({ sdk, viaGateway }) {
  const TableName = "listed";
  // Every third has no `word`, and so is in no index.
  const items = Array.from({ length: 60 }, (_, at) => ({
    id: S(`p${at % 2}`),
    at: N((at - 30) / 4),
    group: N(at % 4),
    ...(at % 3 > 0 && { word: S(`${at % 5 > 1 ? LONG : "w"}${(at * 7) % 11}`) }),
    extra: N(at),
  }));
  const indexed = items.filter(({ word }) => word);
  const extras = (found) => found.map(({ extra }) => Number(extra.N));
  const sorted = (found) => extras(found).sort((a, b) => a - b);
  beforeAll(async () => {
    const global = { byGroup: ["group:N", "word:S"], keys: ["word:S", { ProjectionType: "KEYS_ONLY" }] };
    const local = { byWord: ["id:S", "word:S", { ProjectionType: "INCLUDE", NonKeyAttributes: ["extra"] }] };
    await sdk.createTable(definition(TableName, ["id:S", "at:N"], { global, local }));
    await putAll(sdk, TableName, items);
    for (const IndexName of Object.keys(global)) {
      await vi.waitUntil(async () => (await sdk.scan({ TableName, IndexName })).Count === indexed.length, PATIENCE);
    }
  });

  test("a query of the table or an index gives, page by page, what sorting and filtering the items gives", async () => {
    const TESTS = {
      "=": (a, b) => a === b,
      "<": (a, b) => a < b,
      "<=": (a, b) => a <= b,
      ">": (a, b) => a > b,
      ">=": (a, b) => a >= b,
    };
    const targets = [
      [undefined, "id", "at"],
      ["byWord", "id", "word"],
      ["byGroup", "group", "word"],
    ];
    const plain = (value) => value.S ?? Number(value.N);
    const choices = [fc.constantFrom(...targets), fc.constantFrom(...indexed), fc.constantFrom(...Object.keys(TESTS))];
    const agrees = async ([IndexName, hash, range], pivot, operator, ScanIndexForward, Limit) => {
      const found = await pages(viaGateway, "query", {
        ...{ TableName, IndexName, ScanIndexForward, Limit },
        KeyConditionExpression: `#h = :h AND #r ${operator} :r`,
        ExpressionAttributeNames: { "#h": hash, "#r": range },
        ExpressionAttributeValues: { ":h": pivot[hash], ":r": pivot[range] },
      });
      const expected = items
        .filter((item) => item[range] && plain(item[hash]) === plain(pivot[hash]))
        .filter((item) => TESTS[operator](plain(item[range]), plain(pivot[range])))
        .sort((a, b) => (plain(a[range]) < plain(b[range]) === ScanIndexForward ? -1 : 1));
      const all = found.flatMap(({ Items }) => Items);
      expect(all.map((item) => item[range])).toEqual(expected.map((item) => item[range]));
      expect(sorted(all)).toEqual(sorted(expected));
      expect(found.map(({ Count }) => Count)).toEqual([
        ...Array(Math.floor(all.length / Limit)).fill(Limit),
        all.length % Limit,
      ]);
    };
    await fc.assert(fc.asyncProperty(...choices, fc.boolean(), fc.integer({ min: 1, max: 9 }), agrees), {
      seed: 19,
      numRuns: 45,
    });
  });

  test("a start key may be made up, and Limit counts the items that a filter drops", async () => {
    const request = {
      TableName,
      KeyConditionExpression: "id = :id",
      FilterExpression: "attribute_exists(word)",
      ExpressionAttributeValues: { ":id": S("p0") },
    };
    const page = await sdk.query({ ...request, Limit: 3, ExclusiveStartKey: { id: S("p0"), at: N(-0.01) } });
    expect([extras(page.Items), page.ScannedCount, page.LastEvaluatedKey]).toEqual([
      [32, 34],
      3,
      { id: S("p0"), at: N(1) },
    ]);
    for (const ExclusiveStartKey of [{ id: S("p1"), at: N(0) }, { id: S("p0") }, { id: S("p0"), at: S("0") }]) {
      await expect(sdk.query({ ...request, ExclusiveStartKey })).rejects.toMatchObject(refused(/starting key/));
    }
  });

  test.each([undefined, "byWord", "byGroup"])("the segments of a scan of %s have each item once", async (IndexName) => {
    const segments = await Promise.all(
      [0, 1, 2].map((Segment) => itemsOf(sdk, "scan", { TableName, IndexName, Segment, TotalSegments: 3, Limit: 7 })),
    );
    expect(sorted(segments.flat())).toEqual(extras(IndexName ? indexed : items));
  });

  test("a global index shows only what it projects, and a local one fetches the rest", async () => {
    const first = async (request) =>
      Object.keys((await sdk.scan({ TableName, Limit: 1, ...request })).Items[0])
        .sort()
        .join();
    const asking = { ProjectionExpression: "id, #g", ExpressionAttributeNames: { "#g": "group" } };
    expect(await first({ IndexName: "keys" })).toBe("at,id,word");
    expect(await first({ IndexName: "keys", ...asking })).toBe("id");
    expect(await first({ IndexName: "byWord" })).toBe("at,extra,id,word");
    expect(await first({ IndexName: "byWord", ...asking })).toBe("group,id");
    await expect(first({ IndexName: "keys", Select: "ALL_ATTRIBUTES" })).rejects.toMatchObject(
      refused(/ProjectionType/),
    );
  });

  test("a page ends with the item that takes it to 1 MB", async () => {
    await sdk.createTable(definition("paged", ["k:S", "b:B"]));
    const sized = (byte) => ({ k: S("k"), b: { B: Uint8Array.of(255, byte) }, t: S("x".repeat(256 * 1024 - 6)) });
    await putAll(sdk, "paged", [0, 1, 2, 254, 255].map(sized));
    const values = { ":k": S("k"), ":b": { B: Uint8Array.of(255) } };
    const request = {
      TableName: "paged",
      Select: "COUNT",
      KeyConditionExpression: "k = :k AND begins_with(b, :b)",
      ExpressionAttributeValues: values,
    };
    expect((await pages(sdk, "query", request)).map(({ Count }) => Count)).toEqual([4, 1]);
  });

  test("an index on two ordinary attributes follows updates of each that are made at once", async () => {
    const Key = { id: S("raced"), at: N(0) };
    const set = (client, name, value) =>
      client.updateItem({ TableName, Key, AttributeUpdates: { [name]: { Value: value } } });
    await Promise.all(
      Array.from({ length: 20 }, (_, at) => [
        set(sdk, "group", N(100 + at)),
        set(viaGateway, "word", S(`r${at}`)),
      ]).flat(),
    );
    const { Item } = await sdk.getItem({ TableName, Key });
    const KeyConditions = {
      group: { ComparisonOperator: "EQ", AttributeValueList: [Item.group] },
      word: { ComparisonOperator: "EQ", AttributeValueList: [Item.word] },
    };
    await expect
      .poll(() => itemsOf(sdk, "query", { TableName, IndexName: "byGroup", KeyConditions }), PATIENCE)
      .toEqual([Item]);
    expect(
      (await itemsOf(sdk, "scan", { TableName, IndexName: "byGroup" })).filter(({ id }) => id.S === "raced"),
    ).toEqual([Item]);
  });
}
