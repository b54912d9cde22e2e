// What changes while a request waits for its blocks, and how much may wait.
import { expect, test, vi } from "vitest";
import { Reader } from "../../src/base/bytes.js";
import { encodeOverwrite, encodeStrong } from "../../src/model/record.js";
import { absentState } from "../../src/model/strong-record.js";
import { replicaWriteCall } from "../../src/protocol/replicas.js";
import { fencedCall } from "../../src/protocol/strong-replicas.js";
import { replicaWritesCall } from "../../src/protocol/write-batches.js";
import { MAX_WAITING } from "../../src/storage/fetcher.js";
import { AdmissionControl } from "../../src/transport/admission-control.js";
import { ABC, rangeOfKey, recordOn } from "../repair/stories.js";
import { simulate } from "../sim/cluster.js";
import { bodiesOf, intercept } from "../sim/frames.js";

/** The peer's next fetch lasts until it is released. */
function holdFetch(sim, name) {
  const { store } = sim.parts(name);
  const held = { isReached: false, release: () => {} };
  vi.spyOn(store, "isSlow", "get").mockReturnValue(true);
  vi.spyOn(store, "fetch").mockImplementationOnce(() => {
    held.isReached = true;
    return new Promise((resolve) => {
      held.release = resolve;
    });
  });
  return held;
}

async function split(sim, key) {
  const { generation } = rangeOfKey(sim, key);
  await sim.via("a").split(key);
  await sim.settle();
  expect(rangeOfKey(sim, key).generation).toBeGreaterThan(generation);
}

test("a replica refuses a write whose generation ended during its fetch", async () => {
  const sim = await simulate({ seed: 1, peers: ABC });
  const held = holdFetch(sim, "c");
  const record = encodeOverwrite({ time: sim.parts("a").clock.now(), origin: 1 }, absentState(0).content);
  const write = { position: sim.position("k"), generation: rangeOfKey(sim, "k").generation, record };
  const outcome = sim.parts("a").links.ask(sim.id("c"), replicaWriteCall, write);
  await sim.until(() => held.isReached);
  await split(sim, "k");
  held.release();
  await expect(sim.run(outcome)).rejects.toMatchObject({ code: "stale-map" });
  await sim.run(sim.parts("c").store.sync());
  expect(recordOn(sim, "c", "k")).toBeUndefined();
});

test("a coordinator writes under the generation that it has after its fetch", async () => {
  const sim = await simulate({ seed: 2, peers: ABC });
  const db = await sim.run(sim.connect("app", ["c"], { direct: false }));
  const held = holdFetch(sim, "c");
  const put = db.put("k", 1);
  await sim.until(() => held.isReached);
  await split(sim, "k");
  const sent = intercept(sim, { from: "c", call: replicaWritesCall }, "deliver").hits;
  held.release();
  await sim.run(put);
  const generations = sent
    .flatMap((frame) => bodiesOf(frame, replicaWritesCall))
    .flatMap((body) => replicaWritesCall.request.read(new Reader(body)))
    .map(({ generation }) => generation);
  expect(new Set(generations)).toEqual(new Set([rangeOfKey(sim, "k").generation]));
});

test("an acceptor refuses a record whose ballot was outranked during its fetch", async () => {
  const sim = await simulate({ seed: 3, peers: ABC });
  await sim.via("a").createTable("strong", { strong: true });
  await sim.settle();
  const { generation } = rangeOfKey(sim, "k", "strong");
  const ask = (step, counter) => {
    const ballot = { generation, counter, peer: sim.id("a") };
    const record = step === "store" ? encodeStrong({ ballot, sequence: 1, state: absentState(0) }) : undefined;
    const request = { position: sim.position("k", "strong"), generation, step, ballot, digest: 0, record };
    return sim.parts("a").links.ask(sim.id("c"), fencedCall, request);
  };
  await sim.run(ask("claim", 1));
  const held = holdFetch(sim, "c");
  const stored = ask("store", 1);
  await sim.until(() => held.isReached);
  expect(await sim.run(ask("claim", 2))).toMatchObject({ outrankedBy: 0 });
  held.release();
  expect(await sim.run(stored)).toMatchObject({ outrankedBy: 2 });
  expect(recordOn(sim, "c", "k", "strong")).toBeUndefined();
});

/** One peer with 40 items in files, whose disk has just been found slow. */
async function slowPeer(valueBytes) {
  const sim = await simulate({ seed: 4, peers: ["a"], storeLimits: { flushBytes: 100, cacheBytes: 100 } });
  for (let at = 0; at < 40; at++) await sim.via("a").put(`key-${at}`, "x".repeat(valueBytes));
  await sim.advance(1000);
  sim.machine("a").disk.readMs = 5;
  for (let at = 0; at < 4; at++) await sim.via("a").get(`key-${at}`);
  expect(sim.parts("a").store.isSlow).toBe(true);
  return sim;
}

test("admission control counts a large value while it is still being fetched", async () => {
  const sim = await slowPeer(100_000);
  const db = await sim.run(sim.connect("app", ["a"], { direct: false }));
  const count = vi.spyOn(AdmissionControl.prototype, "count");
  const fetch = vi.spyOn(sim.parts("a").store, "fetch");
  const heldBytes = () => count.mock.calls.reduce((sum, [, , bytes]) => sum + bytes, 0);
  const got = db.get("key-20");
  await sim.until(() => fetch.mock.calls.length > 0);
  expect(fetch.mock.results[0].value).toBeInstanceOf(Promise);
  expect(heldBytes()).toBeGreaterThan(100_000);
  await sim.run(got);
  expect(heldBytes()).toBe(0);
  count.mockRestore();
});

test.each([
  [0, MAX_WAITING.calls],
  [MAX_WAITING.bytes / 4, 4],
])("fetches that hold %i bytes are refused past %i, until those have ended", async (bytes, most) => {
  const sim = await slowPeer(100);
  const fetch = (key) => sim.parts("a").store.fetch(sim.position(key), bytes);
  const waiting = Array.from({ length: most }, () => fetch("key-20"));
  expect(() => fetch("key-21")).toThrow(expect.objectContaining({ code: "overloaded" }));
  await sim.run(Promise.all(waiting));
  await sim.run(fetch("key-21"));
});
