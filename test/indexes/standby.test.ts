import { afterEach, expect, test, vi } from "vitest";
import { Delivery } from "../../src/indexes/delivery.js";
import { EntryWrites } from "../../src/indexes/entry-writes.js";
import { markNotesCall } from "../../src/protocol/notes.js";
import { delivered, notesOn, PATIENT, shopOn } from "../replication/listing/stories.js";

afterEach(() => void vi.restoreAllMocks());

const KEYS = Array.from({ length: 60 }, (_, at) => `key${String(at).padStart(2, "0")}`);

async function indexed() {
  const stage = await shopOn({}, {}, PATIENT);
  await stage.sim.run(stage.shop.createIndex("colour", { global: "hashed" }));
  const paint = () =>
    stage.sim.run(
      stage.shop.putMany(
        KEYS.map((key) => [key, { colour: "red" }]),
        { w: 3 },
      ),
    );
  return { ...stage, paint };
}

test("one replica writes each entry, and the others drop their notes", async () => {
  const { sim, shop, keys, paint } = await indexed();
  const [batches, singles] = [vi.spyOn(EntryWrites.prototype, "write"), vi.spyOn(Delivery.prototype, "write")];
  await paint();
  await delivered(sim);
  expect(batches.mock.calls.flatMap(([, entries]) => entries)).toHaveLength(KEYS.length);
  expect(singles).not.toHaveBeenCalled();
  expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
});

test.each([false, true])(
  "standbys take over from a deliverer that delivers nothing (it still asks for marks: %s)",
  async (asks) => {
    const { sim, shop, keys, paint } = await indexed();
    const { outbox } = sim.machine("a").peer.member.indexer;
    vi.spyOn(outbox.deliverer, "deliver").mockImplementation(async (_table, index, pass) => {
      const request = { deliverer: sim.id("a"), index: index.id, pass };
      if (asks) for (const name of ["b", "c"]) await sim.parts("a").links.ask(sim.id(name), markNotesCall, request);
      return { gained: [], lost: [] };
    });
    await paint();
    await sim.advance(950);
    expect([notesOn(sim, "b"), notesOn(sim, "c")]).toEqual([0, 0]);
    expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
  },
);

test("a standby drops only a synced note that is older than its mark, of the kind that was handled", async () => {
  const { sim } = await indexed();
  const { standby, notes } = sim.machine("b").peer.member.indexer;
  const index = sim.map().tables.find(({ indexOf }) => indexOf).id;
  const recent = notes.recentOf(index);
  const entry = `\x7f\0\0\0entry`;
  const isKeptAfter = (mark, kind) => {
    standby.drop({ index, mark, gained: [], lost: [], [kind]: [entry] });
    return recent.byEntry.has(entry);
  };
  const early = await sim.run(standby.mark());
  recent.add([{ entry, item: "item", isGain: true }]);
  expect(recent.byEntry.has(entry)).toBe(false);
  const [mark, wasSynced] = await sim.run(standby.mark().then((own) => [own, recent.byEntry.has(entry)]));
  expect(wasSynced).toBe(true);
  expect(isKeptAfter(early, "gained")).toBe(true);
  expect(isKeptAfter({ ...mark, boot: mark.boot + 1 }, "gained")).toBe(true);
  expect(isKeptAfter(mark, "lost")).toBe(true);
  expect(isKeptAfter(mark, "gained")).toBe(false);
});
