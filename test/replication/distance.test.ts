import { expect, test } from "vitest";
import { simulate } from "../sim/cluster.js";

const PEERS = ["a", "b", "c"];
/** Unlike each other, so that a put's simulated time tells how many of each it took. */
const [SYNC_MS, TRIP_MS] = [3, 2];

test.each([false, true])(
  "a put takes one sync and one round trip, and a crowd two syncs at most (strong: %s)",
  async (strong) => {
    const sim = await simulate({ seed: 1, peers: PEERS });
    await (await sim.client("admin")).createTable("t", { strong });
    await sim.settle();
    const table = (await sim.run(sim.connect("app", PEERS))).table("t");
    const isPeer = (name: string) => PEERS.includes(name.split(":")[0]);
    sim.network.latencyMs = (from, to) => (isPeer(from) && isPeer(to) ? TRIP_MS / 2 : 0);
    // A write waits once to land, and once more for its sync.
    for (const name of PEERS) sim.machine(name).disk.latencyMs = () => SYNC_MS / 2;
    let made = 0;
    const medianMs = async (callers: number, puts: number, keyOf = () => `key${made++}`) => {
      const times: number[] = [];
      const call = async () => {
        for (let left = puts; left > 0; left--) {
          const began = sim.scheduler.time;
          await table.put(keyOf(), left);
          times.push(sim.scheduler.time - began);
        }
      };
      await sim.run(Promise.all(Array.from({ length: callers }, call)));
      return times.sort((a, b) => a - b)[times.length >> 1];
    };
    await medianMs(16, 30);
    await sim.advance(1000);

    expect(await medianMs(1, 21)).toBeLessThan(SYNC_MS + TRIP_MS + 0.5);
    expect(await medianMs(1, 21, () => "same")).toBeLessThan(SYNC_MS + TRIP_MS + 0.5);
    // Each of a crowd may find a sync under way, and wait for it before its own.
    for (const callers of [16, 256]) expect(await medianMs(callers, 5)).toBeLessThan(2 * SYNC_MS + TRIP_MS + 2.5);
  },
);
