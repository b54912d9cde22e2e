import { cpSync, rmSync } from "node:fs";
import { expect } from "vitest";
import { expectRefusal, expectStored, items, test } from "./fixtures.js";
import { statusAt } from "./harness.js";

const ALL = [0, 1, 2];

test("a second process on a directory, or on a copy of it, exits with the reason", async ({ box }) => {
  await box.cluster(3);
  await (await box.via(0)).putMany(items("kept", 20));
  expectRefusal(await box.ringlet("start", "--dir", box.path(1), "--port", box.port(5)), 3, /in use by another peer/);

  cpSync(box.path(1), box.path(6), { recursive: true });
  expectRefusal(await box.start(6).done, 3, new RegExp(`copy of peer .* running at ${box.address(1)}`));

  await box.healthy(ALL);
  const { members } = await statusAt(box.address(0));
  expect(members.map(({ address }) => address).sort()).toEqual(ALL.map(box.address));
  await expectStored(await box.via(1), items("kept", 20));
});

test("a joiner whose advertised address is unreachable is refused, and never founds a cluster", async ({ box }) => {
  await box.cluster(1);
  const joiner = box.start(1, ["--join", box.address(0), "--advertise", box.address(9)]);
  expectRefusal(await joiner.done, 3, new RegExp(`${box.address(9)}.*--advertise`));
  expect((await statusAt(box.address(0))).members).toHaveLength(1);
  expectRefusal(await box.start(1).done, 3, /--join/);
});

test("a write through a peer whose directory was put back to an older copy survives", async ({ box }) => {
  await box.cluster(3);
  await (await box.via(1)).put("cart", "first");
  await box.peers[1].kill("SIGTERM");
  cpSync(box.path(1), box.path("older"), { recursive: true });
  await box.start(1).prints("Serving");
  const db = await box.via(1);
  for (let n = 0; n < 20; n++) await db.put("cart", `later ${n}`);

  await box.peers[1].kill();
  rmSync(box.path(1), { recursive: true });
  cpSync(box.path("older"), box.path(1), { recursive: true });
  await box.start(1).prints("Serving");
  await (await box.via(1)).put("cart", "newest");
  await box.healthy(ALL);
  for (const peer of ALL) await expectStored(await box.via(peer), [["cart", "newest"]], { r: 3 });
});

test("init founds one cluster, only once all its peers are up, and never a second", async ({ box }) => {
  const start = (peer: number) => box.start(peer, [], { env: { RINGLET_JOIN: ALL.map(box.address).join() } });
  await Promise.all([0, 1].map((peer) => start(peer).prints("Waiting")));
  expectRefusal(await box.ringlet("init"), 3, new RegExp(`every peer.*${box.address(2)}`));
  expectRefusal(await box.ringlet("get", "a"), 3, /ringlet init/);
  expect((await box.peers[1].kill("SIGTERM")).code).toBe(0);

  await Promise.all([1, 2].map((peer) => start(peer).prints("Waiting")));
  const inits = await Promise.all(ALL.map((peer) => box.ringlet("init", "--json", "--peer", box.address(peer))));
  await box.healthy(ALL);
  const { cluster } = await statusAt(box.address(0));
  const founded = inits.filter(({ code }) => code === 0).map(({ stdout }) => JSON.parse(stdout).cluster);
  expect(new Set(founded)).toEqual(new Set([cluster]));
  expectRefusal(await box.ringlet("init"), 2, /already in cluster/);
});
