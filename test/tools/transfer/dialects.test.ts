import { Readable } from "node:stream";
import { stringify } from "csv-stringify/sync";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { positionIn } from "../../../src/ring/keys.js";
import { csvHeader, csvRowsOf } from "../../../src/tools/transfer/csv-export.js";
import { csvEntries } from "../../../src/tools/transfer/csv-import.js";
import { entryOfDocument, entryOfLine } from "../../../src/tools/transfer/json-lines.js";

async function entriesIn(file, options = {}) {
  const notes = new Map();
  const toKey = (key, sort) => (sort === undefined ? key : [key, sort]);
  const batches = csvEntries(Readable.from([Buffer.from(file)]), { numbers: [], ...options }, toKey, notes);
  return { entries: (await Readable.from(batches).toArray()).flat(), notes: [...notes.values()].join("\n") };
}

async function read(file, options = {}) {
  const { entries, notes } = await entriesIn(file, options);
  return { rows: entries.map(({ contents }) => JSON.parse(contents[0].bytes.toString())), notes };
}

const namesIn = async (file, options?) => (await read(file, options)).rows.map(({ name }) => name);

describe("quotes", () => {
  test.each([
    [['"open', "plain", '12"']],
    [['15" speaker', "plain"]],
    [['"open', "plain"]],
    [['"open', '15" speaker', '"Heroes"', '"Best" buy']],
  ])("stray ones between tabs are text: %j", async (names) => {
    expect(await namesIn(`id\tname\n${names.map((name, at) => `A${at}\t${name}\n`).join("")}`)).toEqual(names);
  });

  test.each([",", ";", "\t"])("a spreadsheet's are removed, between %j", async (delimiter) => {
    const names = ['"open', "two\nlines", '12"', `a${delimiter}b`, '"Heroes"'];
    const file = stringify([["id", "name"], ...names.map((name, at) => [`A${at}`, name])], { delimiter });
    expect(await read(file)).toEqual({ rows: names.map((name, at) => ({ id: `A${at}`, name })), notes: "" });
  });

  test.each([",", ";"])("one inside a cell is text, between %j", async (delimiter) => {
    expect(await namesIn('id,name\n1,15" speaker\n2,"a"\n'.replaceAll(",", delimiter))).toEqual(['15" speaker', "a"]);
  });

  test.each([
    'id,name\nA1,"open\nA2,plain\nA3,12"\n',
    'id;name;n\r\nA1;"open;1\r\nA2;plain;2\r\nA3;12";3\r\n',
    '"id"\t"name"\nA1\t"open\nA2\tplain\nA3\t12"\n',
    'id\n"open\nplain\nshut"\n',
  ])("a pair that may swallow rows is refused until an option settles it: %j", async (file) => {
    await expect(read(file)).rejects.toThrow(/^Line 2: .*line 4.*--quoting none.*--quoting csv/);
    expect((await read(file, { quoting: "csv" })).rows).toHaveLength(1);
    expect((await read(file.replace('"id"', "id"), { quoting: "none" })).rows).toHaveLength(3);
  });

  test("a pair far down a file with tabs swallows nothing either", async () => {
    const file = `id\tname\n${"A0\tplain\n".repeat(20_000)}A1\t"open\nA2\tplain\nA3\t12"\n`;
    await expect(read(file)).rejects.toThrow(/^Line 20002: .*--quoting none/);
  });

  test("an address on two lines is one cell, and that is said", async () => {
    expect(await read('id,name\n1,"12 Main St\nSalem, OR"\n')).toEqual({
      rows: [{ id: "1", name: "12 Main St\nSalem, OR" }],
      notes: expect.stringMatching(/^Line 2: .*--quoting none/),
    });
  });

  test.each([",", "\t"])("whatever quotes lie between %j, every row is read or the file is refused", async (mark) => {
    const cell = fc.string({ unit: fc.constantFrom('"', "a", " "), maxLength: 4 });
    const property = async (cells) => {
      const written = cells.map(([name, size], at) => ({ id: `A${at}`, name, size }));
      const file = `id\tname\tsize\n${written.map((row) => `${Object.values(row).join("\t")}\n`).join("")}`.replaceAll(
        "\t",
        mark,
      );
      const result = await read(file).catch((error) => void expect(error.message).toMatch(/^Line \d/));
      if (result) expect(result.rows.map(({ id }) => id)).toEqual(written.map(({ id }) => id));
      expect((await read(file, { quoting: "none" })).rows).toEqual(written);
    };
    const examples = [
      [
        [
          ["", '"a'],
          ['a"', ""],
        ],
      ],
    ];
    const files = fc.array(fc.tuple(cell, cell), { maxLength: 5 });
    await fc.assert(fc.asyncProperty(files, property), { numRuns: 200, examples });
  });
});

