import { describe, expect, test } from "vitest";
import { encodeOverwrite } from "../../src/model/record.js";
import { SimProcess } from "../sim/scheduler.js";
import { cluster, KINDS, subscribed, subscribersOf, watcher } from "./stories.js";

describe.each(KINDS)("on a $kind table", ({ strong }) => {
  test("it gives the current state, then each newer one, once", async () => {
    const { sim, table } = await cluster({ strong });
    const seen = await watcher(sim);
    for (const value of [1, 2, undefined, 3]) {
      await (value ? table.put("k", value) : table.delete("k"));
      await seen.reaches(value);
    }
    await table.put("other", 9);
    if (strong) await expect(table.put("k", 4, { ifAbsent: true })).rejects.toThrow();
    await sim.advance(5000);
    expect(seen.values()).toEqual([undefined, 1, 2, undefined, 3]);
    expect(seen.items.at(-1)).toEqual(await table.get("k"));
  });

  test("a write at any moment of its start is not missed", async () => {
    const { sim } = await cluster({ strong });
    const [writer, reader] = await sim.run(Promise.all([sim.connect("w", ["a"]), sim.connect("r", ["b"])]));
    for (let n = 0; n < 60; n++) {
      const feed = reader.table("t").watch(`k${n}`);
      const written = new Promise((resolve) =>
        sim.scheduler.after(n / 20, () => resolve(writer.table("t").put(`k${n}`, n))),
      );
      const shown = async () => {
        await new Promise((resolve) => sim.scheduler.after(1, () => resolve(0)));
        for await (const item of feed) if (item) return item.value;
      };
      expect((await sim.run(Promise.all([shown(), written]), 500))[0]).toBe(n);
    }
  });

  test.each(["clients", "peers"])("it goes on when the peer that owes %s a notice dies or freezes", async (origin) => {
    const { sim, table } = await cluster({ strong });
    const seen = await watcher(sim);
    const [killed] = subscribed(sim, origin);
    sim.crash(killed);
    await table.put("k", 1);
    await seen.reaches(1, 1000);
    await sim.run(sim.restart(killed).started);
    await sim.settle();
    const [frozen] = subscribed(sim, origin);
    sim.machine(frozen).process.freeze();
    await table.put("k", 2);
    await seen.reaches(2, 3000);
  });

  test("after a partition it does not go back, though the replica beside it is stale", async () => {
    const { sim, table } = await cluster({ strong, ...(!strong && { r: 1 }) });
    const seen = await watcher(sim);
    await table.put("k", 1);
    await seen.reaches(1);
    sim.network.partition(["c"], ["a", "b", "writer", "watcher"]);
    await table.put("k", 2);
    await seen.reaches(2, 5000);
    sim.network.partition(["watcher"], ["a", "b"]);
    sim.network.mendOneWay("c", "watcher");
    sim.network.mendOneWay("watcher", "c");
    await table.put("k", 3);
    await sim.advance(20_000);
    sim.network.heal();
    await seen.reaches(3, 10_000);
    expect(seen.values()).toEqual([undefined, 1, 2, 3]);
  });

  test("it follows the item to replicas that it never subscribed at", async () => {
    const { sim, db, table } = await cluster({ strong, replicas: 1 });
    const seen = await watcher(sim);
    await db.alterTable("t", { replicas: 3 });
    await sim.settle();
    // The first replica still answers the watcher, and has no other way to hear of the write.
    const [first] = sim.owners("k", "t");
    sim.network.partition([first], [...sim.running().filter((name) => name !== first), "writer"]);
    await table.put("k", 1);
    await seen.reaches(1, 8000);
  });

  test("it shows an expiry with nobody reading, on time and when the clocks step", async () => {
    const { sim, table } = await cluster({ strong });
    const seen = await watcher(sim);
    await table.put("k", 1, { ttl: "3s" });
    await seen.reaches(1);
    await sim.advance(2900);
    expect(seen.values()).toEqual([undefined, 1]);
    await seen.reaches(undefined, 200);
    await table.put("k", 2, { ttl: "90d" });
    await seen.reaches(2);
    for (const name of sim.running()) sim.machine(name).process.skewMs = 91 * 86_400_000;
    await seen.reaches(undefined, 1500);
  });

  test("a purge shows nothing, even to a loop that slept through the delete", async () => {
    const { sim, table } = await cluster({ strong }, undefined, 50);
    await table.put("k", 1);
    const seen = await watcher(sim);
    const slow = seen.db.table("t").watch("k");
    expect((await sim.run(slow.next())).value.value).toBe(1);
    await table.delete("k");
    await sim.poll(() => sim.running().every((name) => !sim.parts(name).store.get(sim.position("k", "t"))));
    expect(await sim.run(slow.next())).toEqual({ done: false, value: undefined });
    await table.put("k", 2);
    await seen.reaches(2, 1000);
    expect(seen.values()).toEqual([1, undefined, 2]);
  });

  test("a peer that holds no copy passes the notices on", async () => {
    const { sim, table } = await cluster({ strong, replicas: 2 });
    const outsider = sim.running().filter((name) => !sim.owners("k", "t").includes(name));
    const seen = await watcher(sim, { peers: outsider, direct: false });
    await table.put("k", 1);
    await seen.reaches(1);
    await sim.run(seen.feed.return());
    await sim.advance(10);
    expect([seen.end, subscribed(sim, "clients"), subscribed(sim, "peers")]).toEqual(["ended", [], []]);
  });

  test("a dropped table ends it, even if another takes its name", async () => {
    const { sim, db } = await cluster({ strong });
    const seen = await watcher(sim);
    const slow = seen.db.table("t").watch("k");
    await sim.run(slow.next());
    await db.dropTable("t");
    await sim.until(() => seen.end !== undefined, 2000);
    const dropped = { code: "no-such-table", table: "t", key: "k", message: expect.stringMatching(/was dropped/) };
    expect(seen.end).toMatchObject(dropped);
    await (await db.createTable("t")).put("k", 1);
    await expect(sim.run(slow.next())).rejects.toMatchObject(dropped);
  });
});

