import assert from "node:assert/strict";
import { test } from "vitest";
import { hasCode } from "../../src/base/errors.js";
import { randomBelow } from "../../src/base/random.js";
import { successor } from "../../src/ring/position.js";
import { pick } from "../fuzz/mutate.js";
import { forSeeds, SMALL_LIMITS, simulatedStore } from "./fixtures.js";
import {
  assertExact,
  assertScanMatches,
  itemsIn,
  randomPosition,
  randomSpan,
  totalsOf,
  writeAtRandom,
} from "./model.js";

/** Harms one file in one of the ways that disks and operators do, and returns its name. */
function harm({ disk, random }) {
  const [name, file] = pick(
    random,
    (random() < 0.6 && disk.named("sorted")[0] && disk.named("sorted")) || [...disk.files],
  );
  const at = randomBelow(random, file.length);
  const end = Math.min(file.length, at + 1 + randomBelow(random, 300));
  const other = pick(random, [...disk.files.values()]).bytes;
  const from = random() < 0.5 ? at : randomBelow(random, other.length);
  const misplaced = other.subarray(from, from + end - at);
  pick(random, [
    () => file.damage((bytes) => bytes.fill(bytes[at] ^ (1 << randomBelow(random, 8)), at, Math.min(at + 1, end))),
    () => file.damage((bytes) => bytes.fill(0, at, end)),
    () =>
      file.damage((bytes) => Buffer.concat([bytes.subarray(0, at), misplaced, bytes.subarray(at + misplaced.length)])),
    () => file.damage((bytes) => bytes.subarray(0, at)),
    () => disk.files.delete(name),
    () => file.badSectors.push(at),
  ])();
  return name;
}

/** Does what the other replicas would: makes each lost span the model's. New damage may call that off. */
async function mend({ damage, unguarded }, model) {
  const settled = await damage.settle();
  for (const span of damage.lost) {
    for (const { position } of unguarded.scan(span, { limit: Infinity })) unguarded.drop(position);
    for (const { position, record } of itemsIn(model, span)) unguarded.apply(position, record);
    if (!(await damage.regain(span, settled))) return;
  }
}

async function run(seed) {
  const sim = await simulatedStore(seed, SMALL_LIMITS);
  const { random, disk, scheduler } = sim;
  await scheduler.finish(sim.store.writeState("identity", Buffer.from("a")));
  const model = new Map();
  let snapshot = null;
  let isJournalHarmed = false;

  /** A refusal needs a reason: a loss in the span, or a read that the disk failed. */
  const unlessLost = (span, read) => {
    try {
      read();
    } catch (error) {
      if (!hasCode(error, "unavailable")) throw error;
      assert.ok(error.cause?.code === "EIO" || !span || sim.store.damage.within(span).length > 0, error.message);
    }
  };

  const read = () => {
    const { store } = sim;
    const [position, span] = [randomPosition(random), randomSpan(random)];
    void store.fetch(randomPosition(random));
    unlessLost({ start: position, end: successor(position) }, () =>
      assert.deepEqual(store.get(position), model.get(position)),
    );
    unlessLost(span, () => assert.deepEqual(store.digest(span), totalsOf(itemsIn(model, span))));
    unlessLost(span, () => assertScanMatches(store, model, span, random));
    if (snapshot) unlessLost(undefined, () => assertScanMatches(snapshot.records, snapshot.model, span, random));
  };

  const restart = async () => {
    // After a kill, only other peers can tell a journal whose end is gone from one that was never longer.
    const isClean = isJournalHarmed || random() < 0.4;
    if (isClean) await sim.close();
    else sim.process.kill();
    if (random() < 0.5) disk.crash();
    if (isClean && random() < 0.5) harm(sim);
    await sim.boot();
    [snapshot, isJournalHarmed] = [null, false];
    if (!sim.store.damage.stateLoss) assert.equal(String(sim.store.readState("identity")), "a");
  };

  const tryToMend = () =>
    scheduler.finish(mend(sim.store, model)).catch((error) => {
      if (!["EIO", "ENOENT"].includes((error.cause ?? error).code)) throw error;
    });

  const write = async (step) => {
    for (let left = 1 + randomBelow(random, 8); left > 0; left--) {
      unlessLost(undefined, () => writeAtRandom(sim.store, model, random, step * 10 + left));
    }
    await sim.sync();
  };

  for (let step = 1; step < 250; step++) {
    const choice = random();
    if (choice < 0.4) await write(step);
    else if (choice < 0.7) read();
    else if (choice < 0.78) await scheduler.advance(random() < 0.1 ? 20_000 : random() * 10);
    else if (choice < 0.84) isJournalHarmed = harm(sim).endsWith(".journal") || isJournalHarmed;
    else if (choice < 0.88) await restart();
    else if (choice < 0.9) disk.readErrorRate = random() < 0.3 ? 0.05 : 0;
    else if (choice < 0.91) disk.readMs = random() < 0.5 ? 0.2 : 0;
    else if (choice < 0.93) {
      snapshot?.records.release();
      snapshot = { model: new Map(model), records: await scheduler.finish(sim.store.snapshot()) };
    } else await tryToMend();
  }

  // One scrub finds all that is left, and one mending is then the last.
  disk.readErrorRate = 0;
  await scheduler.advance(2000);
  await scheduler.finish(sim.store.verify());
  await scheduler.finish(mend(sim.store, model));
  for (let step = 250; step < 290; step++) {
    await write(step);
    if (step % 10 > 0) continue;
    assertExact(sim.store, model, random);
    await scheduler.advance(step === 250 ? 2000 : 0);
    disk.crash();
    await sim.boot();
    assertExact(sim.store, model, random);
  }
  assert.deepEqual((await scheduler.finish(sim.store.verify())).findings, []);
}

test("whatever happens to its files, a store answers rightly or not at all, and can be mended", () =>
  forSeeds(10, run));
