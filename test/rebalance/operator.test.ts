import { describe, expect, test } from "vitest";
import { rangesOf } from "../../src/ring/cluster-map.js";
import { shares } from "../../src/ring/planner.js";
import { simulate } from "../sim/cluster.js";
import {
  at,
  expectOnlyOwnersHold,
  FIVE,
  FOUR,
  filled,
  itemsOn,
  memberOf,
  missing,
  moving,
  operatorOf,
  THREE,
  traffic,
} from "./stories.js";

const refusal = (message: RegExp) => ({ code: "invalid", message: expect.stringMatching(message) });

test("in manual mode a join waits for apply, and the plan foretells what then happens", async () => {
  const { sim, db, keys, operator } = await filled(1, THREE, 800, 200);
  await operator.mode("manual");
  await operator.limit("100KiB/s");
  await sim.run(sim.add("d").started);
  const old = await operator.plan();
  await db.createTable("bump");
  await db.dropTable("bump");
  await expect(operator.apply(old.epoch)).rejects.toMatchObject(refusal(/made for epoch.*rebalance plan/));
  await sim.advance(5000);
  expect(itemsOn(sim, "d")).toBe(0);
  expect(await operator.progress()).toMatchObject({ settled: false, waitsFor: "manual", moving: 0 });

  const plan = await operator.plan();
  const joiner = plan.peers.find(({ address }) => address === at("d"));
  expect(plan).toMatchObject({ due: true, needed: true, waitsFor: "manual", bytes: joiner.gainsBytes });
  expect(plan.imbalance).toEqual({ now: expect.closeTo(4 / 3), after: expect.closeTo(1, 1) });
  expect(joiner.data).toEqual({ now: 0, after: expect.closeTo(0.25, 1) });
  expect(joiner.load).toEqual({ now: 0, after: expect.closeTo(0.25, 0.7) });
  await operator.apply(plan.epoch);
  expect(moving(sim)).toHaveLength(plan.ranges);

  await sim.advance(plan.expectedMs / 2);
  const bar = (await operator.progress()).peers.find(({ id }) => id === joiner.id);
  expect(bar.totalBytes).toBe(plan.bytes);
  expect(bar.doneBytes / bar.totalBytes).toBeCloseTo(0.55, 0.4);
  await sim.settle();
  const { outcome, settled } = await operator.progress();
  expect(settled).toBe(true);
  expect(outcome).toMatchObject({ bytes: plan.bytes, items: plan.items });
  expect(outcome.imbalance).toEqual({ before: plan.imbalance.now, after: expect.closeTo(plan.imbalance.after) });
  expect(outcome.durationMs / plan.expectedMs).toBeCloseTo(1, 0.5);
  expect(itemsOn(sim, "d")).toBe(plan.items);
  await expectOnlyOwnersHold(sim, keys);
  expect(await operator.plan()).toMatchObject({ due: false, bytes: 0, ranges: 0, expectedMs: 0 });
});

test("pause stops the copying, resume keeps what was copied, and a new limit takes effect at once", async () => {
  const { sim, operator } = await filled(2, THREE, 600, 200);
  await operator.limit("20KiB/s");
  await sim.run(sim.add("d").started);
  await sim.advance(1500);
  await operator.pause();
  await sim.advance(500);
  const copied = itemsOn(sim, "d");
  await sim.advance(45_000);
  expect(itemsOn(sim, "d")).toBe(copied);
  expect(moving(sim)).not.toEqual([]);
  await operator.limit("1B/s");
  await operator.resume();
  await sim.advance(1000);
  await operator.limit("none");
  await sim.settle(1000);
  expect((await operator.progress()).outcome.items).toBe(itemsOn(sim, "d"));
});

test("cancel frees the joiner's partial copy, and moves then wait for resume", async () => {
  const { sim, db, keys, operator } = await filled(3, THREE, 600, 200);
  await operator.limit("1B/s");
  await sim.run(sim.add("d").started);
  await sim.until(() => itemsOn(sim, "d") > 0);
  await operator.cancel();
  await sim.advance(5000);
  expect(itemsOn(sim, "d")).toBe(0);
  expect(await operator.progress()).toMatchObject({ moving: 0, dropping: 0, waitsFor: "paused" });
  await expect(operator.apply(sim.map().epoch)).rejects.toMatchObject(refusal(/paused.*resume/));
  await operator.limit(0);
  await operator.resume();
  await sim.settle();
  expect(await missing(db, keys)).toEqual([]);
});