/** Stores a record on one replica alone, as repair would. */
async function plant(sim, name, value) {
  const content = { kind: "json", expiresAt: 0, bytes: Buffer.from(String(value)) };
  const { store, clock } = sim.parts(name);
  store.apply(sim.position("k", "t"), encodeOverwrite({ time: Math.floor(clock.now()) * 1024, origin: 1 }, content));
  await sim.run(store.sync());
}

test.each(["clients", "peers"])("what repair brings to the replica that owes %s a notice is shown", async (origin) => {
  const { sim } = await cluster();
  const seen = await watcher(sim);
  await plant(sim, subscribed(sim, origin)[0], 1);
  await seen.reaches(1, 50);
});

test("a write that one replica alone acknowledges is shown at once, and stays", async () => {
  const { sim } = await cluster({ r: 1, w: 1 });
  const seen = await watcher(sim);
  for (const [at, name] of sim.running().entries()) {
    await plant(sim, name, at + 1);
    await seen.reaches(at + 1, 50);
  }
  sim.crash("c");
  await sim.advance(3000);
  await plant(sim, "b", 4);
  await seen.reaches(4, 50);
  expect(seen.values()).toEqual([undefined, 1, 2, 3, 4]);
});

test("a conflict is a state, with all its values or merged", async () => {
  const { sim, table } = await cluster();
  const seen = await watcher(sim);
  const merged = await watcher(sim, { options: { merge: (values) => values.join("+") } });
  await table.put("k", "x", { after: null });
  await table.put("k", "y", { after: null, ttl: "1s" });
  await merged.reaches("x+y");
  await seen.reaches("y");
  expect(seen.items.at(-1).values).toEqual(["x", "y"]);
  await seen.reaches("x", 1200);
  expect(seen.items.at(-1).values).toBeUndefined();
});

test("a slow loop leaves nothing on any peer, and then gets the latest state", async () => {
  const { sim, db, table } = await cluster();
  const feed = (await sim.run(sim.connect("slow", ["a"]))).table("t").watch("k");
  await sim.run(feed.next());
  expect((await db.status()).members.map(({ watchers }) => watchers).sort()).toEqual([0, 0, 1]);
  await table.put("k", 0);
  await sim.advance(2000);
  expect([subscribed(sim, "clients"), subscribed(sim, "peers")]).toEqual([[], []]);
  let frames = 0;
  sim.network.fate = ({ to }) => {
    if (to === "slow") frames++;
    return "deliver";
  };
  for (let n = 1; n <= 50; n++) await table.put("k", n);
  expect(frames).toBe(0);
  expect((await sim.run(feed.next())).value.value).toBe(50);
});

