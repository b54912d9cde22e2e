import { afterEach, expect, test, vi } from "vitest";
import { REPAIR_MS } from "../../src/base/timings.js";
import { Delivery } from "../../src/indexes/delivery.js";
import { EntryWrites } from "../../src/indexes/entry-writes.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { TICKS_PER_MS } from "../../src/model/stamp.js";
import { claimNotesCall } from "../../src/protocol/notes.js";
import { rangeAt, tableNamed } from "../../src/ring/cluster-map.js";
import { delivered, notesOn, PATIENT, positionAt, shopOn } from "../replication/listing/stories.js";
import { withoutRepair } from "../sim/frames.js";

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
  expect(batches.mock.calls.flatMap(([entries]) => entries)).toHaveLength(KEYS.length);
  expect(singles).not.toHaveBeenCalled();
  expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
});

test.each([false, true])(
  "standbys take over from a deliverer that delivers nothing (it still claims notes: %s)",
  async (asks) => {
    const { sim, shop, keys, paint } = await indexed();
    const { outbox } = sim.machine("a").peer.member.indexer;
    vi.spyOn(outbox.deliverer, "deliverRecent").mockImplementation(async (index) => {
      const claim = { deliverer: sim.id("a"), index: index.id, epoch: sim.map().epoch, ageMs: 0, ids: [] };
      if (asks) for (const name of ["b", "c"]) await sim.parts("a").links.ask(sim.id(name), claimNotesCall, claim);
      return { done: 0, hasFailed: false };
    });
    await paint();
    await sim.advance(950);
    expect([notesOn(sim, "b"), notesOn(sim, "c")]).toEqual([0, 0]);
    expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
  },
);

test("a standby holds out only a synced note, and drops it only if it is older than the mark", async () => {
  const { sim } = await indexed();
  const { standby, notes } = sim.machine("b").peer.member.indexer;
  const index = sim.map().tables.find(({ indexOf }) => indexOf).id;
  const recent = notes.recentOf(index);
  const named = { index, deliverer: sim.id("a"), ids: [7] };
  const claim = (epoch = sim.map().epoch) => standby.answer({ ...named, epoch, ageMs: 0 });
  const isKeptAfter = (mark, ids = [7]) => {
    standby.drop({ ...named, mark, ids });
    return recent.size === 1;
  };
  recent.add(sim.id("a"), { id: 7, item: "item", gained: ["red\0"], lost: [], time: 1, isWhole: true });
  const early = claim();
  await sim.run(sim.parts("b").store.sync());
  const { mark, held, isCurrent } = claim();
  expect([early.held[0], held[0], isCurrent, claim(sim.map().epoch + 1).isCurrent]).toEqual([0, 1, true, false]);
  expect(isKeptAfter(early.mark)).toBe(true);
  expect(isKeptAfter({ ...mark, boot: mark.boot + 1 })).toBe(true);
  expect(isKeptAfter(mark, [8])).toBe(true);
  expect(isKeptAfter(mark)).toBe(false);
});

test("standbys write an entry that the deliverer skips for a later write which only it has", async () => {
  const { sim, shop, keys } = await indexed();
  withoutRepair(sim);
  const position = positionAt(sim, "guitar");
  const { replicas } = rangeAt(tableNamed(sim.map(), "shop"), position);
  const first = sim.running().find((name) => sim.id(name) === replicas[0]);
  const time = TICKS_PER_MS * Math.floor(sim.parts(first).clock.now());
  const paint = (name, colour, origin) => {
    const content = { kind: "json", expiresAt: 0, bytes: Buffer.from(JSON.stringify({ colour })) };
    sim.parts(name).store.apply(position, encodeOverwrite({ time, origin }, content));
  };
  // Both notes then fall in one page, too old to wait for a late copy.
  const stalled = vi.spyOn(sim.machine(first).peer.member.indexer.outbox, "pass").mockResolvedValue(true);
  for (const name of sim.running()) paint(name, "red", 1);
  paint(first, "blue", 2);
  await sim.advance(REPAIR_MS.indexLateCopy + 10);
  stalled.mockRestore();
  await sim.poll(() => notesOn(sim, first) === 0);
  sim.crash(first);
  await delivered(sim);
  expect(await keys(shop.find({ colour: "red" }))).toEqual(["guitar"]);
});

test("a page of entries takes one call to a replica, in however many ranges they lie", async () => {
  const { sim, shop } = await indexed();
  const calls = vi.spyOn(EntryWrites.prototype, "store");
  await sim.run(shop.put("rainbow", { colour: KEYS }, { w: 3 }));
  await delivered(sim);
  expect(calls.mock.calls.map(([{ ranges }]) => ranges.length > 1)).toEqual([true, true, true]);
});
