// One run is copied just before each of its file operations, and every copy must open as a store that is whole.
import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { test } from "vitest";
import { seededRandom } from "../../src/base/random.js";
import { SimDisk } from "../sim/disk.js";
import { forSeeds, SMALL_LIMITS, simulatedStore } from "./fixtures.js";
import { assertExact, contentsOf, writeAtRandom } from "./model.js";

const LIMITS = { ...SMALL_LIMITS, flushBytes: 1200, partitionBytes: 1500 };

/** The values that something has had. A crash may leave the last acknowledged one, or any after it. */
class History {
  acknowledged = 0;

  constructor(readonly values) {}

  add(value, written) {
    const index = this.values.push(value) - 1;
    return written.then(() => (this.acknowledged = Math.max(this.acknowledged, index)));
  }

  get possible() {
    return this.values.slice(this.acknowledged);
  }
}

async function crashesOfOneRun(seed) {
  const disk = new SimDisk(seededRandom(seed));
  const [contents, votes] = [new History([new Map()]), new History([undefined])];
  const crashes = [];
  disk.beforeChange = (what) => {
    const possible = { contents: contents.possible, votes: votes.possible };
    crashes.push({ what: `kill -9 before ${what}`, disk: disk.clone(), ...possible });
    crashes.push({ what: `a power cut before ${what}`, disk: disk.cloneCrashed(), ...possible });
  };
  const sim = await simulatedStore(seed, LIMITS, disk);
  const { random, scheduler } = sim;
  const model = new Map();
  for (let step = 1; step <= 130; step++) {
    writeAtRandom(sim.store, model, random, step);
    void contents.add(new Map(model), sim.store.sync());
    if (step % 40 === 0) void votes.add(`vote ${step}`, sim.store.writeState("votes", Buffer.from(`vote ${step}`)));
    if (random() < 0.3) await scheduler.advance(random() * 6);
    // A start has file operations of its own, and most of all after a kill.
    if (step % 50 === 0) await sim.sync().then(sim.boot);
  }
  await sim.close();
  assert.ok(sim.store.parts.tree.version.partitions.length > 1, "the run has split a partition");
  return crashes;
}

async function checkCrash(seed, { disk, contents, votes }) {
  const random = seededRandom(seed);
  // The two copies may differ now, and either must do alone.
  const copies = ["manifest", "manifest.copy"].filter((copy) => disk.files.has(copy));
  const deleted = copies.length === 2 && random() < 0.3 ? copies[random() < 0.5 ? 0 : 1] : undefined;
  disk.files.delete(deleted);

  const { store, scheduler } = await simulatedStore(seed, LIMITS, disk);
  const found = contentsOf(store);
  assert.ok(
    contents.some((possible) => isDeepStrictEqual(possible, found)),
    "the contents are impossible",
  );
  assert.ok(votes.includes(store.readState("votes")?.toString()), "the state is impossible");
  const findings = store.damage.findings.latest.filter(({ path }) => path !== `a/${deleted}`);
  assert.deepEqual([findings, store.damage.stateLoss], [[], undefined]);

  // It finishes the flush or compaction that was cut short, and removes what that left behind.
  await scheduler.advance(500);
  assertExact(store, found, random);
  assert.equal(disk.named("sorted").length + disk.named("journal").length, store.usage.files);
  assert.ok(disk.named("digests").length <= 1);
}

test("a crash at any file operation loses nothing acknowledged, and is not taken for damage", () =>
  forSeeds(1, async (seed) => {
    for (const [index, crash] of (await crashesOfOneRun(seed)).entries()) {
      await checkCrash(seed * 10_000 + index, crash).catch((error) => {
        throw new Error(`Crash ${index}, ${crash.what}: ${error.message}`, { cause: error });
      });
    }
  }));
