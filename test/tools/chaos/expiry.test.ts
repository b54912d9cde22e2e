import { describe, expect, test } from "vitest";
import { type ClockChange, PeerClocks } from "../../../src/tools/chaos/clocks.js";
import type { Operation } from "../../../src/tools/chaos/history.js";
import { judge } from "../../../src/tools/chaos/judge.js";
import { operationsOn, unknown, unmet } from "./histories.js";

const MINUTE = 60_000;
const LONG_AGO = -10 * MINUTE;
const jump = (peer: string, offsetMs: number, at = LONG_AGO): ClockChange => ({ peer, offsetMs, from: at, to: at });
const until = (expiresAt: number) => ({ expiresAt });

function kinds(history: Operation[], changes: ClockChange[] = [], quorum = 2) {
  const clocks = new PeerClocks({ epoch: 0, peers: ["a", "b", "c"], changes, quorum, errorMs: 0 });
  return [...new Set(judge(history, clocks).map(({ kind }) => kind))].sort();
}

const ONE_SLOW = [jump("a", -2 * MINUTE)];
const TWO_SLOW = [...ONE_SLOW, jump("b", -2 * MINUTE)];
const ONE_FAST = [jump("a", 2 * MINUTE)];
const TWO_JUMP_AHEAD = [jump("a", 2 * MINUTE, 20), jump("b", 2 * MINUTE, 20)];

type Case = [name: string, history: Operation[], changes: ClockChange[], kinds: string[]];

describe.each(["register", "linearizable"] as const)("a value with a ttl, as a %s", (model) => {
  const { op, put, get } = operationsOn(model);
  const written = op(0, 10, { type: "put", value: "a", ttlMs: 100 });
  const missing = model === "register" ? "stale read" : "not linearizable";
  const also = (kind: string) => (model === "register" ? [kind] : [kind, "not linearizable"].sort());

  test.each<Case>([
    ["lasts its time", [written, get(100, 101, "a", until(105)), get(104, 106, null)], [], []],
    ["may not go early", [written, get(50, 51, null)], [], [missing]],
    ["may not go early for one fast clock", [written, get(50, 51, null)], ONE_FAST, [missing]],
    ["may not go early for one slow clock", [written, get(50, 51, null)], ONE_SLOW, [missing]],
    ["may go when a quorum's clocks jump", [written, get(50, 51, null)], TWO_JUMP_AHEAD, []],
    ["may not go before they jump", [written, get(15, 16, null)], TWO_JUMP_AHEAD, [missing]],
    ["may not stay", [written, get(106, 107, "a", until(105))], [], also("expired value")],
    ["may stay for one slow clock", [written, get(106, 107, "a", until(105))], ONE_SLOW, []],
    ["may not start at one slow clock", [written, get(20, 21, "a", until(-MINUTE))], ONE_SLOW, ["wrong expiry"]],
    ["may start at two slow clocks", [written, get(20, 21, "a", until(105 - 2 * MINUTE))], TWO_SLOW, []],
    ["may start at one fast clock", [written, get(20, 21, "a", until(105 + 2 * MINUTE))], ONE_FAST, []],
    ["may not start ahead of every clock", [written, get(20, 21, "a", until(MINUTE))], [], ["wrong expiry"]],
    ["may start late if it was in doubt", [{ ...written, ...unknown }, get(9000, 9001, "a", until(9050))], [], []],
    ["may not lose its expiry", [written, get(20, 21, "a")], [], also("wrong expiry")],
    ["may not pass it on", [written, put(20, 21, "b"), get(30, 31, "b", until(105))], [], also("wrong expiry")],
  ])("%s", (_, history, changes, expected) => expect(kinds(history, changes)).toEqual(expected));

  test("may go for one fast clock if that is a quorum", () => {
    expect(kinds([written, get(50, 51, null)], ONE_FAST, 1)).toEqual([]);
  });
});

