import { afterEach, describe, expect, test, vi } from "vitest";
import { REBALANCE_MS } from "../../src/base/timings.js";
import { catchUpCall, finishedCall } from "../../src/protocol/moves.js";
import { deliverCall, offerCall } from "../../src/protocol/reconcile.js";
import { voteCall } from "../../src/protocol/votes.js";
import { Copier } from "../../src/rebalance/catch-up.js";
import { COPY_SLOTS } from "../../src/rebalance/slots.js";
import { rangesOf, votersOf } from "../../src/ring/cluster-map.js";
import { type Sim, simulate } from "../sim/cluster.js";
import { intercept, REPLY } from "../sim/frames.js";
import {
  at,
  expectOnlyOwnersHold,
  FIVE,
  FOUR,
  filled,
  holdersOf,
  itemsOn,
  keysOf,
  memberOf,
  missing,
  missOneEach,
  moving,
  operatorOf,
  THREE,
  traffic,
} from "./stories.js";

afterEach(() => vi.restoreAllMocks());

const hasFormer = (sim: Sim) => rangesOf(sim.map()).some(({ former }) => former.length > 0);
const sent = (sim: Sim, call) => {
  const { hits } = intercept(sim, { call }, "deliver");
  return () => hits.length > 0;
};

/** Each gives a condition that first holds at that step. They are made once the joiner is a member. */
const STEPS: Record<string, (sim: Sim) => () => boolean> = {
  "the vote to begin": (sim) => sent(sim, voteCall),
  "the beginning": (sim) => () => moving(sim).length > 0,
  "the snapshot": (sim) => () => itemsOn(sim, "d") > 0,
  "the catch-up": (sim) => sent(sim, catchUpCall),
  "the request to cut over": (sim) => sent(sim, finishedCall),
  "the vote to cut over": (sim) => {
    const [asked, votes] = [
      sent(sim, finishedCall),
      intercept(sim, { call: voteCall, when: () => asked() }, "deliver"),
    ];
    return () => votes.hits.length > 2;
  },
  "the cutover": (sim) => () => hasFormer(sim),
  "the clean-up": (sim) => {
    // Missed writes arrive meanwhile, so a count need never fall below where it began.
    const most = THREE.map(() => 0);
    return () =>
      THREE.some((name, i) => {
        most[i] = Math.max(most[i], itemsOn(sim, name));
        return itemsOn(sim, name) < most[i];
      });
  },
};

describe.each(Object.entries({ driver: "a", source: "b", newcomer: "d" }))("the %s crashes", (_, victim) => {
  test.each(Object.keys(STEPS))("at %s, and the move finishes or cancels by itself", async (step) => {
    const { sim, db, keys } = await filled(Object.keys(STEPS).indexOf(step), THREE, 100);
    await missOneEach(sim, keys);
    await sim.run(sim.add("d").started);
    await sim.until(STEPS[step](sim));
    sim.crash(victim);
    await sim.advance(3000);
    await sim.poll(() => moving(sim).length === 0, REBALANCE_MS.giveUp + 10_000);
    if (victim !== "d") expect(memberOf(sim, "d").state).toBe("active");
    expect(await missing(db, keys)).toEqual([]);
    sim.restart(victim);
    await sim.settle();
    expect(await missing(db, keys)).toEqual([]);
    for (const key of keys) expect(sim.owners(key)).toEqual(expect.arrayContaining(holdersOf(sim, key)));
  });
});

test.each(["the driver's reply", "the voters' replies"])("a cutover outlives the loss of %s", async (lost) => {
  const { sim, db, keys } = await filled(1, THREE);
  await sim.run(sim.add("d").started);
  await sim.until(sent(sim, finishedCall));
  const accepts = intercept(sim, { call: voteCall }, "deliver");
  await sim.until(() => accepts.hits.length > 2);
  const path = lost === "the driver's reply" ? { from: "a", to: "d" } : { to: "a" };
  const dropped = intercept(sim, { ...path, channel: "data", call: REPLY }, "drop");
  await sim.advance(1000);
  dropped.lift();
  await sim.settle();
  expect(dropped.hits).not.toEqual([]);
  expect(await missing(db, keys)).toEqual([]);
  await expectOnlyOwnersHold(sim, keys);
});

