// Drives maps through changes as the peers would, and judges the result by arithmetic that the planner does not share.
import { type ClusterMap, rangesOf } from "../../src/ring/cluster-map.js";
import { addMember, foundMap } from "../../src/ring/map-edits.js";
import { beginPlan, plan } from "../../src/ring/planner.js";
import { cutOver, forgetFormer } from "../../src/ring/range-edits.js";
import { weigh } from "../../src/ring/range-weight.js";

export const peer = (id, zone = "", weight = 1) => ({ id: `${id}`, address: `host-${id}:7100`, zone, weight });

export const join = (map, ...peers) => peers.reduce((grown, applicant) => addMember(grown, applicant), map);

export const drops = (map) => rangesOf(map).flatMap((range) => range.former.map((peer) => ({ ...range, peer })));

export function finishMoves(map): ClusterMap {
  const moved = cutOver(map, rangesOf(map)) ?? map;
  return forgetFormer(moved, drops(moved)) ?? moved;
}

/** Carries out plans until there is none, and fails if that takes more than `plans` of them. */
export function settle(start, plans = 1, leftOut = new Set<string>()): ClusterMap {
  let map = finishMoves(start);
  for (let made = 0; ; made++) {
    const begun = beginPlan(map, plan(map, leftOut));
    if (!begun) return map;
    if (made === plans) throw new Error(`Not at rest after ${plans} plans`);
    map = finishMoves(begun);
  }
}

export function clusterOf(...peers): ClusterMap {
  const [founder, ...rest] = peers.map((each) => (typeof each === "string" ? peer(each) : each));
  return settle(join(foundMap("test", founder), ...rest));
}

export function loads(table, listOf = (range) => range.replicas) {
  const held = new Map<string, number>();
  for (const range of table.ring) for (const id of listOf(range)) held.set(id, (held.get(id) ?? 0) + weigh(range));
  return held;
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const zoneOf = (member) => member.zone || `own ${member.id}`;

export function zonesOf(map, replicas) {
  const zones = [...new Set(map.members.map(zoneOf))].map((zone) => map.members.filter((m) => zoneOf(m) === zone));
  const length = Math.min(replicas, map.members.length);
  let perZone = 1;
  while (sum(zones.map((zone) => Math.min(perZone, zone.length))) < length) perZone++;
  return { zones, length, perZone };
}

/** Weighted shares, within what a peer and a zone can hold, found by bisection. */
export function targets(map, replicas = 3) {
  const { zones, length, perZone } = zonesOf(map, replicas);
  const held = (zone, level) => sum(zone.map(({ weight }) => Math.min(1, weight * level)));
  const levelFor = (total, amountAt) => {
    let [low, high] = [0, 128];
    for (let step = 0; step < 45; step++) {
      if (amountAt((low + high) / 2) < total) low = (low + high) / 2;
      else high = (low + high) / 2;
    }
    return high;
  };
  const level = levelFor(length, (at) => sum(zones.map((zone) => Math.min(perZone, held(zone, at)))));
  return new Map<string, number>(
    zones.flatMap((zone) => {
      const own = held(zone, level) > perZone ? levelFor(perZone, (at) => held(zone, at)) : level;
      return zone.map(({ id, weight }) => [id, Math.min(1, weight * own)]);
    }),
  );
}

export function fullest(map, table = map.tables[0]) {
  const due = targets(map, table.options.replicas);
  return Math.max(...[...loads(table)].map(([id, load]) => load / due.get(id)));
}

/** The weight of the copies that `after` has and `before` had not, in the default table. */
export function copied(before, after) {
  const [old, now] = [before.tables[0].ring, after.tables[0].ring];
  let at = 0;
  return sum(
    now.map((range) => {
      while (old[at].end <= range.start) at++;
      return weigh(range) * range.replicas.filter((id) => !old[at].replicas.includes(id)).length;
    }),
  );
}

/** A bound that ignores which ranges a peer can take: the growth of the shares, or all that the leavers held. */
export function leastByShares(before, after) {
  const [was, is] = [targets(before), targets(after)];
  const gained = sum([...is].map(([id, target]) => Math.max(0, target - (was.get(id) ?? 0))));
  return Math.max(gained, sum([...loads(before.tables[0])].map(([id, load]) => (is.has(id) ? 0 : load))));
}

/** The least copying that gives each peer its share from this very layout, with ranges cut at will: a min-cost flow. */
export function leastByFlow(before, after) {
  const { zones, length, perZone } = zonesOf(after, 3);
  const lists = new Map();
  for (const range of before.tables[0].ring) {
    const key = range.replicas.toSorted().join();
    lists.set(key, (lists.get(key) ?? 0) + weigh(range));
  }
  const edges = [];
  const numbers = new Map([
    ["source", 0],
    ["sink", 1],
  ]);
  const node = (name) => numbers.get(name) ?? numbers.set(name, numbers.size).get(name);
  const link = (from, to, room, cost) =>
    edges.push(
      { from: node(from), to: node(to), room, cost },
      { from: node(to), to: node(from), room: 0, cost: -cost },
    );
  for (const [key, weight] of lists) {
    link("source", `list ${key}`, weight * length, 0);
    for (const [at, zone] of zones.entries()) {
      link(`list ${key}`, `zone ${at} ${key}`, weight * perZone, 0);
      for (const { id } of zone) link(`zone ${at} ${key}`, id, weight, key.split(",").includes(id) ? 0 : 1);
    }
  }
  for (const [id, target] of targets(after)) link(id, "sink", target, 0);
  for (let total = 0; ; ) {
    const distance = new Array(numbers.size).fill(Infinity).fill(0, 0, 1);
    const via = [];
    for (let changed = true; changed; ) {
      changed = false;
      edges.forEach(({ from, to, room, cost }, at) => {
        if (room < 1e-12 || distance[from] + cost >= distance[to]) return;
        distance[to] = distance[from] + cost;
        via[to] = at;
        changed = true;
      });
    }
    if (distance[1] === Infinity) return total;
    const path = [];
    for (let at = 1; at !== 0; at = edges[via[at]].from) path.push(via[at]);
    const amount = Math.min(...path.map((at) => edges[at].room));
    for (const at of path) {
      edges[at].room -= amount;
      edges[at ^ 1].room += amount;
    }
    total += amount * distance[1];
  }
}
