// The checkers can fail. Each test breaks one rule, and searches a few seeds under faults aimed at it.
import { afterEach, expect, test, vi } from "vitest";
import { Acceptor } from "../../src/agreement/acceptor.js";
import { QuorumSubscribeRound } from "../../src/changes/subscribe-rounds.js";
import { WatchedItems } from "../../src/changes/watched-items.js";
import { Lease } from "../../src/client/lock/lease.js";
import { HeldLock } from "../../src/client/lock/lock.js";
import { DirectReads } from "../../src/client/session/direct-reads.js";
import { DirectWrites } from "../../src/client/session/direct-writes.js";
import { Write } from "../../src/client/session/quorum-operations.js";
import { Scope } from "../../src/client/session/scope.js";
import { Staging } from "../../src/client/staging.js";
import { CurrentMap } from "../../src/gossip/current-map.js";
import { liveUntil } from "../../src/model/record.js";
import { compareBallots } from "../../src/model/strong-record.js";
import { Copier } from "../../src/rebalance/catch-up.js";
import { TombstoneCollector } from "../../src/repair/tombstone-collector.js";
import { Pins } from "../../src/replication/cut/pins.js";
import { ReadRound } from "../../src/replication/quorum/read-round.js";
import { WriteRound } from "../../src/replication/quorum/write-round.js";
import { ReplicaClocks } from "../../src/replication/replica-clocks.js";
import { RangeAcceptor } from "../../src/replication/strong/acceptor.js";
import { rangesOf } from "../../src/ring/cluster-map.js";
import { pageOf } from "../../src/storage/paging.js";
import { Store } from "../../src/storage/store.js";
import { Cut } from "../../src/tools/transfer/cut.js";
import { CHANGES } from "./changes.js";
import { FAULTS } from "./faults.js";
import { runSeed } from "./run-seed.js";
import type { Scenario } from "./scenario.js";
import type { Stage } from "./stage.js";

const MOST_SEEDS = 60;
const BROKEN_READ = /^(lost write|stale read|read that went backwards|delete that returned) in /;

