import { expect, test } from "vitest";
import { shuffled } from "../../src/base/random.js";
import { note, seeds, World } from "./world.js";

async function settled(seed: number, names = "abcde") {
  const world = new World(seed, names);
  await world.scheduler.advance(1000 + 2000 * world.random());
  return world;
}

const allAlive = (world: World) => () => world.see(world.ids, world.ids, "alive");

test.each([
  { fault: "kill", names: "abcde", limitMs: 600 },
  { fault: "freeze", names: "abcde", limitMs: 2200 },
  { fault: "kill", names: "ab", limitMs: 600 },
  { fault: "freeze", names: "ab", limitMs: 2200 },
] as const)("after a $fault among $names, all know within $limitMs ms", async ({ fault, names, limitMs }) => {
  const times = [];
  for (const seed of seeds(40)) {
    const world = await settled(seed, names);
    world.peers.b.process[fault]();
    times.push(await world.timeUntil(() => world.see(world.others("b"), ["b"], "dead")));
    expect(times.at(-1), `seed ${seed}`).toBeLessThan(limitMs);
    expect(world.deaths()).toHaveLength(names.length - 1);
  }
  console.info(`${fault} among ${names.length}: at worst ${Math.round(Math.max(...times))} simulated ms`);
});

test("a lone peer is alive, and a stranger is dead", async () => {
  const { membership } = (await settled(1, "a")).peers.a;
  expect([membership.liveness("a"), membership.liveness("z")]).toEqual(["alive", "dead"]);
});

test.each(seeds(5))("peers that keep stalling for up to 700 ms are never declared dead (seed %i)", async (seed) => {
  const world = await settled(seed);
  const { scheduler, random } = world;
  for (const { process } of Object.values(world.peers)) {
    const stall = () => {
      process.freeze();
      scheduler.after(700 * random(), () => {
        process.thaw();
        scheduler.after(1 + 500 * random(), stall);
      });
    };
    stall();
  }
  await scheduler.advance(60_000);
  expect(world.deaths()).toEqual([]);
});

test.each(seeds(10))("a peer that was paused accuses nobody, and is taken back (seed %i)", async (seed) => {
  const world = await settled(seed);
  world.network.latencyMs = () => 60;
  await world.scheduler.advance(1000);
  world.peers.c.process.freeze();
  await world.scheduler.advance(20_000);
  world.peers.c.process.thaw();
  await world.scheduler.advance(5000);
  expect(allAlive(world)()).toBe(true);
  expect(world.opinions.filter((opinion) => /^c: . (suspect|dead)/.test(opinion))).toEqual([]);
});

test.each(seeds(5))("peers declared dead return in any order, with clocks set back (seed %i)", async (seed) => {
  const world = await settled(seed);
  for (const id of shuffled(world.random, [...world.ids, ...world.ids])) {
    world.kill(id);
    await world.timeUntil(() => world.see(world.others(id), [id], "dead"), 5000);
    world.start(id).process.skewMs = -3_600_000;
    await world.timeUntil(allAlive(world), 1000);
    await world.scheduler.advance(1000 * world.random());
  }
  expect(allAlive(world)()).toBe(true);
});

test.each(seeds(10))("a partition heals unaided, and its stale rumours kill nobody (seed %i)", async (seed) => {
  const world = await settled(seed);
  const [left, right] = [[..."ab"], [..."cde"]];
  world.network.partition(left, right);
  await world.timeUntil(() => world.see(left, right, "dead") && world.see(right, left, "dead"), 15_000);
  await world.scheduler.advance(seed % 2 ? 0 : 60_000);
  expect(world.deaths()).toHaveLength(12);
  world.network.heal();
  await world.timeUntil(allAlive(world), 5000);
  await world.scheduler.advance(10_000);
  expect(world.deaths()).toHaveLength(12);
});

test.each(seeds(5))("a cut link and a peer that accepts nothing leave membership still (seed %i)", async (seed) => {
  const world = await settled(seed);
  const unreachable = () => world.ids.map((id) => world.peers[id].membership.unreachable().join());
  world.opinions.length = 0;
  world.network.partition(["a"], ["b"]);
  await world.scheduler.advance(15_000);
  world.network.firewalled.add("c");
  world.network.reset("c");
  await world.scheduler.advance(15_000);
  expect(world.opinions.filter((opinion) => !opinion.endsWith("alive"))).toEqual([]);
  expect(unreachable()).toEqual(["b", "a", "", "", ""]);
  world.network.heal();
  await world.timeUntil(() => unreachable().join("") === "", 5000);
});

test.each(seeds(10))("peers find each other when all but one have moved (seed %i)", async (seed) => {
  const world = await settled(seed);
  world.kill(...(seed % 2 ? world.ids : world.others("c")));
  await world.scheduler.advance(seed % 3 ? 3000 : 0);
  for (const id of shuffled(world.random, world.ids)) {
    if (!world.peers[id].process.alive) world.start(id, id === "c" ? "c:1" : `${id}:2`);
    await world.scheduler.advance(500 * world.random());
  }
  const views = () => world.ids.map((id) => world.ids.map((other) => world.peers[id].membership.address(other)).join());
  await world.timeUntil(() => allAlive(world)() && views().every((view) => view === "a:2,b:2,c:1,d:2,e:2"), 5000);
  expect(world.peers.a.membership.release("e")).toBe("1.0.0");
});

test("a new epoch goes out at once, and a removed member is no longer gossiped about", async () => {
  const world = await settled(1);
  const { current } = world.peers.a.maps;
  void world.peers.a.maps.adopt({ ...current, epoch: 2, members: current.members.slice(0, 4) });
  const tookMs = await world.timeUntil(() => world.others("e").every((id) => world.peers[id].maps.current.epoch === 2));
  expect(tookMs).toBeLessThan(30);
  expect(world.see(world.others("e"), ["e"], "dead")).toBe(true);
  expect(world.peers.b.membership.address("e")).toBeUndefined();
});

test("a peer with a full disk keeps its stored map, does not spin, and catches up once there is room", async () => {
  const world = await settled(1, "abc");
  world.disks.c.full = true;
  await world.change("a", note("x"));
  await world.scheduler.advance(10_000);
  expect(world.peers.c.maps.current.epoch).toBe(1);
  expect(world.disks.c.mapSaves).toBeLessThan(25);
  await expect(world.scheduler.finish(world.peers.c.maps.reach(2, 100))).rejects.toMatchObject({ code: "unavailable" });
  world.disks.c.full = false;
  await world.scheduler.until(() => world.peers.c.maps.current.epoch === 2, 1500);
  await world.scheduler.finish(world.peers.c.maps.reach(2, 0));
});

test("the map never goes back, nor to another cluster's", async () => {
  const world = await settled(1, "a");
  const { maps } = world.peers.a;
  const offers = [{ epoch: 3 }, { epoch: 2 }, { epoch: 9, cluster: "other" }];
  await world.scheduler.finish(Promise.all(offers.map((offer) => maps.adopt({ ...maps.current, ...offer }))));
  await world.scheduler.finish(maps.adopt({ ...maps.current, epoch: 2 }));
  expect([maps.current.epoch, world.disks.a.map.epoch]).toEqual([3, 3]);
});

test("a frozen source does not hold up fetching the map from another", async () => {
  const world = await settled(1, "abc");
  const { a, b, c } = world.peers;
  const next = { ...a.maps.current, epoch: 2 };
  b.process.freeze();
  c.maps.sawEpoch(2, c.links.linkTo("b"));
  void a.maps.adopt(next);
  expect(await world.timeUntil(() => c.maps.current.epoch === 2)).toBeLessThan(150);
});
