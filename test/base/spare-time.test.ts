import { expect, test } from "vitest";
import { JOBS, restMs, SpareTime } from "../../src/base/spare-time.js";

const shareOf = (job, others) => 1 / (1 + restMs(job, 1, others));

test("a job alone rests by its own share, and one slow slice does not stop it for long", () => {
  expect(restMs("move", 10, [])).toBeCloseTo(50);
  expect(restMs("merge", 1, [])).toBeCloseTo(8);
  expect(restMs("index", 10, [])).toBe(0);
  expect(restMs("move", 60_000, [])).toBe(500);
});

test("any jobs together work no more than the largest of them would alone, and none starves", () => {
  const all = Object.keys(JOBS);
  for (let set = 1; set < 2 ** all.length; set++) {
    const jobs = all.filter((_, at) => set & (1 << at));
    const shares = jobs.map((job, at) => shareOf(job, jobs.toSpliced(at, 1)));
    expect(shares.reduce((sum, share) => sum + share)).toBeCloseTo(Math.max(...jobs.map((job) => JOBS[job].share)));
    for (const [at, job] of jobs.entries()) expect(shares[at]).toBeGreaterThan(JOBS[job].share / 3);
  }
});

test("slices side by side are charged once, and a job slows the others only while it is at work", () => {
  let now = 10;
  const spareTime = new SpareTime({ elapsed: () => now });
  expect(spareTime.report("move", 0)).toBeCloseTo(50);
  expect(spareTime.report("move", 0)).toBeCloseTo(50);
  expect(spareTime.report("merge", 9)).toBeCloseTo(14);
  now = 1000;
  expect(spareTime.report("merge", 999)).toBeCloseTo(8);
});

test("rests that a job skips do not pile up", () => {
  let now = 0;
  const spareTime = new SpareTime({ elapsed: () => now });
  for (now = 1000; now <= 100_000; now += 1000) expect(spareTime.report("repair", now - 1000)).toBeLessThan(4001);
});

test("a job gives up as much of its rest as it is urgent", () => {
  const restAt = (urgency) => new SpareTime({ elapsed: () => 2 }).report("merge", 0, urgency);
  expect([0, 0.25, 0.75].map(restAt)).toEqual([16, 12, 4]);
});
