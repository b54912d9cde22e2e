import { expect, test } from "vitest";
import { Operator } from "../../src/client/operator.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { contains, spanAt, tableSpan } from "../../src/ring/position.js";
import type { Sim } from "../sim/cluster.js";
import { all, damageable, fill, lose, lostOn, untilMended } from "./damage.js";
import { ABC, countOn, keysOf, numbered, recordOn, sessionOf, untilHealthy } from "./stories.js";

async function operatorOn(sim: Sim) {
  const operator = new Operator(sessionOf(await sim.run(sim.connect("operator", sim.running()))));
  return {
    preview: () => sim.run(operator.previewRecovery()),
    recover: (preview) => sim.run(operator.recover(preview)),
  };
}

test.each([
  [["a"], {}],
  [["a"], { strong: true }],
  [ABC, { replicas: 1 }],
  [ABC, { replicas: 1, strong: true }],
])("with a single copy among %o, %o, only the damaged keys fail, until recover", async (peers, options) => {
  const sim = await damageable(1, peers);
  const db = await sim.client("x", peers, { retryFor: "10ms" });
  await db.createTable("t", { ...options, partitioning: "fixed", ranges: 1 });
  await fill(sim, "t", numbered(100));
  const [name] = sim.owners("key-7", "t");
  lose(sim, name, sim.position("key-7", "t"));
  await sim.run(sim.restart(name).started);
  await sim.advance(60_000);
  const lost = keysOf(100).filter((key) => lostOn(sim, name).some((span) => contains(span, sim.position(key, "t"))));
  expect(lost).toContain("key-7");
  expect(lost.length).toBeLessThan(20);
  const table = db.table("t");
  const failure = { code: "unavailable", message: expect.stringMatching(/damaged.*\.sorted.*"ringlet recover"/) };
  await expect(table.get("key-7")).rejects.toMatchObject(failure);
  await expect(table.put("key-7", 1)).rejects.toThrow(failure.message.sample);
  for (const key of keysOf(100).filter((key) => !lost.includes(key))) expect(await table.get(key)).toBeDefined();
  expect((await db.status()).problems.join()).toMatch(/ringlet recover/);
  const left = countOn(sim, name, "t");

  const operator = await operatorOn(sim);
  const preview = await operator.preview();
  expect(preview).toMatchObject({ lost: [], damaged: [{ id: sim.id(name), tables: [{ table: "t", spans: 1 }] }] });
  expect(lostOn(sim, name)).toHaveLength(1);
  await operator.recover(preview);
  expect(await table.get("key-7")).toBeUndefined();
  expect(countOn(sim, name, "t")).toBe(left);
  await table.put("key-7", 1);
  await untilHealthy(sim, db);
});

test("replicas that lost the same span wait, and recover keeps all that any of them has", async () => {
  const sim = await damageable(1);
  const db = await sim.client("x");
  await db.createTable("t", { strong: true, partitioning: "fixed", ranges: 1 });
  await fill(sim, "t", numbered(30));
  const span = tableSpan(tableNamed(sim.map(), "t").id);
  for (const [at, name] of ABC.entries()) {
    const { store } = sim.parts(name);
    store.parts.tree.lose(span, "a test");
    for (const key of keysOf(30).filter((_, n) => n % 3 !== at)) store.unguarded.drop(sim.position(key, "t"));
  }
  await sim.advance(20_000);
  expect(ABC.map((name) => lostOn(sim, name).length)).toEqual([1, 1, 1]);
  // One peer hears the operator long after the others.
  const { mender } = sim.machine("c").peer.member.repair;
  const accept = mender.accept.bind(mender);
  mender.accept = (acceptance) =>
    new Promise<void>((resolve) => sim.parts("c").clock.after(2000, resolve)).then(() => accept(acceptance));
  const operator = await operatorOn(sim);
  await operator.recover(await operator.preview());
  await untilMended(sim);
  await untilHealthy(sim, db);
  for (const key of keysOf(30)) expect(await db.table("t").get(key)).toMatchObject({ value: "value" });
});

