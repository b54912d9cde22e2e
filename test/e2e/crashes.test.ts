import { expect } from "vitest";
import { expectStored, items, Traffic, test } from "./fixtures.js";
import { until } from "./harness.js";

const ALL = [0, 1, 2];

test("no request fails when any one peer is killed, the founder included", async ({ box }) => {
  await box.cluster(4);
  for (const victim of [0, 1, 2, 3]) {
    const others = [0, 1, 2, 3].filter((peer) => peer !== victim);
    const traffic = new Traffic([...(await Promise.all(others.map(box.via))), await box.connect([victim])]);
    await traffic.flows(100);
    await box.peers[victim].kill();
    await box.seesDead(others[0], victim);
    await traffic.flows(100);
    await traffic.stop();
    expect(traffic.faults).toEqual([]);

    box.start(victim);
    await box.healthy([0, 1, 2, 3]);
    await expectStored(await box.via(victim), traffic.acknowledged);
  }
});

test("every acknowledged write is there after all peers are killed at once", async ({ box }) => {
  await box.cluster(3);
  const db = await box.connect(ALL, { retryFor: "1ms" });
  const acknowledged: [string, number][] = [];
  const writers = Array.from({ length: 32 }, async (_, writer) => {
    for (let n = 0; ; n++) {
      await db.put(`${writer}:${n}`, n);
      acknowledged.push([`${writer}:${n}`, n]);
    }
  });
  const ended = Promise.allSettled(writers);
  await until("writes flow", () => acknowledged.length > 3000);
  await Promise.all(box.peers.map((peer) => peer.kill()));
  await ended;

  for (const peer of ALL) box.start(peer);
  await box.healthy(ALL);
  await expectStored(await box.connect(ALL), acknowledged);
});

test("peers that were declared dead all return unaided, one with its clock a day back", async ({ box }) => {
  const dayBack = "const { now } = Date; Date.now = () => now() - 86_400_000;";
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(dayBack)}` };
  await box.cluster(3);
  await (await box.via(1)).putMany(items("before", 50));
  for (const peer of [2, 0, 1]) {
    await box.peers[peer].kill();
    for (const other of ALL) if (other !== peer) await box.seesDead(other, peer);
    box.start(peer, [], peer === 0 ? { env } : {});
    await box.healthy(ALL);
  }
  await expectStored(await box.via(0), items("before", 50));
});

test("a frozen peer is declared dead, and is taken back when it thaws", async ({ box }) => {
  await box.cluster(3);
  box.peers[2].child.kill("SIGSTOP");
  await box.seesDead(0, 2);
  await box.seesDead(1, 2);
  await (await box.via(0)).put("while frozen", "written");
  box.peers[2].child.kill("SIGCONT");
  await box.healthy(ALL);
  await expectStored(await box.via(2), [["while frozen", "written"]]);
});
