import { expect, test } from "vitest";
import { sleep } from "../../../src/base/clock.js";
import { Volleys } from "../../../src/tools/chaos/volleys.js";
import { simulate } from "../../sim/cluster.js";
import { SimProcess } from "../../sim/scheduler.js";

test("callers set off together, and less often only while a wait lasts too long", async () => {
  const sim = await simulate({ seed: 1, peers: ["a"] });
  const clock = new SimProcess(sim.scheduler, "callers");
  const volleys = new Volleys(clock, sim.random);
  const rest = volleys.every(100, 0);
  const starts = [[], []];
  let isStopped = false;
  const callers = [5, 60].map(async (callMs, at) => {
    for (await rest(); !isStopped; await rest()) {
      starts[at].push(clock.elapsed());
      await sleep(clock, callMs);
    }
  });
  const callsDuring = async (work) => {
    const before = starts[0].length;
    await sim.run(work);
    return starts[0].length - before;
  };
  expect(await callsDuring(volleys.easedDuring(sleep(clock, 2000), 3000))).toBeGreaterThanOrEqual(19);
  expect(starts[1].every((start, at) => Math.abs(start - starts[0][at]) < 15)).toBe(true);
  expect(await callsDuring(volleys.easedDuring(sleep(clock, 2000), 0))).toBeLessThanOrEqual(6);
  expect(await callsDuring(sleep(clock, 2500))).toBeGreaterThanOrEqual(19);
  isStopped = true;
  await sim.run(Promise.all(callers));
});
