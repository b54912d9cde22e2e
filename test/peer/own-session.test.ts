import { expect, test } from "vitest";
import { simulate } from "../sim/cluster.js";

test("a peer that needs its own session twice at once opens one", async () => {
  const sim = await simulate({ seed: 1, peers: ["a"] });
  const { member } = sim.machine("a").peer;
  const [first, second] = await sim.run(Promise.all([member.origin(), member.origin()]));
  expect(first === second).toBe(true);
});
