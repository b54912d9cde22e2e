import { existsSync, rmSync } from "node:fs";
import { expect } from "vitest";
import { expectRefusal, expectStored, items, Traffic, test } from "./fixtures.js";
import { answers, type Sandbox, statusAt, until } from "./harness.js";

const bulky = (count: number) =>
  items("stock", count).map(([key, value]): [string, string] => [key, value.padEnd(1000, ".")]);

async function order(box: Sandbox, ...args: string[]) {
  const result = await box.ringlet(...args);
  expect(result).toMatchObject({ code: 0 });
  return result;
}

const expectCopies = (box: Sandbox, peer: number, copies: number) =>
  until(`the cluster holds ${copies} copies`, async () => {
    const held = (await statusAt(box.address(peer))).members.reduce((sum, member) => sum + (member.items ?? 0), 0);
    expect(held).toBe(copies);
    return true;
  });

test("under traffic, three peers become six and all the founders go, with no failed or stale request", async ({
  box,
}) => {
  await box.cluster(3);
  const db = await box.connect([0]);
  const stock = bulky(3000);
  await db.putMany(stock);
  const traffic = new Traffic([db, await box.connect([1])]);

  await order(box, "rebalance", "limit", "100KiB/s");
  const join = (peer: number) => box.start(peer, ["--join", box.address(peer % 3)]).prints("Serving");
  await Promise.all([3, 4, 5].map(join));
  await until("a joiner is part way through its copy", async () =>
    (await db.cluster.progress()).peers.some(
      ({ address, ranges, doneBytes }) => address === box.address(4) && ranges > 0 && doneBytes > 0,
    ),
  );
  await box.peers[4].kill();
  await box.seesDead(0, 4);
  await join(4);
  await order(box, "rebalance", "limit", "none");
  await box.healthy([0, 1, 2, 3, 4, 5]);
  const { members } = await statusAt(box.address(0));
  for (const founder of members.slice(0, 3)) expect(founder.items).toBeLessThan(stock.length * 0.7);

  for (const founder of [0, 1]) {
    const { stdout } = await order(box, "leave", box.address(founder), "--peer", box.address(founder));
    expect(stdout).toMatch(/Moved +[1-9].*\nBalance .*\nRequest p99 .* ms during/);
    expect((await box.peers[founder].done).code).toBe(0);
  }
  await box.peers[2].kill();
  await box.seesDead(3, 2);
  await order(box, "remove", box.address(2), "--yes", "--peer", box.address(3));
  await box.healthy([3, 4, 5]);
  await traffic.stop();

  expect(traffic.faults).toEqual([]);
  expect(traffic.acknowledged.size).toBeGreaterThan(0);
  await expectStored(await box.via(4), [...stock, ...traffic.acknowledged]);
  await expectCopies(box, 3, 3 * (stock.length + traffic.acknowledged.size));
  expectRefusal(await box.start(2, ["--join", box.address(3)]).done, 2, /removed.*empty directory/);
});

test("an order that would lose data, or that cannot be met, is refused with the way out", async ({ box }) => {
  await box.cluster(1);
  expectRefusal(await box.ringlet("leave", box.address(0)), 2, /last/);
  expectRefusal(await box.ringlet("leave", "nobody"), 2, /No member.*ringlet status/);
  expectRefusal(await box.ringlet("recover", "--yes"), 2, /No member is dead/);

  await Promise.all([1, 2].map((peer) => box.start(peer, ["--join", box.address(0)])));
  await box.healthy([0, 1, 2]);
  expectRefusal(await box.ringlet("remove", box.address(1), "--yes"), 2, /alive.*ringlet leave/);
  expectRefusal(await box.start(5, ["--join", box.address(0), "--replace", box.address(1)]).done, 3, /alive/);

  expectRefusal(await box.ringlet("leave", box.address(1)), 2, /keeps 3 copies.*table alter default --replicas 2/);

  await order(box, "table", "alter", "default", "--replicas", "2");
  await order(box, "table", "create", "single", "--replicas", "1");
  await box.healthy([0, 1, 2]);
  await box.peers[2].kill();
  await box.seesDead(0, 2);
  expectRefusal(await box.ringlet("leave", box.address(2)), 2, /dead.*ringlet remove/);
  expectRefusal(await box.ringlet("remove", box.address(2)), 2, /for good[\s\S]*--yes/);
  expectRefusal(await box.ringlet("remove", box.address(2), "--yes"), 2, /only copy.*"single"/);

  await box.start(3, ["--join", box.address(0), "--port", box.port(2)]).prints("Serving");
  expectRefusal(await box.ringlet("remove", box.address(2), "--yes"), 2, /could mean any of .*whole id/);
});

