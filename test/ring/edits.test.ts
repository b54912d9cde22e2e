import fc from "fast-check";
import * as v from "valibot";
import { expect, test } from "vitest";
import { RingletError } from "../../src/base/errors.js";
import { holdersOf, newcomersOf, rangeAt, rangesOf, tableAt, votersOf } from "../../src/ring/cluster-map.js";
import { addMember, alterTable, createTable, dropTable, foundMap, setRebalance } from "../../src/ring/map-edits.js";
import { clusterMapSchema } from "../../src/ring/map-schema.js";
import { findMember, leaveMember, removeMember, replaceMember } from "../../src/ring/member-edits.js";
import { beginPlan, isSettled, plan } from "../../src/ring/planner.js";
import { positionOf } from "../../src/ring/position.js";
import { cancelMoves, cutOver, forgetFormer } from "../../src/ring/range-edits.js";
import { lossesWithout, recoverMap } from "../../src/ring/recovery-edits.js";
import { clusterOf, drops, finishMoves, fullest, join, peer, settle } from "./placement.js";
import { beginMoves, mergeRanges, splitRanges } from "./single-edits.js";

const pick = (items, n) => items[n % items.length];
const some = (items, n) => items.filter((_, at) => (n >> (at % 24)) & 1);
const ids = (map) => map.members.map(({ id }) => id);
const fresh = (map, n) => peer(`p${map.epoch}`, pick(["", "x", "y", "z"], n), pick([1, 1, 0.1, 2, 8], n));
const begin = (map) => beginPlan(map, plan(map));
const EDITS = {
  join: (map, n) => addMember(map, fresh(map, n)),
  begin,
  beginWithout: (map, n) => beginPlan(map, plan(map, new Set(some(ids(map), n)))),
  finish: (map) => cutOver(map, rangesOf(map)),
  cutOver: (map, n) => cutOver(map, some(rangesOf(map), n)),
  cancel: (map, n) => cancelMoves(map, some(rangesOf(map), n)),
  forget: (map, n) => forgetFormer(map, some(drops(map), n)),
  leave: (map, n) => leaveMember(map, pick(ids(map), n)),
  remove: (map, n) => removeMember(map, pick(ids(map), n)),
  replace: (map, n) => replaceMember(map, pick(ids(map), n), fresh(map, n)),
  recover: (map, n) => recoverMap(map, some(ids(map), n)),
  create: (map, n) =>
    createTable(map, `t${n % 2}`, { partitioning: pick(["dynamic", "fixed", "per-peer"], n), ranges: 1 + (n % 7) }),
  alter: (map, n) => alterTable(map, pick(map.tables, n).name, { replicas: 1 + (n % 5) }),
  drop: (map, n) => dropTable(map, pick(map.tables, n).name),
  split: (map, n) => splitRanges(map, [positionOf(1, `${n % 9}`), `${positionOf(1, `${n % 9}`)}x`]),
  merge: (map, n) =>
    mergeRanges(
      map,
      some(rangesOf(map), n).map(({ start }) => start),
    ),
};

