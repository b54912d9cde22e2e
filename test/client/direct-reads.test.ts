import { expect, test } from "vitest";
import { Reader, Writer } from "../../src/base/bytes.js";
import { RingletError } from "../../src/base/errors.js";
import { connectOver } from "../../src/client/connect.js";
import { digestOf } from "../../src/model/record.js";
import { Copies, copiesCall, DECLINED, FULL_COPIES_BYTES, MAX_COPY_BYTES } from "../../src/protocol/copies.js";
import { getCall } from "../../src/protocol/items.js";
import { replicaReadCall } from "../../src/protocol/replicas.js";
import { replicaWritesCall } from "../../src/protocol/write-batches.js";
import { positionOf } from "../../src/ring/position.js";
import { FULL_CLIENT_BATCH } from "../../src/transport/link.js";
import { bareSocket, frameOf, messagesIn } from "../fuzz/target.js";
import { type Sim, simulate } from "../sim/cluster.js";
import { bodiesOf, codeOf, intercept, REPLY, withoutRepair } from "../sim/frames.js";
import { SimProcess } from "../sim/scheduler.js";

const THREE = ["a", "b", "c"];
const FIVE = [...THREE, "d", "e"];
const NO_HINTS = { hintLimitBytes: 0 };

const keysUpTo = (count) => Array.from({ length: count }, (_, at) => `key${at}`);
const watch = (sim: Sim, call) => intercept(sim, { from: "app", call }, "deliver").hits;
const requestsIn = (frames) =>
  frames.flatMap((frame) => bodiesOf(frame, copiesCall).map((body) => copiesCall.request.read(new Reader(body))));

/** A client whose links to every peer are open. */
async function linkedClient(sim: Sim) {
  const db = await sim.run(sim.connect("app", sim.running()));
  await sim.run(db.getMany(keysUpTo(50)));
  await sim.advance(50);
  return db;
}

/** A cluster whose peers stay as different as the story makes them. */
async function withoutMending(seed) {
  const sim = await simulate({ seed, peers: THREE, settings: NO_HINTS });
  withoutRepair(sim);
  return sim;
}

async function ask(sim: Sim, peer, request) {
  const { socket } = await bareSocket(sim, peer, "client");
  const answers = [];
  socket.listen({ frame: (frame) => answers.push(...messagesIn(frame)), closed() {} });
  const writer = new Writer();
  copiesCall.request.write(writer, { epoch: sim.map().epoch, wanted: [], checked: [], ...request });
  socket.send(frameOf([{ code: copiesCall.code, id: 1, body: writer.finish() }]));
  await sim.until(() => answers.length > 0);
  if (answers[0].code !== REPLY.code) return "refused";
  const [{ body }] = answers;
  const copies = new Copies(body);
  const digests = [];
  // A reply that has no copies holds only its time.
  while (Math.max(copies.end, 8) < body.length) digests.push(copies.next());
  return digests;
}

test.each([
  [undefined, 2],
  [1, 1],
  [3, 3],
])("with r = %s a client asks %i owners, takes the record from one, and no peer asks another", async (r, asked) => {
  const sim = await simulate({ seed: 1, peers: FIVE });
  const db = await linkedClient(sim);
  for (const key of keysUpTo(20)) {
    await sim.run(db.put(key, key, { w: 3 }));
    const [copies, gets] = [watch(sim, copiesCall), watch(sim, getCall)];
    const between = intercept(sim, { call: replicaReadCall }, "deliver").hits;
    expect((await sim.run(db.get(key, { r })))?.value).toBe(key);
    expect(new Set(copies.map(({ to }) => to)).size).toBe(asked);
    expect(sim.owners(key)).toEqual(expect.arrayContaining(copies.map(({ to }) => to)));
    expect(requestsIn(copies).flatMap(({ wanted }) => wanted)).toEqual([sim.position(key)]);
    expect([gets, between]).toEqual([[], []]);
  }
});

test("reads with different quorums in one turn each get their own", async () => {
  const sim = await simulate({ seed: 2, peers: THREE });
  const db = await linkedClient(sim);
  const copies = watch(sim, copiesCall);
  const quorums = [1, 2, 3, 2, 1, 3, 1];
  await sim.run(Promise.all(quorums.map((r, at) => db.get(`key${at}`, { r }))));
  const asked = requestsIn(copies).flatMap(({ wanted, checked }) => [...wanted, ...checked]);
  expect(quorums.map((_, at) => asked.filter((position) => position === sim.position(`key${at}`)).length)).toEqual(
    quorums,
  );
  expect(await codeOf(sim.run(db.get("key0", { r: 4 })))).toBe("invalid");
});