test("in manual mode, moves wait for apply, which refuses a plan for an older epoch", async ({ box }) => {
  await box.cluster(3);
  const db = await box.connect([0]);
  await db.putMany(bulky(1000));
  await order(box, "rebalance", "mode", "manual");
  await box.start(3, ["--join", box.address(0)]).prints("Serving");
  const epochOfPlan = async () => {
    const { stdout } = await order(box, "rebalance", "plan");
    expect(stdout).toMatch(new RegExp(`${box.address(3)} +joining +0.0% -> 2\\d\\.\\d%`));
    expect(stdout).toMatch(/Benefit .*\nCost +\d+ ranges to move.*KiB.*\nTime /);
    return /apply --epoch (\d+)/.exec(stdout)?.[1] ?? "";
  };
  const old = await epochOfPlan();
  await order(box, "rebalance", "limit", "10KiB/s");
  expectRefusal(await box.ringlet("rebalance", "apply", "--epoch", old), 2, /epoch/);

  await order(box, "rebalance", "apply", "--epoch", await epochOfPlan(), "--no-wait");
  expect((await order(box, "rebalance", "pause")).stdout).toContain("manual and paused, at most 10 KiB/s");
  expect((await order(box, "rebalance", "status")).stdout).toMatch(new RegExp(`${box.address(3)} \\[[#-]+\\]`));
  await order(box, "rebalance", "cancel");
  expect((await db.ring()).filter(({ movingTo }) => movingTo)).toEqual([]);

  await order(box, "rebalance", "resume");
  await order(box, "rebalance", "limit", "none");
  expect((await order(box, "rebalance", "apply")).stdout).toMatch(/is settled[\s\S]*Moved +[\d.]+ KiB/);
  await box.healthy([0, 1, 2, 3]);
  await expectCopies(box, 0, 3000);
  expectRefusal(await box.ringlet("leave", box.address(3)), 3, /has not left.*apply/);
});

test("a peer with a new disk replaces its old self, and repair then finds nothing to mend", async ({ box }) => {
  await box.cluster(3);
  await (await box.connect([0])).putMany(items("kept", 500), { w: 3 });
  await box.peers[1].kill();
  await box.seesDead(0, 1);
  expectRefusal(await box.ringlet("repair"), 3, new RegExp(`incomplete.*${box.address(1)}`));

  rmSync(box.path(1), { recursive: true });
  box.start(1, ["--join", box.address(0), "--replace", "auto"]);
  await box.healthy([0, 1, 2]);
  await expectCopies(box, 0, 1500);
  const repair = JSON.parse((await order(box, "repair", "--json")).stdout);
  expect(repair).toMatchObject({ items: 0, problems: [] });
  expect(repair.compared).toBeGreaterThan(0);
});

test("recover says what may be lost, and brings back a cluster that lost its majority", async ({ box }) => {
  await box.cluster(3);
  await (await box.connect([0])).putMany(items("kept", 200), { w: 3 });
  await Promise.all([1, 2].map((peer) => box.peers[peer].kill().then(() => box.seesDead(0, peer))));
  expectRefusal(await box.ringlet("recover"), 2, /100.0% of table "default".*may lack[\s\S]*--yes/);
  await order(box, "recover", "--yes");
  await box.healthy([0]);
  await order(box, "put", "after", "recovery");
  await expectStored(await box.via(0), [...items("kept", 200), ["after", "recovery"]]);
});

test("up does not bring back a peer that has left", async ({ box }) => {
  const { run } = await box.up("--peers", "4");
  await order(box, "put", "kept", "safe");
  await order(box, "leave", box.address(0));
  await run.prints("is out of the cluster");
  await run.kill("SIGTERM");
  expect(existsSync(box.path(".ringlet/peer-1"))).toBe(false);

  expect((await box.up()).pids).toHaveLength(3);
  expect(await answers(box.address(0))).toBe(false);
  expect((await order(box, "get", "kept", "--peer", box.address(1))).stdout).toBe("safe");
});