function faultsOf(before, after, edit) {
  const voters = votersOf(after);
  const faults = [];
  const check = (fault, holds) => holds || faults.push(`${edit}: ${fault}`);
  check("skips an epoch", after.epoch === before.epoch + 1);
  check("breaks the schema", v.is(clusterMapSchema, after));
  check(
    "loses track of a peer",
    [...ids(before), ...before.removed].every(
      (id) => after.removed.includes(id) || (ids(after).includes(id) && !before.removed.includes(id)),
    ),
  );
  check("lets a removed peer vote", !voters.some((id) => after.removed.includes(id)));
  for (const range of rangesOf(after)) {
    check(
      "leaves a range with no voter",
      range.replicas.some((id) => voters.includes(id)),
    );
    check("lists a holder as former", !range.former.some((id) => holdersOf(range).includes(id)));
    check(
      "waits for a removed peer",
      ![...range.former, ...(range.next ?? [])].some((id) => after.removed.includes(id)),
    );
    const table = tableAt(before, range.start);
    if (!table) continue;
    const old = rangeAt(table, range.start);
    const routing = ({ start, end, replicas, next }) => JSON.stringify([start, end, replicas, next]);
    if (routing(old) !== routing(range)) check("keeps a generation", range.generation === after.epoch);
    const accounted = [...holdersOf(range), ...range.former, ...after.removed];
    if (edit !== "forget")
      check(
        "forgets a copy",
        [...holdersOf(old), ...old.former].every((id) => accounted.includes(id)),
      );
    if (edit === "recover" && range.replicas.join() !== old.replicas.join())
      check("leaves out a surviving copy", range.former.length === 0);
    if (edit !== "recover")
      check(
        "trusts a peer that never copied",
        range.replicas.every((id) => holdersOf(old).includes(id)),
      );
  }
  return faults;
}

test("any sequence of edits keeps the map sound, and it then comes to rest in balance", () => {
  const names = fc.constantFrom(...Object.keys(EDITS), "join", "join", "begin", "begin", "finish");
  const steps = fc.array(fc.tuple(names, fc.noBias(fc.nat())), { maxLength: 40, size: "max" });
  fc.assert(
    fc.property(steps, (edits) => {
      let map = clusterOf(..."abcd");
      for (const [name, n] of edits) {
        let next = map;
        try {
          next = EDITS[name](map, n) ?? map;
        } catch (error) {
          if (!(error instanceof RingletError)) throw error;
        }
        if (next !== map) expect(faultsOf(map, next, name)).toEqual([]);
        map = next;
      }
      const rested = settle(map);
      if (rested.members.some(({ state }) => state === "leaving")) {
        const staying = rested.members.filter(({ state }) => state === "active").length;
        expect(rested.tables.some(({ options }) => options.replicas > staying)).toBe(true);
      } else {
        expect(isSettled(rested)).toBe(true);
        expect(fullest(rested)).toBeLessThanOrEqual(1.02);
      }
    }),
    { seed: 3, numRuns: Number(process.env.RUNS ?? 150) },
  );
});

test("evidence of a catch-up does not outlive a cancel", () => {
  const moving = begin(join(clusterOf(..."abc"), peer("d")));
  const again = begin(finishMoves(cancelMoves(moving)));
  expect(cutOver(again, rangesOf(moving))).toBeUndefined();
  expect(votersOf(again)).not.toContain("d");
  expect(votersOf(cutOver(again, rangesOf(again)))).toContain("d");
});

test("a former replica returns only after dropping the range, and that evidence serves once", () => {
  const moving = begin(join(clusterOf(..."abc"), peer("d")));
  const moves = rangesOf(moving).flatMap((range) =>
    range.next ? { ...range, from: range.replicas, to: range.next } : [],
  );
  const cancelled = cancelMoves(moving);
  expect(beginMoves(cancelled, moves)).toBeUndefined();
  const cancelledAgain = cancelMoves(beginMoves(finishMoves(cancelled), moves));
  expect(forgetFormer(cancelledAgain, drops(cancelled))).toBeUndefined();
});

test("a split and a merge carry the mark and the former replicas", () => {
  const at = positionOf(1, "m");
  const split = splitRanges(join(foundMap("c", peer("a")), peer("b")), [at]);
  const [left, right] = rangesOf(split);
  const ring = [
    { ...left, mark: 5 },
    { ...right, mark: 9, former: ["b"] },
  ];
  const merged = mergeRanges({ ...split, tables: [{ ...split.tables[0], ring }] }, [at]);
  const carried = { mark: 9, former: ["b"] };
  expect(rangesOf(merged)).toMatchObject([carried]);
  expect(rangesOf(splitRanges(merged, [at]))).toMatchObject([carried, carried]);
});

