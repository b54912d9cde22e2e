import { expect, test, vi } from "vitest";
import { Reader, Writer } from "../../src/base/bytes.js";
import { RingletError } from "../../src/base/errors.js";
import { REPLICATION_MS } from "../../src/base/timings.js";
import { TOMBSTONE } from "../../src/model/content.js";
import { EMPTY_CONTEXT } from "../../src/model/context.js";
import { encodeOverwrite, encodeSet } from "../../src/model/record.js";
import { TICKS_PER_MS } from "../../src/model/stamp.js";
import { settledCopiesCall } from "../../src/protocol/copies.js";
import { getCall, putCall } from "../../src/protocol/items.js";
import { replicaWriteCall } from "../../src/protocol/replicas.js";
import { MAX_DIRECT_VALUE_BYTES, putsCall, replicaWritesCall } from "../../src/protocol/write-batches.js";
import { positionOf } from "../../src/ring/position.js";
import { FULL_CLIENT_BATCH } from "../../src/transport/link.js";
import { bareSocket, frameOf, messagesIn } from "../fuzz/target.js";
import { Sim, simulate } from "../sim/cluster.js";
import { bodiesOf, codeOf, intercept, REPLY, withoutRepair } from "../sim/frames.js";
import { SimProcess } from "../sim/scheduler.js";

const THREE = ["a", "b", "c"];
const FIVE = [...THREE, "d", "e"];
const HOUR = 3_600_000;
const LATE_MS = REPLICATION_MS.lateCopy + 10;

const keysUpTo = (count) => Array.from({ length: count }, (_, at) => `key${at}`);
const watch = (sim: Sim, call) => intercept(sim, { call }, "deliver").hits;
const holding = (sim: Sim, key) => sim.running().filter((name) => sim.parts(name).store.get(sim.position(key)));

/** A client whose links to every peer are open. */
async function linkedClient(sim: Sim, process = new SimProcess(sim.scheduler, "app")) {
  const db = await sim.run(sim.connect(process.name, sim.running(), {}, process));
  await sim.run(db.getMany(keysUpTo(50)));
  await sim.advance(50);
  return db;
}

/** Three peers, by the part that each has in a put of "k". */
async function cast(seed, settings = {}) {
  const sim = await simulate({ seed, peers: THREE, settings });
  const process = new SimProcess(sim.scheduler, "app");
  const db = await linkedClient(sim, process);
  const late = sim.nameOf(sim.map().members[2].id);
  const [lead, second] = sim.owners("k").filter((name) => name !== late);
  return { sim, db, process, lead, second, late };
}

/** Lays out one `puts` call, and gives the code of each write, or of the whole call. */
async function send(sim: Sim, peer, puts, epoch = sim.map().epoch) {
  const { socket } = await bareSocket(sim, peer, "client");
  const answers = [];
  socket.listen({ frame: (frame) => answers.push(...messagesIn(frame)), closed() {} });
  const writer = new Writer();
  putsCall.request.write(writer, { epoch, puts });
  socket.send(frameOf([{ code: putsCall.code, id: 1, body: writer.finish() }]));
  await sim.until(() => answers.length > 0);
  if (answers[0].code !== REPLY.code) return "refused";
  const exceptions = putsCall.reply.read(new Reader(answers[0].body));
  return puts.map((_, place) => exceptions.find(({ at }) => at === place)?.outcome.code ?? "stored");
}

const putOf = (sim: Sim, position, time = Math.floor(sim.parts("a").clock.now()) * TICKS_PER_MS, expiresAt = 0) => ({
  position,
  asked: 1,
  record: encodeOverwrite({ time, origin: 1 }, { ...TOMBSTONE, expiresAt }),
});

function changeRanges(sim: Sim, fields) {
  const change = (map) => ({
    ...map,
    tables: map.tables.map((table) => ({
      ...table,
      ring: table.ring.map((range) => ({ ...range, ...fields, generation: map.epoch + 1 })),
    })),
  });
  return sim.run(sim.machine("b").peer.member.agreement.change(change));
}

