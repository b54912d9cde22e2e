import { expect, test } from "vitest";
import { hostOf } from "../../src/base/address.js";
import { rangesOf } from "../../src/ring/cluster-map.js";
import { Sim } from "../sim/cluster.js";
import { keysOf, missing } from "./stories.js";

/** One peer at each address, named p0, p1 and so on, with some items. */
async function clusterAt(addresses: string[], older: string[] = []) {
  const sim = new Sim({ seed: 1, peers: [] });
  for (const name of older) sim.levels.set(name, 1);
  for (const [i, address] of addresses.entries()) await sim.run(sim.add(`p${i}`, { address }).started);
  await sim.settle();
  const keys = keysOf(100);
  await (await sim.client("writer")).putMany(keys.map((key) => [key, key]));
  return { sim, keys };
}

/** The ranges with two copies on one host. */
function crowded(sim: Sim) {
  const hostAt = (id: string) => hostOf(sim.machine(sim.nameOf(id)).settings.address);
  return rangesOf(sim.map()).filter(({ replicas }) => new Set(replicas.map(hostAt)).size < replicas.length);
}

async function stoppableHosts(sim: Sim, seenFrom: string) {
  return (await sim.via(seenFrom).status()).hosts.flatMap(({ host, stoppable }) => (stoppable ? host : []));
}

async function expectSpread(sim: Sim, keys: string[]) {
  await sim.poll(() => crowded(sim).length === 0);
  await sim.settle();
  expect(crowded(sim)).toEqual([]);
  expect(await missing(await sim.client("reader"), keys)).toEqual([]);
}

test("with two peers on each of three hosts, every item outlives a host", async () => {
  const { sim, keys } = await clusterAt(["x:1", "x:2", "y:1", "y:2", "z:1", "z:2"]);
  expect(crowded(sim)).toEqual([]);
  expect(await stoppableHosts(sim, "p2")).toEqual(["x", "y", "z"]);
  for (const name of ["p0", "p1"]) sim.crash(name);
  expect(await stoppableHosts(sim, "p2")).toEqual(["x"]);
  expect(await missing(await sim.client("reader"), keys)).toEqual([]);
});

test("a host with half of the voters may not be stopped, though each of its peers may", async () => {
  const { sim } = await clusterAt(["x:1", "x:2", "y:1", "z:1"]);
  const { hosts, members } = await sim.via("p0").status();
  expect(members.every(({ stoppable }) => stoppable)).toBe(true);
  expect(hosts.map(({ neededFor }) => neededFor)).toEqual(["changes to tables and members", undefined, undefined]);
});

test("copies part when a peer restarts on another's host", async () => {
  const { sim, keys } = await clusterAt(["w:1", "x:1", "y:1", "z:1"]);
  await sim.run(sim.restart("p3", { address: "w:2" }).started);
  expect(crowded(sim)).not.toEqual([]);
  await expectSpread(sim, keys);
});

test("copies stay where they are while one peer cannot place by host, and spread once all can", async () => {
  const { sim, keys } = await clusterAt(["x:1", "x:2", "x:3", "y:1", "z:1"], ["p0"]);
  const { epoch } = sim.map();
  await sim.advance(8000);
  expect(sim.map().epoch).toBe(epoch);
  expect((await sim.via("p3").status()).hosts[0]).toMatchObject({ host: "x", neededFor: 'keys of table "default"' });
  expect(crowded(sim)).not.toEqual([]);
  sim.levels.clear();
  await sim.run(sim.restart("p0").started);
  await expectSpread(sim, keys);
});