test("a burst of reads takes few calls, and each read gets its own item, version and absence", async () => {
  const sim = await simulate({ seed: 3, peers: FIVE });
  const db = await linkedClient(sim);
  const keys = keysUpTo(1000);
  const stored = keys.filter((_, at) => at % 3 > 0);
  await sim.run(Promise.all(stored.map((key) => db.put(key, key, { w: 3 }))));
  const [copies, gets] = [watch(sim, copiesCall), watch(sim, getCall)];
  const items = await sim.run(Promise.all(keys.map((key) => db.get(key))));
  expect(items.map((item) => item?.value)).toEqual(keys.map((key, at) => (at % 3 > 0 ? key : undefined)));
  // A wave has one call for each peer at most, and all but the last leave because one of their calls is full.
  const sizes = requestsIn(copies).map(({ wanted, checked }) => wanted.length + checked.length);
  const fullCalls = sizes.filter((size) => size === FULL_CLIENT_BATCH).length;
  expect(sizes.length).toBeLessThanOrEqual((fullCalls + 1) * FIVE.length);
  expect((2 * keys.length) / sizes.length).toBeGreaterThan(0.7 * FULL_CLIENT_BATCH);
  expect(gets).toEqual([]);
  expect(items).toEqual(await sim.via("a").getMany(keys));
});

test("where replicas differ, a coordinator mends them first, so no later read goes back", async () => {
  for (let seed = 1; seed <= 8; seed++) {
    const sim = await withoutMending(seed);
    const db = await linkedClient(sim);
    await sim.via("a").put("k", "old", { w: 3 });
    const lost = intercept(sim, { from: "a", call: replicaWritesCall }, "drop");
    await sim.via("a").put("k", "new", { w: 1 });
    await sim.advance(5);
    lost.lift();
    expect((await sim.run(db.get("k", { r: 3 })))?.value).toBe("new");
    sim.crash("a");
    expect((await sim.run(db.get("k")))?.value).toBe("new");
  }
});

test("a replica that missed a write or a delete is never believed", async () => {
  const sim = await withoutMending(4);
  const db = await linkedClient(sim);
  const keys = keysUpTo(60);
  for (const key of keys.slice(20)) await sim.via("a").put(key, "old", { w: 3 });
  const lost = intercept(sim, { to: sim.nameOf(sim.map().members[1].id), call: replicaWritesCall }, "drop");
  for (const [at, key] of keys.entries()) await (at < 40 ? sim.via("a").put(key, "new") : sim.via("a").delete(key));
  await sim.advance(5);
  lost.lift();
  const gets = watch(sim, getCall);
  for (const [at, key] of keys.entries()) expect((await sim.run(db.get(key)))?.value).toBe(at < 40 ? "new" : undefined);
  expect(gets.length).toBeGreaterThan(20);
});

test("a replica shows copies only under its own epoch, and only of the quorum items that it holds", async () => {
  const sim = await simulate({ seed: 5, peers: FIVE });
  const strong = await (await sim.client("app")).createTable("strong", { strong: true, replicas: 5 });
  await sim.settle();
  await strong.put("k", "v");
  await sim.via("a").put("k", "v", { w: 3 });
  const [position, [owner]] = [sim.position("k"), sim.owners("k")];
  const stranger = FIVE.find((name) => !sim.owners("k").includes(name));
  const digest = digestOf(sim.parts(owner).store.get(position));
  const { epoch } = sim.map();
  const both = { wanted: [position], checked: [position] };
  expect(await ask(sim, owner, both)).toEqual([digest, digest]);
  expect(await ask(sim, owner, { ...both, epoch: epoch - 1 })).toEqual([]);
  expect(await ask(sim, owner, { ...both, epoch: epoch + 1 })).toEqual([]);
  expect(await ask(sim, stranger, both)).toEqual([DECLINED, DECLINED]);
  const hidden = [sim.position("k", "strong"), positionOf(0, "k"), positionOf(0xffffffff, "k")];
  expect(await ask(sim, owner, { wanted: hidden })).toEqual(hidden.map(() => DECLINED));
  expect(await ask(sim, owner, { ...both, wanted: Array(FULL_CLIENT_BATCH).fill(position) })).toBe("refused");
  expect(await ask(sim, owner, { wanted: ["short"] })).toBe("refused");
});