test("a replacement takes exactly the dead member's ranges, and the dead member never returns", () => {
  const before = clusterOf(..."abcde");
  const replaced = replaceMember(before, "b", peer("n"));
  expect(replaceMember(replaced, "b", peer("n"))).toBeUndefined();
  const after = settle(replaced, 0);
  const lists = (map) => rangesOf(map).map(({ replicas }) => replicas.join(""));
  expect(lists(after)).toEqual(lists(before).map((list) => list.replace("b", "n")));
  expect(() => addMember(after, peer("b"))).toThrow(expect.objectContaining({ code: "removed" }));
});

test("removing a joiner cancels the moves to it", () => {
  const map = removeMember(begin(join(clusterOf(..."abc"), peer("d"))), "d");
  expect([ids(map), map.removed, rangesOf(map).flatMap(newcomersOf)]).toEqual([[..."abc"], ["d"], []]);
});

test("recovery says what may be lost, and leaves only survivors", () => {
  const map = clusterOf(..."abcde");
  const [{ lost, doubtful }] = lossesWithout(map, ["a", "b"]);
  const holding = (count) => rangesOf(map).filter(({ replicas }) => replicas.filter((id) => id < "c").length === count);
  expect([lost, doubtful]).toEqual([holding(0), holding(1)]);
  expect(votersOf(recoverMap(map, ["a", "b"]))).toEqual(["a", "b"]);
});

test("orders that would lose data or cannot be met are refused with the way out", () => {
  const map = clusterOf("ab", "ac", "d");
  expect(() => leaveMember(clusterOf("a"), "a")).toThrow(/last active peer/);
  expect(() => leaveMember(map, "d")).toThrow(/table alter default --replicas 2/);
  expect(() => removeMember(createTable(map, "t", { replicas: 1 }), "d")).toThrow(/only copy.*recover/);
  expect(() => findMember(map, "a")).toThrow(/any of ab, ac/);
  expect(() => findMember(map, "")).toThrow(/No member/);
  expect(findMember(map, "host-ac:7100").id).toBe("ac");
  expect(() => addMember(map, peer("e", "", Number.NaN))).toThrow(/weight/);
  expect(() => dropTable(map, "default")).toThrow(/always exists/);
  expect(() => createTable(map, "default", { replicas: 2 })).toThrow(/differs in replicas/);
  expect(() => alterTable(createTable(map, "t", { w: 3 }), "t", { replicas: 2 })).toThrow(/lower w/);
  expect(() => alterTable(map, "default", { ranges: 9 })).toThrow(/when a table is created/);
});

test("an order that is already met changes nothing", () => {
  const map = setRebalance(clusterOf("a"), { mode: "manual" });
  expect(setRebalance(map, { mode: "manual" })).toBeUndefined();
  expect(createTable(map, "default", { replicas: 3, splitSize: "256MiB" })).toBeUndefined();
  expect(alterTable(map, "default", { sloppy: false })).toBeUndefined();
  expect(addMember(map, peer("a"))).toBeUndefined();
});

test("the schema keeps a map whole, and refuses a ring with a gap or out of order", () => {
  const map = begin(join(createTable(clusterOf(..."abc"), "t", { r: 1, splitAt: ["é"] }), peer("d")));
  expect(v.parse(clusterMapSchema, map)).toEqual(map);
  const [table] = map.tables;
  for (const ring of [
    [],
    table.ring.slice(1),
    table.ring.slice(0, -1),
    table.ring.toSpliced(3, 1),
    table.ring.toReversed(),
  ]) {
    expect(() => v.parse(clusterMapSchema, { ...map, tables: [{ ...table, ring }] })).toThrow(/without a gap/);
  }
});

test("a replacement's lists leave out a peer that was removed before", () => {
  const five = settle(alterTable(clusterOf(..."abcde"), "default", { replicas: 5 }));
  const map = replaceMember(removeMember(five, "a"), "b", peer("n"));
  expect(new Set(rangesOf(map).map(({ next }) => next.toSorted().join("")))).toEqual(new Set(["cden"]));
});
