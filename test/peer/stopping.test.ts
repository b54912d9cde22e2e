import { expect, test } from "vitest";
import { simulate } from "../sim/cluster.js";

async function healthy(...peers) {
  const sim = await simulate({ seed: peers.length, peers });
  while (!(await sim.via("a").status()).healthy) await sim.advance(200);
  return sim;
}

async function statusOf(sim, seenFrom = "a") {
  const status = await sim.via(seenFrom).status();
  const stoppable = status.members.filter(({ stoppable }) => stoppable).map(({ id }) => sim.nameOf(id));
  return { ...status, stoppable: stoppable.sort(), reasons: status.members.map((m) => m.neededFor).join() };
}

test.each([[["a"]], [["a", "b"]]])("no peer of %j may be stopped, though the cluster is healthy", async (peers) => {
  const status = await statusOf(await healthy(...peers));
  expect(status).toMatchObject({ healthy: true, available: true, stoppable: [] });
  expect(status.reasons).toMatch(/table "default"/);
});

test("any one of three may be stopped, and then no other", async () => {
  const sim = await healthy("a", "b", "c");
  expect((await statusOf(sim)).stoppable).toEqual(["a", "b", "c"]);
  sim.crash("c");
  expect(await statusOf(sim)).toMatchObject({ available: true, stoppable: ["c"] });
  sim.crash("b");
  const status = await statusOf(sim);
  expect(status).toMatchObject({ available: false, settled: false, healthy: false, stoppable: [] });
  expect(status.problems.join()).toMatch(/Requests are failing/);
});

test.each([{ w: 3 }, { r: 3 }, { replicas: 2 }, { replicas: 1 }])(
  "a table with %j needs every peer",
  async (options) => {
    const sim = await healthy("a", "b", "c");
    await sim.via("a").createTable("strict", options);
    await sim.settle();
    expect(await statusOf(sim)).toMatchObject({ stoppable: [], reasons: expect.stringMatching(/"strict"/) });
  },
);

test("a peer that tables can spare is still needed to agree on the map", async () => {
  const sim = await healthy("a", "b", "c");
  await sim.via("a").alterTable("default", { r: 1, w: 1 });
  sim.crash("c");
  expect(await statusOf(sim)).toMatchObject({ stoppable: ["c"], reasons: expect.stringMatching(/changes to tables/) });
});

test("a peer on a full disk does not count towards the others' quorums", async () => {
  const sim = await healthy("a", "b", "c");
  sim.machine("c").disk.full = true;
  await sim.via("a").createTable("late");
  expect((await statusOf(sim)).stoppable).toEqual(["c"]);
});

test("the only peer that reaches both others may not be stopped", async () => {
  const sim = await healthy("a", "b", "c");
  sim.network.partition(["b"], ["c"]);
  await sim.poll(() => sim.parts("b").membership.unreachable().length > 0);
  expect((await statusOf(sim)).stoppable).toEqual(["b", "c"]);
});

test("a peer that is cut off says that nothing is settled or available", async () => {
  const sim = await healthy("a", "b", "c");
  sim.network.partition(["a", "b"], ["c"]);
  expect(await statusOf(sim, "c")).toMatchObject({ settled: false, healthy: false, available: false, stoppable: [] });
});