test.each([
  [undefined, 2],
  [1, 1],
  [3, 3],
])("with w = %s a client writes to the first %i replicas itself, and the rest get late copies", async (w, asked) => {
  const sim = await simulate({ seed: 1, peers: FIVE });
  withoutRepair(sim);
  const db = await linkedClient(sim);
  const coordinated = watch(sim, putCall);
  for (const key of keysUpTo(20)) {
    await sim.run(db.put(key, key, { w }));
    expect(holding(sim, key)).toEqual(sim.owners(key).slice(0, asked).sort());
    await sim.advance(LATE_MS);
    expect(holding(sim, key)).toEqual(sim.owners(key).sort());
  }
  expect(coordinated).toEqual([]);
  expect(await codeOf(sim.run(db.put("k", 1, { w: 4 })))).toBe("invalid");
});

test("a burst takes few calls, and its late copies arrive though the client dies", async () => {
  const { sim, db, process } = await cast(2);
  withoutRepair(sim);
  const keys = keysUpTo(1000);
  const [direct, late] = [watch(sim, putsCall), watch(sim, replicaWritesCall)];
  await sim.run(Promise.all(keys.map((key) => db.put(key, key))));
  process.kill();
  await sim.advance(LATE_MS);
  expect(direct.flatMap((frame) => bodiesOf(frame, putsCall))).toHaveLength(2 * Math.ceil(1000 / FULL_CLIENT_BATCH));
  expect(late.flatMap((frame) => bodiesOf(frame, replicaWritesCall)).length).toBeLessThan(8);
  expect(keys.filter((key) => holding(sim, key).length < 3)).toEqual([]);
});

test("a status that says healthy has waited for the late copies", async () => {
  const { sim, db } = await cast(3);
  await sim.advance(3000);
  await sim.run(db.put("k", "v"));
  expect((await sim.run(db.status())).problems).toEqual([]);
  expect(holding(sim, "k")).toEqual(THREE);
  intercept(sim, { call: replicaWritesCall }, { delayMs: 150 });
  await sim.run(db.put("other", "v"));
  expect(await sim.run(db.status())).toMatchObject({ healthy: false });
});

test("a status counts the items whose late copies it has waited for", async () => {
  const { sim, db } = await cast(17);
  await sim.advance(3000);
  await sim.run(db.putMany(keysUpTo(100).map((key) => [key, key])));
  const { members, tables } = await sim.run(db.status());
  expect([...members, ...tables].map(({ items }) => items)).toEqual([100, 100, 100, 100]);
});

test("a late copy that cannot be delivered leaves a hint", async () => {
  const { sim, db, lead, late } = await cast(4);
  sim.crash(late);
  await sim.run(db.put("k", "v"));
  await sim.poll(() => sim.machine(lead).peer.member.repair.report().hints === 1, 1000);
});

test("a late copy that its sender takes into a crash arrives when that peer is back", async () => {
  const { sim, db, lead, late } = await cast(5);
  await sim.run(db.put("k", "v"));
  sim.restart(lead);
  await sim.poll(() => sim.parts(late).store.get(sim.position("k")) !== undefined, 3000);
});

test("a later write wins whatever its client's clock says, with no coordinator", async () => {
  const { sim, db } = await cast(6);
  const fast = Object.assign(new SimProcess(sim.scheduler, "fast"), { skewMs: HOUR });
  await sim.run((await linkedClient(sim, fast)).put("k", "earlier"));
  const coordinated = watch(sim, putCall);
  const { version } = await sim.run(db.put("k", "later"));
  expect(coordinated).toEqual([]);
  expect(await sim.via("a").get("k", { r: 3 })).toMatchObject({ value: "later", version });
});

