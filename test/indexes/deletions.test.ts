import { afterEach, expect, test, vi } from "vitest";
import { Read, Write } from "../../src/client/session/quorum-operations.js";
import { EntryWrites } from "../../src/indexes/entry-writes.js";
import { encodeOverwrite } from "../../src/model/record.js";
import { TICKS_PER_MS } from "../../src/model/stamp.js";
import { recordsCall } from "../../src/protocol/lookups.js";
import { rangeAt, tableNamed } from "../../src/ring/cluster-map.js";
import { tableSpan } from "../../src/ring/position.js";
import { delivered, editMap, notesOn, PATIENT, positionAt, shopOn } from "../replication/listing/stories.js";
import { beginMoves } from "../ring/single-edits.js";
import { intercept, withoutRepair } from "../sim/frames.js";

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

test("a loss that a majority has noted alike takes no read", async () => {
  const { sim, shop, keys, paint, entries } = await red();
  await sim.advance(50);
  const { hits } = intercept(sim, { call: recordsCall }, "deliver");
  await paint("blue");
  await delivered(sim);
  await sim.poll(() => entries() === KEYS.length);
  expect(hits).toEqual([]);
  expect(await keys(shop.find({ colour: "blue" }))).toEqual(KEYS);
});

test("a loss that only the deliverer has noted does not take the entry from the others' record", async () => {
  const { sim, shop, keys } = await red();
  await sim.advance(50);
  withoutRepair(sim);
  // A read of the item would otherwise spread the write.
  intercept(sim, { call: recordsCall }, "drop");
  const position = positionAt(sim, KEYS[0]);
  const { replicas } = rangeAt(tableNamed(sim.map(), "shop"), position);
  const first = sim.running().find((name) => sim.id(name) === replicas[0]);
  const reads = vi.spyOn(Read.prototype, "run").mockRejectedValue(new Error("No reads"));
  const time = TICKS_PER_MS * Math.floor(sim.parts(first).clock.now());
  const content = { kind: "json", expiresAt: 0, bytes: Buffer.from('{"colour":"blue"}') };
  sim.parts(first).store.apply(position, encodeOverwrite({ time, origin: 1 }, content));
  await sim.advance(1000);
  expect(notesOn(sim, first)).toBeGreaterThan(0);
  sim.crash(first);
  reads.mockRestore();
  expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
});

test("an entry that is newer than the write which lost it is deleted after a read", async () => {
  const { sim, paint, entries } = await red();
  for (const name of sim.running()) sim.machine(name).process.skewMs = 5000;
  await paint("green");
  await delivered(sim);
  await paint("blue");
  await delivered(sim);
  await sim.poll(() => entries() === KEYS.length);
});

test.each(["deleter", "writer"])("a late delete spares a term that has come back, with a fast %s", async (fast) => {
  const { sim, shop, paint, entries } = await red();
  const { delete: deleteNow } = EntryWrites.prototype;
  let release: (value?: unknown) => void;
  let left: readonly string[];
  vi.spyOn(EntryWrites.prototype, "delete").mockImplementation(async function (...all) {
    if (all[0].length === 0 || release) return deleteNow.apply(this, all);
    await new Promise((resolve) => {
      release = resolve;
    });
    left = await deleteNow.apply(this, all);
    // Its own note of the gain would otherwise mend what the delete had done.
    return new Promise(() => {});
  });
  // That clock is ahead of the one of the standby which writes the entry again.
  const skew = (ms) => {
    if (fast === "deleter") for (const name of sim.running()) sim.machine(name).process.skewMs = ms;
    else if (ms > 0) shop.session.stamper.next(TICKS_PER_MS * Math.floor(sim.parts("a").clock.now() + ms));
  };
  skew(20_000);
  await paint([], [KEYS[0]]);
  await sim.poll(() => release !== undefined);
  skew(0);
  await paint("red", [KEYS[0]]);
  await sim.advance(1500);
  release();
  await sim.poll(() => left !== undefined);
  await sim.advance(100);
  expect(entries()).toBe(KEYS.length);
});