test("idle watchers have no call open, keep their links, and do not hold up a drain", async () => {
  const { sim, table } = await cluster();
  const seen = await watcher(sim);
  const [name] = subscribed(sim, "clients");
  const link = seen.db.session.links.linkTo(sim.id(name));
  const subscriptions = () => new Map(sim.parts(name).handlers.requests()).get("subscribe");
  const before = subscriptions();
  await sim.advance(130_500);
  expect([link.open, link.stalled, subscriptions()]).toEqual([true, false, before]);
  await sim.run(sim.machine(name).peer.drain(), 50);
  await sim.run(sim.machine(name).peer.close());
  await table.put("k", 1);
  await seen.reaches(1, 500);
});

test.each(["killed", "cut off"])("the subscriptions of a client that is %s go", async (fate) => {
  const { sim } = await cluster();
  const process = new SimProcess(sim.scheduler, "gone");
  const db = await sim.run(sim.connect("gone", ["a"], {}, process));
  await sim.run(db.table("t").watch("k").next());
  if (fate === "killed") process.kill();
  else sim.network.partition(["gone"], sim.running());
  await sim.advance(fate === "killed" ? 10 : 61_000);
  expect([subscribed(sim, "clients"), subscribed(sim, "peers")]).toEqual([[], []]);
});

test("a signal, a timeout and close() each end it, and leave no subscription", async () => {
  const { sim } = await cluster();
  const stopping = new AbortController();
  const aborted = await watcher(sim, { options: { signal: stopping.signal } });
  const timed = await watcher(sim, { options: { timeout: "200ms" } });
  const closed = await watcher(sim);
  stopping.abort("enough");
  await sim.run(closed.db.close(), 10);
  await sim.advance(300);
  expect([aborted.end, timed.end.message, closed.end]).toEqual(["enough", expect.stringMatching(/timed out/), "ended"]);
  expect([subscribed(sim, "clients"), subscribed(sim, "peers")]).toEqual([[], []]);
  await expect(closed.db.table("t").watch("k").next()).rejects.toThrow(/was closed/);
});

test("bad input and a full peer are refused with the cause", async () => {
  const { sim } = await cluster();
  expect((await watcher(sim, { options: { r: 1 } })).end.message).toMatch(/Unknown option "r"/);
  expect((await watcher(sim, { key: ["k", 1] })).end).toMatchObject({ code: "invalid" });
  subscribersOf(sim, "a").limit = 1;
  const options = { peers: ["a"], direct: false };
  expect((await watcher(sim, options)).items).toHaveLength(1);
  expect((await watcher(sim, options)).end).toMatchObject({
    code: "overloaded",
    message: expect.stringMatching(/100,000 watchers/),
  });
});

test("a write that only a subscribed replica has yet is read, since it will give no notice of it", async () => {
  const { sim } = await cluster();
  const options = { peers: ["a"], direct: false };
  await watcher(sim, { ...options, key: "other" });
  await plant(sim, subscribed(sim, "peers")[0], 1);
  expect((await watcher(sim, options)).values()).toEqual([1]);
});

test("a notice waits for the sync, before which a read would find the old record", async () => {
  const { sim, table } = await cluster();
  const seen = await watcher(sim);
  for (const name of sim.running()) sim.machine(name).disk.latencyMs = () => 20;
  await table.put("k", 1);
  await seen.reaches(1);
});

test("a notice that is lost on a link that stays open is made up for", async () => {
  const { sim, table } = await cluster();
  const seen = await watcher(sim);
  sim.network.fate = ({ to }) => (to === "watcher" ? "drop" : "deliver");
  await table.put("k", 1);
  await sim.advance(100);
  sim.network.fate = () => "deliver";
  expect(seen.values()).toEqual([undefined]);
  await seen.reaches(1, 1100);
});
