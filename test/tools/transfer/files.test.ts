import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { positionIn } from "../../../src/ring/keys.js";
import { csvRowsOf } from "../../../src/tools/transfer/csv-export.js";
import { csvEntries } from "../../../src/tools/transfer/csv-import.js";
import { entryOfLine, lineOf } from "../../../src/tools/transfer/json-lines.js";
import { SeenKeys } from "../../../src/tools/transfer/seen-keys.js";

async function read(file: string | Buffer, columns = {}, chunkBytes = 7) {
  const bytes = Buffer.from(file);
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkBytes) }, (_, i) =>
    bytes.subarray(i * chunkBytes, (i + 1) * chunkBytes),
  );
  const rows = [];
  for await (const entries of csvEntries(Readable.from(chunks), { numbers: ["price"], ...columns }, (key) => key)) {
    rows.push(...entries.map(({ key, contents }) => [key, JSON.parse(contents[0].bytes.toString())]));
  }
  return rows;
}

const CLEAN = 'id,name,price\n00123,"Zoë, ""the"" bass",1.5\n7,Capo,\n';
const SAVED = {
  clean: CLEAN,
  "a byte-order mark and CRLF": `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`,
  "old Mac line ends": CLEAN.replaceAll("\n", "\r"),
  "no last line end": CLEAN.trimEnd(),
  "semicolons and a decimal comma": 'sep=;\nid;name;price\n00123;"Zoë, ""the"" bass";1,5\n7;Capo;\n',
  tabs: 'id\tname\tprice\n00123\t"Zoë, ""the"" bass"\t1.5\n7\tCapo\t\n',
  "a title, blank rows and a spare column": `Stock "list", 2027\n,,,\n${CLEAN.replaceAll("\n", ",\n\n")},,,\n`,
  "a header in other case": CLEAN.replace("id,name,price", "ID,Name ,PRICE"),
  "spaces after commas": 'id, name, price\n00123, "Zoë, ""the"" bass", 1.5\n7, Capo, \n',
};

test.each(Object.keys(SAVED))("a CSV file with %s gives the same rows", async (form) => {
  expect(await read(SAVED[form])).toEqual([
    ["00123", { id: "00123", name: 'Zoë, "the" bass', price: 1.5 }],
    ["7", { id: "7", name: "Capo", price: null }],
  ]);
});

