import assert from "node:assert/strict";
import { randomBelow } from "../../src/base/random.js";
import { TOMBSTONE } from "../../src/model/content.js";
import { digestOf, encodeOverwrite, highestTimeOf, liveUntil } from "../../src/model/record.js";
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

/** Compares every kind of read with a plain map. */
export function assertReadsMatch(store, model, random) {
  const span = randomSpan(random);
  const items = [...model.keys()]
    .filter((position) => contains(span, position))
    .sort()
    .map((position) => ({ position, record: model.get(position) }));

  const position = randomPosition(random);
  assert.deepEqual(store.get(position), model.get(position));

  const page = { limit: 1 + randomBelow(random, 200), reverse: random() < 0.5 };
  assert.deepEqual(store.scan(span, page), (page.reverse ? items.toReversed() : items).slice(0, page.limit));

  const now = randomBelow(random, 11);
  const dead = items.filter(({ record }) => liveUntil(record) <= now);
  const totals = {
    fingerprint: Number(
      items.reduce((sum, item) => sum + BigInt(digestOf(item.record, item.position)), 0n) % 2n ** 52n,
    ),
    count: items.length,
    bytes: items.reduce((sum, item) => sum + item.position.length + item.record.length, 0),
  };
  assert.deepEqual(store.totals(span), totals);
  assert.deepEqual(store.summarize(span, now), {
    ...totals,
    live: items.length - dead.length,
    dead: dead.length,
    highestDeadTime: Math.max(0, ...dead.map(({ record }) => highestTimeOf(record))),
  });
}
