import fc from "fast-check";
import { expect, test } from "vitest";
import { type ClusterMap, rangesOf } from "../../src/ring/cluster-map.js";
import { splitByHand } from "../../src/ring/hand-split.js";
import { addMember, alterTable, createTable, foundMap } from "../../src/ring/map-edits.js";
import { leaveMember } from "../../src/ring/member-edits.js";
import { isSettled } from "../../src/ring/planner.js";
import { positionOf } from "../../src/ring/position.js";
import { clusterOf, finishMoves, fullest, loads, peer, settle } from "./placement.js";

const on = (host: string, port: number, zone = "", weight = 1) => ({
  ...peer(`${host}-${port}`, zone, weight),
  address: `${host}:${7100 + port}`,
});
const hostsWith = (...counts: number[]) =>
  counts.flatMap((count, host) => Array.from({ length: count }, (_, port) => on(`h${host}`, port)));
const hostOf = ({ address }) => address.replace(/:\d+$/, "");

/** The most copies in one zone, and on one host. A peer without a zone has its host for one. */
function crowding(members) {
  const most = (keyOf) => Math.max(...members.map((a) => members.filter((b) => keyOf(a) === keyOf(b)).length));
  return [most((member) => member.zone || hostOf(member)), most(hostOf)];
}

const subsets = (items, size) =>
  size === 0 ? [[]] : items.flatMap((item, at) => subsets(items.slice(at + 1), size - 1).map((s) => [item, ...s]));

/** Every list must be as well spread as the best that trying all lists finds: by zones first, then by hosts. */
function expectSpread(map: ClusterMap) {
  for (const { options, ring } of map.tables) {
    const length = Math.min(options.replicas, map.members.length);
    const [best] = subsets(map.members, length)
      .map(crowding)
      .sort((a, b) => a[0] - b[0] || a[1] - b[1]);
    const lists = new Set(ring.map(({ replicas }) => replicas.toSorted().join()));
    for (const list of lists) {
      const members = map.members.filter(({ id }) => list.split(",").includes(id));
      expect([members.length, ...crowding(members)], list).toEqual([length, ...best]);
    }
  }
}

test("two peers on each of three hosts keep one copy on each, in balance", () => {
  const map = clusterOf(...hostsWith(2, 2, 2));
  expectSpread(map);
  expect(fullest(map)).toBeLessThanOrEqual(1.02);
});

test("uneven hosts put safety before balance, and come to rest", () => {
  const map = clusterOf(...hostsWith(3, 1, 1));
  expectSpread(map);
  expect(isSettled(map)).toBe(true);
  const held = loads(map.tables[0]);
  for (const port of [0, 1, 2]) expect(held.get(`h0-${port}`)).toBeCloseTo(1 / 3, 1);
});

test("every spelling of loopback is one host, on which peers stay evenly loaded", () => {
  const hosts = ["127.0.0.1", "127.0.0.1", "127.0.0.1", "localhost", "[::1]", "127.0.0.2"];
  expect(fullest(clusterOf(...hosts.map((host, port) => on(host, port))))).toBeLessThanOrEqual(1.02);
});

test("a peer without a zone is in the zone of its host", () => {
  const map = clusterOf(on("h0", 0, "x"), on("h0", 1), on("h1", 0, "y"), on("h2", 0));
  expect(rangesOf(map).filter(({ replicas }) => replicas.includes("h0-0") && replicas.includes("h0-1"))).toEqual([]);
});

test("copies are spread over zones, then hosts, after any joins, leaves, tables, splits and replica counts", () => {
  const zones = fc.array(fc.constantFrom("", "", "x", "y", "z"), { minLength: 5, maxLength: 5 });
  const kinds = fc.constantFrom("join", "join", "join", "leave", "create", "alter", "split");
  const steps = fc.array(fc.tuple(kinds, fc.noBias(fc.nat())), { maxLength: 12, size: "max" });
  fc.assert(
    fc.property(zones, steps, (zoneOf, edits) => {
      const applicant = (n: number, port: number) => on(`h${n % 5}`, port, zoneOf[n % 5], [1, 1, 2, 0.5][n % 4]);
      const pick = (items, n) => items[n % items.length];
      const fits = ({ members, tables }) => tables.every(({ options }) => options.replicas < members.length);
      const EDITS = {
        join: (map, n) => addMember(map, applicant(n, map.epoch)),
        leave: (map, n) => (fits(map) ? leaveMember(map, pick(map.members, n).id) : map),
        create: (map, n) =>
          createTable(map, `t${map.epoch}`, {
            replicas: 1 + (n % 5),
            ...pick([{}, { ordered: true }, { partitioning: "fixed", ranges: 9 }, { partitioning: "per-peer" }], n),
          }),
        alter: (map, n) => alterTable(map, pick(map.tables, n).name, { replicas: 1 + (n % 5) }),
        split: (map, n) => splitByHand(map, positionOf(1, `${n}`), (id) => (id.length * n) % 7),
      };
      let map = foundMap("test", applicant(0, 0));
      for (const [kind, n] of edits) {
        const edited = EDITS[kind](map, n) ?? map;
        // These place copies themselves, and no plan may be needed to spread them.
        if (kind === "create" || kind === "split") expectSpread(finishMoves(edited));
        map = settle(edited, 2);
        expectSpread(map);
        expect(isSettled(map)).toBe(true);
      }
    }),
    { seed: 1, numRuns: Number(process.env.RUNS ?? 200) },
  );
});
