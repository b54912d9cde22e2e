import { expect, test } from "vitest";
import { replicaReadCall } from "../../src/protocol/replicas.js";
import { upTo } from "../rebalance/load/stories.js";
import { simulate } from "../sim/cluster.js";
import { bodiesOf, intercept, withoutRepair } from "../sim/frames.js";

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
  await writer.put("warm-up", "");
  // The first round reads the old value everywhere, and stays open while the write is acknowledged.
  intercept(sim, { to: "a", channel: "data", when: ({ from }) => from !== "reader" }, { delayMs: 40 });
  const asked = intercept(sim, { from: "a", call: replicaReadCall }, "deliver");
  let isOpen = true;
  const first = reader.get("star").finally(() => {
    isOpen = false;
  });
  await sim.until(() => asked.hits.length > 0);
  await sim.advance(5);
  await writer.put("star", "new");
  expect(isOpen).toBe(true);
  const reads = await sim.run(Promise.all([first, reader.get("star")]));
  expect(reads.map(({ value }) => value)).toEqual(["old", "new"]);
});