test.each([
  ['Title\nid,name,price\n1,"two\nlines",1\n\n2,short\n', /^Line 6: The row has 2 of the header's 3/],
  ["id,name,price\n1,a,1,extra\n", /^Line 2: Column 4 has a value and no name/],
  ["id,name,price\n1,a,1\n2,a,$5\n", /^Line 3: The column price must be a number/],
  ["id;name;price\n1;a;1.234\n", /^Line 2: 1.234 in price could be thousands or a fraction/],
  ["id,name,price\n1,a,9007199254740993\n", /^Line 2: .*2\^53/],
  ['id,name,price\n1,a,1\n2,"open,1\n3,b,1\n', /^Line 3: A quote is opened and never closed/],
  ['id,name,price\n1,"12" snare,1\n', /^Line 2: A cell has a stray quote/],
  ["id,Price,price\n", /^Line 1: Two columns are called "price"/],
  ["sku,price\n1,2\n", /--key.*sku,price/],
  ["", /No header/],
  ["sku,price,state\n1,5,NV\n2,price,ID\n3,7,TX\n", /^Line 3: Either this or an earlier line.*--key/],
  ["id,price\n1,5\nID,Price\n2,6\n", /^Line 3: The header is repeated/],
  [Buffer.from("id,name,price\n1,a,1\n2,Zo\xeb,1\n", "latin1"), /^Line 3: This is not UTF-8/],
  [Buffer.from("\ufeffid,name,price\n", "utf16le"), /^Line 1: This is not UTF-8/],
])("a file that cannot be read for sure is refused with its line and cause: %#", async (file, message) => {
  await expect(read(file)).rejects.toThrow(message);
});

test("a file longer than its head reads whole, and a late error has the right line", async () => {
  const rows = Array.from({ length: 20_000 }, (_, i) => `${i},é,${i}\n`).join("");
  expect(await read(`id,name,price\n${rows}`, {}, 4099)).toHaveLength(20_000);
  await expect(read(`id,name,price\n${rows}x,"a"b,1\n${rows}`, {}, 4099)).rejects.toThrow(/^Line 20002: A cell/);
});

test("with --key, a title may be as wide as the header", async () => {
  expect(await read("Stock,2027\nid,price\n1,5\n", { key: "id" })).toEqual([["1", { id: "1", price: 5 }]]);
});

test.each([
  ['{"key":"k","value":1,"conflicts":[{"value":2}]}', /"value" belongs inside/],
  ['{"key":"k","expiresAt":"2030-01-31T00:00:00Z","conflicts":[{"value":2}]}', /"expiresAt" belongs inside/],
  ['{"key":"k","value":1,"expiresAt":"2030-02-31T00:00:00Z"}', /not a time/],
])("no part of an item is dropped or changed in silence: %s", (line, message) => {
  expect(() => entryOfLine(line)).toThrow(message);
});

const table = { id: 1, name: "t", options: { sort: "number", spread: 1 } };
const rowOf = (key, contents) => ({ position: positionIn(table, key), reading: { contents } });

test("any item is one line of JSON that reads back exactly", () => {
  const json = fc.oneof(
    fc.tuple(fc.jsonValue(), fc.nat(2)).map(([value, indent]) => JSON.stringify(value, null, indent)),
    fc.constantFrom("12345678901234567890", " 1.0", '{"a":1,"a":2}', '"\u2028"', "1e999\n", '"text"'),
  );
  const content = fc
    .tuple(
      fc.oneof(
        json.map((text) => ["json", text]),
        fc.string({ unit: "binary" }).map((text) => ["text", text]),
        fc.uint8Array().map((bytes) => ["binary", bytes]),
      ),
      fc.oneof(fc.constant(0), fc.integer({ min: 1, max: 2 ** 48 })),
    )
    .map(([[kind, data], expiresAt]) => ({ kind, bytes: Buffer.from(data), expiresAt }));
  const key = fc.tuple(
    fc.string({ unit: "binary", minLength: 1 }),
    fc.double({ noNaN: true, noDefaultInfinity: true }).map((sort) => sort + 0),
  );
  const property = (itemKey, contents) => {
    const line = lineOf(rowOf(itemKey, contents), table);
    expect(line).not.toMatch(/[\r\n]/);
    expect(entryOfLine(line)).toEqual({ key: itemKey, contents });
  };
  const examples = [[["k", 2 ** 60], [{ kind: "text", bytes: Buffer.from("x"), expiresAt: 2 ** 48 }]]];
  fc.assert(fc.property(key, fc.array(content, { minLength: 1, maxLength: 3 }), property), {
    seed: 7,
    numRuns: 400,
    examples,
  });
});

test("text that a spreadsheet would run stays text, and a negative number stays a number", () => {
  const csv = (key, kind, value) =>
    csvRowsOf(rowOf([key, -2], [{ kind, bytes: Buffer.from(value), expiresAt: 0 }]), table);
  expect(csv("=1+1", "text", " @SUM(A1)")).toBe("'=1+1,-2,text,' @SUM(A1),\r");
  expect(csv("k", "json", "-5")).toBe("k,-2,json,-5,\r");
  expect(csv("k", "text", "a;=1+1")).toBe('k,-2,text,"a;=1+1",\r');
});

test("a repeated key is noticed among many", () => {
  const seen = new SeenKeys();
  const keys = Array.from({ length: 100_000 }, (_, i) => `key${i}`);
  expect(keys.filter((key) => seen.add(key))).toEqual([]);
  expect(keys.every((key) => seen.add(key))).toBe(true);
});
