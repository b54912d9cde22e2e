import assert from "node:assert/strict";
import { randomBelow } from "../../src/base/random.js";
import { TOMBSTONE } from "../../src/model/content.js";
import { digestOf, encodeOverwrite, highestTimeOf, liveUntil, mergeRecords } from "../../src/model/record.js";
import { contains } from "../../src/ring/position.js";
import { EVERYTHING, plain } from "./fixtures.js";

const LETTERS = ["\0", "\x01", "a", "b", "\x80", "\xff"];

export const randomPosition = (random) =>
  Array.from({ length: 1 + randomBelow(random, 3) }, () => LETTERS[randomBelow(random, LETTERS.length)]).join("");

export function randomSpan(random) {
  const [start, end] = [randomPosition(random), randomPosition(random)].sort();
  return random() < 0.2 ? EVERYTHING : { start, end };
}

/** Its time names it, as a stamp does. */
export function randomRecord(random, time) {
  if (random() < 0.2) return encodeOverwrite({ time, origin: 1 }, TOMBSTONE);
  return plain(
    time,
    "x".repeat(randomBelow(random, random() < 0.02 ? 9000 : 40)),
    Math.max(0, randomBelow(random, 20) - 10),
  );
}

export const contentsOf = (records) =>
  new Map(records.scan(EVERYTHING, { limit: Infinity }).map(({ position, record }) => [position, record]));

export const itemsIn = (model, span) =>
  [...model.keys()]
    .filter((position) => contains(span, position))
    .sort()
    .map((position) => ({ position, record: model.get(position) }));

export const totalsOf = (items) => ({
  fingerprint: Number(items.reduce((sum, item) => sum + BigInt(digestOf(item.record, item.position)), 0n) % 2n ** 52n),
  count: items.length,
  bytes: items.reduce((sum, item) => sum + item.position.length + item.record.length, 0),
});

/** Applies or drops one key, in the store and then in the model. Its time is unique to `step`. */
export function writeAtRandom(store, model, random, step) {
  const position = randomPosition(random);
  if (random() < 0.3) {
    store.drop(position);
    model.delete(position);
  } else {
    const record = randomRecord(random, randomBelow(random, step + 50) * 10_000 + step);
    store.apply(position, record);
    model.set(position, mergeRecords(model.get(position), record));
  }
}

export function assertScanMatches(records, model, span, random) {
  const items = itemsIn(model, span);
  const page = { limit: 1 + randomBelow(random, 200), reverse: random() < 0.5 };
  assert.deepEqual(records.scan(span, page), (page.reverse ? items.toReversed() : items).slice(0, page.limit));
}

/** Compares every kind of read with a plain map. */
export function assertReadsMatch(store, model, random, span = randomSpan(random)) {
  const position = randomPosition(random);
  assert.deepEqual(store.get(position), model.get(position));
  assertScanMatches(store, model, span, random);

  const items = itemsIn(model, span);
  const now = randomBelow(random, 11);
  const dead = items.filter(({ record }) => liveUntil(record) <= now);
  assert.deepEqual(store.totals(span), totalsOf(items));
  assert.equal(store.countLive(span, now), items.length - dead.length);
  const around = store.leavesAround(span);
  assert.ok(around.start <= span.start && span.end <= around.end);
  assert.deepEqual(store.summarize(span, now), {
    ...totalsOf(items),
    live: items.length - dead.length,
    dead: dead.length,
    highestDeadTime: Math.max(0, ...dead.map(({ record }) => highestTimeOf(record))),
  });
}

/** Nothing is lost, and the contents and digests are the model's. */
export function assertExact(store, model, random) {
  assert.deepEqual(store.damage.lost, []);
  assertReadsMatch(store, model, random, EVERYTHING);
  assertReadsMatch(store, model, random);
  assert.deepEqual(contentsOf(store), model);
}
