import { describe, expect, test } from "vitest";
import { Reader } from "../../src/base/bytes.js";
import { copiesCall } from "../../src/protocol/copies.js";
import { gossipCall } from "../../src/protocol/gossip.js";
import { getCall } from "../../src/protocol/items.js";
import { replicaReadCall } from "../../src/protocol/replicas.js";
import { strongGetCall } from "../../src/protocol/strong-items.js";
import { fencedCall } from "../../src/protocol/strong-replicas.js";
import { Sim } from "../sim/cluster.js";
import { bodiesOf } from "../sim/frames.js";

const PEERS = ["a", "b", "c", "d", "e"];
const KEYS = Array.from({ length: 20 }, (_, i) => `key ${i}`);
const READS = 60;

/** Each peer is a region of its own. A client whose name begins with a peer's shares its region. */
async function regions(seed, oneWayMs, peers = PEERS) {
  const sim = new Sim({ seed, peers });
  const path = { oneWayMs: (from, to) => (from[0] === to[0] ? 0 : oneWayMs) };
  sim.network.latencyMs = (from, to) => path.oneWayMs(from, to) + 0.1 + sim.random() * 4;
  for (const name of peers) await sim.run(sim.add(name).started);
  await sim.settle(300_000);
  const setUp = await sim.client("a-set-up", ["a"], { direct: false });
  await setUp.createTable("strong", { strong: true });
  await sim.settle(300_000);
  const frames = [];
  sim.network.fate = (frame) => {
    if (!frame.isHandshake) frames.push(frame);
    return "deliver";
  };
  for (const table of ["default", "strong"]) {
    await sim.run(setUp.table(table).putMany(KEYS.map((key) => [key, key])));
  }
  await sim.advance(3000);
  const sent = (call, from = undefined) =>
    frames
      .filter((frame) => (from ?? frame.from) === frame.from)
      .flatMap((frame) => bodiesOf(frame, call).map((body) => call.request.read(new Reader(body))));
  return { sim, path, frames, sent };
}

/** The share of reads that took more calls than a read needs: from the client, on the way, or to replicas. */
async function hedgedShare({ sim, frames, sent }, name, table, gapMs) {
  let hedged = 0;
  for (let i = 0; i < READS; i++) {
    const earlier = frames.splice(0);
    expect((await table.get(KEYS[i % KEYS.length])).value).toBe(KEYS[i % KEYS.length]);
    const routed = [...sent(getCall), ...sent(strongGetCall)];
    const fromClient = routed.filter(({ hops }) => hops === 0).length + sent(copiesCall, name).length / 2;
    const forwarded = routed.filter(({ hops }) => hops > 0).length;
    if (fromClient > 1 || forwarded > 1 || sent(replicaReadCall).length > 1) hedged++;
    frames.unshift(...earlier);
    await sim.advance(gapMs);
  }
  return hedged / READS;
}

describe.each([
  [1, 40],
  [2, 80],
])("seed %i, with %i ms each way between all peers", (seed, oneWayMs) => {
  test("few reads are hedged, no range changes owner and nobody is suspected", async () => {
    const world = await regions(seed, oneWayMs);
    const { sim, sent } = world;
    const shares = {};
    for (const place of ["a", "z"]) {
      for (const direct of [true, false]) {
        const name = `${place}-${direct ? "direct" : "indirect"}`;
        const db = await sim.client(name, PEERS, { direct });
        for (const table of ["default", "strong"]) {
          for (const gapMs of [0, 700]) {
            shares[`${name} ${table} ${gapMs}`] = await hedgedShare(world, name, db.table(table), gapMs);
          }
        }
      }
    }
    for (const name of PEERS) {
      const db = await sim.client(`${name}-writer`, [name], { direct: false });
      for (const key of KEYS) await db.table("strong").put(`${name} ${key}`, key);
    }
    const claims = PEERS.flatMap((peer) =>
      sent(fencedCall, peer)
        .filter(({ step }) => step === "claim")
        .map(({ position }) => ({ position, peer })),
    );
    const ranges = new Set(claims.map(({ position }) => position)).size;
    const ownerChanges = new Set(claims.map(({ position, peer }) => `${peer} ${position}`)).size - ranges;
    expect(ranges).toBeGreaterThan(0);
    expect(ownerChanges).toBe(0);
    expect(Object.entries(shares).filter(([, share]) => share >= 0.05)).toEqual([]);
    const rumours = sent(gossipCall).flatMap(({ rumours }) => rumours);
    expect(rumours.filter(({ liveness }) => liveness !== "alive")).toEqual([]);
  });

  test("a read gets round a frozen replica in a few round trips", async () => {
    const { sim } = await regions(seed, oneWayMs, ["a", "b", "c"]);
    const db = await sim.client("a-app", ["a"], { direct: false });
    for (const frozen of ["b", "c"]) {
      sim.machine(frozen).process.freeze();
      for (const key of KEYS.slice(0, 5)) {
        const began = sim.scheduler.time;
        expect((await db.get(key)).value).toBe(key);
        expect(sim.scheduler.time - began).toBeLessThan(150 + 2 * (2 * oneWayMs));
      }
      sim.machine(frozen).process.thaw();
      await sim.settle();
    }
  });
});

test("hedging dies down after the paths become slower", async () => {
  const world = await regions(5, 0, ["a", "b", "c"]);
  const db = await world.sim.client("a-app", ["a"], { direct: false });
  world.path.oneWayMs = (from, to) => (from[0] === to[0] ? 0 : 80);
  expect(await hedgedShare(world, "a-app", db, 0)).toBeGreaterThan(0);
  expect(await hedgedShare(world, "a-app", db, 0)).toBeLessThan(0.05);
});

test("a coordinator reads from a near replica rather than a far one", async () => {
  const { sim, frames } = await regions(6, 80, ["a", "a2", "c"]);
  const db = await sim.client("a-app", ["a"], { direct: false });
  for (const key of KEYS) await db.get(key);
  const asked = frames.filter((frame) => bodiesOf(frame, replicaReadCall).length > 0).map(({ to }) => to);
  expect(asked).toEqual(KEYS.map(() => "a2"));
});
