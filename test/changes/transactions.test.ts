import { expect, onTestFinished, test, vi } from "vitest";
import { Resolver } from "../../src/transactions/resolver.js";
import { cluster, watcher } from "./stories.js";

test("a watcher shows a transaction only if it commits, and even if its resolve comes late", async () => {
  const { sim, db, table } = await cluster({ strong: true });
  await table.put("taken", 0);
  const seen = await watcher(sim);
  const write = (value, options = {}) =>
    db.transaction(async (tx) => {
      tx.table("t").put("k", value);
      tx.table("t").put("taken", value, options);
    });
  await write(1);
  await seen.reaches(1);
  await expect(write(2, { ifAbsent: true })).rejects.toMatchObject({ code: "condition-failed" });

  const stalled = vi.spyOn(Resolver.prototype, "begin").mockImplementation(() => {});
  onTestFinished(() => stalled.mockRestore());
  await write(3);
  expect(stalled).toHaveBeenCalled();
  await sim.advance(200);
  stalled.mockRestore();
  await seen.reaches(3, 3000);
  await sim.advance(3000);
  expect(seen.values()).toEqual([undefined, 1, 3]);
});
