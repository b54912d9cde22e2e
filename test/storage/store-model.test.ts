import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { test } from "vitest";
import { hasCode } from "../../src/base/errors.js";
import { randomBelow } from "../../src/base/random.js";
import { mergeRecords } from "../../src/model/record.js";
import { contains } from "../../src/ring/position.js";
import { EVERYTHING, forSeeds, SMALL_LIMITS, simulatedStore } from "./fixtures.js";
import { assertReadsMatch, randomPosition, randomRecord, randomSpan } from "./model.js";

async function run(seed) {
  const sim = await simulatedStore(seed, { ...SMALL_LIMITS, memtableBytes: 16_000 });
  const { random, disk, scheduler } = sim;
  let acknowledged = new Map();
  let latest = new Map();
  /** The states that writes with an unknown outcome led to. A restart may find any one of them. */
  let inDoubt = [];
  let losses = 0;

  const write = (step) => {
    const position = randomPosition(random);
    const record = random() < 0.3 ? undefined : randomRecord(random, randomBelow(random, step + 50) * 1000 + step);
    const merged = record && mergeRecords(latest.get(position), record);
    if (record) assert.deepEqual(sim.store.apply(position, record), merged);
    else sim.store.drop(position);
    const state = new Map(latest);
    if (merged) state.set(position, merged);
    else state.delete(position);
    latest = state;
    inDoubt.push(state);
    sim.store.whenDurable({
      durable() {
        acknowledged = state;
        inDoubt = inDoubt.slice(inDoubt.indexOf(state) + 1);
      },
      lost(error) {
        if (error.code === "unavailable") inDoubt = inDoubt.filter((other) => other !== state);
      },
    });
    assert.deepEqual(sim.store.latest(position), merged);
  };

  const restart = async () => {
    sim.process.kill();
    if (random() < 0.7) disk.crash();
    disk.errorRate = 0;
    await sim.boot();
    assert.deepEqual(sim.store.damage.findings.latest, []);
    // Reading everything would bring all the digests up to date, and later steps should meet some that are not.
    const copy = await simulatedStore(seed, SMALL_LIMITS, disk.clone());
    const found = new Map(copy.store.scan(EVERYTHING, { limit: Infinity }).map((item) => [item.position, item.record]));
    assert.ok(
      [acknowledged, ...inDoubt].some((state) => isDeepStrictEqual(state, found)),
      "an impossible state",
    );
    acknowledged = latest = found;
    inDoubt = [];
    losses = 0;
  };

  const dropSpan = async () => {
    disk.full = false;
    await restart();
    const span = randomSpan(random);
    await scheduler.finish(sim.store.dropSpan(span));
    acknowledged = latest = new Map([...latest].filter(([position]) => !contains(span, position)));
  };

  for (let step = 1; step < 600; step++) {
    if (sim.store.losses !== losses) latest = acknowledged;
    losses = sim.store.losses;
    const choice = random();
    if (choice < 0.6) {
      try {
        write(step);
      } catch (error) {
        if (!hasCode(error, "overloaded") && !(hasCode(error, "unavailable") && sim.store.failure)) throw error;
      }
    } else if (choice < 0.8) await scheduler.advance(random() * (sim.store.failure ? 2000 : 3));
    else if (choice < 0.94) assertReadsMatch(sim.store, acknowledged, random);
    else if (choice < 0.95) sim.store.align([randomPosition(random), randomPosition(random)]);
    else if (choice < 0.96) disk.full = random() < 0.2;
    else if (choice < 0.97) disk.errorRate = random() < 0.5 ? 0.15 : 0;
    else if (choice < 0.997) await restart();
    else await dropSpan();
  }

  Object.assign(disk, { full: false, errorRate: 0 });
  await scheduler.advance(5000);
  assert.equal(sim.store.failure, undefined);
  assert.equal(sim.store.summarize(EVERYTHING).count, acknowledged.size);
}

test("a store agrees with a plain map through flushes, disk errors, kills and power cuts", () => forSeeds(12, run));
