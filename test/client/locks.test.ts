import { expect, test } from "vitest";
import { commandCall } from "../../src/protocol/strong-items.js";
import { operatorOf } from "../rebalance/stories.js";
import { simulate } from "../sim/cluster.js";
import { codeOf, intercept, REPLY } from "../sim/frames.js";
import { SimProcess } from "../sim/scheduler.js";

const PEERS = ["a", "b", "c"];
const YEAR = 365 * 86_400_000;
const LOCKS = "ringlet-locks";

async function story(seed: number, options = {}) {
  const sim = await simulate({ seed, peers: PEERS, ...options });
  const client = async (name: string, skewMs = 0) => {
    const process = new SimProcess(sim.scheduler, name);
    process.skewMs = skewMs;
    const db = await sim.run(sim.connect(name, PEERS, {}, process));
    return { db, process, lock: (given = {}) => sim.run(db.lock("job", { ttl: "2s", ...given })) };
  };
  return { sim, client };
}

test("a lock renews itself, makes others wait, and passes on when it is released or its connection closes", async () => {
  const { sim, client } = await story(1);
  const [ada, bob] = [await client("ada"), await client("bob")];
  const first = await ada.lock();
  expect(await codeOf(bob.lock({ wait: false }))).toBe("condition-failed");
  expect(await codeOf(bob.lock({ timeout: "7s" }))).toBe("unavailable");
  expect(first.signal.aborted).toBe(false);
  await sim.run(first[Symbol.asyncDispose]());
  const second = await bob.lock({ wait: false });
  expect([first.signal.aborted, second.fence > first.fence]).toEqual([true, true]);

  const waiting = codeOf(bob.db.lock("job"));
  await sim.advance(100);
  await sim.run(bob.db.close());
  expect([second.signal.aborted, await waiting]).toEqual([true, "invalid"]);
  await ada.lock({ wait: false });
  expect(await codeOf(ada.lock({ ttl: "1ms" }))).toBe("invalid");
  expect((await sim.run(ada.db.listTables())).map(({ name }) => name)).toEqual(["default"]);
});

test("the ttl is counted from the request, so a slow answer does not stretch it", async () => {
  const { sim, client } = await story(2);
  const [ada, bob] = [await client("ada"), await client("bob")];
  const held = await ada.lock();
  const { signal } = held;
  intercept(sim, { to: "ada", call: REPLY }, { delayMs: 900 });
  const renewals = intercept(sim, { from: "ada", call: commandCall }, "deliver");
  await sim.until(() => renewals.hits.length > 0);
  intercept(sim, { from: "ada", call: commandCall }, "drop");
  await bob.lock();
  expect(signal.aborted).toBe(true);
});

test("a holder that was paused finds its signal fired before any timer has run, and frees nobody else's lock", async () => {
  const { sim, client } = await story(3);
  const [ada, bob] = [await client("ada"), await client("bob")];
  const first = await ada.lock();
  ada.process.freeze();
  const second = await bob.lock();
  expect(first.signal.aborted).toBe(true);
  ada.process.thaw();
  await sim.run(first.release());
  await sim.advance(3000);
  expect(second.signal.aborted).toBe(false);
});

test.each([1, 2, 3])(
  "no two hold it at once and fences rise, under skew, crashes and partitions (seed %i)",
  async (seed) => {
    const { sim, client } = await story(seed);
    for (const [at, name] of PEERS.entries()) sim.machine(name).process.skewMs = [YEAR, 0, -5000][(at + seed) % 3];
    const names = ["ada", "bob", "cy"];
    const grants: { fence: number; signal: AbortSignal }[] = [];
    const pause = (ms: number) => new Promise<void>((resolve) => sim.scheduler.after(ms * sim.random(), resolve));
    let [isOver, lost] = [false, 0];
    let holder: string | undefined;
    let stranded: string | undefined;
    const contend = async ({ db }, at: number) => {
      while (!isOver) {
        const lock = await db.lock("job", { ttl: "1s", timeout: "3s" }).catch(() => undefined);
        if (lock) {
          // The signal is taken once, so that only its timer can fire it.
          expect(grants.filter(({ signal, fence }) => !signal.aborted || fence >= lock.fence)).toEqual([]);
          grants.push({ fence: lock.fence, signal: lock.signal });
          holder = names[at];
          await pause(3000);
          while (stranded === names[at]) await pause(100);
          holder = undefined;
          if (lock.signal.aborted) lost++;
          await lock.release();
        }
        await pause(300);
      }
    };
    const clients = [];
    for (const [at, name] of names.entries()) clients.push(await client(name, (1 - at) * YEAR));
    const contenders = Promise.all(clients.map(contend));
    contenders.catch(() => {});
    for (let round = 0; round < 6; round++) {
      const peer = PEERS[round % 3];
      await sim.advance(1000);
      sim.network.partition(
        [names[round % 3], peer],
        [...names.filter((_, at) => at !== round % 3), ...PEERS.filter((other) => other !== peer)],
      );
      await sim.advance(2500);
      sim.network.heal();
      if (round % 2) sim.restart(peer);
    }
    // Those partitions may all have missed the holder.
    await sim.until(() => holder !== undefined);
    stranded = holder;
    sim.network.partition([holder], [...names.filter((name) => name !== holder), ...PEERS]);
    await sim.advance(2500);
    sim.network.heal();
    stranded = undefined;
    isOver = true;
    await sim.run(contenders);
    expect([grants.length > 8, lost > 0]).toEqual([true, true]);
  },
);

test("the fence rises across a purge and clocks that go back, and its table cannot be dropped", async () => {
  const { sim, client } = await story(4, { haste: 10 });
  const ada = await client("ada", YEAR);
  const first = await ada.lock();
  await sim.run(first.release());
  const position = sim.position("job", LOCKS);
  await sim.poll(() => PEERS.every((name) => sim.parts(name).store.get(position) === undefined), 600_000);
  expect(await codeOf(sim.run(ada.db.dropTable(LOCKS)))).toBe("invalid");
  for (const name of PEERS) sim.machine(name).process.skewMs = -YEAR;
  expect((await (await client("bob", -YEAR)).lock()).fence).toBeGreaterThan(first.fence);
});

test("a fence rises though every record of the lock is lost", async () => {
  const { sim, client } = await story(5, { peers: [...PEERS, "d"] });
  const ada = await client("ada");
  const { fence, release } = await ada.lock();
  await sim.run(release());
  await sim.settle();
  const owners = sim.owners("job", LOCKS);
  for (const name of owners) sim.crash(name);
  await sim.advance(5000);
  const operator = await operatorOf(sim);
  const preview = await operator.previewRecovery();
  expect(preview.losses.map(({ table }) => table)).toContain(LOCKS);
  await operator.recover(preview);
  await sim.settle();
  const bob = await sim.client("bob", sim.running());
  expect((await bob.lock("job")).fence).toBeGreaterThan(fence);
});