describe("writes that one replica missed", () => {
  /** The keys that some read misses just after the cutover, before the former replicas have handed anything over. */
  async function lostInJoin() {
    const { sim, keys } = await filled(2, THREE);
    await missOneEach(sim, keys);
    intercept(sim, { call: deliverCall }, "drop");
    await sim.run(sim.add("d").started);
    await sim.until(() => memberOf(sim, "d").state === "active" && moving(sim).length === 0);
    return keys.filter((key) => sim.owners(key).filter((name) => holdersOf(sim, key).includes(name)).length < 2);
  }

  test("are in every read quorum of the new list at the cutover", async () => {
    expect(await lostInJoin()).toEqual([]);
  });

  test("are not, if the cutover follows the snapshot alone", async () => {
    vi.spyOn(Copier.prototype, "catchUp" as never).mockResolvedValue(undefined as never);
    expect(await lostInJoin()).not.toEqual([]);
  });

  test("are in every read quorum of a list that only shrinks", async () => {
    const { sim, db, keys } = await filled(3, FIVE, 0);
    await db.alterTable("default", { replicas: 5 });
    await sim.settle();
    keys.push(...keysOf(100));
    await db.putMany(
      keys.map((key) => [key, key]),
      { w: 5 },
    );
    for (const [i, key] of keys.entries()) {
      for (const name of [FIVE[i % 5], FIVE[(i + 1) % 5]]) sim.parts(name).store.drop(sim.position(key));
    }
    intercept(sim, { call: deliverCall }, "drop");
    await db.alterTable("default", { replicas: 3 });
    await sim.until(() => rangesOf(sim.map()).every(({ replicas }) => replicas.length === 3));
    for (const name of FIVE) expect(await missing(sim.via(name), keys)).toEqual([]);
  });
});

test("a write on two replicas outlives the replacement of one and then the loss of the other", async () => {
  const sim = await simulate({ seed: 4, peers: [...THREE, "x", "y"], settings: { hintLimitBytes: 0 } });
  const keys = keysOf(400).filter((key) => sim.owners(key).every((name) => THREE.includes(name)));
  expect(keys.length).toBeGreaterThan(5);
  sim.network.partition(["c"], ["a", "b", "x", "y"]);
  for (const key of keys) await sim.via("a").put(key, key);
  sim.crash("a");
  await sim.advance(3000);
  await sim.run(sim.add("d", { replace: at("a") }).started);
  sim.network.heal();
  await sim.poll(() => moving(sim).length === 0);
  sim.crash("b");
  expect(await missing(sim.via("c"), keys)).toEqual([]);
});

test("a replacement waits for the one survivor that has a write", async () => {
  const sim = await simulate({ seed: 5, peers: [...THREE, "x", "y"], settings: { hintLimitBytes: 0 } });
  const operator = await operatorOf(sim);
  const keys = keysOf(400).filter((key) => sim.owners(key).every((name) => THREE.includes(name)));
  sim.crash("c");
  for (const key of keys) await sim.via("a").put(key, key);
  sim.crash("a");
  sim.crash("b");
  await sim.run(sim.restart("c").started);
  await sim.advance(3000);
  await operator.remove(at("a"));
  await sim.advance(5000);
  await expect(sim.via("c").get(keys[0])).rejects.toMatchObject({ code: "unavailable" });
  expect((await sim.via("c").status()).problems.join()).toMatch(/no answer from b:7100/);
  sim.restart("b");
  await sim.settle();
  sim.crash("b");
  expect(await missing(sim.via("c"), keys)).toEqual([]);
});