test("a client with an old map reads what was written under the new one, though the old replicas agree", async () => {
  const sim = await simulate({ seed: 6, peers: THREE });
  const db = await linkedClient(sim);
  const keys = keysUpTo(40);
  await sim.run(Promise.all(keys.map((key) => db.put(key, "old", { w: 3 }))));
  for (const name of ["d", "e", "f", "g", "h", "i"]) await sim.run(sim.add(name).started);
  await sim.settle();
  await sim.via("i").putMany(keys.map((key) => [key, "new"]));
  const items = await sim.run(Promise.all(keys.map((key) => db.get(key))));
  expect(items.map((item) => item?.value)).toEqual(keys.map(() => "new"));
});

test("one replica's fast clock hides no item, and an item that has expired is gone", async () => {
  const sim = await simulate({ seed: 7, peers: THREE });
  const db = await linkedClient(sim);
  await sim.run(db.put("k", "v", { ttl: "10s", w: 3 }));
  sim.machine("b").process.skewMs = 20_000;
  for (let read = 0; read < 30; read++) expect((await sim.run(db.get("k")))?.value).toBe("v");
  await sim.advance(11_000);
  for (let read = 0; read < 30; read++) expect(await sim.run(db.get("k"))).toBeUndefined();
});

test("large values go through a coordinator, without a wasted trip for each, and small ones go direct again", async () => {
  const sim = await simulate({ seed: 8, peers: THREE });
  const db = await linkedClient(sim);
  const large = "x".repeat(MAX_COPY_BYTES);
  await sim.run(Promise.all([db.put("large", large, { w: 3 }), db.put("small", "x", { w: 3 })]));
  const [copies, gets] = [watch(sim, copiesCall), watch(sim, getCall)];
  for (let read = 0; read < 10; read++) expect((await sim.run(db.get("large")))?.value).toBe(large);
  expect([copies.length, gets.length]).toEqual([2, 10]);
  for (let read = 0; read < 10; read++) expect((await sim.run(db.get("small")))?.value).toBe("x");
  expect([copies.length, gets.length]).toEqual([2 + 18, 11]);
});

test("values of 10 KB are read directly, in replies of a bounded size", async () => {
  const sim = await simulate({ seed: 17, peers: THREE });
  const db = await linkedClient(sim);
  const value = "x".repeat(10_000);
  await sim.run(db.put("k", value, { w: 3 }));
  const burst = async () => {
    const gets = watch(sim, getCall);
    const items = await sim.run(Promise.all(keysUpTo(FULL_CLIENT_BATCH).map(() => db.get("k"))));
    expect(items.filter((item) => item?.value === value)).toHaveLength(FULL_CLIENT_BATCH);
    return gets.flatMap((frame) => bodiesOf(frame, getCall)).length;
  };
  // The client cannot know the size at first, so it asks for more than one reply may hold.
  expect(await burst()).toBe(FULL_CLIENT_BATCH - Math.ceil(FULL_COPIES_BYTES / (value.length + 42)));
  expect(await burst()).toBe(0);
});

test.each(["crash", "freeze"])(
  "reads under way when a replica suffers a %s all succeed within 500 ms",
  async (fault) => {
    for (const victim of THREE) {
      const sim = await simulate({ seed: 9, peers: THREE });
      const db = await linkedClient(sim);
      const keys = keysUpTo(300);
      await sim.run(Promise.all(keys.map((key) => db.put(key, key, { w: 3 }))));
      const start = sim.scheduler.time;
      const reads = Promise.all(keys.map((key) => db.get(key)));
      if (fault === "crash") sim.crash(victim);
      else sim.machine(victim).process.freeze();
      expect((await sim.run(reads)).map((item) => item?.value)).toEqual(keys);
      expect(sim.scheduler.time - start).toBeLessThan(500);
    }
  },
);

