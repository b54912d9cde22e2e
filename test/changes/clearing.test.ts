import { expect, onTestFinished, test, vi } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { lowestFloors } from "../../src/changes/log/floors.js";
import { NOTE_SPAN } from "../../src/model/key-space.js";
import { decodeStrong, digestOf } from "../../src/model/record.js";
import { RangeProposer } from "../../src/replication/strong/proposer.js";
import { BUNDLE_SPAN } from "../../src/replication/work/bundles.js";
import { logOf } from "../../src/ring/change-logs.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { consumer, logged, onAppend, workOn } from "./logs.js";

const recordOn = (sim, peer, key = "k") => sim.parts(peer).store.get(sim.position(key, "t"));
const clearingOn = (sim, peer) => sim.machine(peer).peer.member.changeLogs.clearing;
const neverDeliver = (sim) => onAppend(sim, () => new Promise(() => {}));

test("a delivered change leaves every replica with no round and no note, and an expiry stays as work", async () => {
  const { sim, table } = await logged();
  await table.put("k", 0);
  await sim.advance(3000);
  const issue = vi.spyOn(RangeProposer.prototype, "issue");
  onTestFinished(() => issue.mockRestore());
  await table.put("k", 1);
  await sim.advance(50);
  for (const peer of sim.running()) {
    const { store } = sim.parts(peer);
    expect([store.totals(BUNDLE_SPAN).count, store.totals(NOTE_SPAN).count]).toEqual([1, 1]);
  }
  await sim.advance(700);
  expect(sim.running().map((peer) => workOn(sim, peer, "k"))).toEqual([undefined, undefined, undefined]);
  expect(new Set(sim.running().map((peer) => digestOf(recordOn(sim, peer)))).size).toBe(1);
  await sim.advance(2000);
  expect(issue.mock.calls.filter(([position]) => position === sim.position("k", "t"))).toHaveLength(1);
  for (const peer of sim.running()) expect(sim.parts(peer).store.totals(NOTE_SPAN).count).toBe(0);

  await table.put("k", 2, { ttl: "3s" });
  const seen = await consumer(sim);
  await seen.reaches(4, 6000);
  expect(seen.lines()).toEqual(["put k - 0", "put k 0 1", "put k 1 2", "expire k 2 -"]);
});

test("a replica that misses the clearing is sent the record", async () => {
  const { sim, table } = await logged();
  const [owner, , last] = sim.owners("k", "t");
  const { links } = sim.parts(owner);
  const { call } = links;
  links.call = (peer, kind, request, waiter) =>
    kind.name === "clear-changes" && sim.nameOf(peer) === last
      ? waiter.fail(new RingletError("overloaded", "Busy"), peer)
      : call.call(links, peer, kind, request, waiter);
  await table.put("k", 1);
  await sim.advance(1200);
  expect(workOn(sim, last, "k")).toBeUndefined();
});

test("a change is not cleared behind a round of its owner, which would store it again", async () => {
  const { sim, table } = await logged();
  neverDeliver(sim);
  await table.put("k", 1);
  await sim.advance(200);
  const [owner] = sim.owners("k", "t");
  const clear = () => clearingOn(sim, owner).clear(sim.position("k", "t"), Number.MAX_SAFE_INTEGER);
  const read = new Promise((reply, fail) =>
    sim.machine(owner).peer.member.strong.owner.submit(sim.position("k", "t"), { caller: { reply, fail } }),
  );
  expect(clear()).toBe(false);
  await sim.run(read);
  await sim.advance(1);
  expect(clear()).toBe(true);
});

test("a deposed owner cannot clear a change that the next owner may have read", async () => {
  const { sim, table } = await logged();
  neverDeliver(sim);
  await table.put("k", 1);
  await sim.advance(50);
  const [owner, next, last] = sim.owners("k", "t");
  const position = sim.position("k", "t");
  const record = recordOn(sim, last);
  const [range] = tableNamed(sim.map(), "t").ring;
  await sim.run(sim.machine(next).peer.member.strong.owner.proposerFor(range));
  await sim.advance(50);
  const { ballot } = decodeStrong(record, "skip");
  const late = { position: range.start, ballot, items: [{ position, digest: digestOf(record) }] };
  await expect(sim.run(clearingOn(sim, last).clearAsReplica(late))).rejects.toMatchObject({ code: "stale-map" });
  expect(clearingOn(sim, owner).clear(position, Number.MAX_SAFE_INTEGER)).toBe(false);
  expect(workOn(sim, last, "k").changes.list).toHaveLength(1);
});

test("changes that are only in bundles hold trimming back, and are delivered after every peer has crashed", async () => {
  const { sim, table } = await logged();
  await table.put("first", 0);
  await sim.advance(3000);
  neverDeliver(sim);
  await table.putMany(Array.from({ length: 600 }, (_, n) => [`k${n}`, n]));
  const [floor] = await sim.run(lowestFloors(sim.parts("a"), logOf(sim.map(), tableNamed(sim.map(), "t"))));
  expect(floor).toBeLessThan(1000);
  const peers = sim.running();
  for (const peer of peers) sim.crash(peer);
  await sim.run(Promise.all(peers.map((peer) => sim.restart(peer).started)));
  await sim.settle();
  const seen = await consumer(sim);
  await seen.reaches(601);
  await sim.advance(3000);
  expect(seen.changes).toHaveLength(601);
});
