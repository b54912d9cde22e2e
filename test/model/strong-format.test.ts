import { expect, test } from "vitest";
import { TOMBSTONE } from "../../src/model/content.js";
import {
  decodeStrong,
  encodeOverwrite,
  encodeStrong,
  highestTimeOf,
  liveUntil,
  mergeRecords,
} from "../../src/model/record.js";
import { hasOnlyChanges, heldUntil, intoOverwrite, withoutChanges } from "../../src/model/strong-format.js";
import { absentState, INVOCATION } from "../../src/model/strong-record.js";
import { NO_WORK } from "../../src/model/work.js";

const BALLOT = { generation: 1, counter: 1, peer: "b" };
const WORK = { ...NO_WORK, dueAt: 5 };
const text = (expiresAt) => ({ kind: "text" as const, expiresAt, bytes: Buffer.from("x") });
const recordOf = (state, ballot = {}, sequence = 1) =>
  encodeStrong({ ballot: { ...BALLOT, ...ballot }, sequence, state: { ...absentState(3), time: 7, ...state } });

test("a record's lifetime and time are found with or without work", () => {
  const records = [undefined, WORK].flatMap((work) =>
    [TOMBSTONE, text(0), text(99)].map((content) => recordOf({ content, work })),
  );
  expect(records.map(liveUntil)).toEqual([0, Infinity, 99, Infinity, Infinity, 99]);
  expect(records.map(highestTimeOf)).toEqual([7, 7, 7, 7, 7, 7]);
});

test("a record made into an overwrite has just its version and its content", () => {
  for (const work of [undefined, WORK]) {
    for (const content of [TOMBSTONE, text(99)]) {
      expect(intoOverwrite(recordOf({ version: 5, content, work }))).toEqual(
        encodeOverwrite({ time: 5, origin: 0 }, content),
      );
    }
  }
});

test("an invocation's receipt is short just where nothing is lost by that", () => {
  const result = { outcome: "done", version: 9, number: 0, expiresAt: 0 };
  const plain = { ...result, caller: 2 ** 52, time: 9, settledThrough: 0, request: INVOCATION, keepUntil: 77 };
  const changes = [
    { outcome: "unmet" },
    { version: 8 },
    { number: 1 },
    { expiresAt: 1 },
    { settledThrough: 1 },
    { request: 1 },
  ];
  const receipts = [plain, ...changes.map((change) => ({ ...plain, ...change })), { ...plain, returned: Buffer.of(1) }];
  const record = recordOf({ receipts });
  expect(decodeStrong(record, "read").state.receipts).toEqual(receipts);
  expect(heldUntil(record)).toBe(77);
  expect(recordOf({ receipts: [plain] }).length - recordOf({}).length).toBe(25);
});

test("a malformed head throws, which keeps it out of the journal", () => {
  const cutShort = recordOf({ content: text(0) }).subarray(0, -5);
  const unsafe = [{ time: 2 ** 53 }, { forgotten: -1 }, { content: text(0.5) }].map((state) => recordOf(state));
  for (const record of [cutShort, ...unsafe]) expect(() => liveUntil(record)).toThrow(/Malformed/);
});

test("a record without its changes is what its owner would have written next", () => {
  const change = { type: "put", counter: 6, floor: 0, time: 1, version: 6, previous: text(0) };
  const changes = { log: 9, list: [change, change] };
  const receipts = [
    {
      outcome: "done",
      version: 6,
      number: 0,
      expiresAt: 0,
      caller: 1,
      time: 2,
      settledThrough: 0,
      request: 0,
      keepUntil: 3,
    },
  ];
  for (const dueAt of [0, 99]) {
    const state = { content: text(dueAt), receipts };
    const record = recordOf({ ...state, work: { ...NO_WORK, changes } }, {}, 2);
    const cleared = recordOf({ ...state, work: dueAt ? { ...NO_WORK, dueAt } : undefined }, {}, 3);
    expect(withoutChanges(record)).toEqual(cleared);
    expect([record, cleared].map(hasOnlyChanges)).toEqual([true, false]);
  }
  const intent = { stamp: { time: 0, origin: 0 }, age: 0, decider: "", write: undefined };
  expect(hasOnlyChanges(recordOf({ work: { ...NO_WORK, intent, changes } }))).toBe(false);
});

test("records merge by ballot and then by sequence", () => {
  const rising = [
    recordOf({}, {}, 8),
    recordOf({ work: WORK }, {}, 9),
    recordOf({}, {}, 300),
    recordOf({}, { peer: "ba" }, 4),
    recordOf({}, { peer: "c" }, 3),
    recordOf({}, { counter: 2 }, 2),
    recordOf({}, { generation: 2 }, 1),
  ];
  for (const [i, held] of rising.entries()) {
    for (const [j, incoming] of rising.entries()) expect(mergeRecords(held, incoming)).toBe(rising[Math.max(i, j)]);
  }
});
