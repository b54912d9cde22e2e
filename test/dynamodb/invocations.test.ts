import { expect, test } from "vitest";
import { REPLICATION_MS } from "../../src/base/timings.js";
import { commandOf, unboundedIncrement } from "../../src/model/command.js";
import { absentState } from "../../src/model/strong-record.js";
import { MAX_OLD_INVOCATIONS, MAX_RECEIPTS } from "../../src/replication/strong/receipts.js";
import { KeyStateMachine } from "../../src/replication/strong/state-machine.js";

/** A counter, and a function that adds 1 to it for each of some invocations, in one round, and gives the last answer. */
function counter() {
  let [state, time] = [absentState(0), 0];
  const add = (now, invocations) => {
    const machine = new KeyStateMachine(state, 0, { start: now, reached: now });
    const command = commandOf(unboundedIncrement(1));
    const answers = invocations.map((id) =>
      machine.apply({
        stamp: { time: ++time, origin: 1 },
        idempotency: 2 ** 52 + id,
        isInvocation: true,
        settledThrough: 0,
        command,
      }),
    );
    state = machine.finish();
    return answers.at(-1).number;
  };
  return { add, receipts: () => state.receipts.length };
}

const range = (from, count) => Array.from({ length: count }, (_, at) => from + at);

test("an item takes more invocations than it would take idempotency keys, and knows the latest", () => {
  const { add, receipts } = counter();
  for (let round = 0; round < 21; round++) add(1, range(round * 500, 500));
  expect(receipts()).toBe(MAX_RECEIPTS);
  expect(add(2, [10_500 - MAX_RECEIPTS])).toBe(10_501 - MAX_RECEIPTS);
});

test("after a while it keeps only the last few, until they lapse as a key does", () => {
  const { add, receipts } = counter();
  add(1, range(0, 200));
  add(REPLICATION_MS.keepInvocation, [200]);
  expect(receipts()).toBe(201);
  add(1 + REPLICATION_MS.keepInvocation, [201]);
  expect(receipts()).toBe(MAX_OLD_INVOCATIONS);
  expect(add(REPLICATION_MS.keepIdempotency, [202 - MAX_OLD_INVOCATIONS])).toBe(203 - MAX_OLD_INVOCATIONS);
  add(2 * REPLICATION_MS.keepIdempotency, [202]);
  expect(receipts()).toBe(1);
});