test("a span that can be mended is not offered, but is once its other holder is dead", async () => {
  const sim = await damageable(1);
  await fill(sim, "default", numbered(30));
  const operator = await operatorOn(sim);
  const { damage } = sim.parts("b").store;
  const regain = damage.regain.bind(damage);
  damage.regain = () => Promise.resolve(false);
  lose(sim, "b", sim.position("key-7"));
  expect((await operator.preview()).damaged).toBeUndefined();
  sim.crash("a");
  await sim.advance(20_000);
  damage.regain = regain;
  const preview = await operator.preview();
  expect(preview).toMatchObject({ lost: [{ id: sim.id("a") }], damaged: [{ id: sim.id("b") }] });
  await operator.recover(preview);
  await untilMended(sim);
  expect(recordOn(sim, "b", "key-7")).toEqual(recordOn(sim, "c", "key-7"));
});

// With every voter up, the peers regain their votes by themselves, and only their items need the operator.
test.each([
  [ABC, undefined],
  [["a", "b"], "it was put back"],
])("recover accepts a cluster that was put back whole, with %o left", async (left, stateLoss) => {
  const sim = await damageable(1);
  const db = await sim.client("x");
  await fill(sim, "default", numbered(30));
  if (!left.includes("c")) sim.crash("c");
  await sim.run(Promise.all(left.map((name) => sim.parts(name).store.damage.loseAll("it was put back"))));
  await sim.advance(20_000);
  await expect(db.get("key-7")).rejects.toThrow();
  const operator = await operatorOn(sim);
  const preview = await operator.preview();
  expect(preview.damaged.map((peer) => peer.stateLoss)).toEqual(left.map(() => stateLoss));
  await operator.recover(preview);
  await untilMended(sim);
  await untilHealthy(sim, db);
  for (const key of keysOf(30)) expect(await db.get(key)).toMatchObject({ value: "value" });
});

test("a move waits for a damaged single copy, and the other ranges move", async () => {
  const sim = await damageable(1, ["a"]);
  const db = await sim.client("x");
  await db.createTable("t", { replicas: 2, partitioning: "fixed", ranges: 8 });
  await fill(sim, "t", numbered(100));
  sim.parts("a").store.parts.tree.lose(spanAt(sim.position("key-7", "t")), "a test");
  await sim.run(sim.add("b").started);
  const unmoved = () => tableNamed(sim.map(), "t").ring.filter(({ replicas }) => replicas.length < 2);
  await sim.poll(() => unmoved().length === 1);
  await sim.advance(70_000);
  expect(unmoved().map((range) => contains(range, sim.position("key-7", "t")))).toEqual([true]);
  const operator = await operatorOn(sim);
  await operator.recover(await operator.preview());
  await untilHealthy(sim, db, 70_000);
  expect(countOn(sim, "b", "t")).toBe(100);
});

async function globallyIndexed() {
  const sim = await damageable(1, ["a"]);
  const db = await sim.client("x");
  await db.createTable("t", { partitioning: "fixed", ranges: 1 });
  const table = db.table("t");
  await table.createIndex("n", { type: "number", global: "hashed" });
  await table.put("k", { n: 1 });
  const keysWith = async (n: number) => (await sim.run(all(table.find({ n })))).map(({ key }) => key);
  const recover = async () => {
    const operator = await operatorOn(sim);
    const preview = await operator.preview();
    await operator.recover(preview);
    await untilMended(sim);
    await untilHealthy(sim, db);
    await sim.advance(2000);
    return preview.rebuilds;
  };
  await sim.advance(2000);
  return { sim, table, store: sim.parts("a").store, keysWith, recover };
}

test("recover rebuilds a global index that has lost entries", async () => {
  const { sim, store, keysWith, recover } = await globallyIndexed();
  const span = tableSpan(tableNamed(sim.map(), "t").indexes[0].id);
  store.parts.tree.lose(span, "a test");
  await sim.run(store.dropSpan(span));
  const rebuilds = await recover();
  expect(await keysWith(1)).toEqual(["k"]);
  expect(rebuilds).toEqual([{ table: "t", field: "n" }]);
});

test("after recover, a global index finds an item that has fallen back to a value whose entry was deleted", async () => {
  const { sim, table, store, keysWith, recover } = await globallyIndexed();
  const [position, old] = [sim.position("k", "t"), recordOn(sim, "a", "k", "t")];
  await table.put("k", { n: 2 });
  await sim.advance(2000);
  store.parts.tree.lose(spanAt(position), "a test");
  store.unguarded.drop(position);
  store.unguarded.apply(position, old);
  await recover();
  expect(await table.get("k")).toMatchObject({ value: { n: 1 } });
  expect(await keysWith(1)).toEqual(["k"]);
});
