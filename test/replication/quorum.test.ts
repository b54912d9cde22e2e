import { expect, test } from "vitest";
import { getCall, putCall } from "../../src/protocol/items.js";
import { replicaReadCall } from "../../src/protocol/replicas.js";
import { replicaWritesCall } from "../../src/protocol/write-batches.js";
import { simulate } from "../sim/cluster.js";
import { codeOf, intercept, withoutRepair } from "../sim/frames.js";

const FIVE = ["a", "b", "c", "d", "e"];
const THREE = ["a", "b", "c"];
const NO_HINTS = { hintLimitBytes: 0 };

test("a key written through any peer reads back through any other, and three peers hold it", async () => {
  const sim = await simulate({ seed: 1, peers: FIVE });
  for (let i = 0; i < 50; i++) await sim.via(FIVE[i % 5]).put(`key${i}`, { i });
  for (let i = 0; i < 50; i++) {
    expect((await sim.via(FIVE[(i + 1 + (i % 4)) % 5]).get(`key${i}`))?.value).toEqual({ i });
    const holding = FIVE.filter((name) => sim.parts(name).store.get(sim.position(`key${i}`)));
    expect(holding).toEqual(sim.owners(`key${i}`).toSorted());
    expect(holding).toHaveLength(3);
  }
});

test("a client's put with a ttl goes straight to an owner, and a coordinator's read asks only one more replica", async () => {
  const sim = await simulate({ seed: 2, peers: FIVE });
  const db = await sim.client("app", ["a"]);
  for (let i = 0; i < 20; i++) await db.put(`key${i}`, "x");
  for (let i = 0; i < 20; i++) {
    const puts = intercept(sim, { call: putCall }, "deliver");
    await db.put(`key${i}`, "x", { w: 3, ttl: "1h" });
    expect(puts.hits).toHaveLength(1);
    expect(sim.owners(`key${i}`)).toContain(puts.hits[0].to);
    const gets = intercept(sim, { call: getCall }, "deliver");
    const reads = intercept(sim, { call: replicaReadCall }, "deliver");
    await sim.via(puts.hits[0].to).get(`key${i}`);
    expect(gets.hits).toHaveLength(1);
    expect(reads.hits).toHaveLength(1);
  }
});

test.each(["crash", "freeze"])("no request fails or takes 500 ms when any one peer suffers a %s", async (fault) => {
  for (const victim of FIVE) {
    const sim = await simulate({ seed: 3, peers: FIVE });
    const direct = await sim.client("app");
    const routed = sim.via(FIVE.find((name) => name !== victim) as string);
    for (let i = 0; i < 10; i++) await direct.put(`key${i}`, "warm");
    if (fault === "crash") sim.crash(victim);
    else sim.machine(victim).process.freeze();
    for (let i = 0; i < 60; i++) {
      const db = i % 2 ? direct : routed;
      for (const request of [() => db.put(`key${i}`, i), () => db.get(`key${i}`)]) {
        const start = sim.scheduler.time;
        await request();
        expect(sim.scheduler.time - start).toBeLessThan(500);
      }
      await sim.advance(100);
    }
  }
});

test("every acknowledged write outlives a power cut of all peers", async () => {
  for (let seed = 0; seed < 10; seed++) {
    const sim = await simulate({ seed, peers: THREE });
    const db = await sim.run(sim.connect("app", THREE));
    const acknowledged: string[] = [];
    const write = async (caller: number) => {
      for (let i = 0; acknowledged.length < 100; i++) {
        await db.put(`key${caller}-${i}`, "x");
        acknowledged.push(`key${caller}-${i}`);
      }
    };
    const writers = Promise.allSettled([0, 1, 2, 3].map(write));
    await sim.until(() => acknowledged.length >= 100);
    for (const name of THREE) sim.crash(name);
    await sim.run(writers);
    for (const name of THREE) sim.restart(name);
    await sim.settle();
    const found = await sim.via("b").getMany(acknowledged);
    expect(found.map((item) => item?.value)).toEqual(acknowledged.map(() => "x"));
  }
});

test("a read that finds replicas differing writes back before it answers, so no later read goes back", async () => {
  const sim = await simulate({ seed: 4, peers: THREE, settings: NO_HINTS });
  withoutRepair(sim);
  await sim.via("a").put("k", "old", { w: 3 });
  const lost = intercept(sim, { from: "a", call: replicaWritesCall }, "drop");
  await sim.via("a").put("k", "new", { w: 1 });
  await sim.advance(5);
  lost.lift();
  expect((await sim.via("a").get("k"))?.value).toBe("new");
  sim.crash("a");
  expect((await sim.via("b").get("k"))?.value).toBe("new");
});