test("evidence from before a cancel cuts nothing over", async () => {
  const { sim, operator } = await filled(6, THREE);
  const { reporter } = sim.machine("a").peer.member.rebalancer as never as { reporter };
  await operator.mode("manual");
  await operator.limit("1B/s");
  await sim.run(sim.add("d").started);
  await operator.apply((await operator.plan()).epoch);
  const before = moving(sim);
  await operator.cancel();
  await sim.poll(() => !hasFormer(sim));
  await operator.apply((await operator.plan()).epoch);
  const again = moving(sim).filter((range) => before.some(({ start }) => start === range.start));
  expect(again).not.toEqual([]);
  await sim.run(reporter.propose({ caughtUp: before, dropped: [] }));
  expect(moving(sim)).toEqual(
    expect.arrayContaining(again.filter((range) => sim.parts("a").store.totals(range).count)),
  );
});

test("a former replica hands over a write that only it holds, also after a restart", async () => {
  const { sim, db, keys, operator } = await filled(7, THREE);
  await operator.mode("manual");
  await sim.run(sim.add("d").started);
  for (const name of ["a", "c"]) for (const key of keys) sim.parts(name).store.drop(sim.position(key));
  intercept(sim, { from: "b", channel: "bulk", when: () => memberOf(sim, "d").state === "joining" }, "reset");
  await operator.apply((await operator.plan()).epoch);
  sim.crash("b");
  await sim.poll(() => memberOf(sim, "d").state === "active" && moving(sim).length === 0);
  expect(keys.filter((key) => !sim.owners(key).includes("b"))).not.toEqual([]);
  sim.restart("b");
  await sim.settle();
  expect(await missing(db, keys, { r: 3 })).toEqual([]);
  await expectOnlyOwnersHold(sim, keys);
});

test("a joiner has no vote before its first cutover, so its death stops nothing", async () => {
  const { sim, db, keys, operator } = await filled(8, ["a"]);
  await operator.limit("1B/s");
  await sim.run(sim.add("b").started);
  await sim.until(() => moving(sim).length > 0);
  expect(votersOf(sim.map())).toEqual([sim.id("a")]);
  sim.crash("b");
  expect(await missing(db, keys)).toEqual([]);
  await db.createTable("agreed");
  expect(moving(sim)).toEqual([]);
  await operator.limit("none");
  sim.restart("b");
  await sim.settle();
  expect(itemsOn(sim, "b")).toBe(keys.length);
});

test("a joiner that cannot write is given up on, and is taken back when it can", async () => {
  const { sim, db, keys } = await filled(9, THREE);
  await sim.run(sim.add("d").started);
  sim.machine("d").disk.full = true;
  await sim.until(() => moving(sim).length > 0);
  await sim.poll(() => moving(sim).length === 0, REBALANCE_MS.giveUp + 10_000);
  expect(memberOf(sim, "d").state).toBe("joining");
  sim.machine("d").disk.full = false;
  await sim.settle();
  expect(await missing(db, keys)).toEqual([]);
  await expectOnlyOwnersHold(sim, keys);
});

test("one joiner's full disk does not keep another out", async () => {
  const { sim, operator } = await filled(15, ["a"], 50);
  await operator.pause();
  for (const name of ["b", "c"]) await sim.run(sim.add(name).started);
  sim.machine("c").disk.full = true;
  await operator.resume();
  await sim.poll(() => memberOf(sim, "b").state === "active", REBALANCE_MS.giveUp + 10_000);
  await sim.poll(() => itemsOn(sim, "b") === 50, 1000);
});

test("a join finishes when the joiner cannot reach the driver", async () => {
  const { sim, keys } = await filled(10, THREE);
  sim.network.partition(["a"], ["d"]);
  await sim.run(sim.add("d", { join: [at("b")] }).started);
  await sim.settle();
  await expectOnlyOwnersHold(sim, keys);
});

