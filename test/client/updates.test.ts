import { expect, test } from "vitest";
import { Turns } from "../../src/client/session/turns.js";
import { simulate } from "../sim/cluster.js";

const PEERS = ["a", "b", "c"];
const merge = (lists) => [...new Set(lists.flat())];
const upTo = (count) => Array.from({ length: count }, (_, n) => n);

async function cluster(strong, clients) {
  const sim = await simulate({ seed: 1, peers: PEERS });
  const table = await (await sim.client("admin")).createTable("t", { strong });
  await sim.settle();
  const connect = (n) => sim.connect(`client${n}`, [PEERS[n % 3]], { direct: false });
  const dbs = await sim.run(Promise.all(upTo(clients).map(connect)));
  return { sim, table, tables: dbs.map((db) => db.table("t")) };
}

test.each([
  { strong: false, updates: 2000, clients: 1 },
  { strong: false, updates: 600, clients: 3 },
  { strong: false, updates: 330, clients: 330 },
  { strong: true, updates: 900, clients: 3 },
  { strong: true, updates: 100, clients: 100 },
])("$updates updates of one key from $clients clients all count (strong: $strong)", async (story) => {
  const { sim, table, tables } = await cluster(story.strong, story.clients);
  sim.network.latencyMs = () => 2 + sim.random() * 4;
  let changes = 0;
  const add = (n) => tables[n % story.clients].update("k", (list = []) => ++changes && [...list, n], { merge });
  await sim.run(Promise.all(upTo(story.updates).map(add)), 600_000);
  const siblings = await table.get("k").then(
    ({ value }) => [value],
    ({ values }) => values,
  );
  expect(merge(siblings).toSorted((a, b) => a - b)).toEqual(upTo(story.updates));
  expect(siblings.length).toBeLessThanOrEqual(story.clients);
  if (!story.strong) expect(changes).toBe(story.updates);
});

test("a change that throws, or that updates its own key, holds up no other update", async () => {
  const { sim, table, tables } = await cluster(false, 1);
  const add = (n) => tables[0].update("k", (list = []) => [...list, n], { merge });
  const failing = tables[0].update("k", () => Promise.reject(new Error("mine")), { merge });
  const nested = tables[0].update("k", async (list = []) => (await add(1)) && [...list, 2], { merge });
  const outcomes = await sim.run(Promise.allSettled([failing, nested, add(3)]));
  expect(outcomes.map(({ status }) => status)).toEqual(["rejected", "fulfilled", "fulfilled"]);
  expect((await table.get("k", { merge })).value.toSorted()).toEqual([1, 2, 3]);
});

test("in an outage, the updates that wait for one key fail together", async () => {
  const { sim, tables } = await cluster(false, 1);
  for (const name of PEERS) sim.crash(name);
  const updates = upTo(500).map(() => tables[0].update("k", () => [], { merge }).catch(({ code }) => code));
  expect(new Set(await sim.run(Promise.all(updates), 30_000))).toEqual(new Set(["unavailable"]));
});

test("past 100,000 updates waiting for one key, the next is refused at once", async () => {
  const turns = new Turns({ elapsed: () => 0 }, 1000);
  for (let n = 0; n <= 100_000; n++) void turns.take("k", () => new Promise(() => {}));
  await expect(turns.take("k", async () => 1)).rejects.toMatchObject({ code: "overloaded" });
  expect(await turns.take("other", async () => 1)).toBe(1);
});
