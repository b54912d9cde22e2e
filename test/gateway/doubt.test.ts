// Whatever passes a write on must not let "nothing was stored" speak for an earlier attempt that got no answer.
import { expect, test } from "vitest";
import { relayingTo } from "../../src/gateway/relay.js";
import { putCall } from "../../src/protocol/items.js";
import { simulate } from "../sim/cluster.js";
import { intercept } from "../sim/frames.js";

const FIVE = ["a", "b", "c", "d", "e"];

async function story(seed: number) {
  const sim = await simulate({ seed, peers: FIVE });
  const outsider = FIVE.find((name) => !sim.owners("k").includes(name)) as string;
  await sim.via(outsider).put("k", "before");
  // No mark is below this stamp, so every coordinator turns it away.
  const stamp = { time: 0, origin: 1 };
  const content = { kind: "text", bytes: Buffer.from("late"), expiresAt: 0 };
  const request = { position: sim.position("k"), hops: 0, stamp, ttlMs: 0, content };
  const outcomeOf = (handlers, fields = {}) =>
    sim.run(
      new Promise((resolve) => {
        const caller = { reply: ({ outcome }) => resolve(outcome), fail: ({ code }) => resolve(code) };
        handlers.find(putCall.code).handler({ ...request, ...fields }, caller, { remoteEpoch: 0 });
      }),
    );
  return { sim, outsider, outcomeOf };
}

test("a forwarding peer", async () => {
  const { sim, outsider, outcomeOf } = await story(1);
  const { handlers } = sim.parts(outsider);
  expect(await outcomeOf(handlers)).toBe("below-mark");
  intercept(sim, { from: outsider, call: putCall, times: 1 }, "reset");
  expect(await outcomeOf(handlers)).toBe("outcome-unknown");
});

test("a peer that stands in for silent owners", async () => {
  const { sim, outsider, outcomeOf } = await story(2);
  intercept(sim, { from: outsider, call: putCall }, "drop");
  expect(await outcomeOf(sim.parts(outsider).handlers, { sloppy: true })).toBe("outcome-unknown");
});

test("a gateway", async () => {
  const { sim, outcomeOf } = await story(3);
  const handlers = relayingTo((await sim.client("gateway")).session);
  const direct = intercept(sim, { from: "gateway", call: putCall }, "deliver");
  expect(await outcomeOf(handlers)).toBe("below-mark");
  expect(sim.owners("k")).toContain(direct.hits[0].to);
  intercept(sim, { from: "gateway", call: putCall, times: 1 }, "reset");
  expect(await outcomeOf(handlers)).toBe("outcome-unknown");
});
