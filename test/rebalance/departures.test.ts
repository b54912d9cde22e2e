import { afterEach, expect, test, vi } from "vitest";
import { simulate } from "../sim/cluster.js";
import { codeOf } from "../sim/frames.js";
import { at, FOUR, filled, operatorOf, THREE } from "./stories.js";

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
