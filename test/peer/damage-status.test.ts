import { expect, test } from "vitest";
import { sleep } from "../../src/base/clock.js";
import { peerMetrics } from "../../src/peer/metrics.js";
import { whyNotReady } from "../../src/peer/readiness.js";
import { ownReport } from "../../src/peer/status.js";
import { verifyCall, verifyHereCall } from "../../src/protocol/damage.js";
import { availabilityOf } from "../../src/ring/availability.js";
import { damageable, fill, lose, rot, untilMended } from "../repair/damage.js";

async function filled(seed: number, peers?: string[]) {
  const sim = await damageable(seed, peers);
  await fill(
    sim,
    "default",
    Array.from({ length: 300 }, (_, n) => [`k${n}`, `value ${n}`]),
  );
  return sim;
}

async function metricsOf(sim, name) {
  const metrics = await sim.run(peerMetrics(sim.machine(name).peer.member));
  return Object.fromEntries(metrics.map(({ name, values }) => [name.replace("ringlet_", ""), values[0]?.value]));
}

test("status says what is lost and what mending waits for, and later what was mended", async () => {
  const sim = await filled(1);
  sim.crash("c");
  lose(sim, "b", sim.position("k7"));
  await sim.advance(5000);
  const status = await sim.via("a").status();
  expect(status).toMatchObject({ healthy: false, available: false });
  expect(status.problems).toContainEqual(
    expect.stringMatching(/^b:7100 has lost its copy of 1 span of table "default" \(\d+\.sorted .*waits.*c:7100/),
  );
  expect(await metricsOf(sim, "b")).toMatchObject({ healthy: 0, lost_spans: 1, damaged_files_total: 1 });
  expect(whyNotReady(sim.parts("b"))).toBeUndefined();
  // This is all that a peer of release 0.1.0 would understand of it.
  const { member } = sim.machine("b").peer;
  expect((await sim.run(ownReport(member.parts, member))).repair.caughtUp).toBe(false);

  sim.restart("c");
  await untilMended(sim);
  while (!(await sim.via("a").status()).healthy) await sim.advance(200);
  expect((await sim.via("a").status()).notices).toEqual([
    expect.stringMatching(/b:7100 has found 1 damaged file and mended \d+ lost span.*\.sorted/),
  ]);
  const metrics = await metricsOf(sim, "b");
  expect(metrics.lost_spans).toBe(0);
  for (const name of ["mended_spans_total", "disk_files", "disk_bytes", "partition_depth"]) {
    expect(metrics[name], name).toBeGreaterThan(0);
  }
});

test("the other replicas of a lost span may not be stopped, and only losses that overlap fail requests", async () => {
  const sim = await filled(2);
  const [a, b, c] = ["a", "b", "c"].map((name) => sim.id(name));
  const at = sim.position("k7");
  const span = (start: string, end: string) => [{ start: at + start, end: at + end }];
  const judge = (...lost) => availabilityOf(sim.map(), new Map([a, b, c].map((id) => [id, []])), new Map(lost));
  expect([...judge([b, span("1", "3")]).neededFor.keys()].sort()).toEqual([a, c].sort());
  const apart = judge([b, span("1", "3")], [c, span("3", "5")]);
  expect([apart.failing, apart.neededFor.size]).toEqual([[], 3]);
  expect(judge([b, span("1", "3")], [c, span("2", "5")]).failing).toEqual(['keys of table "default"']);
});

test("a peer that has lost its votes says so, and is not ready", async () => {
  const sim = await filled(3);
  sim.crash("c");
  sim.crash("a");
  await sim.run(sim.parts("b").store.damage.loseAll("a test says so"));
  expect(whyNotReady(sim.parts("b"))).toMatch(/casts no vote/);
  expect(await metricsOf(sim, "b")).toMatchObject({ casts_no_vote: 1 });
  expect((await sim.via("b").status()).problems).toContain("b:7100 casts no vote: a test says so");
});

test("a restarted peer says that it casts no vote until a majority has cleared it", async () => {
  const sim = await filled(6);
  for (const name of ["a", "b", "c"]) sim.crash(name);
  await sim.run(sim.restart("b").started);
  expect((await sim.via("b").status()).problems).toContainEqual(
    expect.stringMatching(/casts no vote: it has restarted/),
  );
  sim.restart("a");
  await sim.poll(() => whyNotReady(sim.parts("b")) === undefined);
  expect(await metricsOf(sim, "b")).toMatchObject({ casts_no_vote: 0 });
});

test("a check that takes minutes shows progress, and finds what no read has met", async () => {
  const sim = await filled(4);
  rot(sim, "b", sim.position("k7"));
  const { store, clock } = sim.parts("b");
  const verify = store.verify.bind(store);
  store.verify = async (onRead) => {
    const found = await verify(onRead);
    await sleep(clock, 120_000);
    return found;
  };
  const db = await sim.run(sim.connect("operator", ["a"]));
  const began = sim.scheduler.time;
  const seen = new Set();
  const { result, peers } = await sim.run(db.verify({ onProgress: ({ bytes }) => seen.add(bytes) }), 3_600_000);
  expect(sim.scheduler.time - began).toBeGreaterThan(60_000);
  expect(Math.max(...seen)).toBeGreaterThan(0);
  expect(result).toBe("damaged");
  await expect(sim.run(db.verify({ signal: AbortSignal.abort("enough") }))).rejects.toBe("enough");
  expect(peers.filter(({ lost }) => lost.length > 0)).toMatchObject([{ peer: "b:7100", fileCount: 1 }]);
});

test("a check names the peers that are down or too old, whichever peer it begins with", async () => {
  const sim = await filled(5, ["a", "b", "c", "d"]);
  const age = (name: string) => {
    for (const { code } of [verifyCall, verifyHereCall]) sim.parts(name).handlers.byCode.delete(code);
  };
  sim.crash("d");
  for (const name of ["a", "b"]) age(name);
  const db = await sim.client("operator", ["a"]);
  const { result, peers } = await db.verify();
  expect(result).toBe("incomplete");
  expect(Object.fromEntries(peers.map(({ peer, problem }) => [peer, problem]))).toEqual({
    "a:7100": expect.stringMatching(/too old/),
    "b:7100": expect.stringMatching(/too old/),
    "c:7100": undefined,
    "d:7100": expect.stringMatching(/dead/),
  });
  age("c");
  await expect(sim.via("a").verify()).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringMatching(/upgrade/),
  });
});
