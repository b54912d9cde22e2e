import { expect, test, vi } from "vitest";
import { lingerMs } from "../../src/changes/log/linger.js";
import { consumer, logged, onAppend } from "./logs.js";

async function writeOften(sim, table, count) {
  for (let n = 0; n < count; n++) {
    await table.put("k", n);
    await sim.advance(200);
  }
}

test("a key that is written often has no reminders sent for it, and is not reported as lingering", async () => {
  const { sim, db, table } = await logged();
  const seen = await consumer(sim);
  const takeOver = vi.fn();
  for (const peer of sim.running()) sim.machine(peer).peer.member.work.add({ takeOver });
  await writeOften(sim, table, 20);
  expect((await db.status()).notices).toEqual([]);
  expect(takeOver).not.toHaveBeenCalled();
  await seen.reaches(20);
});

test("a courier waits long only after an append that was both large and slow", () => {
  expect([lingerMs(1, 500), lingerMs(10, 500), lingerMs(1000, 1), lingerMs(1000, 500)]).toEqual([0, 25, 25, 150]);
});

test("costly passes over the notes come less often, and still deliver what a dead owner left", async () => {
  const { sim, table } = await logged();
  const [owner, ...others] = sim.owners("k", "t");
  const passes = others.map((peer) => {
    const { work } = sim.machine(peer).peer.member;
    const { clock } = work.parts;
    let elapsed = 0;
    work.parts = {
      ...work.parts,
      clock: { now: () => clock.now(), soon: (action) => clock.soon(action), elapsed: () => (elapsed += 100) },
    };
    return vi.spyOn(work, "pass");
  });
  await writeOften(sim, table, 30);
  for (const { mock } of passes) expect([2, 3, 4]).toContain(mock.calls.length);
  onAppend(sim, () => new Promise(() => {}), [owner]);
  await table.put("k", "last");
  sim.crash(owner);
  await (await consumer(sim)).reaches(31, 5000);
});
