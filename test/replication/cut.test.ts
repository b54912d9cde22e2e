import { EventEmitter, once } from "node:events";
import { expect, test } from "vitest";
import { CUT_MS } from "../../src/base/timings.js";
import { decodeStrong, encodeStrong } from "../../src/model/record.js";
import { MAX_PINS } from "../../src/replication/cut/pins.js";
import { rangesOf } from "../../src/ring/cluster-map.js";
import { Cut } from "../../src/tools/transfer/cut.js";
import { at, filled, missOneEach, moving, THREE } from "../rebalance/stories.js";
import { damageable, fill, flush, holdMending, lose, rot, untilMended } from "../repair/damage.js";
import { numbered, recordOn, untilInStep } from "../repair/stories.js";
import { readTables } from "../sim/backups.js";
import { Sim, simulate } from "../sim/cluster.js";
import { SimProcess } from "../sim/scheduler.js";
import { keyOf, plain, simulatedStore } from "../storage/fixtures.js";

const pinsOn = (sim: Sim) => sim.running().map((name) => sim.machine(name).peer.member.pins.count);

/** Begins a backup, and holds it once its cut is taken. `finish` gives each item's value by its table and key. */
async function begin(sim: Sim, seeds = sim.running()) {
  const process = new SimProcess(sim.scheduler, "backup");
  const db = await sim.run(sim.connect(process.name, seeds, { timeout: "1s" }, process));
  const events = new EventEmitter();
  const [cut, resumed] = [once(events, "cut"), once(events, "resume")];
  const onPiece = () => {
    events.emit("cut");
    return resumed;
  };
  const backup = readTables(db, { onPiece });
  await sim.run(Promise.race([cut, backup]));
  const finish = async () => {
    events.emit("resume");
    const { items } = await sim.run(backup);
    return Object.fromEntries(items.map(({ place, contents }) => [place, contents[0].value]));
  };
  return { process, finish };
}

const backUp = async (sim: Sim) => (await begin(sim)).finish();
const whole = (keys: string[]) => Object.fromEntries(keys.map((key) => [`default/${key}`, key]));

test("a backup shows nothing that follows its cut: no write, split, move, drop or new table", async () => {
  const { sim, db, keys } = await filled(1, THREE);
  await (await db.createTable("strong", { strong: true })).put("k", "then");
  const { finish } = await begin(sim);
  // This is the fence that keeps a write from straddling the pins.
  expect(new Set(rangesOf(sim.map()).map(({ generation }) => generation))).toEqual(new Set([sim.map().cutEpoch]));
  await db.putMany([...keys.slice(100), "new"].map((key) => [key, "now"]));
  await db.delete(keys[0]);
  await db.dropTable("strong");
  await (await db.createTable("strong")).put("k", "now");
  await db.split(keys[1]);
  await sim.run(sim.add("d").started);
  await sim.settle();
  await flush(sim);
  expect(await finish()).toEqual({ ...whole(keys), "strong/k": "then" });
  await sim.poll(() => pinsOn(sim).every((count) => count === 0), 1000);
});

test("a backup outlasts the loss of one peer's pin, and says why it fails at the second", async () => {
  const { sim, keys } = await filled(2, THREE);
  await missOneEach(sim, keys);
  const [first, second] = [await begin(sim), await begin(sim)];
  await sim.run(sim.restart("a").started);
  await sim.settle();
  expect(await first.finish()).toEqual(whole(keys));
  sim.crash("b");
  await expect(second.finish()).rejects.toThrow(/snapshots of 2 replicas.*a:7100: It has restarted.*--no-snapshot/);
});

test("a pin holds a write that was accepted before the switch and not yet synced", async () => {
  const { sim, db } = await filled(3, THREE, 1);
  await db.put("late", "late", { w: 3 });
  const [position, record] = [sim.position("late"), recordOn(sim, "a", "late")];
  for (const name of ["b", "c"]) sim.parts(name).store.drop(position);
  const { maps, store } = sim.parts("b");
  const { save } = maps.options;
  maps.options.save = (map) => save(map).then(() => void store.apply(position, record));
  const { finish } = await begin(sim);
  sim.crash("a");
  expect(await finish()).toEqual(whole(["key0", "late"]));
});

test("a moving range is read from its old list", async () => {
  const { sim, keys, operator } = await filled(4, THREE, 200, 2000);
  await operator.limit("1KiB");
  for (const name of ["d", "e", "f"]) sim.add(name, { join: [at("a")] });
  await sim.poll(() =>
    moving(sim).some(({ replicas, next }) => next.filter((id) => !replicas.includes(id)).length > 1),
  );
  const { finish } = await begin(sim, THREE);
  expect(moving(sim)).not.toEqual([]);
  expect(Object.keys(await finish()).sort()).toEqual(Object.keys(whole(keys)).sort());
});

test("a lost span does not count, and peers that are damaged in different places take turns", async () => {
  const sim = await damageable(5);
  await (await sim.client("app")).createTable("t", { ordered: true });
  const items = numbered(300);
  await fill(sim, "t", items);
  for (const name of THREE) holdMending(sim, name);
  lose(sim, "a", sim.position("key-110", "t"));
  const [first, second] = [await begin(sim), await begin(sim)];
  rot(sim, "b", sim.position("key-210", "t"));
  rot(sim, "c", sim.position("key-50", "t"));
  expect(Object.keys(await first.finish())).toHaveLength(items.length);
  sim.crash("b");
  await expect(second.finish()).rejects.toThrow(/too few are left.*damaged/);
});

