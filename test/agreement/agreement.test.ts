import { expect, test } from "vitest";
import { MAX_LISTED_CHANGES } from "../../src/agreement/change.js";
import { RingletError } from "../../src/base/errors.js";
import { randomBelow } from "../../src/base/random.js";
import { type Motion, pledgeSchema, voteCall } from "../../src/protocol/votes.js";
import { unpack } from "../../src/transport/call.js";
import { note, notesIn, seeds, World } from "../gossip/world.js";

const quiet = (names: string, states = {}) => new World(1, names, { states, gossips: false });

/** Runs `action` once, when the voter has accepted a map and not yet said so. */
function onAccepted(world: World, voter: string, action: () => void) {
  world.onPledge = (id) => {
    if (id !== voter || !unpack(pledgeSchema, world.disks[id].pledge).accepted) return;
    world.onPledge = () => {};
    action();
  };
}

const move = (world: World, voter: string, motion: Motion) =>
  world.scheduler.finish(world.peers.a.links.ask(voter, voteCall, motion));

test.each(seeds(40))("through loss, crashes and duels, each epoch has one map (seed %i)", async (seed) => {
  const world = new World(seed, seed % 2 ? "abc" : "abcde", { gossips: seed % 4 === 0 });
  const { random, scheduler, network, ids } = world;
  const pick = () => ids[randomBelow(random, ids.length)];
  const fates = ["drop", "duplicate", "reset", { delayMs: 30 }, { delayMs: 300 }] as const;
  network.fate = () => fates[randomBelow(random, 150)] ?? "deliver";
  const results = new Map<string, string>();
  const toggleVoter = (id: string) => (map) => ({
    ...map,
    members: map.members.map((member) => ({ ...member, state: member.id === id ? "joining" : "active" })),
  });
  for (let step = 0; step < 50; step++) {
    const name = `change-${step}`;
    const reshape = toggleVoter(random() < 0.3 ? pick() : "");
    world.peers[pick()].agreement
      .change((map) => reshape(note(name)(map)), { timeoutMs: 3000 })
      .then(
        () => results.set(name, "done"),
        (error) => results.set(name, error.code),
      );
    await scheduler.advance(random() < 0.6 ? 5 * random() : 300 * random());
    if (random() < 0.15) {
      const id = pick();
      world.kill(id);
      world.start(id);
    }
  }
  network.fate = () => "deliver";
  await scheduler.advance(10_000);
  const notes = notesIn(await world.change("a", note("last")));
  for (const [epoch, maps] of world.decided) expect(maps.size, `epoch ${epoch}`).toBe(1);
  expect(new Set(notes).size).toBe(notes.length);
  for (const [name, result] of results) {
    expect(["done", "unavailable", "outcome-unknown"]).toContain(result);
    if (result !== "outcome-unknown") expect(notes.includes(name), name).toBe(result === "done");
  }
  expect(notes.length).toBeGreaterThan(1);
});

test.each(["a", "ab", "abcde"])("a change among %s is current on every peer when it resolves", async (names) => {
  const world = quiet(names);
  const epochs = world.peers.a.agreement.change(note("x")).then(() => world.ids.map((id) => world.disks[id].map.epoch));
  expect(await world.scheduler.finish(epochs)).toEqual(world.ids.map(() => 2));
});

test("duelling changes all take effect", async () => {
  const world = quiet("abcde");
  await world.scheduler.finish(Promise.all(world.ids.map((id) => world.peers[id].agreement.change(note(id)))));
  expect(notesIn(await world.change("a", () => undefined)).sort()).toEqual(world.ids);
});

test("an acceptor asked about a decided epoch answers with its map and never votes again", async () => {
  const world = quiet("abc");
  const first = world.peers.a.maps.current;
  const decided = await world.change("a", note("x"));
  const ballot = { round: 99, proposer: "a" };
  for (const type of ["prepare", "accept"] as const) {
    const vote = await move(world, "b", { type, epoch: 2, ballot, map: { ...first, epoch: 2 } });
    expect(vote).toEqual({ type: "decided", map: decided });
  }
});