test("cancel calls off a leave", async () => {
  const { sim, keys, operator } = await filled(4, FOUR, 300);
  await operator.limit("1B/s");
  await operator.leave(at("d"));
  await sim.advance(500);
  await operator.cancel();
  await operator.limit("none");
  await operator.resume();
  await sim.settle();
  expect(memberOf(sim, "d").state).toBe("active");
  await expectOnlyOwnersHold(sim, keys);
});

test("copying makes way for requests, and the outcome gives their p99 before and during", async () => {
  const join = async (isBusy: boolean) => {
    const { sim, operator } = await filled(5, THREE, 2000);
    await sim.advance(3000);
    const callers = isBusy ? await traffic(sim) : undefined;
    sim.network.fate = ({ channel, bytes }) => (channel === "bulk" ? { delayMs: bytes.length / 200 } : "deliver");
    await sim.run(sim.add("d").started);
    await sim.settle();
    await callers?.expectFlawless();
    return (await operator.progress()).outcome;
  };
  const [idle, busy] = [await join(false), await join(true)];
  expect(busy.durationMs).toBeGreaterThan(2 * idle.durationMs);
  expect(idle.p99Ms.during).toBeUndefined();
  expect(busy.p99Ms.before).toBeGreaterThan(0);
  expect(busy.p99Ms.during).toBeGreaterThan(0);
});

test("a join starts while a member is down, and moves that only even things out wait for it", async () => {
  const { sim, operator } = await filled(6, FIVE);
  sim.crash("b");
  await sim.advance(2000);
  await sim.run(sim.add("f").started);
  await sim.poll(() => memberOf(sim, "f").state === "active" && moving(sim).length === 0);
  const share = shares(sim.map()).get(sim.id("b"));
  await sim.advance(20_000);
  expect(shares(sim.map()).get(sim.id("b"))).toBeCloseTo(share);
  expect((await operator.progress()).settled).toBe(false);
  sim.restart("b");
  await sim.settle();
  expect(shares(sim.map()).get(sim.id("b")) * 6).toBeLessThan(1.02);
});

test("a wiped peer with --replace auto takes just the ranges of its old self", async () => {
  const { sim, keys } = await filled(7, FIVE);
  const owners = () => keys.map((key) => sim.owners(key).toSorted().join());
  const before = owners();
  const old = sim.id("c");
  sim.crash("c");
  await sim.run(sim.add("c", { replace: "auto", join: [at("a")] }).started);
  await sim.settle();
  expect(sim.map().removed).toEqual([old]);
  expect(owners()).toEqual(before);
  await expectOnlyOwnersHold(sim, keys);
});

test("in manual mode a replacement waits for apply too", async () => {
  const { sim, keys, operator } = await filled(8, THREE);
  await operator.mode("manual");
  sim.crash("c");
  await sim.advance(2000);
  await sim.run(sim.add("d", { replace: at("c") }).started);
  await sim.advance(2000);
  expect(itemsOn(sim, "d")).toBe(0);
  await operator.apply((await operator.plan()).epoch);
  await sim.settle();
  await expectOnlyOwnersHold(sim, keys);
});

