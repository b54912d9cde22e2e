import { expect, test } from "vitest";
import { REBALANCE_MS } from "../../src/base/timings.js";
import { forceRepair } from "../../src/client/repair.js";
import { STALE_MAP } from "../../src/forwarding/generation.js";
import { fingerprintsCall } from "../../src/protocol/reconcile.js";
import { rangesOf } from "../../src/ring/cluster-map.js";
import { simulate } from "../sim/cluster.js";
import {
  ABC,
  countOn,
  deleteAll,
  hintsOn,
  isInStep,
  keysOf,
  meterScans,
  meterWire,
  numbered,
  obstruct,
  plant,
  recordOn,
  sessionOf,
  untilHealthy,
  untilInStep,
} from "./stories.js";

test.each([
  ["hints", undefined],
  ["no hints", 0],
  ["more writes than the hint limit", 10_000],
])("a peer that slept through writes and deletes catches up unasked, with %s", async (_, hintLimitBytes) => {
  const sim = await simulate({ seed: 1, peers: ABC, settings: hintLimitBytes === undefined ? {} : { hintLimitBytes } });
  const db = await sim.client("app");
  await db.putMany(numbered(1000, "old"));
  await untilInStep(sim);
  sim.crash("c");
  await db.putMany(numbered(2000, "new"));
  await deleteAll(sim, keysOf(500));
  await sim.advance(100);
  const hints = [hintsOn(sim, "a"), hintsOn(sim, "b")];
  if (hintLimitBytes === undefined) expect(hints[0].count + hints[1].count).toBeGreaterThanOrEqual(2000);
  else expect(Math.max(hints[0].bytes, hints[1].bytes)).toBeLessThanOrEqual(hintLimitBytes);
  await sim.run(Promise.all([sim.restart("a").started, sim.restart("b").started]));
  await sim.advance(5000);

  sim.restart("c");
  await untilInStep(sim, 10_000);
  expect(countOn(sim, "c")).toBe(2000);
  expect(await sim.via("c").get("key-1", { r: 1 })).toBeUndefined();
  expect((await sim.via("c").get("key-700", { r: 1 }))?.value).toBe("new");
});

test("a peer gets in step though some range changes during each of its rounds", async () => {
  const sim = await simulate({ seed: 2, peers: ABC });
  const db = await sim.client("app");
  await sim.run(sim.restart("c").started);
  const { links, bulk } = sim.parts("c");
  const [askSmall, askBulk] = [links.ask.bind(links), bulk.ask.bind(bulk)];
  // As under load: every range seems to differ, and now and then a purge has renewed one.
  links.ask = (peer, call, request) =>
    call === fingerprintsCall ? Promise.resolve([]) : askSmall(peer, call, request);
  let calls = 0;
  bulk.ask = (peer, call, request) => (++calls % 16 === 0 ? Promise.reject(STALE_MAP) : askBulk(peer, call, request));
  await untilHealthy(sim, db);
  expect(calls).toBeGreaterThan(32);
});

test("hints alone mend a replica", async () => {
  const sim = await simulate({ seed: 2, peers: ABC });
  const db = await sim.client("app", ["a"], { direct: false });
  sim.crash("c");
  await db.putMany(numbered(50));
  await sim.run(sim.restart("c").started);
  for (const name of ABC) obstruct(sim, name, (call) => call === "compare");
  expect(countOn(sim, "c")).toBe(0);
  await untilInStep(sim);
  expect(countOn(sim, "c")).toBe(50);
});

test("while a replica is down, its hints are neither read nor sent, and those of a dropped table go", async () => {
  const sim = await simulate({ seed: 3, peers: ABC });
  const db = await sim.client("app", ["a"], { direct: false });
  const doomed = await db.createTable("doomed");
  sim.crash("c");
  await db.putMany(numbered(300));
  await doomed.putMany(numbered(200));
  await sim.advance(10_000);
  const [scans, wire] = [meterScans(sim), meterWire(sim)];
  await sim.advance(30_000);
  expect(scans.records).toBe(0);
  expect(wire.bytes).toBeLessThan(2000);
  expect(hintsOn(sim, "a").count).toBe(500);
  await db.dropTable("doomed");
  await sim.poll(() => hintsOn(sim, "a").count === 300, 2000);
});