test("a leaver stays until a majority of the rest store the map without it", async () => {
  const { sim, db, operator } = await filled(11, FOUR, 0);
  const leaver = sim.id("d");
  for (const name of ["b", "c"]) {
    const { maps } = sim.parts(name);
    const adopt = maps.adopt.bind(maps);
    vi.spyOn(maps, "adopt").mockImplementation((map) =>
      map.removed.includes(leaver) ? Promise.reject(new Error("held back")) : adopt(map),
    );
  }
  await operator.leave(at("d"));
  await sim.until(() => sim.parts("a").maps.current.removed.includes(leaver));
  await sim.advance(5000);
  expect(sim.running()).toContain("d");
  sim.crash("a");
  vi.restoreAllMocks();
  await sim.poll(() => !sim.running().includes("d"));
  await db.createTable("agreed");
});

test("a peer removed while another was down is told so, and never returns", async () => {
  const { sim, operator } = await filled(12, FIVE);
  sim.crash("b");
  sim.crash("d");
  await sim.advance(3000);
  await operator.remove(at("d"));
  await sim.run(sim.restart("b").started);
  sim.restart("d");
  await sim.poll(() => !sim.running().includes("d"));
  expect(await sim.machine("d").peer.stopped).toMatchObject({ code: "removed" });
  await sim.settle();
  expect(sim.map().members).toHaveLength(4);
});

test("transfers that stall more often than there are slots resume by themselves, and status says why", async () => {
  const { sim, db, keys, operator } = await filled(13, THREE, 400);
  const stalled = intercept(sim, { from: "d", call: offerCall, times: COPY_SLOTS + 1 }, { delayMs: 3_600_000 });
  await sim.run(sim.add("d").started);
  await sim.poll(() => sim.machine("d").peer.member.rebalancer.report().lastError !== undefined);
  expect((await db.status()).problems.join()).toMatch(/d:7100.*Could not copy from/);
  expect((await operator.progress()).moving).toBeGreaterThan(0);
  await sim.settle(120_000);
  expect(stalled.hits).toHaveLength(COPY_SLOTS + 1);
  await expectOnlyOwnersHold(sim, keys);
  // A cutover makes each replica owe a round of repair.
  await sim.poll(() => FOUR.every((name) => sim.machine(name).peer.member.repair.report().caughtUp), 5000);
  expect((await db.status()).problems).toEqual([]);
});

test("large values cross a slow link in bounded pieces, with no suspicion and no slow request", async () => {
  const { sim, keys } = await filled(14, THREE, 32, 2 ** 20 - 64);
  const bytesPerMs = 2000;
  let [freeAt, mostQueued, suspicions] = [0, 0, 0];
  sim.network.fate = ({ to, channel, bytes }) => {
    if (to !== "d" || channel !== "bulk") return "deliver";
    freeAt = Math.max(freeAt, sim.scheduler.time) + bytes.length / bytesPerMs;
    mostQueued = Math.max(mostQueued, (freeAt - sim.scheduler.time) * bytesPerMs);
    return { delayMs: freeAt - sim.scheduler.time };
  };
  await sim.run(sim.add("d").started);
  await sim.advance(100);
  for (const name of FOUR)
    sim.parts(name).membership.onChange((peer) => {
      if (sim.parts(name).membership.liveness(peer) !== "alive") suspicions++;
    });
  const callers = await traffic(sim, { callers: 1, restMs: 200 });
  while (moving(sim).length > 0) {
    const start = sim.scheduler.time;
    await sim.via("d").put("small", "x");
    expect(sim.scheduler.time - start).toBeLessThan(50);
    await sim.advance(500);
  }
  await callers.expectFlawless();
  expect(suspicions).toBe(0);
  expect(mostQueued).toBeLessThan(9 * 2 ** 20);
  expect(keys.filter((key) => holdersOf(sim, key).includes("d")).length).toBeGreaterThan(18);
});
