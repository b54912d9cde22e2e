import { expect, test } from "vitest";
import { shuffled } from "../../src/base/random.js";
import { Sim, simulate } from "../sim/cluster.js";
import { codeOf } from "../sim/frames.js";

const FIVE = ["a", "b", "c", "d", "e"];
const THREE = ["a", "b", "c"];

const sees = (sim: Sim, viewer: string, name: string) => sim.parts(viewer).membership.liveness(sim.id(name));

test("peers that were declared dead and restart in any order, one with its clock set back, all find each other", async () => {
  for (let seed = 0; seed < 5; seed++) {
    const sim = await simulate({ seed, peers: FIVE });
    await sim.via("a").put("k", "kept");
    for (const name of shuffled(sim.random, FIVE)) {
      sim.crash(name);
      await sim.advance(3000);
    }
    sim.machine("c").process.skewMs = -86_400_000;
    for (const name of shuffled(sim.random, FIVE)) {
      sim.restart(name);
      await sim.advance(3000 * sim.random());
    }
    await sim.settle();
    expect((await sim.via("c").get("k"))?.value).toBe("kept");
  }
});

test("a split of two from three heals into one cluster with every acknowledged write", async () => {
  const sim = await simulate({ seed: 1, peers: FIVE });
  const sides = [await sim.client("a", ["a"], { direct: false, retryFor: "1ms" }), sim.via("c")];
  sim.network.partition(["a", "b"], ["c", "d", "e"]);
  await sim.poll(() => sees(sim, "a", "c") === "dead" && sees(sim, "c", "a") === "dead");
  await sim.advance(3000);
  const acknowledged: string[][] = [[], []];
  for (let i = 0; i < 60; i++) {
    if ((await codeOf(sides[i % 2].put(`key${i}`, i))) === "no error") acknowledged[i % 2].push(`key${i}`);
  }
  sim.network.heal();
  await sim.settle();
  expect(acknowledged[1].length).toBeGreaterThan(0);
  for (const key of acknowledged.flat()) expect((await sim.via("e").get(key))?.value).toBe(Number(key.slice(3)));
});

test("with one link cut, and then a peer that accepts nothing, requests succeed and status names the link", async () => {
  const sim = await simulate({ seed: 2, peers: FIVE });
  await sim.via("d").createTable("strong", { strong: true });
  const changes: string[] = [];
  for (const name of FIVE) {
    const { membership } = sim.parts(name);
    membership.onChange((peer) => membership.liveness(peer) === "dead" && changes.push(peer));
  }
  const work = async () => {
    for (let i = 0; i < 40; i++) {
      const db = sim.via(["a", "b", "d"][i % 3]);
      await db.put(`key${i}`, i);
      expect((await db.get(`key${i}`))?.value).toBe(i);
      await db.table("strong").increment(`key${i % 7}`);
      await sim.advance(300);
    }
  };
  sim.network.partition(["a"], ["b"]);
  await work();
  expect((await sim.via("d").status()).problems).toContain("The link from a:7100 to b:7100 is down");
  sim.network.firewalled.add("c");
  sim.network.reset("c");
  await work();
  expect(changes).toEqual([]);
});

test("a second process on a copy of a directory exits with the reason, and nobody else notices", async () => {
  const sim = await simulate({ seed: 3, peers: THREE });
  const twin = sim.add("twin", {}, sim.machine("b").disk.clone());
  await expect(sim.run(twin.started)).rejects.toThrow(/copy of peer .* running at b:7100/);
  await sim.advance(2000);
  expect(sim.parts("a").membership.address(sim.id("b"))).toBe("b:7100");
  expect(sees(sim, "a", "b")).toBe("alive");
});

test("a copy is caught even at the address that the original has since left", async () => {
  const sim = await simulate({ seed: 4, peers: THREE });
  const copy = sim.machine("b").disk.clone();
  await sim.run(sim.restart("b", { address: "b:7200" }).started);
  await sim.poll(() => sim.parts("a").membership.address(sim.id("b")) === "b:7200");
  await expect(sim.run(sim.add("twin", { address: "b:7100" }, copy).started)).rejects.toThrow(/running at b:7200/);
});

test("a peer whose advertised address is unreachable is refused, and its directory never founds a cluster", async () => {
  const sim = await simulate({ seed: 5, peers: THREE });
  sim.network.firewalled.add("d");
  await expect(sim.run(sim.add("d").started)).rejects.toThrow(/advertised address d:7100/);
  expect(sim.map().members).toHaveLength(3);
  await expect(sim.run(sim.restart("d", { join: [] }).started)).rejects.toThrow(/began to join/);
});

test("a join to addresses where nobody answers fails, naming them", async () => {
  const sim = new Sim({ seed: 6, peers: [] });
  await expect(sim.run(sim.add("a", { join: ["nowhere:7100"] }).started)).rejects.toThrow(/No peer answers at nowhere/);
});

test("a wiped directory is a new peer, and is not mistaken for the one that had its address", async () => {
  const sim = await simulate({ seed: 7, peers: THREE });
  const old = sim.id("c");
  sim.crash("c");
  await sim.run(sim.add("c", { join: ["a:7100"] }).started);
  await sim.advance(5000);
  expect(sim.id("c")).not.toBe(old);
  expect(sim.parts("a").membership.liveness(old)).toBe("dead");
  expect(sees(sim, "a", "c")).toBe("alive");
});

test("peers that all restart at new addresses find each other through their seeds", async () => {
  const sim = await simulate({ seed: 8, peers: THREE });
  await sim.via("a").put("k", "kept");
  for (const name of THREE) sim.crash(name);
  for (const name of THREE) sim.restart(name, { address: `${name}:8000`, join: name === "a" ? [] : ["a:8000"] });
  await sim.settle();
  await sim.advance(3000);
  expect((await (await sim.client("app")).get("k", { r: 3 }))?.value).toBe("kept");
});

test("two clusters never mix", async () => {
  const sim = await simulate({ seed: 9, peers: THREE });
  await sim.run(sim.add("other", { join: [] }).started);
  await sim.run(sim.restart("other", { join: ["a:7100"] }).started);
  await sim.advance(3000);
  expect(sim.parts("a").maps.current.members).toHaveLength(3);
  expect(sim.parts("other").maps.current.members).toHaveLength(1);
});
