import { afterEach, expect, test, vi } from "vitest";
import { Read, Write } from "../../src/client/session/quorum-operations.js";
import { EntryWrites } from "../../src/indexes/entry-writes.js";
import { recordsCall } from "../../src/protocol/lookups.js";
import { tableSpan } from "../../src/ring/position.js";
import { delivered, PATIENT, shopOn } from "../replication/listing/stories.js";
import { intercept } from "../sim/frames.js";

afterEach(() => void vi.restoreAllMocks());

const KEYS = Array.from({ length: 20 }, (_, at) => `key${String(at).padStart(2, "0")}`);

async function red(peers = ["a", "b", "c"]) {
  const stage = await shopOn({ peers }, {}, PATIENT);
  const { sim, shop } = stage;
  await sim.run(shop.createIndex("colour", { global: "hashed" }));
  const index = () => sim.map().tables.find(({ indexOf }) => indexOf);
  const paint = (colour, keys = KEYS) =>
    sim.run(
      shop.putMany(
        keys.map((key) => [key, { colour }]),
        { w: 3 },
      ),
    );
  const entries = () =>
    sim.running().reduce((sum, name) => sum + sim.parts(name).store.summarize(tableSpan(index().id)).live, 0) / 3;
  await paint("red");
  await delivered(sim);
  return { ...stage, index, paint, entries };
}

test("lost entries are read and deleted in batches, also once a purge has passed their stamps", async () => {
  const { sim, shop, keys, index, paint, entries } = await red(["a", "b", "c", "d"]);
  const [reads, writes] = [vi.spyOn(Read.prototype, "run"), vi.spyOn(Write.prototype, "run")];
  const repaint = async (colour, some) => {
    await paint(colour, some);
    for (const spy of [reads, writes]) spy.mockClear();
    await delivered(sim);
    expect([reads.mock.calls.length, writes.mock.calls.length]).toEqual([0, 0]);
  };
  await repaint(["red", "green"], ["late"]);
  await repaint(["blue", "green"], ["late"]);
  await sim.poll(() => index().ring.some(({ purged }) => purged));
  await repaint("blue", KEYS);
  await sim.poll(() => entries() === KEYS.length + 2);
  expect(await keys(shop.find({ colour: "blue" }))).toEqual([...KEYS, "late"]);
});

test("a delete that lands late spares the entry of a term that has come back", async () => {
  const { sim, paint, entries } = await red();
  const { delete: deleteNow } = EntryWrites.prototype;
  let release: (value?: unknown) => void;
  let left: readonly string[];
  vi.spyOn(EntryWrites.prototype, "delete").mockImplementationOnce(async function (...all) {
    await new Promise((resolve) => {
      release = resolve;
    });
    left = await deleteNow.apply(this, all);
    // Its own note of the gain would otherwise mend what the delete had done.
    return new Promise(() => {});
  });
  // The deleter's clock is ahead of that of the standby which writes the entry again.
  for (const name of sim.running()) sim.machine(name).process.skewMs = 20_000;
  await paint([], [KEYS[0]]);
  await sim.poll(() => release !== undefined);
  for (const name of sim.running()) sim.machine(name).process.skewMs = 0;
  await paint("red", [KEYS[0]]);
  await sim.advance(1500);
  release();
  await sim.poll(() => left !== undefined);
  await sim.advance(100);
  expect([left, entries()]).toEqual([[], KEYS.length]);
});

test("entries that cannot be looked up together are read and deleted one by one", async () => {
  const { sim, paint, entries } = await red();
  const { hits } = intercept(sim, { call: recordsCall }, "drop");
  await paint("blue");
  await delivered(sim);
  await sim.poll(() => entries() === KEYS.length);
  expect(hits.length).toBeGreaterThan(0);
});
