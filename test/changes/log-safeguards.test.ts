import { expect, test } from "vitest";
import { Appender } from "../../src/changes/log/appender.js";
import { lowestFloors } from "../../src/changes/log/floors.js";
import { splitEntries } from "../../src/model/log-entry.js";
import { logMetrics } from "../../src/peer/change-log-status.js";
import { logOf } from "../../src/ring/change-logs.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { spanAt } from "../../src/ring/position.js";
import { consumer, headOf, logged, onAppend } from "./logs.js";

test("a head's owner that was away does not repeat what another appended meanwhile", async () => {
  const { sim, table } = await logged();
  const seen = await consumer(sim);
  await table.put("k", 1);
  await seen.reaches(1);
  const { position, owners } = headOf(sim);
  const { store } = sim.machine(owners[0]).peer.member.changeLogs.shards.appenders.get(position);
  const other = new Appender(sim.parts(owners[0]), store);
  const restore = onAppend(sim, async (send, { floor, entries }) => {
    restore();
    await new Promise((reply, fail) => other.add({ floor, entries: splitEntries(entries), caller: { reply, fail } }));
    return send();
  });
  await table.put("k", 2);
  await sim.advance(3000);
  expect(seen.lines()).toEqual(["put k - 1", "put k 1 2"]);
});

test("trimming waits for a replica that is down, and status says so until it is back", async () => {
  const { sim, db, table } = await logged({ changes: "2s" });
  const [owner, , last] = headOf(sim).owners;
  const notices = async () => (await db.status()).notices.join();
  const stalledSeconds = () => {
    const metrics = logMetrics({ changeLogs: sim.machine(owner).peer.member.changeLogs.report() });
    return metrics.find(({ name }) => name.endsWith("untrimmed_seconds")).values[0].value;
  };
  await table.put("k", 1);
  sim.crash(last);
  await sim.advance(25_000);
  expect(headOf(sim).on(owner).start).toBe(0);
  expect(await notices()).toContain("The log of changes of t cannot be trimmed");
  expect(stalledSeconds()).toBeGreaterThan(10);
  await sim.run(sim.restart(last).started);
  await sim.poll(() => headOf(sim).on(owner).start > 0);
  await sim.advance(2000);
  expect(await notices()).not.toContain("trimmed");
  expect(stalledSeconds()).toBe(0);
});

test("floors are not given across a move, which could hide a record from every answer", async () => {
  const { sim } = await logged();
  const log = logOf(sim.map(), tableNamed(sim.map(), "t"));
  const ring = log.table.ring.map((range) => ({ ...range, generation: range.generation - 1 }));
  const asking = lowestFloors(sim.parts("a"), { ...log, table: { ...log.table, ring } });
  await expect(sim.run(asking)).rejects.toMatchObject({ code: "stale-map" });
});

const lose = (sim, peer, position) => sim.parts(peer).store.parts.tree.lose(spanAt(position), "a test");
const PLACES = [
  { place: "an item", positionIn: (sim) => sim.position("k", "t"), ownerIn: (sim) => sim.owners("k", "t")[0] },
  { place: "a head", positionIn: (sim) => headOf(sim).position, ownerIn: (sim) => headOf(sim).owners[0] },
];

test.each(PLACES)("mending $place keeps the log, and accepting its loss ends it", async ({ positionIn, ownerIn }) => {
  const { sim, db, table } = await logged();
  const seen = await consumer(sim);
  await table.put("k", 1);
  const position = positionIn(sim);
  lose(sim, ownerIn(sim), position);
  await sim.advance(5000);
  await table.put("k", 2);
  await sim.advance(3000);
  expect(seen.lines()).toEqual(["put k - 1", "put k 1 2"]);

  for (const peer of sim.running()) lose(sim, peer, position);
  await sim.advance(5000);
  await sim.run(db.cluster.recover(await sim.run(db.cluster.previewRecovery())));
  await sim.advance(5000);
  expect(seen.end).toMatchObject({ code: "expired" });
  const fresh = await consumer(sim);
  await table.put("other", 3);
  await fresh.reaches(1);
  expect(fresh.lines()).toEqual(["put other - 3"]);
});
