import { afterAll, beforeAll, expect, test } from "vitest";
import { expectRefusal } from "../e2e/fixtures.js";
import { BIN, Sandbox } from "../e2e/harness.js";

let box: Sandbox;
const shop = (...args: string[]) => box.ringlet(...args, "--table", "shop");
const lines = (text: string) => text.trimEnd().split("\n");

beforeAll(async () => {
  box = await Sandbox.open();
  await box.cluster(1);
  await box.ringlet("table", "create", "shop", "--ordered", "--sort", "number", "--split-at", "m");
  await shop("put", "ada", '{"colour": "red",\n"id": 12345678901234567890}', "--sort", "-1");
  await shop("put", "ada", '{"colour":"blue"}', "--sort", "10");
  await shop("put", "z\u001b[2J", "\u009b2J", "--sort", "1");
});
afterAll(() => box.close());

test("lists are tables or JSON Lines, in which stored text stays text", async () => {
  expect(lines((await shop("scan")).stdout)).toEqual([
    "KEY         SORT  VALUE",
    'ada         -1    {"colour": "red", "id": 12345678901234567890}',
    'ada         10    {"colour":"blue"}',
    'z\\u001b[2J  1     "\\u009b2J"',
  ]);
  const first = await shop("query", "ada", "--reverse", "--limit", "1", "--json");
  expect(JSON.parse(first.stdout)).toMatchObject({ key: "ada", sort: 10, kind: "json", value: { colour: "blue" } });
  const rest = await shop("query", "ada", "--reverse", "--json", "--cursor", JSON.parse(first.stderr).cursor);
  expect(rest).toMatchObject({ stdout: expect.stringMatching(/^.*"id": 12345678901234567890.*\n$/), stderr: "" });
  expectRefusal(await shop("get", "ada"), 2, /sort key/);
  const script = '"$0" "$1" scan --table shop | true';
  const piped = await box.spawn("bash", ["-o", "pipefail", "-c", script, process.execPath, BIN]).done;
  expect(piped).toMatchObject({ code: 0, stderr: "" });
});

test("an index is created, searched, shown in status and dropped", async () => {
  expectRefusal(await shop("find", "colour=red"), 2, /ringlet index create colour/);
  expect((await shop("index", "create", "colour", "--global")).stdout).toMatch(/colour +string +global, hashed +built/);
  const found = await shop("find", "colour=blue", "--explain");
  expect(lines(found.stdout)).toEqual(["KEY  SORT  VALUE", 'ada  10    {"colour":"blue"}']);
  expect(found.stderr).toBe("Asked 1 range on 1 peer, by the index on colour. Order: key ascending.\n");
  expect((await box.ringlet("status")).stdout).toMatch(/LAG\nshop +colour .* \d+ ms/);
  expect((await shop("index", "drop", "colour")).code).toBe(2);
  expect((await shop("index", "drop", "colour", "--yes")).code).toBe(0);
  expect((await box.ringlet("index", "list", "--json")).stdout).toBe("");
});

test("an ordered table's ranges are shown by their keys", async () => {
  expect((await shop("ring")).stdout).toMatch(/^start +"m" .*\n"m" +end /m);
  expect((await shop("where", "ada", "--sort", "10")).stdout).toMatch(/^\["ada",10\] is in range \[start, "m"\)/);
});

test("a compound index orders a find, and a key's items are counted and deleted", async () => {
  expect((await shop("index", "create", "byColour", "--fields", "colour,id")).stdout).toMatch(
    /byColour \(colour, id\) +any/,
  );
  const found = await shop("find", "colour exists", "--order-by", "colour", "--reverse", "--explain");
  expect(lines(found.stdout).map((line) => line.split(/ +/)[1])).toEqual(["SORT", "-1", "10"]);
  expect(found.stderr).toMatch(/index on byColour. Order: colour, id, key descending/);
  expect((await shop("find", "id missing", "--key", "ada", "--count")).stdout).toBe("1\n");
  expect((await shop("delete-all", "ada")).code).toBe(2);
  expect((await shop("delete-all", "ada", "--yes")).stdout).toBe("Deleted 2 items.\n");
  expect((await shop("scan", "--count", "--json")).stdout).toBe('{"count":1}\n');
});
