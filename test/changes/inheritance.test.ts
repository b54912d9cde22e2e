import { expect, onTestFinished, test, vi } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { settledFloors } from "../../src/changes/log/floors.js";
import { fencedCall } from "../../src/protocol/strong-replicas.js";
import { RangeProposer } from "../../src/replication/strong/proposer.js";
import { logOf } from "../../src/ring/change-logs.js";
import { tableNamed } from "../../src/ring/cluster-map.js";
import { consumer, headOf, logged, onAppend, workOn } from "./logs.js";

const ownerOn = (sim, peer) => sim.machine(peer).peer.member.strong.owner;
/** Has the peer take the key's range over, and store the key's record again. */
const rewrite = (sim, peer) =>
  new Promise((reply, fail) =>
    ownerOn(sim, peer).step(
      sim.position("k", "t"),
      { writes: true, run: (machine) => machine.tick() },
      { reply, fail },
    ),
  );

test("a change that a new owner has read is not appended again, though repair has spread its clearing", async () => {
  const { sim, table } = await logged({ changes: "1s" });
  const seen = await consumer(sim);
  const [owner, next] = sim.owners("k", "t");
  const position = sim.position("k", "t");
  await table.put("k", 1);
  await seen.reaches(1);

  // The old owner does not hear of the claim, so it clears its copy, and hints carry that to the others.
  const { links } = sim.parts(next);
  const { call } = links;
  links.call = (peer, kind, request, waiter) =>
    kind === fencedCall && request.step !== "store" && sim.nameOf(peer) === owner
      ? waiter.fail(new RingletError("overloaded", "Busy"), peer)
      : call.call(links, peer, kind, request, waiter);
  let resume: () => void;
  const { learn } = RangeProposer.prototype;
  const slow = vi.spyOn(RangeProposer.prototype, "learn").mockImplementation(async function (...args) {
    const learned = await learn.apply(this, args);
    if (args[0] === position && !resume) await new Promise((done) => (resume = done));
    return learned;
  });
  onTestFinished(() => slow.mockRestore());
  const round = rewrite(sim, next);
  await sim.advance(2500);
  expect(sim.running().map((peer) => workOn(sim, peer, "k"))).toEqual([undefined, undefined, undefined]);

  links.call = call;
  resume();
  await sim.run(round);
  await sim.advance(4000);
  expect(seen.lines()).toEqual(["put k - 1"]);
  await sim.poll(() => headOf(sim).on("a").start > 0);
});

test("a change that was pulled with its range is not appended again after a trim", async () => {
  const { sim, table } = await logged({ changes: "1s" });
  const seen = await consumer(sim);
  const [, next] = sim.owners("k", "t");
  const position = sim.position("k", "t");
  const { store } = sim.parts(next);
  await table.put("k", 1);
  await sim.advance(100);
  const pulled = store.get(position);
  await sim.poll(() => headOf(sim).on("a").start > 0);

  // As if this replica had missed the write, and the page with the record had only now arrived.
  const proposer = await sim.run(ownerOn(sim, next).proposerFor(tableNamed(sim.map(), "t").ring[0]));
  store.drop(position);
  store.apply(position, pulled);
  proposer.knowsRange = true;
  await sim.run(rewrite(sim, next));
  await sim.advance(4000);
  expect(seen.lines()).toEqual(["put k - 1"]);
});

test("floors do not count if a change was inherited while they were asked for", async () => {
  const { sim, table } = await logged();
  onAppend(sim, () => new Promise(() => {}));
  await table.put("k", 1);
  await sim.advance(200);
  const [owner, next] = sim.owners("k", "t");
  const parts = sim.parts(owner);
  const floors = () =>
    settledFloors(parts, ownerOn(sim, owner).inheritance, logOf(sim.map(), tableNamed(sim.map(), "t")));
  expect(await sim.run(floors())).toEqual([0]);
  const { ask } = parts.links;
  parts.links.ask = async (peer, kind, request) => {
    const reply = await ask.call(parts.links, peer, kind, request);
    if (kind.name === "lowest-floors" && sim.nameOf(peer) === next) await rewrite(sim, next);
    return reply;
  };
  await expect(sim.run(floors())).rejects.toMatchObject({ code: "stale-map" });
});
