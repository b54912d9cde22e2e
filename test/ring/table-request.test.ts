import { expect, test } from "vitest";
import { formatDuration, formatSize, parseDuration, parseSize } from "../../src/base/units.js";
import { checkTableName, optionsFor, parseTableRequest } from "../../src/ring/table-request.js";

test("sizes and durations are read and written with units", () => {
  expect(["256MiB", "1.5 GB", "0B"].map((text) => parseSize(text))).toEqual([2 ** 28, 1.5e9, 0]);
  expect(["0.1ms", "1.5s", "30m", "2h", "1d"].map((text) => parseDuration(text))).toEqual([1, 1500, 18e5, 72e5, 864e5]);
  expect([0, 1536, 2 ** 28].map(formatSize)).toEqual(["0 B", "1.5 KiB", "256 MiB"]);
  expect([0, 1500, 18e5].map(formatDuration)).toEqual(["0ms", "1.5s", "30m"]);
});

test.each(["30", 30, "", "-1s", "1e3s", "1y", "1M", "1constructor", `${"9".repeat(400)}d`])(
  "%j is no duration",
  (text) => {
    expect(() => parseDuration(text, "ttl")).toThrow(/^ttl /);
  },
);

test.each([
  [null, /must be an object/],
  [[], /must be an object/],
  [{ replica: 3 }, /no table option "replica"/],
  [{ replicas: "3" }, /replicas must be a whole number/],
  [{ replicas: 0 }, /replicas must be a whole number/],
  [{ replicas: 2, w: 3 }, /w is 3, but replicas is 2/],
  [{ r: 4 }, /r is 4, but replicas is 3/],
  [{ sloppy: "yes" }, /true or false/],
  [{ partitioning: "random" }, /one of dynamic/],
  [{ splitSize: "256" }, /unit/],
  [{ splitSize: "1B" }, /at least/],
  [{ splitAt: [""] }, /empty/],
  [{ partitioning: "fixed", splitAt: ["m"] }, /only to dynamic/],
  [{ partitioning: "per-peer", ranges: 1000 }, /at most 256/],
])("the options %j are refused", (request, message) => {
  expect(() => optionsFor(request)).toThrow(message);
});

test("a parsed request can be parsed again", () => {
  const request = parseTableRequest({ replicas: 5, r: undefined, splitSize: "1GiB" });
  expect(parseTableRequest(request)).toStrictEqual({ replicas: 5, splitSize: "1GiB" });
});

test.each(["", "..", "a/b", "a\n", "-a", "x".repeat(256), 7])("%j is no table name", (name) => {
  expect(() => checkTableName(name)).toThrow(/name/);
});
