// The checkers can fail. Each test breaks one rule, and searches a few seeds under faults aimed at it.
import { afterEach, expect, test, vi } from "vitest";
import { DirectReads } from "../../src/forwarding/direct/reads.js";
import { Write } from "../../src/forwarding/origin/quorum-operations.js";
import { ReadRound } from "../../src/forwarding/read-round.js";
import { WriteRound } from "../../src/forwarding/write-round.js";
import { Acceptor } from "../../src/gossip/acceptor.js";
import { Copier } from "../../src/rebalance/catch-up.js";
import { Sweep } from "../../src/repair/sweep.js";
import { rangesOf } from "../../src/ring/cluster-map.js";
import { liveUntil } from "../../src/storage/record.js";
import { Store } from "../../src/storage/store.js";
import { CHANGES } from "./changes.js";
import { FAULTS } from "./faults.js";
import { runSeed } from "./run-seed.js";
import type { Scenario } from "./scenario.js";
import type { Stage } from "./stage.js";

const MOST_SEEDS = 60;
const BROKEN_READ = /^(lost write|stale read|read that went backwards|delete that returned) in /;

const PLAIN: Partial<Scenario> = {
  peers: 3,
  tables: ["quorum"],
  layout: { partitioning: "fixed", ranges: 2 },
  haste: 1,
  ballast: 0,
  listingShare: 0,
  kindsPerRound: [7, 7],
  leastOperations: 0,
  disaster: false,
  idleEpochs: 0,
  backups: false,
  hosts: 26,
  quietsMs: [],
  callers: 2,
  grainMs: 0,
  skewsMs: [],
  strikes: 8,
  durationMs: 1000,
  operations: 250,
};

afterEach(() => void vi.restoreAllMocks());

/** Stops at the first seed that shows it. Without the planted fault that seed must pass, or it shows nothing. */
async function expectCaught(sign: RegExp, aim: Partial<Scenario>) {
  for (let seed = 1; seed <= MOST_SEEDS; seed++) {
    const { problems } = await runSeed(seed, { ...PLAIN, ...aim });
    if (!problems.some((problem) => sign.test(problem))) continue;
    vi.restoreAllMocks();
    expect((await runSeed(seed, { ...PLAIN, ...aim })).problems).toEqual([]);
    return;
  }
  expect.fail(`None of ${MOST_SEEDS} seeds caught it`);
}

test("acknowledging before the sync is caught", async () => {
  vi.spyOn(Store.prototype, "whenDurable").mockImplementation((waiter) => waiter.durable());
  await expectCaught(/^lost write in /, { faults: ["slow disk", "crash all"], durationMs: 300 });
});

test("purging on a timer is caught", async () => {
  vi.spyOn(Sweep.prototype, "start").mockImplementation(function () {
    const { store, maps, clock } = this.parts;
    const sweep = () => {
      const items = rangesOf(maps.current).flatMap((range) => store.scan(range, { limit: 1000 }));
      for (const { position, record } of items) if (liveUntil(record) === 0) store.drop(position);
      clock.after(100, sweep);
    };
    sweep();
  });
  await expectCaught(/^delete that returned in /, { faults: ["crash"], strikes: 3 });
});

test("skipping the raise is caught", async () => {
  const { handle } = Write.prototype;
  vi.spyOn(Write.prototype, "handle").mockImplementation(function (reply) {
    handle.call(this, reply.outcome === "overtaken" ? { ...reply, outcome: "stored" } : reply);
  });
  await expectCaught(BROKEN_READ, { faults: ["client clock jump"] });
});

test("counting one ack twice is caught", async () => {
  const { reply } = WriteRound.prototype;
  vi.spyOn(WriteRound.prototype, "reply").mockImplementation(function (beyond, from) {
    reply.call(this, beyond, from);
    // A quorum is a set of peers, so to count twice an ack must pass for another's.
    reply.call(this, beyond, this.range.replicas.find((peer) => !this.holding.includes(peer)) ?? from);
  });
  await expectCaught(BROKEN_READ, { faults: ["partition"] });
});

test("a client that believes one replica is caught", async () => {
  const { read } = DirectReads.prototype;
  vi.spyOn(DirectReads.prototype, "read").mockImplementation(function (map, position, _r, reader) {
    read.call(this, map, position, 1, reader);
  });
  await expectCaught(BROKEN_READ, { faults: ["missed writes"] });
});

test("cutting over after the snapshot alone is caught", async () => {
  vi.spyOn(Copier.prototype, "catchUp").mockResolvedValue(undefined);
  // Repair soon hides a short snapshot, unless the peers that had the write are gone by then.
  const plot = async (stage: Stage) => {
    FAULTS["missed writes"](stage, "c", 1000);
    await stage.rest(50);
    CHANGES.join(stage);
    CHANGES.join(stage);
    await stage.rest(60);
    CHANGES.leave(stage, "a");
    CHANGES.leave(stage, "b");
  };
  await expectCaught(/^not linearizable in /, {
    tables: ["strong"],
    layout: { partitioning: "fixed", ranges: 6 },
    hintLimitBytes: 0,
    strikes: 0,
    durationMs: 150,
    plot,
  });
});

test("a bug that a retry hides from the caller is caught", async () => {
  vi.spyOn(ReadRound.prototype, "start").mockImplementationOnce(() => {
    throw new TypeError("planted");
  });
  await expectCaught(/^TypeError: planted/, { strikes: 0, operations: 20 });
});

test("two maps for one epoch are caught", async () => {
  vi.spyOn(Acceptor.prototype, "store").mockResolvedValue(undefined);
  await expectCaught(/^Two different maps/, { faults: ["split"], strikes: 12, durationMs: 20, operations: 10 });
});
