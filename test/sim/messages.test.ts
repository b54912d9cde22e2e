// To print the figures: FIGURES=1 npx vitest run test/sim/messages.test.ts
import { expect, test } from "vitest";
import { copiesCall } from "../../src/protocol/copies.js";
import { putsCall } from "../../src/protocol/write-batches.js";
import { FAILURE, REPLY } from "../../src/transport/frames.js";
import { type Sim, simulate } from "./cluster.js";
import { messagesOf } from "./frames.js";

const KEYS = Array.from({ length: 200 }, (_, at) => `key-${at}`);
/** For the answers of replicas that no quorum waited for. */
const STRAGGLERS_MS = 40;

/** Gossip and repair run on timers, whatever the load. */
const isChore = (code: number) => code >= 40 && code < 80;

/**
 * Calls from peer to peer and their answers, however they are batched into frames, for one operation at a time. A client
 * that asks replicas itself does a coordinator's work, so those calls count too.
 */
async function costOf(sim: Sim, operation: (key: string) => Promise<unknown>) {
  let messages = 0;
  const awaited = new Set<string>();
  sim.network.fate = (frame) => {
    const { from, to, channel } = frame;
    const isBetweenPeers = sim.machines.has(from) && sim.machines.has(to);
    for (const { code, id } of messagesOf(frame)) {
      if (code === REPLY || code === FAILURE) {
        if (awaited.delete([to, from, channel, id].join())) messages++;
      } else if (isBetweenPeers ? !isChore(code) : code === copiesCall.code || code === putsCall.code) {
        awaited.add([from, to, channel, id].join());
        messages++;
      }
    }
    return "deliver";
  };
  for (const key of KEYS) {
    await operation(key);
    // So that no late copy shares its call with the next, which is the worst case.
    await sim.advance(STRAGGLERS_MS);
  }
  return messages / KEYS.length;
}

async function costsAt(size: number) {
  const sim = await simulate({ seed: size, peers: Array.from({ length: size }, (_, at) => `p${at}`) });
  const db = await sim.client("app");
  const tables = { quorum: db, strong: await db.createTable("strong", { strong: true }) };
  await sim.settle();
  const costs: Record<string, number> = {};
  for (const [kind, table] of Object.entries(tables)) {
    // Links are opened and owners chosen once, and not for each operation.
    await table.putMany(KEYS.map((key) => [key, "first"]));
    await sim.advance(1000);
    costs[`${kind} put`] = await costOf(sim, (key) => table.put(key, "second"));
    costs[`${kind} get`] = await costOf(sim, async (key) => expect((await table.get(key)).value).toBe("second"));
  }
  // This client runs on its peer's machine, so its own call counts too.
  const coordinated = (key: string) => sim.via(sim.owners(key)[0]).get(key);
  for (const key of KEYS) await coordinated(key);
  costs["coordinated get"] = await costOf(sim, coordinated);
  return costs;
}

test("an operation costs no more messages between 12 peers than between 3", async () => {
  const [few, many] = [await costsAt(3), await costsAt(12)];
  const rows = Object.keys(few).map((operation) => ({
    operation,
    "3 peers": few[operation],
    "12 peers": many[operation],
    ratio: many[operation] / few[operation],
  }));
  if (process.env.FIGURES) console.table(rows);
  for (const { operation, ratio } of rows) {
    // A majority takes a call and a reply, so a lower figure would mean that the count is broken.
    expect(Math.min(few[operation], many[operation]), operation).toBeGreaterThanOrEqual(2);
    expect(ratio, operation).toBeLessThanOrEqual(1.1);
  }
});