test("a read repair that meets a new generation is not sent again: the read starts over", async () => {
  const sim = await simulate({ seed: 5, peers: THREE, settings: NO_HINTS });
  withoutRepair(sim);
  const lost = intercept(sim, { from: "a", call: replicaWritesCall }, "drop");
  await sim.via("a").put("k", "only on a", { w: 1 });
  await sim.advance(5);
  lost.lift();
  const position = sim.position("k");
  const delayed = intercept(sim, { from: "a", call: replicaWritesCall, times: 2 }, { delayMs: 150 });
  const read = sim.via("a").get("k");
  await sim.until(() => delayed.hits.length === 2);
  // What a purge does: a new generation, under which the key is gone everywhere.
  sim.parts("a").store.drop(position);
  const renew = sim.machine("b").peer?.member?.agreement.change((map) => ({
    ...map,
    tables: map.tables.map((table) => ({
      ...table,
      ring: table.ring.map((range) => ({ ...range, generation: map.epoch + 1 })),
    })),
  }));
  await Promise.all([renew, read]);
  expect(await read).toBeUndefined();
  expect(THREE.filter((name) => sim.parts(name).store.get(position))).toEqual([]);
});

test("without a quorum, a write that is refused as unavailable did not happen", async () => {
  const sim = await simulate({ seed: 6, peers: THREE });
  await sim.via("a").put("k", "before");
  sim.crash("b");
  sim.crash("c");
  await sim.advance(100);
  const start = sim.scheduler.time;
  await expect(sim.via("a").put("k", "refused")).rejects.toMatchObject({
    code: "unavailable",
    message: expect.stringMatching(/needs 2 of its 3 replicas.*[bc]:7100/),
  });
  expect(sim.scheduler.time - start).toBeLessThan(2500);
  expect(await codeOf(sim.via("a").get("k"))).toBe("unavailable");
  expect((await sim.via("a").get("k", { r: 1 }))?.value).toBe("before");
});

test("once an attempt may have been accepted, a later refusal is reported as outcome-unknown", async () => {
  const sim = await simulate({ seed: 7, peers: THREE });
  await sim.via("a").put("k", "before");
  const sent = intercept(sim, { from: "a", call: replicaWritesCall }, "drop");
  const put = codeOf(sim.via("a").put("k", "perhaps"));
  await sim.until(() => sent.hits.length === 2);
  sim.crash("b");
  sim.crash("c");
  expect(await put).toBe("outcome-unknown");
  expect((await sim.via("a").get("k", { r: 1 }))?.value).toBe("perhaps");
});

test("a peer that forwarded a write keeps the doubt when its next choice refuses", async () => {
  const sim = await simulate({ seed: 8, peers: FIVE });
  const owners = sim.owners("k");
  const outsider = FIVE.find((name) => !owners.includes(name)) as string;
  await sim.via(outsider).put("k", "before");
  sim.crash(owners[2]);
  await sim.advance(2000);
  const put = () => codeOf(sim.via(outsider).put("k", "perhaps", { w: 3 }));
  expect(await put()).toBe("unavailable");
  intercept(sim, { from: outsider, to: owners[0], call: putCall, times: 1 }, "reset");
  expect(await put()).toBe("outcome-unknown");
});

test("a full disk is never acknowledged, names itself in status, and heals once there is space", async () => {
  const sim = await simulate({ seed: 9, peers: THREE });
  sim.machine("c").disk.full = true;
  expect(["outcome-unknown", "unavailable"]).toContain(await codeOf(sim.via("a").put("all", "x", { w: 3 })));
  for (const name of THREE) await sim.via(name).put(`via ${name}`, "x");
  expect((await sim.via("a").status()).problems.join()).toMatch(/c:7100 cannot write to its disk.*ENOSPC/);

  await sim.run(sim.add("d").started);
  await sim.advance(3000);
  sim.crash("c");
  sim.machine("c").disk.full = false;
  sim.restart("c");
  await sim.settle();
  for (const name of THREE) expect((await sim.via("c").get(`via ${name}`))?.value).toBe("x");
  await sim.via("c").put("all", "y", { w: 3 });
});
