import { expect, test } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { Forward } from "../../src/forwarding/forward.js";
import { putCall } from "../../src/protocol/items.js";

/** Forwards a put among the holders a and b, whose answers the test gives. */
function forwarding() {
  const asked = [];
  const heard = [];
  const parts = { self: "self", links: { call: (peer) => asked.push(peer) }, reach: { readiness: () => 1 } };
  const caller = { reply: ({ outcome }) => heard.push(outcome), fail: ({ code }) => heard.push(code) };
  const forward = new Forward(parts, ["a", "b"], putCall, { hops: 0 }, caller, () => failure("unavailable"));
  forward.start();
  return { forward, asked, heard };
}

const failure = (code) => new RingletError(code, code);

test.each([
  ["unavailable", "overloaded", "overloaded"],
  ["unavailable", "too-large", "too-large"],
  ["outcome-unknown", "unavailable", "outcome-unknown"],
  ["outcome-unknown", "too-large", "outcome-unknown"],
])("%s and then %s ends as %s", (first, second, code) => {
  const { forward, asked, heard } = forwarding();
  forward.fail(failure(first), "a");
  forward.fail(failure(second), "b");
  expect({ asked, heard }).toEqual({ asked: ["a", "b"], heard: [code] });
});

test("a hedge's refusal is in doubt while the first attempt is in flight, and the caller hears only once", () => {
  const { forward, heard } = forwarding();
  forward.slow("a");
  forward.fail(failure("too-large"), "b");
  forward.reply({ outcome: "stored" }, "a");
  expect(heard).toEqual(["outcome-unknown"]);
});

test("a slow attempt can still succeed after its hedge has failed", () => {
  const { forward, heard } = forwarding();
  forward.slow("a");
  forward.fail(failure("unavailable"), "b");
  forward.reply({ outcome: "stored" }, "a");
  expect(heard).toEqual(["stored"]);
});

test.each([
  ["unavailable", "below-mark"],
  ["outcome-unknown", "outcome-unknown"],
])("after %s, a reply that nothing was stored is passed on as %s", (first, outcome) => {
  const { forward, heard } = forwarding();
  forward.fail(failure(first), "a");
  forward.reply({ outcome: "below-mark" }, "b");
  expect(heard).toEqual([outcome]);
});