test.each(["crash", "partition", "freeze"] as const)(
  "after a %s, healthy is never true too early, and becomes true under traffic",
  async (fault) => {
    const sim = await simulate({ seed: 4, peers: ABC, settings: { hintLimitBytes: 0 } });
    const db = await sim.client("app", ["a", "b"], { direct: false });
    const writer = await sim.run(sim.connect("writer", ["a", "b"], { direct: false }));
    await untilHealthy(sim, db);
    const { process } = sim.machine("c");
    if (fault === "crash") sim.crash("c");
    else if (fault === "freeze") process.freeze();
    else sim.network.partition(["c"], ["a", "b"]);
    await sim.advance(7000);
    await db.putMany(numbered(500));
    sim.machine("c").disk.latencyMs = () => 5;
    let writing = true;
    const traffic = (async () => {
      for (let count = 0; writing; count++) await writer.put(`hot-${count % 20}`, count);
    })();

    if (fault === "crash") sim.restart("c");
    else if (fault === "freeze") process.thaw();
    else sim.network.heal();
    await untilHealthy(sim, db);
    expect(keysOf(500).filter((key) => !recordOn(sim, "c", key))).toEqual([]);
    writing = false;
    await sim.run(traffic);
  },
);

test("an idle cluster that is in step scans nothing and says little", async () => {
  const sim = await simulate({ seed: 5, peers: ABC });
  const db = await sim.client("app");
  await db.putMany(numbered(3000));
  await untilHealthy(sim, db);
  // Until then, the peers still report the load of those writes.
  await sim.advance(REBALANCE_MS.sampleWindow);
  const [scans, wire] = [meterScans(sim), meterWire(sim)];
  const { epoch } = sim.map();
  await sim.advance(60_000);
  expect(scans.records).toBe(0);
  expect(wire.bytes).toBeGreaterThan(0);
  expect(wire.bytes).toBeLessThan(6000);
  expect(sim.map().epoch).toBe(epoch);

  await plant(sim, ["a"], keysOf(1), 2 ** 52);
  await untilInStep(sim, 15_000);
  expect(scans.records).toBeGreaterThan(0);
});

test("a difference that nobody noticed is found, at a cost that follows it and not the data", async () => {
  const sim = await simulate({ seed: 6, peers: ABC });
  const keys = keysOf(40_000);
  await plant(sim, ABC, keys, 1);
  await untilHealthy(sim, await sim.client("app"));
  const cost = async (differing: number, time: number) => {
    await plant(sim, ["b"], keys.slice(0, differing), time);
    const wire = meterWire(sim);
    await untilInStep(sim, 15_000);
    return wire.bytes;
  };
  const [few, many] = [await cost(2, 2), await cost(100, 3)];
  // The data is 5.7 MB on each peer, and its digests alone are 320 kB.
  expect(few).toBeLessThan(20_000 + rangesOf(sim.map()).length * 200);
  expect(many).toBeLessThan(100 * 3000);
});

test("conflicts that reached the replicas in different orders are repaired once", async () => {
  const sim = await simulate({ seed: 7, peers: ABC, settings: { hintLimitBytes: 0 } });
  const db = await sim.client("app");
  for (const name of ABC) await sim.via(name).get("cart");
  for (const name of ABC)
    sim.network.partition(
      [name],
      ABC.filter((other) => other !== name),
    );
  for (const name of ABC) await sim.via(name).put("cart", name, { after: null, w: 1 });
  sim.network.heal();
  await untilHealthy(sim, db);
  await plant(sim, ["c"], keysOf(10), 1);

  const seen: number[] = [];
  const onProgress = ({ compared }: { compared: number }) => void seen.push(compared);
  const first = await sim.run(forceRepair(sessionOf(db), { onProgress }));
  expect(first.items).toBeGreaterThanOrEqual(20);
  expect(first).toMatchObject({ problems: [], compared: rangesOf(sim.map()).length * 6 });
  expect(seen[0]).toBeLessThan(first.compared);
  expect(isInStep(sim)).toBe(true);
  expect(await sim.run(forceRepair(sessionOf(db)))).toMatchObject({ items: 0, bytes: 0, problems: [] });
  const merge = (values: unknown[]) => values.sort().join();
  expect((await sim.via("c").get("cart", { r: 1, merge }))?.value).toBe("a,b,c");
});

test("a forced repair names the peer that it could not reach, and an unknown table", async () => {
  const sim = await simulate({ seed: 8, peers: ABC });
  const db = await sim.client("app");
  await expect(sim.run(forceRepair(sessionOf(db), { table: "nope" }))).rejects.toMatchObject({ code: "no-such-table" });
  sim.crash("c");
  await plant(sim, ["a"], keysOf(10), 1);
  const { problems } = await sim.run(forceRepair(sessionOf(db), { table: "default" }));
  expect(problems.join()).toContain("c:7100 did not finish");
  expect(countOn(sim, "b")).toBe(10);
});