test.each([
  ["a ttl", "v", { ttl: "1h" }],
  ["a version", "v", { after: null }],
  ["a large value", "x".repeat(MAX_DIRECT_VALUE_BYTES + 1), {}],
])("a write with %s goes to a coordinator", async (_, value, options) => {
  const { sim, db } = await cast(7);
  const [direct, coordinated] = [watch(sim, putsCall), watch(sim, putCall)];
  await sim.run(db.put("k", value, options));
  expect([direct.length, coordinated.length]).toEqual([0, 1]);
  await sim.run(db.put("k", "x".repeat(MAX_DIRECT_VALUE_BYTES)));
  expect([direct.length, coordinated.length]).toEqual([2, 1]);
});

test("while an older release is in the cluster, nobody sends a batch of writes", async () => {
  const sim = new Sim({ seed: 8, peers: [] });
  sim.levels.set("a", 1);
  for (const name of THREE) await sim.run(sim.add(name).started);
  await sim.settle();
  const db = await linkedClient(sim);
  const [direct, batches, single] = [putsCall, replicaWritesCall, replicaWriteCall].map((call) => watch(sim, call));
  await sim.run(db.put("k", "v", { w: 3 }));
  expect([direct.length, batches.length, single.length]).toEqual([0, 0, 2]);
  expect(await send(sim, "b", [putOf(sim, sim.position("k"))])).toBe("refused");
});

test("a replica makes a coordinator's checks, and neither stores nor passes on what fails them", async () => {
  const sim = await simulate({ seed: 9, peers: FIVE });
  await sim.via("a").createTable("strong", { strong: true, replicas: 5 });
  await sim.settle();
  await changeRanges(sim, { mark: 1000 });
  await sim.settle();
  const [position, [first, second]] = [sim.position("k"), sim.owners("k")];
  const stranger = FIVE.find((name) => !sim.owners("k").includes(name));
  const good = putOf(sim, position);
  const bad = [
    putOf(sim, position, 2 ** 53 - 1),
    putOf(sim, position, 1000),
    putOf(sim, position, undefined, 2 ** 53 - 1),
    putOf(sim, `${position}x`),
    { ...putOf(sim, sim.position("k", "strong")), asked: 31 },
    putOf(sim, positionOf(0xffffffff, "k")),
  ];
  const totals = () => FIVE.map((name) => sim.parts(name).store.totals({ start: "", end: "\xff".repeat(9) }).count);
  const before = totals();
  expect(await send(sim, first, bad)).toEqual(["unavailable", ...Array(5).fill("invalid")]);
  expect(await send(sim, second, [good])).toEqual(["invalid"]);
  expect(await send(sim, stranger, [{ ...good, asked: 2 ** 32 - 1 }])).toEqual(["invalid"]);
  for (const step of [-1, 1]) expect(await send(sim, first, [good], sim.map().epoch + step)).toBe("refused");
  const large = encodeOverwrite({ time: 2000, origin: 1 }, { kind: "binary", expiresAt: 0, bytes: Buffer.alloc(4096) });
  for (const record of [encodeSet({ context: EMPTY_CONTEXT, versions: [] }), good.record.subarray(0, 20), large]) {
    expect(await send(sim, first, [{ ...good, record }])).toBe("refused");
  }
  expect(await send(sim, first, Array(FULL_CLIENT_BATCH + 1).fill(good))).toBe("refused");
  await sim.advance(LATE_MS);
  expect(totals()).toEqual(before);
  expect(await send(sim, first, [bad[1], good])).toEqual(["invalid", "stored"]);
});

test("a restarted peer that no majority has cleared takes no direct write", async () => {
  const { sim } = await cast(10);
  const put = { ...putOf(sim, sim.position("k")), asked: 7 };
  for (const name of THREE) sim.crash(name);
  sim.restart("a");
  await sim.poll(() => sim.machine("a").peer?.member !== undefined);
  await sim.advance(500);
  expect(await send(sim, "a", [put])).toBe("refused");
});

