import fc from "fast-check";
import { expect, test } from "vitest";
import { TOMBSTONE } from "../../src/model/content.js";
import { EMPTY_CONTEXT } from "../../src/model/context.js";
import { decodeSet, encodeSet, hasExpired, liveUntil, mergeRecords } from "../../src/model/record.js";
import { compareStamps, laterStamp, NO_STAMP } from "../../src/model/stamp.js";
import { EMPTY_SET, mergeSets, overwrite, shownContents, writeAfter } from "../../src/model/version-set.js";
import { text } from "../storage/fixtures.js";

const replica = fc.nat(2);
const step = fc.record({
  action: fc.constantFrom("put", "delete", "after", "after", "merge"),
  at: replica,
  from: replica,
  lead: fc.nat(3),
});
const histories = fc.array(step, { maxLength: 25, size: "max" });
const forAll = (check) =>
  fc.assert(
    fc.property(histories, (steps) => check(play(steps))),
    { seed: 1, numRuns: 300 },
  );

/** The naive twin: every write heard of, every write known to be replaced, and the floor. */
const union = (a, b) => ({
  writes: new Set([...a.writes, ...b.writes]),
  replaced: new Set([...a.replaced, ...b.replaced]),
  floor: laterStamp(a.floor, b.floor),
});
const NOTHING = { writes: [], replaced: [], floor: NO_STAMP };
const survivors = ({ writes, replaced, floor }) =>
  [...writes].filter((stamp) => !replaced.has(stamp) && compareStamps(stamp, floor) >= 0).sort(compareStamps);

/** Three replicas, each with its twin. A write's stamp is above all that its writer read, and no more than that. */
function play(steps) {
  const replicas = Array(3).fill({ set: EMPTY_SET, twin: union(NOTHING, NOTHING) });
  steps.forEach(({ action, at, from, lead }, index) => {
    const [held, read] = [replicas[at], replicas[from]];
    const stamp = { time: Math.max(0, ...[...read.twin.writes].map(({ time }) => time)) + 1 + lead, origin: index };
    const content = action === "delete" ? TOMBSTONE : text(`v${index}`);
    if (action === "merge") replicas[at] = { set: mergeSets(held.set, read.set), twin: union(held.twin, read.twin) };
    else if (action === "after") {
      const { set } = writeAfter(held.set, read.set.context, stamp, content, { actor: at, counter: index + 1 });
      const written = { writes: [...read.twin.writes, stamp], replaced: read.twin.writes, floor: read.twin.floor };
      replicas[at] = { set, twin: union(held.twin, written) };
    } else {
      const twin = union(held.twin, { ...NOTHING, writes: [stamp], floor: stamp });
      replicas[at] = { set: mergeSets(held.set, overwrite(stamp, content)), twin };
    }
  });
  return replicas;
}

test("merging records is commutative, associative and idempotent, down to the bytes", () =>
  forAll((replicas) => {
    const [a, b, c] = replicas.map(({ set }) => encodeSet(set));
    expect(mergeRecords(a, b)).toEqual(mergeRecords(b, a));
    expect(mergeRecords(mergeRecords(a, b), c)).toEqual(mergeRecords(a, mergeRecords(b, c)));
    expect(mergeRecords(a, Buffer.from(a))).toBe(a);
    expect(mergeRecords(a, b)).toEqual(encodeSet(mergeSets(replicas[0].set, replicas[1].set)));
  }));

test("a set holds the writes that a naive record of every write says survive", () =>
  forAll((replicas) => {
    for (const { set, twin } of replicas) expect(set.versions.map(({ stamp }) => stamp)).toEqual(survivors(twin));
  }));

test("a record decodes to what was encoded, and no part of it decodes", () =>
  forAll(([{ set }]) => {
    const record = encodeSet(set);
    expect(decodeSet(record)).toEqual(set);
    expect(() => decodeSet(record.subarray(0, -1))).toThrow("Malformed");
  }));

test("a record's lifetime is that of its longest-lived value, and it has expired once any has", () => {
  const contents = [
    { ...text("early"), expiresAt: 10 },
    TOMBSTONE,
    { ...text("late"), expiresAt: 20 },
    text("lasting"),
  ];
  let set = EMPTY_SET;
  const records = contents.map((content, at) => {
    ({ set } = writeAfter(set, EMPTY_CONTEXT, { time: at + 1, origin: 1 }, content, { actor: at + 1, counter: 1 }));
    return encodeSet(set);
  });
  expect(records.map(liveUntil)).toEqual([10, 10, 20, Infinity]);
  for (const record of records) expect([hasExpired(record, 9), hasExpired(record, 10)]).toEqual([false, true]);
});

const after = (held, context, time, value, actor, counter) =>
  writeAfter(held, context, { time, origin: 1 }, text(value), { actor, counter });
const shown = (set) => shownContents(set, 0).map(({ bytes }) => String(bytes));

test("a retry through two coordinators keeps both dots and shows once", () => {
  const [first, second] = [1, 2].map((actor) => after(EMPTY_SET, EMPTY_CONTEXT, 5, "figs", actor, 1).set);
  const merged = mergeSets(first, second);
  expect(merged.versions.map(({ dot }) => dot.actor)).toEqual([1, 2]);
  expect(shown(merged)).toEqual(["figs"]);
});

test("a write after one dot of a retried write replaces the other too, and no sibling", () => {
  const [first, second] = [1, 2].map((actor) => after(EMPTY_SET, EMPTY_CONTEXT, 5, "figs", actor, 1));
  const held = mergeSets(mergeSets(first.set, second.set), after(EMPTY_SET, EMPTY_CONTEXT, 4, "eggs", 3, 1).set);
  const { set } = after(held, second.version, 6, "plums", 2, 2);
  expect(shown(set)).toEqual(["eggs", "plums"]);
  expect(shown(mergeSets(first.set, set))).toEqual(["eggs", "plums"]);
});

test("the version that a put returns does not cover a sibling that its writer never saw", () => {
  const figs = after(EMPTY_SET, EMPTY_CONTEXT, 5, "figs", 1, 1);
  const plums = after(figs.set, EMPTY_CONTEXT, 6, "plums", 1, 2);
  expect(shown(after(plums.set, plums.version, 7, "pears", 1, 3).set)).toEqual(["figs", "pears"]);
});
