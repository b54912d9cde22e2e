import { afterEach, expect, test, vi } from "vitest";
import { obstruct, rangeOfKey } from "../repair/stories.js";
import { simulate } from "../sim/cluster.js";
import { codeOf, withoutRepair } from "../sim/frames.js";
import { at, FOUR, filled, moving, operatorOf, THREE } from "./stories.js";

afterEach(() => vi.restoreAllMocks());

test("a leaver that dies as the only peer to know of its departure tells the rest when it is started again", async () => {
  const sim = await simulate({ seed: 1, peers: ["a", "b"] });
  const db = await sim.client("app");
  await db.alterTable("default", { replicas: 1 });
  await sim.settle();
  const leaver = sim.id("a");
  const { maps } = sim.parts("b");
  const adopt = maps.adopt.bind(maps);
  vi.spyOn(maps, "adopt").mockImplementation((map) =>
    map.removed.includes(leaver) ? Promise.reject(new Error("held back")) : adopt(map),
  );
  await (await operatorOf(sim)).leave(at("a"));
  await sim.until(() => sim.parts("a").maps.current.removed.includes(leaver));
  sim.crash("a");
  await sim.advance(5000);
  vi.restoreAllMocks();
  expect(await codeOf(sim.run(sim.restart("a").started))).toBe("removed");
  await db.createTable("agreed");
});

test("a leaver stays until it has delivered the writes that it holds as a stand-in", async () => {
  const { sim, db, operator } = await filled(5, FOUR, 0);
  const owners = sim.owners("cart");
  const leaver = FOUR.find((name) => !owners.includes(name)) as string;
  let isObstructed = true;
  obstruct(sim, leaver, (call) => isObstructed && call.startsWith("deliver"));
  await sim.via(leaver).get("cart");
  for (const name of owners) sim.crash(name);
  await sim.via(leaver).put("cart", "figs", { sloppy: true });
  await sim.run(Promise.all(owners.map((name) => sim.restart(name).started)));
  await sim.settle();
  await operator.leave(at(leaver));
  await sim.advance(10_000);
  isObstructed = false;
  await sim.poll(() => !sim.running().includes(leaver));
  expect((await db.get("cart"))?.value).toBe("figs");
});

test("a dead peer is refused a leave for being dead, not for the copies that would not fit", async () => {
  const { sim, operator } = await filled(6, THREE, 0);
  sim.crash("c");
  await sim.advance(2000);
  await expect(operator.leave(at("c"))).rejects.toThrow(/is dead.*ringlet remove/);
});

test("a leaver that was removed while cut off does not claim to have handed its data over", async () => {
  const { sim, operator } = await filled(2, FOUR);
  await operator.pause();
  await operator.leave(at("d"));
  await sim.advance(500);
  sim.network.partition(["d"], [...THREE, "operator"]);
  await sim.advance(5000);
  await operator.remove(at("d"));
  sim.network.heal();
  expect(await sim.run(sim.machine("d").peer.stopped)).toMatchObject({ code: "removed" });
});

test("a joiner that is told to leave takes no sloppy write with it", async () => {
  const { sim, db, keys, operator } = await filled(3, THREE);
  const stalled = withoutRepair(sim);
  await sim.run(sim.add("d").started);
  await sim.poll(() => moving(sim).length > 0);
  await operator.pause();
  stalled.lift();
  const key = keys.find((candidate) => rangeOfKey(sim, candidate).next) as string;
  const client = await sim.client("via-d", ["d"], { direct: false, retryFor: "100ms" });
  sim.network.partition(["d"], THREE);
  await sim.advance(5000);
  const outcome = await codeOf(client.put(key, "figs", { sloppy: true }));
  sim.crash("c");
  for (const name of THREE) sim.network.reset(name);
  sim.network.heal();
  await sim.advance(10_000);
  await operator.leave(at("d"));
  await sim.poll(() => !sim.running().includes("d"));
  await sim.run(sim.restart("c").started);
  await sim.advance(5000);
  expect((await db.get(key, { r: 3 }))?.value, outcome).toBe(outcome === "no error" ? "figs" : key);
});

test("a peer that has just left does not report its own part as the whole rebalance", async () => {
  const { sim, operator } = await filled(7, FOUR);
  // The driver, which is the first to have the map without itself.
  const member = sim.machine("a").peer?.member;
  await operator.leave(at("a"));
  await sim.until(() => member.parts.maps.current.removed.includes(sim.id("a")));
  expect(await sim.run(codeOf(member.rebalancer.progress()))).toBe("unavailable");
  await sim.until(() => !sim.running().includes("a"));
  await sim.settle();
  expect((await operator.progress()).outcome?.items).toBeGreaterThan(0);
});