describe("other programs' files", () => {
  const rows = [
    { id: "00123", name: 'Zoë, "the" bass', price: 1.5 },
    { id: "7", name: 'C:\\new 15"', price: null },
  ];
  const [A, B] = ['"Zoë, ""the"" bass"', '"C:\\new 15"""'];
  const COPY = 'id\tname\tprice\n00123\tZoë, "the" bass\t1.5\n7\tC:\\\\new 15"\t\\N\n';

  test.each([
    ["pandas", `,id,name,price\n0,00123,${A},1.5\n5,7,${B},\n`, {}],
    ["write.csv", `"","id","name","price"\n"1","00123",${A},1.5\n"2","7",${B},NA\n`, {}],
    ["write.csv2", `"";"id";"name";"price"\n"1";"00123";${A};1,5\n"2";"7";${B};NA\n`, {}],
    ["write.table", `"name" "price"\n"00123" ${A} 1.5\n"7" ${B} NA\n`, { rowNames: "id" }],
    ["pandas, with the key as its index", `,name,price\n00123,${A},1.5\n7,${B},\n`, { rowNames: "id" }],
    ["psql -A", 'id|name|price\n00123|Zoë, "the" bass|1.5\n7|C:\\new 15"|\n(2 rows)\n', {}],
    ["sqlite3 -tabs", 'id\tname\tprice\n00123\tZoë, "the" bass\t1.5\n7\tC:\\new 15"\t\n', {}],
    ["COPY", COPY, { quoting: "backslash" }],
    ["mysql --batch", COPY.replace("\\N", "NULL"), { quoting: "backslash" }],
  ])("%s gives the rows of the clean file", async (_, file, options) => {
    expect((await read(file, { numbers: ["price"], ...options })).rows).toEqual(rows);
  });

  test.each([
    [COPY, /^Line 3: .*\\N.*--quoting backslash/],
    ['"id"\t"name"\n"1"\t"A1"\t"x"\n', /^Line 2: .*--row-names/],
    ['"id"\t"name"\n"1"\t"A1"\t""\n', /^Line 2: .*--row-names/],
    [",id,name\nMazda,A1,x\n", /^Line 2: .*--row-names/],
    ['"id"\t"name"\n"A1"\t"say \\"hi\\" twice"\n', /^Line 2: .*qmethod/],
    ["  id   | name \n-------+------\n 00123 | a\n(1 row)\n", /^Line 2: .*drawn.*psql --csv/],
    ["  id   \n-------\n 00123\n(1 row)\n", /^Line 2: .*drawn/],
    ["-[ RECORD 1 ]--\nid   | 7\nname | a\n", /^Line 1: .*drawn/],
    ["id  name\n--  ----\n7   a\n", /^Line 2: .*drawn/],
    ["┌────┬──────┐\n│ id │ name │\n├────┼──────┤\n", /^Line 1: .*drawn/],
    ["| id | name |\n|----|------|\n| 7  | a    |\n", /^Line 2: .*drawn/],
    ["id\n7\n\n(2 rows)\n", /^Line 4: .*2 rows.*1 /],
    ['id,name,size\n1, "a, b"\n', /^Line 2: .*space/],
  ])("%j is refused with its cause", async (file, message) => {
    await expect(read(file)).rejects.toThrow(message);
  });

  test("a word for no value stays text, and is pointed out, until --null names it", async () => {
    const file = '"id","name"\n"1",NA\n"2","NA"\n';
    expect(await read(file)).toMatchObject({ rows: [{ name: "NA" }, {}], notes: expect.stringMatching(/--null NA/) });
    expect(await namesIn(file, { null: "NA" })).toEqual([null, "NA"]);
    await expect(read("id,name\nNA,a\n", { null: "NA" })).rejects.toThrow(/^Line 2: .*key/);
  });

  test("what may be an escape stays text, and is pointed out", async () => {
    const file = "id\tname\n1\ttwo\\nlines\n";
    expect((await read(file)).notes).toMatch(/^Line 2: .*--quoting backslash/);
    expect([await namesIn(file), await namesIn(file, { quoting: "backslash" })]).toEqual([
      ["two\\nlines"],
      ["two\nlines"],
    ]);
  });

  test("mongoexport's ids are keys, and a JSON array is refused as one", () => {
    const keyOf = (line) => entryOfDocument(line, { key: "_id" }, (key) => key).key;
    expect(keyOf('{"_id":{"$oid":"65f1c0ffee"}}')).toBe("65f1c0ffee");
    expect(keyOf('{"_id":{"$numberLong":"9007199254740993"}}')).toBe("9007199254740993");
    for (const line of ["[", '[{"_id":1},', '[{"_id":1}]']) {
      expect(() => keyOf(line)).toThrow(/array.*jq/);
      expect(() => entryOfLine(line)).toThrow(/array.*jq/);
    }
  });
});

