import { tracingChannel } from "node:diagnostics_channel";
import { getEventListeners } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { simulate } from "../sim/cluster.js";
import { EVERY_CALL, WRITES } from "./every-call.js";

const PEERS = ["a", "b", "c"];
const REASON = new Error("The user left");
const upTo = (count) => Array.from({ length: count }, (_, n) => n);
const failureOf = (call) =>
  call.then(
    () => expect.unreachable(),
    (error) => error,
  );

async function cluster(options = {}, peers = PEERS) {
  const sim = await simulate({ seed: 1, peers });
  const db = await sim.run(sim.connect("app", peers, options));
  const t = await sim.run(db.createTable("t", { strong: true, sort: "number" }));
  await sim.run(t.createIndex("n"));
  await sim.settle();
  await sim.run(t.get(["k", 1]));
  const delayReplies = (ms) => {
    sim.network.latencyMs = (_, to) => (to === "app" ? ms : 0.2);
  };
  return { sim, db, t, delayReplies };
}

describe("every call", () => {
  const calls = Object.entries(EVERY_CALL);

  // A new method goes into `EVERY_CALL` if users call it, and otherwise into `others`.
  test("is in this file's list", async () => {
    const { db } = await cluster({}, ["a"]);
    const methodsOf = (object) => {
      const parent = Object.getPrototypeOf(object);
      return parent === Object.prototype ? [] : [...Object.getOwnPropertyNames(parent), ...methodsOf(parent)];
    };
    const names = [...methodsOf(db), ...methodsOf(db.cluster).map((name) => `cluster.${name}`)];
    const others =
      /constructor|^(table|close|userTables|latestMap|administer|withTable|read|write|\w+Item|onTable|watchReadings|storedChanges|valueFormat|list|origin|parseSort|parseKey|admit|refuse|cluster\.(orderAbout|call))$/;
    expect(names.filter((name) => !others.test(name)).sort()).toEqual(Object.keys(EVERY_CALL).sort());
  });

  test("sends nothing if its signal has fired, and is traced", async () => {
    const { sim, db, t } = await cluster();
    const traced = [];
    const subscriber = { error: ({ operation, error }) => traced.push([operation, error]) };
    tracingChannel("ringlet:call").subscribe(subscriber);
    onTestFinished(() => void tracingChannel("ringlet:call").unsubscribe(subscriber));
    let sent = 0;
    sim.network.fate = ({ from }) => {
      if (from === "app") sent++;
      return "deliver";
    };
    for (const [, call] of calls) await failureOf(call(db, t, { signal: AbortSignal.abort(REASON) }));
    await sim.advance(5);
    expect(traced).toEqual(calls.map(([name]) => [name, REASON]));
    expect(sent).toBe(0);
  });

  test.each(["signal", "timeout"])("ends on its %s, in doubt only if a write had left", async (way) => {
    const { sim, db, t } = await cluster();
    sim.network.partition(["app"], PEERS);
    const controller = new AbortController();
    const options = way === "signal" ? { signal: controller.signal } : { timeout: "50ms" };
    const ended = {};
    for (const [name, call] of calls) {
      void failureOf(call(db, t, options)).then((error) => {
        ended[name] = error === REASON ? "reason" : error.code;
      });
    }
    await sim.advance(49);
    expect(ended).toEqual({});
    controller.abort(REASON);
    await sim.advance(2);
    const sure = way === "signal" ? "reason" : "unavailable";
    expect(ended).toEqual(
      Object.fromEntries(calls.map(([name]) => [name, WRITES.test(name) ? "outcome-unknown" : sure])),
    );
    expect(getEventListeners(controller.signal, "abort")).toEqual([]);
    await sim.run(db.close());
  });

  test("refuses a signal or a timeout that is not one", async () => {
    const { sim, db, t } = await cluster({}, ["a"]);
    for (const options of [{ signal: new AbortController() }, { timeout: 200 }, { timeout: "200" }]) {
      for (const [name, call] of calls) {
        expect(await sim.run(failureOf(call(db, t, options))), name).toMatchObject({ code: "invalid" });
      }
    }
  });
});

test("of a cancelled burst, the writes that waited for room never leave, and say so", async () => {
  const { sim, db } = await cluster({}, ["a"]);
  const controller = new AbortController();
  const keys = upTo(2100).map(String);
  const writes = keys.map((key) => failureOf(db.put(key, 1, { signal: controller.signal })));
  const bystander = db.put("bystander", 1);
  controller.abort(REASON);
  const errors = await Promise.all(writes);
  await sim.run(bystander);
  await sim.advance(1000);
  const stored = await sim.run(db.getMany(keys));
  expect(errors.map((error) => error === REASON)).toEqual(keys.map((_, n) => n >= 2048));
  expect(errors[0]).toMatchObject({ code: "outcome-unknown", cause: REASON, table: "default", key: "0" });
  expect(stored.map((item) => item === undefined)).toEqual(errors.map((error) => error === REASON));
});

