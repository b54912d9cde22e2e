import { expect, test } from "vitest";
import { spanAt } from "../../src/ring/position.js";
import { at, operatorOf } from "../rebalance/stories.js";
import { damageable, fill, holdMending } from "./damage.js";
import { countOn, numbered, rangeOfKey } from "./stories.js";

async function oneRange(options) {
  const sim = await damageable(1);
  const db = await sim.client("x");
  await db.alterTable("default", { replicas: 2 });
  await db.createTable("t", { partitioning: "fixed", ranges: 1, ...options });
  await sim.settle();
  await fill(sim, "t", numbered(30));
  const damage = (name: string) => sim.parts(name).store.parts.tree.lose(spanAt(sim.position("key-7", "t")), "a test");
  return { sim, damage, range: () => rangeOfKey(sim, "key-7", "t"), operator: await operatorOf(sim) };
}

test("a former replica of a strong range keeps its copy while the new one is damaged", async () => {
  const { sim, damage, range, operator } = await oneRange({ replicas: 1, strong: true });
  const [leaver] = sim.owners("key-7", "t");
  await operator.leave(at(leaver));
  await sim.until(() => range().former.length > 0);
  damage(sim.owners("key-7", "t")[0]);
  await sim.advance(20_000);
  expect(range().former).toEqual([sim.id(leaver)]);
  expect(countOn(sim, leaver, "t")).toBe(30);
});

test("a damaged replica that stays does not count as caught up, so the move waits for it", async () => {
  const { sim, damage, range, operator } = await oneRange({ replicas: 2 });
  const [stayer, leaver] = sim.owners("key-7", "t");
  const leaverId = sim.id(leaver);
  const release = holdMending(sim, stayer);
  damage(stayer);
  await operator.leave(at(leaver));
  await sim.advance(20_000);
  expect(range().next).toBeDefined();
  expect(range().replicas).toContain(leaverId);
  release();
  await sim.poll(() => !range().replicas.includes(leaverId));
  expect(countOn(sim, stayer, "t")).toBe(30);
});