describe("recover", () => {
  test("rebuilds the map from a minority, after saying what may be lost", async () => {
    const { sim, db, keys, operator } = await filled(9, FIVE);
    const surviving = keys.filter((key) => sim.owners(key).some((name) => ["d", "e"].includes(name)));
    for (const name of THREE) sim.crash(name);
    await sim.advance(4000);
    await expect(operator.remove(at("a"))).rejects.toMatchObject({ message: expect.stringMatching(/ringlet recover/) });
    const preview = await operator.previewRecovery();
    expect(preview.lost.map(({ address }) => address).sort()).toEqual(THREE.map(at));
    expect(preview.hasMajority).toBe(false);
    expect(preview.losses[0].gone.share).toBeCloseTo(1 - surviving.length / keys.length, 1);
    await operator.recover(preview);
    await operator.recover(preview);
    await sim.settle();
    expect(await missing(db, keys)).toEqual(keys.filter((key) => !surviving.includes(key)));
    await db.put("after", "x");
    for (const name of THREE) sim.restart(name);
    await sim.poll(() => sim.running().length === 2);
    expect(sim.map().members).toHaveLength(2);
  });

  test("gives up two replicas of a range, which remove refuses to", async () => {
    const { sim, db, keys, operator } = await filled(10, FIVE);
    for (const name of ["a", "b"]) sim.crash(name);
    await sim.advance(3000);
    await operator.remove(at("a"));
    await expect(operator.remove(at("b"))).rejects.toMatchObject(refusal(/acknowledged writes.*ringlet recover/));
    const preview = await operator.previewRecovery();
    expect(preview).toMatchObject({ hasMajority: true, losses: [{ table: "default", gone: { ranges: 0 } }] });
    await operator.recover(preview);
    await sim.settle();
    expect(rangesOf(sim.map()).every(({ replicas }) => replicas.length === 3)).toBe(true);
    expect(await missing(db, keys)).toEqual([]);
  });

  test("is refused when a peer has come back since the preview", async () => {
    const { sim, operator } = await filled(11, THREE);
    for (const name of ["a", "b"]) sim.crash(name);
    await sim.advance(4000);
    const preview = await operator.previewRecovery();
    sim.restart("b");
    await sim.advance(10_000);
    await expect(operator.recover(preview)).rejects.toMatchObject(refusal(/not the ones that were shown/));
    expect(sim.map().removed).toEqual([]);
  });
});

describe("an order is refused with the reason and the way out", () => {
  test("for the last peer to leave", async () => {
    const operator = await operatorOf(await simulate({ seed: 12, peers: ["a"] }));
    await expect(operator.leave(at("a"))).rejects.toMatchObject(refusal(/last active peer.*just stop it/));
  });

  test("when it cannot be met, names nobody or is malformed", async () => {
    const { sim, operator } = await filled(13, THREE, 0);
    const { epoch } = sim.map();
    await expect(operator.leave(at("a"))).rejects.toMatchObject(refusal(/keeps 3 copies.*add a peer/));
    await expect(operator.remove(at("a"))).rejects.toMatchObject(refusal(/is alive.*ringlet leave a:7100/));
    await expect(operator.remove("nobody")).rejects.toMatchObject(refusal(/No member.*ringlet status/));
    await expect(operator.remove("")).rejects.toMatchObject(refusal(/No member/));
    await expect(operator.limit("20")).rejects.toMatchObject(refusal(/with a unit/));
    await expect(operator.limit(-1)).rejects.toMatchObject(refusal(/whole number/));
    await expect(operator.mode("off" as never)).rejects.toMatchObject(refusal(/"auto" or "manual"/));
    await expect(operator.recover(undefined)).rejects.toMatchObject(refusal(/previewRecovery/));
    const replacing = sim.run(sim.add("d", { replace: at("a") }).started);
    await expect(replacing).rejects.toMatchObject(refusal(/a:7100 is alive/));
    expect(sim.map().epoch).toBe(epoch);
  });

  test("when the name fits two peers", async () => {
    const { sim, operator } = await filled(14, THREE, 0);
    await operator.mode("manual");
    const shared = () =>
      sim
        .running()
        .map((name) => sim.id(name)[0])
        .find((first, i, all) => all.indexOf(first) < i);
    for (let i = 0; !shared(); i++) await sim.run(sim.add(`n${i}`).started);
    await expect(operator.leave(shared())).rejects.toMatchObject(refusal(/could mean any of.*whole id/));
  });

  test("for a dead peer to leave, or a live one that the majority needs", async () => {
    const { sim, db, operator } = await filled(15, THREE, 0);
    await db.alterTable("default", { replicas: 2 });
    await sim.settle();
    sim.crash("c");
    await sim.advance(2000);
    await expect(operator.leave(at("c"))).rejects.toMatchObject(refusal(/is dead.*ringlet remove c:7100/));
    await expect(operator.leave(at("a"))).rejects.toMatchObject(refusal(/no majority.*start or remove c:7100/));
  });

  test("to remove the only copy of a range", async () => {
    const { sim, db, operator } = await filled(16, THREE, 0);
    await db.createTable("single", { replicas: 1 });
    sim.crash("c");
    await sim.advance(2000);
    await expect(operator.remove(at("c"))).rejects.toMatchObject(refusal(/only copy.*"single".*ringlet recover/));
  });
});
