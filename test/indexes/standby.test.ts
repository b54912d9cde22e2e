import { afterEach, expect, test, vi } from "vitest";
import { Delivery } from "../../src/indexes/delivery.js";
import { OUTBOX_PREFIX } from "../../src/model/key-space.js";
import { markNotesCall } from "../../src/protocol/replica-listings.js";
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
  const write = vi.spyOn(Delivery.prototype, "write");
  await paint();
  await delivered(sim);
  expect(write).toHaveBeenCalledTimes(KEYS.length);
  expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
});

test.each([false, true])(
  "standbys take over from a deliverer that delivers nothing (it still asks for marks: %s)",
  async (asks) => {
    const { sim, shop, keys, paint } = await indexed();
    const { outbox } = sim.machine("a").peer.member.indexer;
    vi.spyOn(outbox, "deliver").mockImplementation(async (_table, index, _notes, pass) => {
      const request = { deliverer: sim.id("a"), index: index.id, pass };
      if (asks) for (const name of ["b", "c"]) await sim.parts("a").links.ask(sim.id(name), markNotesCall, request);
      return new Set();
    });
    await paint();
    await sim.advance(950);
    expect([notesOn(sim, "b"), notesOn(sim, "c")]).toEqual([0, 0]);
    expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
  },
);

test("a standby drops only a synced note that is older than its mark, of the kind that was handled", async () => {
  const { sim } = await indexed();
  const { standby } = sim.machine("b").peer.member.indexer;
  const { store } = sim.parts("b");
  const entry = `\x7f\0\0\0entry`;
  const note = () => store.addDerived([[OUTBOX_PREFIX + entry, standby.newNotes().gained]]);
  const isKeptAfter = async (mark, kind) => {
    await sim.run(standby.drop({ mark, gained: [], lost: [], [kind]: [entry] }));
    return store.latest(OUTBOX_PREFIX + entry) !== undefined;
  };
  const early = await sim.run(standby.mark());
  note();
  const [mark, wasSynced] = await sim.run(
    standby.mark().then((own) => [own, Boolean(store.get(OUTBOX_PREFIX + entry))]),
  );
  expect(wasSynced).toBe(true);
  expect(await isKeptAfter(early, "gained")).toBe(true);
  expect(await isKeptAfter({ ...mark, boot: mark.boot + 1 }, "gained")).toBe(true);
  expect(await isKeptAfter(mark, "lost")).toBe(true);
  expect(await isKeptAfter(mark, "gained")).toBe(false);
});