const BROKEN_BACKUP = /^In a backup, /;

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
  watchers: false,
  lockers: false,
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
  vi.spyOn(TombstoneCollector.prototype, "start").mockImplementation(function () {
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
  const { count } = WriteRound.prototype;
  vi.spyOn(WriteRound.prototype, "count").mockImplementation(function (peer, vote) {
    if (this.isPending(peer)) count.call(this, peer, vote);
    // A tally refuses to count one peer twice, so the ack must pass for another's.
    const other = this.range.replicas.find((replica) => this.isPending(replica));
    if (vote === "agreed" && other) count.call(this, other, vote);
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

test("a client that writes to one replica is caught", async () => {
  const { write } = DirectWrites.prototype;
  vi.spyOn(DirectWrites.prototype, "write").mockImplementation(function (map, range, _w, ...rest) {
    return write.call(this, map, range, 1, ...rest);
  });
  await expectCaught(BROKEN_READ, { faults: ["partition", "missed writes"] });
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

test("an owner that looks its promise up by the range object of an older map is caught", async () => {
  const { promiseFor, answer } = RangeAcceptor.prototype;
  const caches = new WeakMap();
  vi.spyOn(RangeAcceptor.prototype, "promiseFor").mockImplementation(function (range) {
    if (!caches.has(this)) caches.set(this, new WeakMap());
    const cache = caches.get(this);
    if (!cache.has(range)) cache.set(range, promiseFor.call(this, range));
    return cache.get(range);
  });
  vi.spyOn(RangeAcceptor.prototype, "answer").mockImplementation(function (range, request, waiter, from) {
    answer.call(this, range, request, waiter, from);
    const isGranted = request.step !== "confirm" && compareBallots(request.ballot, this.promiseFor(range)) > 0;
    if (isGranted) caches.get(this).set(range, request.ballot);
  });
  const aim = { tables: ["strong"], faults: ["flapping links"], strikes: 2, idleEpochs: 8, durationMs: 2000 } as const;
  await expectCaught(/^A replica broke its promise/, { ...aim, operations: 600 });
});

test("counting a new ttl from the slow clock that agreed to the old expiry is caught", async () => {
  const { fresh } = ReplicaClocks.prototype;
  vi.spyOn(ReplicaClocks.prototype, "fresh").mockImplementation(async function (range, quorum) {
    const { start, reached } = await fresh.call(this, range, quorum);
    const heard = [...this.readings.values()].filter(({ state }) => state === "heard");
    return { start: Math.min(start, ...heard.map((reading) => Math.floor(reading.bounds().earliest))), reached };
  });
  await expectCaught(/^(wrong expiry|not linearizable) in strong/, {
    tables: ["strong"],
    skewsMs: [-90_000],
    strikes: 0,
  });
});

test("a recovery that throws the survivors' copies away is caught", async () => {
  const { adopt } = CurrentMap.prototype;
  let sim: Stage["sim"] | undefined;
  const plot = async (stage: Stage) => {
    sim = stage.sim;
  };
  vi.spyOn(CurrentMap.prototype, "adopt").mockImplementation(function (map) {
    const stores =
      map.removed.length > 0 && sim?.map().removed.length === 0
        ? sim.running().map((name) => sim.parts(name).store)
        : [];
    for (const store of stores) {
      for (const range of rangesOf(map))
        for (const { position } of store.scan(range, { limit: 1000 })) store.drop(position);
    }
    return adopt.call(this, map);
  });
  await expectCaught(/^lost write in /, { disaster: true, strikes: 0, durationMs: 200, plot });
});

test("a backup that believes one replica is caught", async () => {
  const { sourcesOf } = Cut.prototype;
  vi.spyOn(Cut.prototype, "sourcesOf").mockImplementation(function (range) {
    return { ...sourcesOf.call(this, range), needed: 1 };
  });
  await expectCaught(BROKEN_BACKUP, { backups: true, hintLimitBytes: 0, faults: ["missed writes"] });
});

test("a backup that reads the live records, and not the pins, is caught", async () => {
  vi.spyOn(Pins.prototype, "page").mockImplementation(async function ({ span }) {
    return pageOf(this.parts.store, span);
  });
  await expectCaught(BROKEN_BACKUP, { backups: true, strikes: 0, tables: ["strong"] });
});

test("a restore that changes the tables and reports failure is caught", async () => {
  const { discard, swap } = Staging.prototype;
  vi.spyOn(Staging.prototype, "discard").mockImplementation(async function () {
    await swap.call(this, this.session.map).catch(() => {});
    await discard.call(this);
    return "discarded";
  });
  await expectCaught(/^A restore ended as "unchanged"/, { backups: true, strikes: 0, durationMs: 200, operations: 50 });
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

test("a watcher that gets no notice is caught", async () => {
  vi.spyOn(WatchedItems.prototype, "add").mockImplementation(() => {});
  await expectCaught(/watcher left behind in /, { watchers: true, faults: ["slow disk"], strikes: 1, durationMs: 300 });
});

test("a watcher that is shown one replica's copy is caught", async () => {
  vi.spyOn(QuorumSubscribeRound.prototype, "start").mockImplementation(function () {
    this.answer(this.own);
  });
  await expectCaught(/^(stale read|read that went backwards) in .*watcher \d/s, {
    watchers: true,
    faults: ["partition"],
  });
});

test("a lock whose signal does not fire in time is caught", async () => {
  vi.spyOn(HeldLock.prototype, "lapse").mockImplementation(() => {});
  vi.spyOn(HeldLock.prototype, "renew").mockImplementation(() => {});
  await expectCaught(/^lock held twice in /, {
    lockers: true,
    faults: ["slow disk"],
    strikes: 1,
    durationMs: 2000,
    operations: 30,
  });
});

test("a fence that falls is caught", async () => {
  const { take } = Lease.prototype;
  vi.spyOn(Lease.prototype, "take").mockImplementation(function (session) {
    return take.call(this, session).then((fence) => fence && -fence);
  });
  await expectCaught(/^fence that did not rise in /, {
    lockers: true,
    faults: ["slow disk"],
    strikes: 1,
    operations: 30,
  });
});

test("a cancelled write that had left, and is said not to have happened, is caught", async () => {
  vi.spyOn(Scope.prototype, "noteWrite").mockImplementation(() => {});
  await expectCaught(/^phantom value in /, { faults: ["slow disk"], strikes: 1, operations: 600 });
});
