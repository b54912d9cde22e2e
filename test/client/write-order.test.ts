import { expect, test } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { TICKS_PER_MS } from "../../src/model/stamp.js";
import { putsCall } from "../../src/protocol/write-batches.js";
import { simulate } from "../sim/cluster.js";

const THREE = ["a", "b", "c"];
const HOUR = 3_600_000;
const KEYS = Array.from({ length: 12 }, (_, at) => `key${at}`);
const LARGE = "x".repeat(5000);

async function linked(seed) {
  const sim = await simulate({ seed, peers: THREE });
  const db = await sim.run(sim.connect("app", THREE));
  await sim.run(
    db.putMany(
      KEYS.map((key) => [key, "old"]),
      { ttl: "1h" },
    ),
  );
  await sim.advance(50);
  return { sim, db };
}

test.each([
  ["a put, then one with a ttl", (db, key) => [db.put(key, "first"), db.put(key, "last", { ttl: "1h" })], "last"],
  ["a put with a ttl, then a delete", (db, key) => [db.put(key, "first", { ttl: "1h" }), db.delete(key)], undefined],
  ["a delete, then a large put", (db, key) => [db.delete(key), db.put(key, LARGE)], LARGE],
  ["a large put, then a small one", (db, key) => [db.put(key, LARGE), db.put(key, "last")], "last"],
  ["a put after a version, then a plain one", (db, key) => [db.put(key, 1, { after: null }), db.put(key, 2)], 2],
])("a client's write that overtakes its earlier one stands: %s", async (_, write, last) => {
  const { sim, db } = await linked(1);
  for (const key of KEYS) {
    await sim.run(Promise.all(write(db, key)));
    expect((await sim.run(db.get(key)))?.value).toBe(last);
  }
});

test("two puts keep their order when one replica refuses them", async () => {
  const { sim, db } = await linked(2);
  sim.parts(sim.nameOf(sim.map().members[0].id)).handlers.find(putsCall.code).handler = () => {
    throw new RingletError("stale-map", "Another epoch");
  };
  for (const key of KEYS) {
    await sim.run(Promise.all([db.put(key, "first"), db.put(key, "last")]));
    expect((await sim.run(db.get(key))).value).toBe("last");
  }
});

test("a write is still raised above another client's, whose time could be one of its own", async () => {
  const { sim, db } = await linked(3);
  await (await sim.client("fast", THREE, {}, HOUR)).put("k", "other's");
  const written = db.put("k", "mine", { ttl: "1h" });
  db.session.stamper.next(db.session.stamper.latestTime + 2 * HOUR * TICKS_PER_MS);
  await sim.run(written);
  expect((await sim.run(db.get("k"))).value).toBe("mine");
});

test("a full window of overtaken writes does not block the reads that they wait for", async () => {
  const { sim, db } = await linked(4);
  const writes = Array.from({ length: 1200 }, (_, at) => db.put("k", at, { ttl: "1h" }));
  writes.push(db.put("k", "last"));
  db.session.pacer.slowDown();
  await sim.run(Promise.all(writes));
  expect((await sim.run(db.get("k"))).value).toBe("last");
});
