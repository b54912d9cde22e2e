// The faults that the simulator led to, each as a story, which keeps its meaning when the code changes.
import { expect, test } from "vitest";
import { Reader } from "../../src/base/bytes.js";
import { fencedCall } from "../../src/protocol/strong-replicas.js";
import { operatorOf } from "../rebalance/stories.js";
import { simulate } from "./cluster.js";
import { bodiesOf, codeOf, intercept } from "./frames.js";

test("a former replica's record that was never chosen does not undo what a strong read has shown", async () => {
  const sim = await simulate({ seed: 1, peers: ["a", "b", "c"] });
  const db = await sim.client("app");
  await db.createTable("t", { strong: true, partitioning: "fixed", ranges: 1 });
  await sim.settle();
  const [first, second] = sim.owners("k", "t");
  const isStore = (body: Buffer) => fencedCall.request.read(new Reader(body)).step === "store";
  const stores = intercept(sim, { call: fencedCall, when: (f) => bodiesOf(f, fencedCall).some(isStore) }, "drop");
  const incrementAlone = async (owner: string, by: number) => {
    const client = await sim.client(`via-${owner}`, [owner], { direct: false, timeout: "20ms", retryFor: "1ms" });
    const outcome = codeOf(client.table("t").increment("k", by));
    await sim.until(() => sim.parts(owner).store.get(sim.position("k", "t")) !== undefined);
    sim.crash(owner);
    expect(await outcome).toBe("outcome-unknown");
  };
  await incrementAlone(first, 1);
  await sim.advance(50);
  await incrementAlone(second, 10);
  stores.lift();
  await sim.run(sim.restart(first).started);
  await sim.advance(3000);
  await db.alterTable("t", { replicas: 1 });
  await sim.poll(() => sim.owners("k", "t").length === 1);
  const read = async () => (await db.table("t").get("k"))?.value;
  expect(await read()).toBe(1);

  sim.restart(second);
  await sim.settle();
  expect(await read()).toBe(1);
});

test("a peer that has left, and has yet to exit, takes no sloppy write with it", async () => {
  const sim = await simulate({ seed: 1, peers: ["a", "b", "c", "d"] });
  const db = await sim.client("app");
  await db.createTable("carts", { sloppy: true });
  await sim.settle();
  const client = await sim.client("via-d", ["d"], { direct: false, retryFor: "100ms" });
  const { self } = sim.parts("d");
  await (await operatorOf(sim)).leave("d:7100");
  await sim.until(() => sim.map().removed.includes(self));
  sim.network.partition(["d"], ["a", "b", "c"]);
  const outcome = await codeOf(client.table("carts").put("cart", "figs"));
  sim.network.heal();
  await sim.until(() => !sim.machine("d").process.alive);
  await sim.advance(1000);
  expect([outcome, await db.table("carts").get("cart")]).toEqual(["outcome-unknown", undefined]);
});

test("a peer that has left exits, though most of those that it would tell are destroyed", async () => {
  const sim = await simulate({ seed: 1, peers: ["a", "b", "c", "d", "e"] });
  const { self } = sim.parts("e");
  await (await operatorOf(sim)).leave("e:7100");
  await sim.until(() => sim.parts("a").maps.current.removed.includes(self));
  for (const name of ["b", "c", "d"]) sim.crash(name);
  await sim.poll(() => !sim.machine("e").process.alive);
  await expect(sim.machine("e").peer?.stopped).resolves.toBeUndefined();
});