describe("headers", () => {
  test.each(['id, name, "unit price"\n1, a, 2\n', '"id", "name","unit price"\n1,a,2\n'])(
    "a quoted name may follow a space: %j",
    async (file) => {
      expect((await read(file)).rows).toEqual([{ id: "1", name: "a", "unit price": "2" }]);
    },
  );

  test("a changed name is reported, and its case can be kept", async () => {
    const file = "ID,customerEmail,n\n1,a@example.com,2\n";
    expect(await read(file)).toEqual({
      rows: [{ id: "1", customeremail: "a@example.com", n: "2" }],
      notes: expect.stringMatching(/"ID" as "id", "customerEmail" as "customeremail".*--keep-case/),
    });
    expect(await read(file, { keepCase: true })).toEqual({
      rows: [{ ID: "1", customerEmail: "a@example.com", n: "2" }],
      notes: "",
    });
    expect((await read("id,N,n\n1,2,3\n", { keepCase: true, numbers: ["n"] })).rows).toEqual([
      { id: "1", N: "2", n: 3 },
    ]);
  });

  test("lines above it, and row numbers, are reported as left out", async () => {
    expect((await read("Stock\n\nid,name\n1,a\n")).notes).toMatch(/above the header.*line 3/);
    expect((await read(",id\n0,a\n")).notes).toMatch(/row numbers.*--row-names/);
  });
});

describe("numbers", () => {
  const price = (text, options?) => read(`id;price\n1;${text}\n`, { numbers: ["price"], ...options });

  test.each(["9007199254740993.0", "9.007199254740993e15", "1e-400"])("%s is refused, not changed", async (text) => {
    await expect(price(text)).rejects.toThrow(/^Line 2: .*would become/);
  });

  test("a fraction that is rounded is reported", async () => {
    expect((await price("0.33333333333333333333")).notes).toMatch(/^Line 2: .*rounded to 0.3333333333333333\b/);
    for (const text of ["0.10000000000000001", "1.50", "1e+05", "0.0"]) expect((await price(text)).notes).toBe("");
  });

  test("--decimal settles three digits after a mark", async () => {
    await expect(price("1,125")).rejects.toThrow(/--decimal/);
    expect((await price("1,125", { decimal: "comma" })).rows[0].price).toBe(1.125);
    await expect(price("1.125", { decimal: "comma" })).rejects.toThrow(/^Line 2: /);
  });
});

test("any items that are exported as CSV import unchanged", async () => {
  const table = { id: 1, name: "t", options: { sort: "string", spread: 1 } };
  const unit = fc.constantFrom(..."'=-@\" ,;|\t\r\n\0é1", "NA", "\\N");
  const text = fc.string({ unit, maxLength: 6 });
  const content = fc
    .tuple(
      fc.oneof(
        fc.constantFrom("-5", "-1e5", ' {"a":\n1.0}', "12345678901234567890").map((json) => ["json", json]),
        text.map((value) => ["text", value]),
        fc.uint8Array().map((bytes) => ["binary", bytes]),
      ),
      fc.constantFrom(0, 2 ** 41),
    )
    .map(([[kind, data], expiresAt]) => ({ kind, bytes: Buffer.from(data), expiresAt }));
  const word = fc.string({ unit, minLength: 1, maxLength: 4 });
  const item = fc.record({ key: fc.tuple(word, word), contents: fc.array(content, { minLength: 1, maxLength: 2 }) });
  const property = async (items) => {
    const rows = items.map(({ key, contents }) =>
      csvRowsOf({ position: positionIn(table, key), reading: { contents } }, table),
    );
    const { entries, notes } = await entriesIn(`${[csvHeader(true), ...rows].join("\n")}\n`);
    expect(entries.map(({ key, contents }) => ({ key, contents }))).toEqual(items);
    expect(notes).toBe("");
  };
  const items = fc.uniqueArray(item, { selector: ({ key }) => JSON.stringify(key), maxLength: 4 });
  await fc.assert(fc.asyncProperty(items, property), { numRuns: 300 });
});
