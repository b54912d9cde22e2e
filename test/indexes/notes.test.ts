import { afterEach, expect, test, vi } from "vitest";
import { Writer } from "../../src/base/bytes.js";
import { bundlePosition, encodeBundle } from "../../src/indexes/bundles.js";
import { Outbox } from "../../src/indexes/outbox.js";
import { TOMBSTONE } from "../../src/model/content.js";
import { outboxSpan } from "../../src/model/key-space.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { TICKS_PER_MS } from "../../src/model/stamp.js";
import { tableSpan } from "../../src/ring/position.js";
import { delivered, notesOn, PATIENT, shopOn } from "../replication/listing/stories.js";

afterEach(() => void vi.restoreAllMocks());

const KEYS = Array.from({ length: 60 }, (_, at) => `key${String(at).padStart(2, "0")}`);

async function indexed(peers = ["a", "b", "c"]) {
  const stage = await shopOn({ peers }, {}, PATIENT);
  const { sim, shop } = stage;
  await sim.run(shop.createIndex("colour", { global: "hashed" }));
  const { id } = sim.map().tables.find(({ indexOf }) => indexOf);
  const paint = (colour) =>
    sim.run(
      shop.putMany(
        KEYS.map((key) => [key, { colour }]),
        { w: 3 },
      ),
    );
  const notes = () => sim.running().map((name) => sim.machine(name).peer.member.indexer.notes);
  const entries = () =>
    sim.running().reduce((sum, name) => sum + sim.parts(name).store.summarize(tableSpan(id)).live, 0);
  const stall = () => vi.spyOn(Outbox.prototype, "pass").mockResolvedValue(true);
  return { ...stage, id, paint, notes, entries, stall };
}

test("a power cut on every peer loses no recent note, and brings back no old term", async () => {
  const { sim, shop, keys, paint, entries, stall } = await indexed();
  const stalled = stall();
  await paint("red");
  await paint("blue");
  expect(notesOn(sim, "a")).toBeLessThan(KEYS.length);
  for (const name of ["a", "b", "c"]) sim.crash(name);
  stalled.mockRestore();
  await sim.run(Promise.all(["a", "b", "c"].map((name) => sim.restart(name).started)));
  await sim.settle();
  await delivered(sim);
  expect(await keys(shop.find({ colour: "blue" }))).toEqual(KEYS);
  await sim.poll(() => entries() === 3 * KEYS.length);
});

test("notes that have no room in memory are filed, and overtake the recent ones", async () => {
  const { sim, shop, keys, id, paint, notes, entries, stall } = await indexed();
  const [{ room }] = notes();
  const stalled = stall();
  await paint("red");
  for (const own of notes()) own.room -= room;
  await paint("blue");
  expect(sim.parts("a").store.totals(outboxSpan(id)).count).toBe(2 * KEYS.length);
  for (const own of notes()) own.room += room;
  // The filed notes alone are handled first.
  stalled.mockRestore();
  const choosy = vi.spyOn(Outbox.prototype, "passRecent").mockResolvedValue(true);
  await sim.poll(() => sim.running().every((name) => sim.parts(name).store.totals(outboxSpan(id)).count === 0));
  choosy.mockRestore();
  await delivered(sim);
  await sim.advance(200);
  expect(await keys(shop.find({ colour: "blue" }))).toEqual(KEYS);
  expect(entries()).toBe(3 * KEYS.length);
  expect(notes().map((own) => own.room)).toEqual([room, room, room]);
});

test("a dropped index gives back the memory of its notes", async () => {
  const { sim, shop, paint, notes, stall } = await indexed();
  const [{ room }] = notes();
  stall();
  await paint("red");
  expect(notes()[0].room).toBeLessThan(room);
  await sim.run(shop.dropIndex("colour"));
  await sim.poll(() => notes().every((own) => own.room === room));
});

test("an entry that was deleted under a stamp from a fast clock is written above it", async () => {
  const { sim, shop, keys, id, paint } = await indexed(["a", "b", "c", "d", "e"]);
  await paint("red");
  await delivered(sim);
  const red = sim.running().map((name) => [name, sim.parts(name).store.scan(tableSpan(id), { limit: 100 })]);
  await paint("blue");
  await delivered(sim);
  const time = TICKS_PER_MS * Math.floor(sim.parts("a").clock.now() + 30_000);
  for (const [name, held] of red) {
    for (const { position } of held)
      sim.parts(name).store.apply(position, encodeOverwrite({ time, origin: 1 }, TOMBSTONE));
  }
  await paint("red");
  await delivered(sim);
  expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
});

test("an item with more terms than one note holds gains and loses them all", async () => {
  const { sim, shop, keys, entries } = await indexed();
  for (const name of ["red", "blue"]) {
    await sim.run(shop.put("rainbow", { colour: Array.from({ length: 300 }, (_, at) => name + at) }));
    await delivered(sim);
  }
  await sim.poll(() => entries() === 3 * 300);
  expect(await keys(shop.find({ colour: "blue299" }))).toEqual(["rainbow"]);
});

test("a bundle that lists whole entries is delivered after a restart", async () => {
  const { sim, shop, keys, id, paint } = await indexed(["a"]);
  await paint("red");
  await delivered(sim);
  const { store } = sim.parts("a");
  const bundle = new Writer();
  for (const { position } of store.scan(tableSpan(id), { limit: 100 })) {
    bundle.latin1(position);
    store.drop(position);
  }
  store.addDerived([[bundlePosition(id, 1, 1), encodeBundle(bundle.finish())]]);
  await sim.run(store.sync());
  await sim.run(sim.restart("a").started);
  await delivered(sim);
  expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
});
