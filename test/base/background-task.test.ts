import { expect, test } from "vitest";
import { BackgroundTask, retryDelay } from "../../src/base/background-task.js";
import { sleep } from "../../src/base/clock.js";
import { RingletError } from "../../src/base/errors.js";
import { silentLog } from "../../src/base/log.js";
import { Scheduler, SimProcess } from "../sim/scheduler.js";

/** Each run takes 10 ms and then throws the next of `failures`, if any is left. */
function setUp(...failures) {
  const scheduler = new Scheduler();
  const parts = { clock: new SimProcess(scheduler, "a"), log: silentLog };
  const begins = [];
  const work = async () => {
    begins.push(scheduler.time);
    await sleep(parts.clock, 10);
    if (failures.length > 0) throw failures.shift();
  };
  return { scheduler, parts, begins, work, failures, task: new BackgroundTask(parts, "work", work) };
}

test("many wakes make one run, at the earliest time asked for", async () => {
  const { scheduler, task, begins } = setUp();
  for (const delayMs of [300, 100, 200]) task.wake(delayMs);
  await scheduler.advance(1000);
  expect(begins).toEqual([100]);
});

test("wakes during a run make one more, after it", async () => {
  const { scheduler, task, begins } = setUp();
  task.wake();
  await scheduler.advance(5);
  task.wake();
  task.wake();
  await scheduler.advance(1000);
  expect(begins).toEqual([0, 10]);
});

test("failed runs back off and show their error, until a success resets both", async () => {
  const { scheduler, task, begins, failures } = setUp(new Error("full"), new RingletError("stale-map", "moved"));
  task.wake();
  await scheduler.advance(10 + retryDelay(0) + 11);
  expect(task.error).toBe("Could not work: full");
  await scheduler.advance(1000);
  expect(task.error).toBeUndefined();
  failures.push(new Error("full"));
  task.wake();
  await scheduler.advance(1000);
  const rests = begins.slice(1).map((at, index) => at - begins[index] - 10);
  expect(rests).toEqual([retryDelay(0), 2 * retryDelay(0), expect.any(Number), retryDelay(0)]);
});

test("untilDone runs at once, and resolves at the first success", async () => {
  const { scheduler, parts, work, begins } = setUp(new Error("full"));
  const doneAt = BackgroundTask.untilDone(parts, "work", work, () => 100).then(() => scheduler.time);
  expect(begins).toEqual([0]);
  await scheduler.advance(1000);
  expect(await doneAt).toBe(120);
  expect(begins).toEqual([0, 110]);
});
