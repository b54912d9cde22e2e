import { expect, test } from "vitest";
import { sleep } from "../../../src/base/clock.js";
import { RingletError } from "../../../src/base/errors.js";
import { closedLoop, forEachIndex } from "../../../src/tools/bench/closed-loop.js";
import { fixedRate } from "../../../src/tools/bench/fixed-rate.js";
import { Scheduler } from "../../sim/scheduler.js";

/** A store that answers in `serviceMs`, on a clock that is never early or late. */
function world(serviceMs: number, stall = { from: 0, to: 0 }) {
  const scheduler = new Scheduler();
  const clock = {
    now: () => scheduler.time,
    elapsed: () => scheduler.time,
    after: (delayMs: number, action: () => void) => scheduler.after(delayMs, action),
    soon: (action: () => void) => void scheduler.after(0.001, action),
    block(durationMs: number) {
      seen.blockedWhileBusy ||= busy.size > 0;
      scheduler.time += durationMs;
    },
  };
  const busy = new Set<number>();
  const seen = { sentAt: [] as number[], mostAtOnce: 0, blockedWhileBusy: false };
  const request = async (caller: number) => {
    if (busy.has(caller)) throw new Error("Two requests share a caller");
    const now = scheduler.time;
    seen.sentAt.push(now);
    seen.mostAtOnce = Math.max(seen.mostAtOnce, busy.add(caller).size);
    await sleep(clock, serviceMs + (now >= stall.from && now < stall.to ? stall.to - now : 0));
    busy.delete(caller);
  };
  return { clock, request, seen, finish: <T>(run: Promise<T>) => scheduler.finish(run) };
}

test("a closed loop keeps every caller busy", async () => {
  const { clock, request, seen, finish } = world(2);
  const result = await finish(closedLoop(request, { callers: 8, durationMs: 100 }, clock));
  expect(result).toMatchObject({ succeeded: 400, errors: 0, perSecond: 4000, medianMs: 2, maxMs: 2 });
  expect(seen.mostAtOnce).toBe(8);
});

test("a stall that a closed loop hides counts against every request that fell due in it", async () => {
  const load = { callers: 4, durationMs: 2000 };
  const [closed, paced] = [0, 1].map(() => world(0.25, { from: 500, to: 1000 }));
  const hidden = await closed.finish(closedLoop(closed.request, load, closed.clock));
  expect(hidden.p99Ms).toBe(0.25);

  const shown = await paced.finish(fixedRate(paced.request, { ...load, perSecond: 1000 }, paced.clock));
  expect(shown).toMatchObject({ succeeded: 2000, errors: 0, unsent: 0, rateKept: true, medianMs: 0.25 });
  // The slowest 20 of 2,000 fell due in the stall's first 20 ms, though only 4 could be sent.
  expect(shown.p99Ms).toBeGreaterThan(480);
  expect(shown.maxMs).toBeCloseTo(500, -1);
  expect(paced.seen).toMatchObject({ mostAtOnce: 4, blockedWhileBusy: false });
});

test.each([7, 300, 2500])("at %i a second, requests leave when they are due", async (perSecond) => {
  const { clock, request, seen, finish } = world(0.1);
  const result = await finish(fixedRate(request, { callers: 4, durationMs: 1000, perSecond }, clock));
  expect(result).toMatchObject({ succeeded: perSecond, rateKept: true });
  for (const [at, time] of seen.sentAt.entries()) expect(time).toBeCloseTo((at * 1000) / perSecond, 2);
});

test("a rate that the store cannot keep is reported, whether requests wait here or there", async () => {
  const load = { durationMs: 1000, perSecond: 1000 };
  const here = world(10);
  const unsent = await here.finish(fixedRate(here.request, { ...load, callers: 5 }, here.clock));
  expect(unsent.rateKept).toBe(false);
  expect(unsent.perSecond).toBeCloseTo(500, -2);
  expect(unsent.succeeded + unsent.unsent).toBe(1000);

  const there = world(1, { from: 500, to: 3000 });
  const late = await there.finish(fixedRate(there.request, { ...load, callers: 1000 }, there.clock));
  expect(late).toMatchObject({ succeeded: 1000, unsent: 0, rateKept: false });
});

test.each([closedLoop, fixedRate])("failures are counted, and are no throughput: %o", async (loop) => {
  const { clock, finish } = world(0);
  let sent = 0;
  const request = async () => {
    throw sent++ % 2 === 0 ? new RingletError("overloaded", `Refusal ${sent}`) : new Error(`Fault ${sent}`);
  };
  const result = await finish(loop(request, { callers: 2, durationMs: 1, perSecond: 100_000 }, clock));
  expect(result).toMatchObject({ succeeded: 0, errors: sent, perSecond: 0, p99Ms: Number.NaN });
  expect(result.failures[0]).toEqual({ kind: "overloaded", count: Math.ceil(sent / 2), firstMessage: "Refusal 1" });
  expect(result.failures).toHaveLength(9);
  expect(result).not.toMatchObject({ rateKept: true });
});

test.each([closedLoop, fixedRate])("a signal ends a run, once its requests are answered: %o", async (loop) => {
  const { clock, request, seen, finish } = world(3);
  const stop = new AbortController();
  clock.after(500, () => stop.abort());
  const load = { callers: 8, durationMs: Number.POSITIVE_INFINITY, perSecond: 1000, signal: stop.signal };
  const result = await finish(loop(request, load, clock));
  expect(result.succeeded).toBe(seen.sentAt.length);
  expect(result.seconds).toBeCloseTo(0.5, 1);
  expect(result).not.toMatchObject({ rateKept: false });
});

test("a failed load stops, and leaves nothing under way", async () => {
  const { clock, finish } = world(0);
  const done: number[] = [];
  const work = async (index: number) => {
    if (index === 2) throw new Error("No room");
    await sleep(clock, 1);
    done.push(index);
  };
  await expect(finish(forEachIndex(1000, { callers: 3 }, work))).rejects.toThrow("No room");
  expect(done).toEqual([0, 1]);
});
