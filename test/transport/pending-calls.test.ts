import fc from "fast-check";
import { expect, test } from "vitest";
import { PendingCalls } from "../../src/transport/pending-calls.js";

test("pending calls behave as a Map, however long some wait", () => {
  const property = (steps: number[]) => {
    const pending = new PendingCalls<{ id: number }>();
    const twin = new Map<number, { id: number }>();
    let lastId = 0;
    for (const back of steps) {
      const call = { id: ++lastId };
      pending.add(call);
      twin.set(call.id, call);
      expect(pending.take(lastId - back)).toBe(twin.get(lastId - back));
      twin.delete(lastId - back);
    }
    expect([pending.size, pending.list()]).toEqual([twin.size, [...twin.values()]]);
  };
  const back = fc.oneof({ arbitrary: fc.constant(0), weight: 9 }, { arbitrary: fc.nat(200), weight: 1 });
  fc.assert(fc.property(fc.array(back, { maxLength: 600, size: "max" }), property), { seed: 1, numRuns: 60 });
});
