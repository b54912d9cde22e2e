import { describe, expect, test, vi } from "vitest";
import { type Range, rangeAt, rangesOf, tableNamed } from "../../src/ring/cluster-map.js";
import { beginPlan, plan } from "../../src/ring/planner.js";
import { tableSpan } from "../../src/ring/position.js";
import { cutOver } from "../../src/ring/range-edits.js";
import { type Sim, simulate } from "../sim/cluster.js";
import { at, FIVE, filled, keysOf, operatorOf, THREE } from "./stories.js";

const rangeOf = (sim: Sim, key: string) => rangeAt(tableNamed(sim.map(), "t"), sim.position(key, "t"));
const change = (sim: Sim, name: string, edit) => sim.run(sim.machine(name).peer.member.agreement.change(edit));
const crash = (sim: Sim, names: string[]) => names.map((name) => sim.crash(name));

/** A table "t" whose ranges have begun to move to the joiners, and stand still with nothing copied. */
async function midMove(options, { peers = THREE, joiners = ["d"], pick = (_: Range) => true } = {}) {
  const sim = await simulate({ seed: 1, peers });
  const db = await sim.client("app");
  await db.createTable("t", options);
  const operator = await operatorOf(sim);
  await operator.pause();
  for (const name of joiners) await sim.run(sim.add(name).started);
  await change(sim, "a", (map) => beginPlan(map, plan(map)));
  const key = keysOf(500).find((key) => rangeOf(sim, key).next && pick(rangeOf(sim, key)));
  const { replicas, next } = rangeOf(sim, key);
  const names = (ids: readonly string[]) => ids.map((id) => sim.nameOf(id));
  const staying = names(replicas.filter((id) => next.includes(id)));
  const outgoing = names(replicas.filter((id) => !next.includes(id)));
  return { sim, table: db.table("t"), key, staying, outgoing };
}

async function recover(sim: Sim) {
  await sim.advance(5000);
  const operator = await operatorOf(sim);
  const preview = await operator.previewRecovery();
  await operator.recover(preview);
  return { operator, preview };
}

/** At once, and again when every move is done. */
async function expectKept(sim: Sim, operator, key: string) {
  const table = (await sim.client("reader")).table("t");
  expect((await table.get(key))?.value).toBe("kept");
  await operator.resume();
  await sim.settle();
  expect((await table.get(key))?.value).toBe("kept");
}

describe.each([{ strong: true }, { strong: false }])("recover during a move, with %o", (options) => {
  test("keeps a write that only the newcomer holds", async () => {
    const { sim, table, key, staying, outgoing } = await midMove(options);
    crash(sim, outgoing);
    await table.put(key, "kept");
    await sim.advance(100);
    crash(sim, staying);
    sim.restart(outgoing[0]);
    const { operator } = await recover(sim);
    await expectKept(sim, operator, key);
  });

  test("keeps what the newcomer holds when it alone survives, and does not call that lost", async () => {
    const { sim, table, key } = await midMove(options);
    await table.put(key, "kept");
    await sim.advance(100);
    const moving = tableNamed(sim.map(), "t").ring.filter(({ next }) => next).length;
    const resting = tableNamed(sim.map(), "t").ring.length - moving;
    crash(sim, THREE);
    const { operator, preview } = await recover(sim);
    await expectKept(sim, operator, key);
    expect(preview.losses.find(({ table }) => table === "t")).toMatchObject({
      gone: { ranges: resting },
      doubtful: { ranges: moving },
      partial: { ranges: moving },
    });
  });

  test("keeps a write that one of three survivors holds, through a cancel too", async () => {
    const pick = ({ replicas, next }: Range) => next.filter((id) => !replicas.includes(id)).length === 2;
    const { sim, table, key, staying, outgoing } = await midMove(options, { joiners: ["d", "e", "f"], pick });
    const newcomers = sim.owners(key, "t").slice(3);
    crash(sim, [outgoing[0], newcomers[0]]);
    await table.put(key, "kept");
    await sim.advance(100);
    crash(sim, [...staying, outgoing[1]]);
    for (const name of [outgoing[0], newcomers[0]]) sim.restart(name);
    const { operator } = await recover(sim);
    await operator.cancel();
    const throughStale = await sim.client("stale", [outgoing[0]], { direct: false });
    expect((await throughStale.table("t").get(key))?.value).toBe("kept");
    await expectKept(sim, operator, key);
  });

  test("keeps the copy of a former replica that starts after the replicas are lost", async () => {
    const { sim, table, key, staying, outgoing } = await midMove(options, { peers: FIVE, joiners: ["f"] });
    await table.put(key, "kept");
    await sim.advance(100);
    crash(sim, outgoing);
    await change(sim, staying[0], (map) => cutOver(map, [rangeOf(sim, key)]));
    await sim.advance(100);
    crash(sim, [...staying, "f"]);
    sim.restart(outgoing[0]);
    const { operator } = await recover(sim);
    await expectKept(sim, operator, key);
  });

  test("stops a former replica that has begun to drop the last copy", async () => {
    const { sim, table, key, staying, outgoing } = await midMove(options);
    await table.put(key, "kept");
    const { store } = sim.parts(outgoing[0]);
    const dropSpan = store.dropSpan.bind(store);
    let release: () => void;
    const held = () =>
      new Promise<undefined>((resolve) => {
        release = () => resolve(undefined);
      });
    vi.spyOn(store, "dropSpan").mockImplementationOnce((span, _, isDue) => dropSpan(span, held, isDue));
    await change(sim, staying[0], (map) => cutOver(map, [rangeOf(sim, key)]));
    await sim.until(() => release !== undefined);
    crash(sim, [...staying, "d"]);
    const { operator } = await recover(sim);
    release();
    await sim.advance(100);
    await expectKept(sim, operator, key);
  });

  test("finds the newcomer's copy still there after a cancel, and after a refused leave", async () => {
    const { sim, table, key } = await midMove({ ...options, replicas: 1 });
    await table.put(key, "kept");
    sim.crash(sim.owners(key, "t")[0]);
    await sim.advance(3000);
    const operator = await operatorOf(sim);
    await expect(operator.leave(at("d"))).rejects.toThrow(/last copy.*ringlet recover/);
    await operator.cancel();
    await expectKept(sim, (await recover(sim)).operator, key);
  });
});

