import { expect, test } from "vitest";
import { simulate } from "../sim/cluster.js";
import { codeOf, intercept } from "../sim/frames.js";

const MINUTE = 60_000;
const YEAR = 365 * 86_400_000;
const PLACES = [0, 1, 2];
const SKEWS = PLACES.flatMap((place) => [-2 * MINUTE, 10 * YEAR].map((skewMs) => ({ place, skewMs })));

/** A table whose key "k" has a wrong clock on the replica at this place of its list. */
async function skewed(strong: boolean, place: number, skewMs: number) {
  const sim = await simulate({ seed: 1 + place, peers: ["a", "b", "c"] });
  const table = await (await sim.client("app")).createTable("t", { strong });
  await sim.settle();
  const owners = sim.owners("k", "t");
  const skew = () => {
    sim.machine(owners[place]).process.skewMs = skewMs;
  };
  const take = () => codeOf(table.put("k", "mine", { ifAbsent: true, ttl: "30s" }));
  return { sim, table, owners, skew, take };
}

test("a lock that follows an expired one has one holder, though a replica's clock is 2 minutes behind", async () => {
  const { sim, table, owners, skew, take } = await skewed(true, 1, -2 * MINUTE);
  const [owner, slow, right] = owners;
  skew();
  await table.put("k", "old", { ifAbsent: true, ttl: "1s" });
  await sim.advance(2 * MINUTE + 2000);
  // The old lock's end is agreed with the slow replica, and the new one's would be with the other.
  const late = intercept(sim, { from: right, to: owner, channel: "data" }, "drop");
  expect(await take()).toBe("no error");
  late.lift();
  sim.crash(slow);
  expect(await take()).toBe("condition-failed");
});

test.each(SKEWS)("a lock lasts its ttl and no longer, with replica $place off by $skewMs ms", async (wrong) => {
  const { sim, table, skew, take } = await skewed(true, wrong.place, wrong.skewMs);
  skew();
  expect(await take()).toBe("no error");
  await sim.advance(29_000);
  expect(await take()).toBe("condition-failed");
  await sim.advance(1100);
  expect(await sim.run(table.scan().toArray())).toEqual([]);
  expect(await take()).toBe("no error");
});

test.each(["none", "one"])(
  "a lock outlives a slow owner's death, with %s of the others away at first",
  async (away) => {
    const { sim, owners, skew, take } = await skewed(true, 0, -2 * MINUTE);
    skew();
    if (away === "one") sim.crash(owners[2]);
    expect(await take()).toBe("no error");
    sim.crash(owners[0]);
    await sim.run(sim.restart(owners[2]).started);
    await sim.advance(5000);
    expect(await take()).toBe("condition-failed");
  },
);

test.each(SKEWS)("an idempotency key is kept for 5 minutes, with replica $place off by $skewMs ms", async (wrong) => {
  const { sim, table, owners, skew } = await skewed(true, wrong.place, wrong.skewMs);
  const count = () => table.increment("k", 1, { idempotencyKey: "order" });
  if (wrong.skewMs < 0) skew();
  expect(await count()).toBe(1);
  skew();
  await sim.advance(4 * MINUTE);
  expect(await table.increment("k")).toBe(2);
  sim.crash(owners[wrong.place]);
  expect(await count()).toBe(1);
  await sim.advance(MINUTE + 1000);
  expect(await count()).toBe(3);
});

test.each([-2 * MINUTE, 10 * YEAR])(
  "a quorum table's ttl holds through a peer that is off by %i ms",
  async (skewMs) => {
    const { sim, owners, skew } = await skewed(false, 0, skewMs);
    skew();
    await sim.via(owners[0]).table("t").put("k", "session", { ttl: "30s" });
    sim.crash(owners[0]);
    const read = async () => (await sim.via(owners[1]).table("t").get("k"))?.value;
    await sim.advance(29_000);
    expect(await read()).toBe("session");
    await sim.advance(1100);
    expect(await read()).toBeUndefined();
  },
);

test("a version from a fast clock cannot replace another cluster's writes", async () => {
  const [old, rebuilt] = [await simulate({ seed: 1, peers: ["a"] }), await simulate({ seed: 2, peers: ["a"] })];
  const { version } = await (await old.client("fast", ["a"], {}, YEAR)).put("k", "old");
  const db = await rebuilt.client("app");
  await db.put("k", "unseen");
  expect(await codeOf(db.put("k", "stale", { after: version }))).toBe("invalid");
  expect((await db.get("k"))?.value).toBe("unseen");
});

test("a version from a fast clock replaces nothing newer once its key is purged, or its table made anew", async () => {
  const sim = await simulate({ seed: 1, peers: ["a", "b", "c"] });
  const [fast, db] = [await sim.client("fast", ["a"], {}, YEAR), await sim.client("app")];
  const { version } = await fast.put("k", "old");
  await fast.delete("k");
  await sim.poll(() => sim.running().every((name) => !sim.parts(name).store.get(sim.position("k"))), 10 * MINUTE);
  await db.put("k", "unseen");
  await db.put("k", "stale", { after: version });
  await expect(db.get("k")).rejects.toMatchObject({ values: ["unseen", "stale"] });

  const kept = await (await fast.createTable("t")).put("k", "old");
  await db.dropTable("t");
  const table = await db.createTable("t");
  expect(await codeOf(table.put("k", "stale", { after: kept.version }))).toBe("invalid");
});
