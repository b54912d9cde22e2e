import { expect, test } from "vitest";
import { Writer } from "../../src/base/bytes.js";
import { copiesCall } from "../../src/protocol/copies.js";
import { getCall, putCall } from "../../src/protocol/items.js";
import { replicaWritesCall } from "../../src/protocol/write-batches.js";
import { bareSocket, frameOf, messagesIn } from "../fuzz/target.js";
import { type Sim, simulate } from "../sim/cluster.js";
import { bodiesOf, codeOf, intercept } from "../sim/frames.js";

const MIB = 1024 * 1024;
const THREE = ["a", "b", "c"];

function gets(sim: Sim, key: string, count: number) {
  const writer = new Writer();
  getCall.request.write(writer, { position: sim.position(key), hops: 0, quorum: undefined, sloppy: undefined });
  return frameOf(Array.from({ length: count }, (_, at) => ({ code: getCall.code, id: at + 1, body: writer.finish() })));
}

function copies(sim: Sim, key: string, count: number) {
  const writer = new Writer();
  copiesCall.request.write(writer, { epoch: sim.map().epoch, wanted: Array(128).fill(sim.position(key)), checked: [] });
  const body = writer.finish();
  return frameOf(Array.from({ length: count }, (_, at) => ({ code: copiesCall.code, id: at + 1, body })));
}

function unreadAt(sim: Sim, name: string) {
  const sockets = [...sim.network.sockets].filter(({ process }) => process.name === name);
  return sockets.reduce((sum, { backlogBytes }) => sum + backlogBytes, 0);
}

function tally(codes: string[]) {
  const counts = {};
  for (const code of codes) counts[code] = (counts[code] ?? 0) + 1;
  return counts;
}

test("thousands of gets of a large value wait for their reader, and a reader that catches up gets them all", async () => {
  const sim = await simulate({ seed: 1, peers: THREE });
  await sim.via("a").put("large", new Uint8Array(MIB - 1));
  const { socket } = await bareSocket(sim, "a", "client");
  let served = 0;
  socket.listen({
    frame: (frame) => (served += messagesIn(frame).filter(({ code }) => code === 0).length),
    closed() {},
  });
  const { store } = sim.parts("a");
  const before = store.copiedBytes;
  sim.network.cutOneWay("a", "stranger");
  socket.send(gets(sim, "large", 2000));
  await sim.advance(10_000);
  expect(store.copiedBytes - before).toBeLessThan(20 * MIB);
  expect(unreadAt(sim, "a")).toBeLessThan(20 * MIB);
  expect((await sim.via("a").get("large"))?.value).toHaveLength(MIB - 1);

  const refusals = sim.parts("a").handlers.errors;
  sim.network.heal();
  await sim.until(() => served >= 100);
  expect(refusals.get("overloaded")).toBeUndefined();
});

test("a peer that only forwards, and cannot know the size of a reply, is bounded too", async () => {
  const sim = await simulate({ seed: 2, peers: [...THREE, "d"] });
  await sim.via("a").put("large", new Uint8Array(MIB - 1));
  const forwarder = sim.running().find((name) => !sim.owners("large").includes(name));
  const { socket } = await bareSocket(sim, forwarder, "client");
  sim.network.cutOneWay(forwarder, "stranger");
  socket.send(gets(sim, "large", 120));
  await sim.advance(5000);
  expect(unreadAt(sim, forwarder)).toBeLessThan(70 * MIB);
});

test("when many do not read, those that have been stuck longest are disconnected", async () => {
  const sim = await simulate({ seed: 3, peers: ["a"] });
  await sim.via("a").put("large", new Uint8Array(MIB - 1));
  const sockets = [];
  for (let i = 0; i < 40; i++) sockets.push((await bareSocket(sim, "a", "client")).socket);
  sim.network.cutOneWay("a", "stranger");
  for (const socket of sockets) {
    socket.send(gets(sim, "large", 20));
    await sim.advance(50);
  }
  const open = sockets.filter(({ other }) => !other.closed);
  expect(open.reduce((sum, { other }) => sum + other.backlogBytes, 0)).toBeLessThanOrEqual(256 * MIB);
  expect([open.includes(sockets[0]), open.includes(sockets.at(-1))]).toEqual([false, true]);
  expect((await sim.via("a").get("large"))?.value).toHaveLength(MIB - 1);
});

test("a long frame is worked off over many turns, its excess is refused, and another client is served meanwhile", async () => {
  const sim = await simulate({ seed: 4, peers: THREE });
  await sim.via("a").put("key", 1);
  const { socket, heard } = await bareSocket(sim, "a", "client");
  const { handlers } = sim.parts("a");
  const handled = () => handlers.find(getCall.code).requests + (handlers.errors.get("overloaded") ?? 0);
  let [last, mostAtOnce] = [handled(), 0];
  socket.send(gets(sim, "key", 60_000));
  const other = sim.via("a").get("key");
  await sim.until(() => {
    mostAtOnce = Math.max(mostAtOnce, handled() - last);
    last = handled();
    return last >= 60_001;
  });
  expect(mostAtOnce).toBeLessThanOrEqual(4096);
  expect((await other)?.value).toBe(1);
  await sim.advance(100);
  const answers = heard.frames.flatMap(messagesIn);
  const counts = tally(answers.map(({ code, body }) => (code === 0 ? "served" : /overloaded/.exec(String(body))?.[0])));
  expect(counts).toEqual({ served: expect.any(Number), overloaded: 60_000 - counts.served });
  expect(counts.served).toBeGreaterThanOrEqual(512 + 2048);
});

