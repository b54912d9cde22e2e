import { expect, test } from "vitest";
import { filled, missing, THREE } from "../rebalance/stories.js";
import { untilHealthy } from "../repair/stories.js";
import { type Sim, simulate } from "../sim/cluster.js";

/** Stops a peer, and fills the files whose names match with noise. */
function ruin(sim: Sim, name: string, files: RegExp) {
  sim.crash(name);
  const ruined = [...sim.machine(name).disk.files].filter(([file]) => files.test(file));
  expect(ruined.length).toBeGreaterThan(1);
  for (const [, file] of ruined) file.damage((bytes) => bytes.map((byte) => byte ^ 0x5a) as Buffer);
}

// Peer a founded the cluster and has no seeds, so with its addresses gone it depends on being dialled.
test.each([
  ["a", /^identity/],
  ["a", /^map/],
  ["a", /^acceptor/],
  ["a", /^addresses/],
  ["a", /^(boots|sightings)/],
  ["a", /^(identity|boots)/],
  ["a", /^(map|addresses)/],
  ["a", /./],
  ["c", /./],
])("peer %s comes back as itself with both copies of %s damaged", async (name, files) => {
  const { sim, db, keys } = await filled(1, THREE, 50);
  const [id, { cluster }] = [sim.id(name), sim.map()];
  ruin(sim, name, files);
  await sim.run(sim.restart(name).started);
  await untilHealthy(sim, db);
  expect(sim.parts(name).maps.current).toMatchObject({ cluster, members: { length: 3 } });
  expect(await missing(sim.via(name), keys, { r: 1 })).toEqual([]);

  await sim.run(sim.restart(name).started);
  expect(sim.id(name)).toBe(id);
  expect(sim.parts(name).store.losses).toBe(0);
});

test("a ruined peer at a new address says that nobody knows it, and comes back at its old one", async () => {
  const { sim, db } = await filled(2, THREE, 50);
  ruin(sim, "c", /./);
  await expect(sim.run(sim.restart("c", { address: "c:7200" }).started)).rejects.toThrow(/old address.*--replace/);
  await sim.run(sim.restart("c", { address: "c:7100" }).started);
  await untilHealthy(sim, db);
});

test("a lone ruined peer founds no new cluster, by itself or by init, however often it starts", async () => {
  const sim = await simulate({ seed: 3, peers: ["a"] });
  ruin(sim, "a", /./);
  for (let starts = 0; starts < 2; starts++) {
    const machine = sim.restart("a");
    await sim.advance(1000);
    await expect(sim.run(machine.peer.found())).rejects.toThrow(/founds no new one/);
    await expect(sim.run(machine.started)).rejects.toThrow(/no member could say.*restore a backup/);
  }
});