test.each([
  ["a garbled reply", (caller) => caller.reply(Buffer.alloc(11))],
  ["a peer that lacks the call", (caller) => caller.fail(new RingletError("invalid", "Unknown call 9"))],
])("%s costs a read nothing but a second attempt", async (_, answer) => {
  const sim = await simulate({ seed: 10, peers: THREE });
  const db = await linkedClient(sim);
  await sim.run(db.put("k", "v", { w: 3 }));
  for (const name of THREE) {
    sim.parts(name).handlers.find(copiesCall.code).handler = (_, caller) => answer(caller);
  }
  expect((await sim.run(db.get("k")))?.value).toBe("v");
});

test("a distant replica slows few reads, and none by its whole delay", async () => {
  const sim = await simulate({ seed: 13, peers: THREE });
  const db = await linkedClient(sim);
  sim.network.latencyMs = (from, to) => (from === "b" || to === "b" ? 90 : 0.2);
  const took = [];
  for (const key of keysUpTo(300)) {
    const start = sim.scheduler.time;
    await sim.run(db.get(key));
    took.push(sim.scheduler.time - start);
  }
  expect(took.filter((ms) => ms > 10).length).toBeLessThan(30);
  expect(Math.max(...took)).toBeLessThan(180);
});

test("a replica whose disk is failing does not answer a read alone", async () => {
  const sim = await simulate({ seed: 14, peers: THREE });
  const db = await linkedClient(sim);
  sim.machine("b").disk.full = true;
  for (const key of keysUpTo(60)) await sim.run(db.put(key, key));
  await sim.advance(1000);
  for (const key of keysUpTo(60)) expect((await sim.run(db.get(key, { r: 1 })))?.value).toBe(key);
});

test("one request at a time, a read of one replica goes where a write to one went", async () => {
  const sim = await simulate({ seed: 15, peers: THREE });
  const db = await linkedClient(sim);
  sim.network.latencyMs = (from, to) => (from === "app" || to === "app" ? 0.2 : 5);
  for (const key of keysUpTo(60)) {
    await sim.run(db.put(key, key, { w: 1 }));
    expect((await sim.run(db.get(key, { r: 1 })))?.value).toBe(key);
  }
});

test.each([{}, { after: null }])("reads stay direct beside writes with the options %j", async (options) => {
  const sim = await simulate({ seed: 16, peers: THREE });
  const db = await linkedClient(sim);
  const gets = watch(sim, getCall);
  const reads = () => keysUpTo(100).map((key) => db.get(key));
  const writes = () => keysUpTo(100).map((key) => db.put(`other ${key}`, 1, options));
  await sim.run(Promise.all([...reads(), ...writes(), ...reads()]));
  expect(gets).toEqual([]);
});

test("closing a client waits for the reads that it has yet to send", async () => {
  const sim = await simulate({ seed: 11, peers: THREE });
  const db = await linkedClient(sim);
  await sim.run(db.put("k", "v"));
  const [item] = await sim.run(Promise.all([db.get("k"), db.close()]));
  expect(item?.value).toBe("v");
});

test("a hot item's reads are spread over all its replicas, and each counts once as a get", async () => {
  const sim = await simulate({ seed: 12, peers: THREE });
  const db = await linkedClient(sim);
  await sim.run(db.put("hot", "v", { w: 3 }));
  const served = () => THREE.map((name) => sim.parts(name).handlers.find(getCall.code).requests);
  const before = served();
  for (let read = 0; read < 300; read++) await sim.run(db.get("hot"));
  const counts = served().map((count, at) => count - before[at]);
  expect(counts.reduce((sum, count) => sum + count)).toBe(300);
  expect(Math.min(...counts)).toBeGreaterThan(70);
});

test("a command with one request opens no spare link, and one with more opens them all", async () => {
  const sim = await simulate({ seed: 1, peers: THREE });
  const clock = new SimProcess(sim.scheduler, "app");
  const world = { clock, random: sim.random, network: sim.network.of(clock), mayBeBrief: true };
  const db = await sim.run(connectOver(world, sim.machine("a").settings.address, {}));
  const frames = intercept(sim, { from: "app" }, "deliver").hits;
  const spokenTo = () => [...new Set(frames.map(({ to }) => to))].sort();
  await sim.run(db.get("key"));
  await sim.advance(100);
  expect(spokenTo()).toEqual(["a"]);
  await sim.run(db.get("key"));
  await sim.advance(100);
  expect(spokenTo()).toEqual(THREE);
});