test("batches of reads wait for their reader too", async () => {
  const sim = await simulate({ seed: 1, peers: THREE });
  await sim.via("a").put("key", new Uint8Array(4000), { w: 3 });
  const { socket } = await bareSocket(sim, "a", "client");
  sim.network.cutOneWay("a", "stranger");
  socket.send(copies(sim, "key", 200));
  await sim.advance(10_000);
  expect(unreadAt(sim, "a")).toBeGreaterThan(8 * MIB);
  expect(unreadAt(sim, "a")).toBeLessThan(12 * MIB);
});

test("on a disk that takes 1 ms a lookup, batches of reads hold up a peer for under 50 ms at a time", async () => {
  const sim = await simulate({ seed: 1, peers: THREE });
  const { socket, heard } = await bareSocket(sim, "a", "client");
  const { store, clock } = sim.parts("a");
  const elapsed = clock.elapsed.bind(clock);
  let [lookups, last, mostAtOnce] = [0, 0, 0];
  clock.elapsed = () => elapsed() + lookups;
  store.peek = () => void lookups++;
  socket.send(copies(sim, "key", 30));
  await sim.until(() => {
    mostAtOnce = Math.max(mostAtOnce, lookups - last);
    last = lookups;
    return heard.frames.flatMap(messagesIn).length === 30;
  });
  expect(mostAtOnce).toBeGreaterThan(0);
  expect(mostAtOnce).toBeLessThan(50);
});

test.each(["linked", "being dialled"])("writes towards a frozen replica that is %s are bounded", async (state) => {
  const sim = await simulate({ seed: 5, peers: THREE });
  const db = await sim.client("app", ["a"], { direct: false });
  await db.put("key", 0);
  if (state === "linked") sim.network.cutOneWay("a", "c");
  else {
    sim.machine("c").process.freeze();
    sim.parts("a").links.drop(sim.id("c"), "the test drops it");
  }
  let bytes = 0;
  const toFrozen = (frame) => {
    for (const body of frame.to === "c" ? bodiesOf(frame, replicaWritesCall) : []) bytes += body.length;
    return false;
  };
  intercept(sim, { from: "a", when: toFrozen }, "deliver");
  const value = new Uint8Array(MIB - 1);
  for (let i = 0; i < 90; i++) await db.put("key", value);
  sim.network.heal();
  sim.machine("c").process.thaw();
  await sim.advance(100);
  expect(bytes).toBeGreaterThan(60 * MIB);
  expect(bytes).toBeLessThan(70 * MIB);
});

test("a burst of 50,000 puts succeeds with one attempt each, and past the client's limit the rest are refused at once", async () => {
  const sim = await simulate({ seed: 6, peers: ["a"] });
  const db = await sim.run(sim.connect("app", ["a"]));
  const before = sim.parts("a").handlers.find(putCall.code).requests;
  await sim.run(Promise.all(Array.from({ length: 50_000 }, (_, i) => db.put(`key${i % 500}`, i))));
  expect(sim.parts("a").handlers.errors.size).toBe(0);
  expect(sim.parts("a").handlers.find(putCall.code).requests - before).toBe(50_000);

  const burst = Array.from({ length: 103_000 }, () => codeOf(db.get("absent")));
  expect(await burst.at(-1)).toBe("overloaded");
  expect(tally(await sim.run(Promise.all(burst)))).toEqual({ "no error": 102_048, overloaded: 952 });
});

test("a client that is refused slows down, and speeds up again", async () => {
  const sim = await simulate({ seed: 7, peers: THREE });
  const db = await sim.run(sim.connect("app", THREE));
  const registrations = THREE.map((name) => sim.parts(name).handlers.find(getCall.code));
  const handlers = registrations.map(({ handler }) => handler);
  const times: number[] = [];
  for (const registration of registrations) {
    registration.handler = (_, caller) => {
      times.push(sim.scheduler.time);
      caller.fail({ code: "overloaded", message: "as the test asks" });
    };
  }
  const startedAt = sim.scheduler.time;
  const burst = Array.from({ length: 10_000 }, () => codeOf(db.get("key")));
  await sim.advance(4000);
  expect(await burst[0]).toBe("overloaded");
  expect(times.length).toBeLessThan(15 * 2500);
  expect(times.filter((time) => time > startedAt + 3000).length).toBeLessThan(2500);
  for (const [at, registration] of registrations.entries()) registration.handler = handlers[at];
  const counts = tally(await sim.run(Promise.all(burst), 2000));
  expect(counts["no error"]).toBeGreaterThan(5000);
});

test("when every request is slow and the peers still answer, few are sent twice", async () => {
  const sim = await simulate({ seed: 8, peers: THREE });
  const db = await sim.run(sim.connect("app", THREE));
  let attempts = 0;
  for (const name of THREE) {
    const { handlers, clock } = sim.parts(name);
    let freeAt = 0;
    handlers.find(getCall.code).handler = (_, caller) => {
      attempts++;
      freeAt = Math.max(freeAt, clock.elapsed()) + 0.5;
      clock.after(freeAt - clock.elapsed(), () => caller.reply({ basis: "quorum", now: 0, record: undefined }));
    };
  }
  await sim.run(Promise.all(Array.from({ length: 10_000 }, () => db.get("key"))));
  expect(attempts).toBeLessThan(12_500);
});

test("in an outage, a burst fails within its timeout instead of a window at a time", async () => {
  const sim = await simulate({ seed: 9, peers: ["a"] });
  const db = await sim.run(sim.connect("app", ["a"], { timeout: "300ms" }));
  await sim.run(db.get("key"));
  sim.machine("a").process.freeze();
  const codes = await sim.run(Promise.all(Array.from({ length: 30_000 }, () => codeOf(db.get("key")))), 1500);
  expect(Object.keys(tally(codes)).sort()).toEqual(["overloaded", "unavailable"]);
});