test("a late delete spares a term that comes back while the majority that lost it leaves", async () => {
  const { sim, shop, keys } = await red(["a", "b", "c", "d", "e"]);
  withoutRepair(sim);
  const position = positionAt(sim, KEYS[0]);
  const { start, end, replicas } = rangeAt(tableNamed(sim.map(), "shop"), position);
  const [first, second, behind] = sim.owners(KEYS[0], "shop");
  const newcomers = sim.running().filter((name) => !replicas.includes(sim.id(name)));
  const apply = (names, record) => names.map((name) => sim.parts(name).store.apply(position, record));
  const ahead = TICKS_PER_MS * Math.floor(sim.parts(first).clock.now() + 20_000);
  const painted = (colour, time) =>
    encodeOverwrite(
      { time, origin: 1 },
      { kind: "json", expiresAt: 0, bytes: Buffer.from(JSON.stringify({ colour })) },
    );
  // The two that leave deliver nothing more, as if they were lost soon after.
  vi.spyOn(sim.machine(second).peer.member.indexer.outbox, "pass").mockResolvedValue(true);
  const { writes } = sim.machine(first).peer.member.indexer;
  const held = vi
    .spyOn(writes, "delete")
    .mockImplementation(async (due) => (due.length > 0 ? new Promise(() => {}) : []));
  apply([first, second], painted("blue", ahead));
  await sim.poll(() => held.mock.lastCall?.[0].length > 0);
  const [entries, stamps] = held.mock.lastCall;
  held.mockRestore();

  const to = [behind, ...newcomers].map((name) => sim.id(name));
  await editMap(sim, (map) => beginMoves(map, [{ start, end, from: replicas, to }]));
  await sim.advance(100);
  // They copy from the replica that is behind, and so never see the item without the term.
  apply(newcomers, Buffer.from(sim.parts(behind).store.peek(position)));
  await sim.advance(1000);
  apply(sim.running(), painted("red", ahead + 1));
  await sim.advance(1000);
  await sim.run(writes.delete(entries, stamps));
  await sim.advance(1000);
  expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
});

test("a term that came back is found after the only replicas that noted it have left the list", async () => {
  const { sim, shop, keys } = await red();
  const repair = withoutRepair(sim);
  const position = positionAt(sim, KEYS[0]);
  const { start, end, replicas } = rangeAt(tableNamed(sim.map(), "shop"), position);
  const [first, second, behind] = sim.owners(KEYS[0], "shop");
  const paint = (names, colour) => {
    const stamp = { time: TICKS_PER_MS * Math.floor(sim.parts(first).clock.now()), origin: 1 };
    const record = encodeOverwrite(stamp, {
      kind: "json",
      expiresAt: 0,
      bytes: Buffer.from(JSON.stringify({ colour })),
    });
    for (const name of names) sim.parts(name).store.apply(position, record);
    return sim.advance(1000);
  };
  await paint([first, second], "blue");
  for (const name of [first, second])
    vi.spyOn(sim.machine(name).peer.member.indexer.outbox, "pass").mockResolvedValue(true);
  await paint(sim.running(), "red");
  expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS.slice(1));

  repair.lift();
  await editMap(sim, (map) => beginMoves(map, [{ start, end, from: replicas, to: [sim.id(behind)] }]));
  await sim.poll(() => rangeAt(tableNamed(sim.map(), "shop"), position).replicas.length === 1);
  await sim.advance(2000);
  expect(await keys(shop.find({ colour: "red" }))).toEqual(KEYS);
});

test("entries that cannot be looked up together are read and deleted one by one", async () => {
  const { sim, paint, entries } = await red();
  await paint(["red", "blue"]);
  const { hits } = intercept(sim, { call: recordsCall }, "drop");
  await delivered(sim);
  await paint("blue");
  await delivered(sim);
  await sim.poll(() => entries() === KEYS.length);
  expect(hits.length).toBeGreaterThan(0);
});