test("a timeout counts the wait for room, and for an update's turn", async () => {
  const { sim, db, t, delayReplies } = await cluster({}, ["a"]);
  delayReplies(100);
  const first = t.update(["k", 1], () => 1);
  const burst = upTo(2048).map((n) => db.put(`${n}`, 1));
  const waiting = [db.put("late", 1, { timeout: "20ms" }), t.update(["k", 1], () => 2, { timeout: "20ms" })];
  const errors = await sim.run(Promise.all(waiting.map(failureOf)), 25);
  expect(errors.map(({ code }) => code)).toEqual(["unavailable", "unavailable"]);
  await sim.run(Promise.all([first, ...burst]));
  await sim.advance(1000);
  expect([await sim.run(db.get("late")), (await sim.run(t.get(["k", 1]))).value]).toEqual([undefined, 1]);
});

test("a call's timeout can be longer than its connection's", async () => {
  const { sim, db } = await cluster({ timeout: "100ms", retryFor: "1m" });
  sim.network.partition(["app"], PEERS);
  const patient = db.get("k", { timeout: "1m" });
  expect(await sim.run(failureOf(db.get("k")))).toMatchObject({ code: "unavailable" });
  await sim.advance(2000);
  sim.network.heal();
  expect(await sim.run(patient)).toBeUndefined();
});

test("an update that is cancelled while its function runs writes nothing", async () => {
  const { sim, t } = await cluster({}, ["a"]);
  const controller = new AbortController();
  const change = () => controller.abort(REASON) ?? 1;
  expect(await sim.run(failureOf(t.update(["k", 1], change, { signal: controller.signal })))).toBe(REASON);
  await sim.advance(100);
  expect(await sim.run(t.get(["k", 1]))).toBeUndefined();
});

test("a batch that is cancelled between two writes is in doubt", async () => {
  const { sim, db } = await cluster({}, ["a"]);
  const controller = new AbortController();
  const scopeOf = db.origin.within.bind(db.origin);
  // The moment between one write's end and the next one's start can be reached only from inside.
  db.origin.within = (scope) => {
    const leave = scope.leave.bind(scope);
    scope.leave = (request) => leave(request) ?? queueMicrotask(() => controller.abort(REASON));
    return scopeOf(scope);
  };
  const batch = db.putMany(
    [1, 2].map((n) => ["k", n]),
    { signal: controller.signal },
  );
  expect(await sim.run(failureOf(batch))).toMatchObject({ code: "outcome-unknown" });
  expect((await sim.run(db.get("k"))).value).toBe(1);
});

test("a cancelled loop gives no further item, and its cursor resumes it", async () => {
  const { sim, t } = await cluster({}, ["a"]);
  await sim.run(t.putMany(upTo(5).map((n) => [["k", n], n])));
  const controller = new AbortController();
  const listing = t.query("k", { signal: controller.signal });
  const seen = [];
  const loop = async () => {
    for await (const { value } of listing) if (seen.push(value) === 2) controller.abort(REASON);
  };
  expect(await sim.run(failureOf(loop()))).toBe(REASON);
  const rest = await sim.run(t.query("k", { cursor: listing.cursor }).toArray());
  expect([seen, rest.map(({ value }) => value)]).toEqual([
    [0, 1],
    [2, 3, 4],
  ]);
});

test("any number of calls share one listener on a signal, and leave none", async () => {
  const { sim, db } = await cluster({}, ["a"]);
  const { signal } = new AbortController();
  const calls = upTo(50).map((n) => db.put(`${n}`, n, { signal }));
  expect(getEventListeners(signal, "abort")).toHaveLength(1);
  await sim.run(Promise.all(calls));
  await sim.run(db.scan({ signal })[Symbol.asyncIterator]().next());
  expect(getEventListeners(signal, "abort")).toEqual([]);
});

test("the log hears once of a dead peer, and of its return", async () => {
  const lines = [];
  const at = (level) => (fields, message) => lines.push([level, fields.address, message].join(" "));
  const log = { debug() {}, info: at("info"), warn: at("warn"), error: at("error") };
  const { sim, db } = await cluster({ log });
  const readAll = async () => {
    for (const _ of upTo(10)) await sim.run(db.get("k", { r: 3, timeout: "300ms" }).catch(() => {}));
  };
  await readAll();
  sim.crash("b");
  await readAll();
  await sim.run(sim.restart("b").started);
  await sim.settle();
  await sim.advance(5000);
  await readAll();
  expect([...new Set(lines)].filter((line) => line.includes("b:7100"))).toEqual([
    "info b:7100 Lost the connection to a peer",
    "warn b:7100 A peer cannot be reached",
    "info b:7100 A peer can be reached again",
  ]);
  expect(lines.filter((line) => line.startsWith("warn"))).toHaveLength(1);
});