test("the pin of a directory that turns out to be put back does not count, even once it is mended", async () => {
  const { sim, keys } = await filled(6, THREE);
  await missOneEach(sim, keys);
  const { finish } = await begin(sim);
  await sim.run(sim.parts("c").store.damage.loseAll("it was put back"));
  await untilMended(sim);
  sim.crash("a");
  await expect(finish()).rejects.toThrow(/too few are left/);
});

test("of a strong key the highest ballot wins, and a record that is read twice gives one answer", async () => {
  const sim = await simulate({ seed: 7, peers: THREE });
  const table = await (await sim.client("app")).createTable("s", { strong: true });
  await table.put("k", "chosen");
  await untilInStep(sim);
  const position = sim.position("k", "s");
  const { ballot, sequence, state } = decodeStrong(recordOn(sim, "a", "k", "s"), "read");
  const plant = (name: string, counter: number, text: string) => {
    const content = { ...state.content, bytes: Buffer.from(text) };
    const later = { sequence: sequence + 9, state: { ...state, time: state.time + 9, content } };
    sim.parts(name).store.drop(position);
    sim.parts(name).store.apply(position, encodeStrong({ ballot: { ...ballot, counter }, ...later }));
  };
  plant("a", ballot.counter - 1, "outranked");
  expect(await (await begin(sim, ["a"])).finish()).toEqual({ "s/k": "chosen" });

  plant("a", ballot.counter, "in flight");
  const { origin } = await sim.run(sim.connect("backup", ["a"]));
  const cut = await sim.run(Cut.take(origin));
  const read = async () => String(decodeStrong(await sim.run(cut.get(position)), "skip").state.content.bytes);
  expect(await read()).toBe("in flight");
  sim.crash("a");
  expect(await read()).toBe("in flight");
  expect(await sim.run(cut.get(sim.position("absent", "s")))).toBeUndefined();
});

test("expiry is judged once, at the cut, and one fast clock hides nothing", async () => {
  const { sim, db } = await filled(8, THREE, 0);
  const tables = [db, await db.createTable("s", { strong: true })];
  for (const table of tables) await table.put("gone", "gone", { ttl: "100ms" });
  for (const table of tables) await table.put("brief", "brief", { ttl: "3s" });
  await sim.advance(200);
  sim.machine("a").process.skewMs = 3_600_000;
  const { finish } = await begin(sim, ["a"]);
  await sim.advance(4000);
  expect(await finish()).toEqual({ "default/brief": "brief", "s/brief": "brief" });
});

test("a dead backup's pins go with their lease, a slow one's stay, and their number is limited", async () => {
  const { sim, keys } = await filled(9, THREE, 10);
  const slow = await begin(sim);
  for (let more = 1; more < MAX_PINS; more++) (await begin(sim)).process.kill();
  await expect(begin(sim)).rejects.toMatchObject({ code: "overloaded" });
  await sim.advance(CUT_MS.lease + 2 * CUT_MS.check);
  expect(pinsOn(sim)).toEqual([1, 1, 1]);
  expect(await slow.finish()).toEqual(whole(keys));
});

test("a stuck backup's pins go in the end, and a full disk's at once", async () => {
  const { sim, db } = await filled(10, THREE, 10);
  await begin(sim);
  sim.machine("c").disk.full = true;
  await db.put("more", 1);
  await sim.poll(() => pinsOn(sim).join() === "1,1,0", 2 * CUT_MS.check);
  const { longest } = CUT_MS;
  CUT_MS.longest = 3000;
  await sim.poll(() => pinsOn(sim).join() === "0,0,0", 5000).finally(() => Object.assign(CUT_MS, { longest }));
});

test("too few pins fail a backup before it writes anything", async () => {
  const { sim, db } = await filled(11, THREE, 10);
  await db.createTable("fragile", { w: 1 });
  sim.crash("c");
  await expect(begin(sim)).rejects.toThrow(
    `fragile needs the snapshots of 3 replicas, and there is none from ${at("c")}`,
  );
  await db.dropTable("fragile");
  expect(Object.keys(await backUp(sim))).toHaveLength(10);
});

test("a cluster below feature level 2 is backed up by listing", async () => {
  const sim = new Sim({ seed: 12, peers: [] });
  sim.levels.set("a", 1);
  await sim.run(sim.add("a").started);
  const db = await sim.run(sim.connect("app", ["a"]));
  await sim.run(db.put("k", 1));
  expect(await sim.run(readTables(db))).toMatchObject({ asOf: null, items: [{ place: "default/k" }] });
  await expect(sim.run(Cut.take(db.origin))).rejects.toThrow(/feature level 2/);
});

test("a page of a pin ends in a long run of deletion markers, and the next goes on from there", async () => {
  const sim = await simulatedStore(1);
  const count = 17_000;
  for (let i = 0; i < count; i++) sim.store.apply(keyOf(i), plain(1));
  const last = [...Array(count).keys()].map(keyOf).sort().at(-1);
  for (let i = 0; i < count; i++) if (keyOf(i) !== last) sim.store.drop(keyOf(i));
  const snapshot = await sim.scheduler.finish(sim.store.snapshot());
  const first = snapshot.page({ start: "", end: "\xfc" });
  expect([first.items, first.covered.end < last]).toEqual([[], true]);
  expect(snapshot.page({ start: first.covered.end, end: "\xfc" }).items).toMatchObject([{ position: last }]);
});