test("a replica refuses a write whose generation ended while it waited for the disk", async () => {
  const { sim, lead } = await cast(11);
  const { store } = sim.parts(lead);
  const fetch = { release: undefined };
  vi.spyOn(store, "isSlow", "get").mockReturnValue(true);
  vi.spyOn(store, "fetch").mockImplementationOnce(() => new Promise((release) => Object.assign(fetch, { release })));
  const puts = ["k", "other"].map((key) => ({ ...putOf(sim, sim.position(key)), asked: 7 }));
  const outcomes = send(sim, lead, puts);
  await sim.until(() => fetch.release !== undefined);
  await changeRanges(sim, {});
  await sim.settle();
  fetch.release();
  expect(await outcomes).toEqual(["stale-map", "stored"]);
  expect(holding(sim, "k")).toEqual([]);
});

test.each([
  ["one replica stored it", 2, "outcome-unknown"],
  ["none did", 3, "overloaded"],
])("a write that every coordinator refuses, after %s, says so", async (_, refusing, code) => {
  const { sim, db, lead, second, late } = await cast(12);
  const refuse = () => {
    throw new RingletError("overloaded", "Full");
  };
  for (const name of THREE) sim.parts(name).handlers.find(putCall.code).handler = refuse;
  for (const name of [second, late, lead].slice(0, refusing)) sim.parts(name).store.checkRoom = refuse;
  expect(await codeOf(sim.run(db.put("k", "v")))).toBe(code);
  expect(holding(sim, "k")).toEqual(refusing === 2 ? [lead] : []);
});

test("a client with an old map writes where the new one says", async () => {
  const { sim, db } = await cast(13);
  for (const name of ["d", "e", "f", "g"]) await sim.run(sim.add(name).started);
  await sim.settle();
  const keys = keysUpTo(40);
  await sim.run(Promise.all(keys.map((key) => db.put(key, "new"))));
  await sim.advance(LATE_MS);
  for (const key of keys) expect(holding(sim, key)).toEqual(sim.owners(key).sort());
});

test.each([
  ["slow", (disk) => Object.assign(disk, { latencyMs: () => 10 })],
  ["hung", (disk) => Object.assign(disk, { latencyMs: () => 60_000 })],
  ["full", (disk) => Object.assign(disk, { full: true })],
])("a replica whose disk is %s delays few writes", async (_, spoil) => {
  const { sim, db, lead } = await cast(14);
  spoil(sim.machine(lead).disk);
  const coordinated = watch(sim, putCall);
  const took = [];
  for (const key of keysUpTo(200)) {
    const start = sim.scheduler.time;
    await sim.run(db.put(key, key));
    took.push(sim.scheduler.time - start);
  }
  expect(took.filter((ms) => ms > 9).length).toBeLessThan(8);
  expect(Math.max(...took)).toBeLessThan(200);
  expect(coordinated.length).toBeLessThan(3);
});

test("reads of a key that the client keeps writing need no coordinator", async () => {
  const { sim, db } = await cast(15);
  const [gets, rereads] = [watch(sim, getCall), watch(sim, settledCopiesCall)];
  let acknowledged = 0;
  const writer = async () => {
    while (acknowledged < 200) await db.put("k", acknowledged + 1).then(() => acknowledged++);
  };
  const reader = async () => {
    while (acknowledged < 200) {
      const least = acknowledged;
      expect((await db.get("k"))?.value ?? 0).toBeGreaterThanOrEqual(least);
    }
  };
  await sim.run(Promise.all([writer(), reader(), reader()]));
  expect(rereads.length).toBeGreaterThan(0);
  expect(gets).toEqual([]);
});

test("a reread shows no write before it is on disk", async () => {
  const { sim, db, lead, second } = await cast(16);
  await sim.run(db.put("k", "old", { w: 3 }));
  sim.machine(second).disk.latencyMs = () => 15;
  void db.put("k", "new");
  const stored = (name) => sim.parts(name).store.get(sim.position("k")).includes("new");
  await sim.until(() => stored(lead));
  const [gets, rereads] = [watch(sim, getCall), watch(sim, settledCopiesCall)];
  expect((await sim.run(db.get("k"))).value).toBe("new");
  expect([stored(second), rereads.length, gets.length]).toEqual([true, 2, 0]);
});
