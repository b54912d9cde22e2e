import { expect, test } from "vitest";
import { replicaReadCall } from "../../src/forwarding/replica-calls.js";
import { simulate } from "../sim/cluster.js";
import { bodiesOf, intercept, withoutRepair } from "../sim/frames.js";
import { upTo } from "./stories.js";

/** Three peers, of which "a" has just coordinated many reads of one item. */
async function withHotItem() {
  const sim = await simulate({ seed: 1, peers: ["a", "b", "c"] });
  await sim.via("a").put("star", "old", { w: 3 });
  const reader = await sim.run(sim.connect("reader", ["a"], { direct: false }));
  const burst = (key) => sim.run(Promise.all(upTo(50).map(() => reader.get(key))));
  for (let i = 0; i < 10; i++) await burst("star");
  return { sim, reader, burst };
}

test("reads of a hot item share rounds, which go to each of the other replicas", async () => {
  const { sim, burst } = await withHotItem();
  const { hits } = intercept(sim, { from: "a", call: replicaReadCall }, "deliver");
  for (let i = 0; i < 40; i++) expect((await burst("star")).map(({ value }) => value)).toEqual(Array(50).fill("old"));
  const asked = (to) => hits.flatMap((frame) => (frame.to === to ? bodiesOf(frame, replicaReadCall) : [])).length;
  expect(asked("b") + asked("c")).toBe(40);
  expect(Math.min(asked("b"), asked("c"))).toBeGreaterThan(10);
});

test("a read never joins a round that began before it arrived", async () => {
  const { sim, reader } = await withHotItem();
  const writer = await sim.client("writer", ["b"], { direct: false });
  withoutRepair(sim);
  // The first round reads the old value everywhere, and stays open. The write then misses its coordinator.
  const held = intercept(sim, { to: "a", channel: "data", when: ({ from }) => from !== "reader" }, "drop");
  const asked = intercept(sim, { from: "a", call: replicaReadCall }, "deliver");
  void reader.get("star").catch(() => {});
  await sim.until(() => asked.hits.length > 0);
  await writer.put("star", "new");
  held.lift();
  const rounds = asked.hits.length;
  const startedAt = sim.scheduler.time;
  expect((await sim.run(reader.get("star"))).value).toBe("new");
  expect(asked.hits.length).toBeGreaterThan(rounds);
  expect(sim.scheduler.time - startedAt).toBeLessThan(40);
});