test("a promise outlives a crash, and no ballot is promised twice", async () => {
  const world = quiet("abc");
  const prepare = { type: "prepare", epoch: 2, ballot: { round: 5, proposer: "a" } } as const;
  expect(await move(world, "b", prepare)).toEqual({ type: "granted" });
  world.kill("b");
  world.start("b");
  await world.scheduler.advance(10);
  expect(await move(world, "b", prepare)).toEqual({ type: "outbid", round: 5 });
});

test.each([
  { others: 3, outcome: "done" },
  { others: MAX_LISTED_CHANGES, outcome: "outcome-unknown" },
])("a proposer that misses its own win and $others more applies its edit once", async ({ others, outcome }) => {
  const world = quiet("abc");
  onAccepted(world, "b", () => world.network.partition(["a"], ["b", "c"]));
  const result = world.peers.a.agreement.change(note("mine"), { timeoutMs: 50_000 }).then(
    () => "done",
    (error) => error.code,
  );
  await world.scheduler.advance(8000);
  for (const at of seeds(others)) await world.change("b", note(`other-${at}`));
  world.network.heal();
  expect(await world.scheduler.finish(result)).toBe(outcome);
  expect(notesIn(await world.change("b", () => undefined)).filter((name) => name === "mine")).toHaveLength(1);
});

test("a timeout after a map was sent is no abort", async () => {
  const world = quiet("abc");
  onAccepted(world, "b", () => world.network.partition(["a"], ["b", "c"]));
  await expect(world.change("a", note("x"), { timeoutMs: 500 })).rejects.toMatchObject({ code: "outcome-unknown" });
});

test("an acceptor finishes the change of a proposer that died", async () => {
  const world = quiet("abc");
  onAccepted(world, "b", () => world.kill("a"));
  void world.peers.a.agreement.change(note("x"));
  await world.timeUntil(() => world.disks.c.map.epoch === 2, 3000);
  expect(notesIn(world.disks.c.map)).toEqual(["x"]);
});

test("a joiner may propose but has no vote, and without a majority a change fails promptly", async () => {
  const world = quiet("abcd", { c: "joining", d: "joining" });
  expect((await world.change("d", note("x"))).epoch).toBe(2);
  const prepare = { type: "prepare", epoch: 3, ballot: { round: 1, proposer: "a" } } as const;
  await expect(move(world, "c", prepare)).rejects.toThrow(/no vote/);
  world.kill("b");
  const start = world.scheduler.time;
  await expect(world.change("a", note("y"))).rejects.toMatchObject({ code: "unavailable" });
  expect(world.scheduler.time - start).toBeLessThan(2500);
});

test("a frozen minority costs no timeout", async () => {
  const world = quiet("abcde");
  await world.change("a", note("first"));
  world.peers.d.process.freeze();
  world.peers.e.process.freeze();
  const start = world.scheduler.time;
  for (const at of seeds(5)) await world.change("a", note(`change-${at}`));
  expect(world.scheduler.time - start).toBeLessThan(700);
});

test("neither a refusal nor a no-op is answered from a stale map", async () => {
  const refuseAtFirst = (map) => {
    if (map.epoch === 1) throw new RingletError("conflict", "The table already exists");
    return note("y")(map);
  };
  for (const edit of [refuseAtFirst, (map) => (map.epoch === 1 ? undefined : note("y")(map))]) {
    const world = quiet("abc");
    await expect(world.change("c", refuseAtFirst)).rejects.toMatchObject({ code: "conflict" });
    world.kill("c");
    await world.change("a", note("x"));
    world.start("c");
    expect(notesIn(await world.change("c", edit))).toEqual(["x", "y"]);
  }
});

test("a change that leaves no voter is refused", async () => {
  const emptied = quiet("a").change("a", (map) => ({ ...map, members: [] }));
  await expect(emptied).rejects.toMatchObject({ code: "invalid" });
});

test("a proposal that was sent and lost its epoch is recomputed from the new map", async () => {
  const world = quiet("abc");
  world.network.fate = ({ from, bytes }) => {
    if (from === "a" && bytes.includes("mine@2")) world.network.partition(["a"], ["b", "c"]);
    return "deliver";
  };
  const mine = world.peers.a.agreement.change(note("mine"));
  await world.scheduler.until(() => world.network.isCut("a", "b"));
  await world.change("b", note("theirs"));
  world.network.fate = () => "deliver";
  world.network.heal();
  expect((await world.scheduler.finish(mine)).removed).toEqual(["theirs@2", "mine@3"]);
});