test("recover delivers the writes that a stand-in holds for the lost", async () => {
  const { sim } = await filled(2, FIVE, 0);
  const owners = sim.owners("cart");
  const standIn = FIVE.find((name) => !owners.includes(name));
  await sim.via(standIn).get("cart");
  crash(sim, owners);
  await sim.via(standIn).put("cart", "figs", { sloppy: true });
  await recover(sim);
  await sim.settle();
  await sim.advance(2000);
  expect((await sim.via(standIn).get("cart"))?.value).toBe("figs");
});

test.each([2, 3])("recover from %i lost peers of five rebuilds global indexes, and says so", async (lost) => {
  const sim = await simulate({ seed: 3, peers: FIVE });
  const db = await sim.client("app");
  const fields = ["x", "y"];
  for (const field of fields) await db.createIndex(field, { type: "number", global: "hashed" });
  const keys = keysOf(40);
  await db.putMany(keys.map((key, n) => [key, { x: n, y: n }]));
  await sim.advance(3000);
  // As if the survivors had missed every entry, which the lost peers acknowledged.
  for (const name of FIVE.slice(lost)) {
    for (const { id } of sim.map().tables.slice(1)) await sim.run(sim.parts(name).store.dropSpan(tableSpan(id)));
  }
  crash(sim, FIVE.slice(0, lost));
  const { preview } = await recover(sim);
  await sim.settle();
  await sim.advance(5000);
  const items = await db.getMany(keys);
  const unfound: string[] = [];
  for (const [n, key] of keys.entries()) {
    for (const field of items[n] ? fields : []) {
      const found = await sim.run(db.find({ [field]: n }).toArray());
      if (found.length !== 1) unfound.push(key);
    }
  }
  expect(unfound).toEqual([]);
  expect(items.filter(Boolean).length).toBeGreaterThan(10);
  expect(preview.rebuilds).toEqual(fields.map((field) => ({ table: "default", field })));
  expect(rangesOf(sim.map()).every(({ replicas }) => replicas.length === 5 - lost)).toBe(true);
});

describe("just after two of three peers die", () => {
  test("recover waits until the deaths are known", async () => {
    const { sim, operator } = await filled(4, THREE, 0);
    crash(sim, ["a", "b"]);
    const { lost } = await operator.previewRecovery();
    expect(lost.map(({ address }) => address).sort()).toEqual([at("a"), at("b")]);
  });

  test("status names recover", async () => {
    const { sim, db } = await filled(4, THREE, 0);
    crash(sim, ["a", "b"]);
    await sim.advance(10);
    expect((await db.status()).problems).toContainEqual(expect.stringMatching(/start.*ringlet recover/));
  });

  test("the survivor's answer is reported, and not the silence of the dead", async () => {
    const { sim } = await filled(6, THREE, 0);
    crash(sim, ["a", "b"]);
    await sim.advance(4000);
    // The dead now take longer to fail than the survivor takes to answer.
    sim.network.partition(["a", "b"], ["operator"]);
    await expect((await operatorOf(sim)).remove(at("a"))).rejects.toThrow(/ringlet recover/);
  });

  test.each(THREE)("remove names recover, when %s survives", async (survivor) => {
    const { sim } = await filled(5, THREE, 0);
    const lost = THREE.filter((name) => name !== survivor);
    crash(sim, lost);
    await expect((await operatorOf(sim)).remove(at(lost[0]))).rejects.toThrow(/ringlet recover/);
  });
});

test("a joiner that is told to leave stops with no error", async () => {
  const { sim } = await midMove({});
  await (await operatorOf(sim)).leave(at("d"));
  expect(await sim.run(sim.machine("d").peer.stopped)).toBeUndefined();
});
