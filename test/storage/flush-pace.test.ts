import { expect, test } from "vitest";
import { paceOf } from "../../src/storage/flush-pace.js";

test("a flush rests while it is ahead of the writes, and takes more at once the further it lags", () => {
  expect([paceOf(0, 0), paceOf(0.4, 0.5)]).toEqual([
    { slices: 0.25, rests: true },
    { slices: 0.25, rests: true },
  ]);
  const lagging = [0.5, 0.6, 0.7].map((fill) => paceOf(fill, 0.5));
  expect(lagging.map(({ rests }) => rests)).toEqual([false, false, false]);
  expect(lagging[0].slices).toBeLessThan(lagging[1].slices);
  expect(lagging[1].slices).toBeLessThan(lagging[2].slices);
  expect(paceOf(1, 1).rests).toBe(false);
  expect(paceOf(100, 0).slices).toBe(2);
});
