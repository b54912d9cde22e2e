import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { readKeys } from "../../../src/tools/compare/keys-file.js";

const read = async (text) => Object.fromEntries((await readKeys(Readable.from([Buffer.from(text)]))).requests);

test.each([
  ["old Mac line ends", "a:1,100000\rb c,5\r"],
  ["an exponent", "a:1,1e+05\nb c,5\n"],
  ["a title and empty rows", "sep=,\nTraffic,\n,\nkey,count\na:1,100000\n,\nb c,5\n"],
  ["the count first, and more columns", "Hits,Note,Key,\n100000,x,a:1,\n5,,b c,\n"],
  ["pandas' index", ",user,count\n0,a:1,100000\n1,b c,5\n"],
  ["R's row names", '"";"user";"n"\n"1";"a:1";1e+05\n"2";"b c";5\n'],
  ["psql's table", " key | count  \n-----+--------\n a:1 | 100000\n b c |      5\n(2 rows)\n"],
  ["sqlite3's list", "user|count(*)\na:1|100000\nb c|5\n"],
])("a file of keys with %s gives the same counts", async (_, text) => {
  expect(await read(text)).toEqual({ "a:1": 100_000, "b c": 5 });
});

test.each([
  'key,count\na,"1,200"\n',
  "key;count\na;1.200\n",
  "key,count\na,n/a\n",
  'b,5\na,"1,200"\n',
  "b;5\na;1.200\n",
  "b,5\na,n/a\n",
])("a count in doubt is refused, not made part of the key: %j", async (text) => {
  await expect(read(text)).rejects.toThrow(/^Line 2: .*request count.*--no-counts/);
});

test("keys may hold separators and stray quotes", async () => {
  expect(await read('key,count\na,b,3\n"open,1\n"c,d"\n12",2\n')).toEqual({ "a,b": 3, '"open': 1, "c,d": 1, '12"': 2 });
  expect(await read('a,b,3\n"c,d"\nSmith;J,2\n')).toEqual({ "a,b": 3, "c,d": 1, "Smith;J": 2 });
  expect(await read("x\na,n\n")).toEqual({ x: 1, "a,n": 1 });
});
