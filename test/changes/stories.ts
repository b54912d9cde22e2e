import { expect } from "vitest";
import { type Sim, simulate } from "../sim/cluster.js";

export const KINDS = [
  { kind: "quorum", strong: false },
  { kind: "strong", strong: true },
];

/** A cluster with the table `t`, and a writer on it. */
export async function cluster(options = {}, peers = ["a", "b", "c"], haste = 1) {
  const sim = await simulate({ seed: 1, peers, haste });
  const db = await sim.client("writer");
  const table = await db.createTable("t", { partitioning: "fixed", ranges: 1, ...options });
  await sim.settle();
  return { sim, db, table };
}

/** A client that keeps every state that it is shown. */
export async function watcher(sim: Sim, { peers = sim.running(), direct = true, key = "k", options = {} } = {}) {
  const db = await sim.run(sim.connect("watcher", peers, { direct }));
  const feed = db.table("t").watch(key, options);
  const items = [];
  const state = { items, db, feed, end: undefined, values: () => items.map((item) => item?.value) };
  const loop = async () => {
    for await (const item of feed) items.push(item);
    return "ended";
  };
  void loop()
    .catch((error) => error)
    .then((end) => {
      state.end = end;
    });
  await sim.until(() => items.length > 0 || state.end !== undefined);
  const reaches = async (value, withinMs = 100) => {
    await sim.until(() => items.at(-1)?.value === value || state.end !== undefined, withinMs);
    expect(state.end).toBeUndefined();
  };
  return Object.assign(state, { reaches });
}

export const subscribersOf = (sim: Sim, name: string) => sim.machine(name).peer.member.watches.subscribers;

/** The peers that owe a notice to a client, or to another peer. */
export const subscribed = (sim: Sim, origin: "clients" | "peers") =>
  sim.running().filter((name) => subscribersOf(sim, name).counts[origin] > 0);