describe("on a strong table", () => {
  const { op, get, increment } = operationsOn("linearizable");
  const lock = (start: number, value: string, extra = {}) =>
    op(start, start + 10, { type: "put", value, expect: null, ttlMs: 30_000 }, extra);
  const count = (start: number, result: number, expiresAt: number) =>
    op(start, start + 1, { type: "increment", by: 1, ttlMs: 100 }, { result, expiresAt });
  const once = (start: number, result: number | undefined, extra = {}) =>
    op(start, start + 1, { type: "increment", by: 1, idempotencyKey: "k" }, { result, ...extra });
  const BROKEN = ["not linearizable"];
  const PUT_RIGHT = [...TWO_JUMP_AHEAD, jump("a", 0, 60), jump("b", 0, 60)];

  test.each<Case>([
    ["a lock passes on when it expires", [lock(0, "a"), lock(20, "b", unmet), lock(30_000, "c")], [], []],
    ["one slow clock gives a lock no second holder", [lock(0, "a"), lock(20, "b")], ONE_SLOW, BROKEN],
    ["an expired lock keeps nobody out", [lock(0, "a"), lock(MINUTE, "b", unmet)], [], BROKEN],
    [
      "a lock in doubt may be held, and expire",
      [lock(0, "a", unknown), lock(20, "b", unmet), lock(MINUTE, "c")],
      [],
      [],
    ],
    [
      "the expiry that a read showed is the one that counts",
      [lock(0, "a"), get(20, 21, "a", until(30_009)), get(30_002, 30_003, null)],
      [],
      BROKEN,
    ],
    [
      "a value has one expiry",
      [lock(0, "a"), get(20, 21, "a", until(30_001)), get(22, 23, "a", until(30_002))],
      [],
      BROKEN,
    ],
    ["expiry outlasts the jump that caused it", [lock(0, "a"), get(80, 81, null)], PUT_RIGHT, []],
    ["expiry is for good", [lock(0, "a"), get(30, 31, null), get(80, 81, "a", until(30_005))], PUT_RIGHT, BROKEN],

    [
      "a counter expires and starts again",
      [count(0, 1, 100), increment(50, 51, 2, until(100)), increment(101, 102, 1)],
      [],
      [],
    ],
    ["a ttl renews a counter", [count(0, 1, 100), count(90, 2, 190), get(150, 151, 2, until(190))], [], []],
    ["a counter does not start again early", [count(0, 1, 100), count(50, 1, 150)], [], BROKEN],
    ["a counter does not count on from an expired number", [count(0, 1, 100), count(101, 2, 201)], [], BROKEN],
    ["an increment with no ttl keeps the expiry", [count(0, 1, 100), increment(50, 51, 2)], [], BROKEN],
    ["a counter's ttl does not start at one slow clock", [count(0, 1, 100 - 2 * MINUTE)], ONE_SLOW, ["wrong expiry"]],
    [
      "an increment in doubt may give a counter an expiry",
      [increment(0, 1, 1), op(2, 3, { type: "increment", by: 1, ttlMs: 100 }, unknown), get(200, 201, null)],
      [],
      [],
    ],

    ["a repeat gets the first answer", [once(0, 1), increment(2, 3, 2), once(4, 1), get(6, 7, 2)], [], []],
    ["a repeat gets no other", [once(0, 1), once(4, 2)], [], ["repeat that took effect"]],
    ["a repeat has no effect in silence", [once(0, 1), once(4, 1), get(6, 7, 2)], [], BROKEN],
    ["a repeat settles a doubt", [once(0, undefined, unknown), get(2, 3, 1), once(4, 1)], [], []],
    ["a call in doubt and its repeat count once", [once(0, undefined, unknown), once(4, 2)], [], BROKEN],
    [
      "two calls in doubt count once",
      [once(0, undefined, unknown), once(2, undefined, unknown), get(4, 5, 2)],
      [],
      BROKEN,
    ],
    [
      "one fast clock does not make an idempotency key lapse",
      [once(0, 1), once(4, 2)],
      [jump("a", 60 * MINUTE)],
      ["repeat that took effect"],
    ],
    ["an idempotency key may lapse", [once(0, 1), once(6 * MINUTE, 2), get(7 * MINUTE, 7 * MINUTE, 2)], [], []],
    [
      "one slow clock does not make an idempotency key lapse",
      [once(0, 1), once(4, 2)],
      [jump("a", -60 * MINUTE)],
      ["repeat that took effect"],
    ],
  ])("%s", (_, history, changes, expected) => expect(kinds(history, changes)).toEqual(expected));
});

test("items that differ in their sort keys are judged apart", () => {
  const { put, get } = operationsOn("linearizable");
  expect(kinds([put(0, 1, "a", { sort: 1 }), get(2, 3, null, { sort: 2 })])).toEqual([]);
  expect(judge([put(0, 1, "a", { sort: 1 }), get(2, 3, null, { sort: 1, listing: "query" })])).toMatchObject([
    { kind: "not linearizable", sort: 1 },
  ]);
});

test("a counter that may have expired at any time is judged, though many increments in doubt could have rebuilt it", () => {
  const { op, increment } = operationsOn("linearizable");
  const withTtl = { type: "increment", by: 1, ttlMs: MINUTE } as const;
  const history = [
    op(0, 1, withTtl, { result: 1, ...until(MINUTE) }),
    ...Array.from({ length: 60 }, () => [increment(2, 3, undefined, unknown), op(2, 3, withTtl, unknown)]).flat(),
    ...Array.from({ length: 110 }, (_, i) => increment(30 + 2 * i, 31 + 2 * i, i + 2, until(MINUTE))),
  ];
  expect(kinds(history, TWO_JUMP_AHEAD)).toEqual([]);
});
