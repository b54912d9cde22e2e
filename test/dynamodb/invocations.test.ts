import { expect, test } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { REPLICATION_MS } from "../../src/base/timings.js";
import { Attempts } from "../../src/dynamodb/wire/attempts.js";
import { commandOf, unboundedIncrement } from "../../src/model/command.js";
import { decodeStrong, encodeStrong } from "../../src/model/record.js";
import { absentState, NO_BALLOT } from "../../src/model/strong-record.js";
import { GAP, MAX_OLD_INVOCATIONS, MAX_RECEIPTS } from "../../src/replication/strong/receipts.js";
import { KeyStateMachine } from "../../src/replication/strong/state-machine.js";

/** A counter, and a function that adds 1 to it for each of some invocations, in one round, and gives the last answer. */
function counter() {
  let [state, time] = [absentState(0), 0];
  const add = (now, invocations, retrySince = undefined) => {
    const machine = new KeyStateMachine(state, 0, { start: now, reached: now });
    const command = commandOf(unboundedIncrement(1));
    const answers = invocations.map((id) =>
      machine.apply({
        stamp: { time: ++time, origin: 1 },
        idempotency: 2 ** 52 + id,
        isInvocation: true,
        retrySince,
        settledThrough: 0,
        command,
      }),
    );
    state = decodeStrong(encodeStrong({ ballot: NO_BALLOT, sequence: 1, state: machine.finish() }), "read").state;
    return answers.at(-1).number ?? answers.at(-1).outcome;
  };
  return { add, receipts: () => state.receipts.filter(({ request }) => request !== GAP).length };
}

const range = (from, count) => Array.from({ length: count }, (_, at) => from + at);

test("an item takes more invocations than it would take idempotency keys, and knows the latest", () => {
  const { add, receipts } = counter();
  for (let round = 0; round < 21; round++) add(1, range(round * 500, 500));
  expect(receipts()).toBe(MAX_RECEIPTS);
  expect(add(2, [10_500 - MAX_RECEIPTS])).toBe(10_501 - MAX_RECEIPTS);
});

test("after a while it keeps only the last few, until they lapse", () => {
  const { add, receipts } = counter();
  add(1, range(0, 200));
  add(REPLICATION_MS.keepBusyInvocation, [200]);
  expect(receipts()).toBe(201);
  add(1 + REPLICATION_MS.keepBusyInvocation, [201]);
  expect(receipts()).toBe(MAX_OLD_INVOCATIONS);
  expect(add(REPLICATION_MS.keepInvocation, [202 - MAX_OLD_INVOCATIONS])).toBe(203 - MAX_OLD_INVOCATIONS);
  add(2 * REPLICATION_MS.keepInvocation, [202]);
  expect(receipts()).toBe(1);
});

test.each([
  ["for being old", 100, REPLICATION_MS.keepBusyInvocation + 1],
  ["for being too many", MAX_RECEIPTS, 2],
])("a retry is refused while its receipt may have been dropped %s", (_, count, later) => {
  const { add } = counter();
  expect(add(1, range(0, count), undefined)).toBe(count);
  add(later, [count]);
  add(later, [count + 1]);
  expect(add(later, [0], 0)).toBe("forgotten");
  expect(add(REPLICATION_MS.keepInvocation, [0], 1)).toBe("forgotten");
  // One that it knows, one whose attempts all came after those dropped, and one after they would have lapsed anyway.
  expect(add(later, [count], 0)).toBe(count + 1);
  expect(add(later, [5000], count)).toBe(count + 3);
  expect(add(later + REPLICATION_MS.keepInvocation, [5001], 0)).toBe(count + 4);
});

test("a first attempt that comes long after its retry has no effect", () => {
  const { add } = counter();
  expect(add(1, [0], 0)).toBe(1);
  for (let round = 0; round < 3; round++) add(round * 60_000, range(1 + round * 1000, 1000));
  expect(add(180_000, [0])).toBe(1);
});

test("a port knows since when a call may have written, if it has answered all of its attempts", () => {
  const attempts = new Attempts();
  const attempt = (id, number) => ({
    "amz-sdk-invocation-id": id,
    "amz-sdk-request": `ttl=20300101T000000Z; attempt=${number}; max=9`,
  });
  const fail = (id, number, code, at) => attempts.noteFailure(attempt(id, number), new RingletError(code, code), at);
  const since = (id, number) => attempts.retrySinceOf(attempt(id, number));
  expect([since("a", 1), since("a", 2)]).toEqual([undefined, 0]);
  fail("a", 1, "overloaded", 10);
  fail("a", 2, "outcome-unknown", 20);
  fail("a", 3, "unavailable", 30);
  fail("b", 2, "overloaded", 40);
  expect([since("a", 2), since("a", 3), since("a", 4), since("a", 5), since("b", 3)]).toEqual([
    undefined,
    20,
    20,
    0,
    0,
  ]);
});
