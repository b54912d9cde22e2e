// What must come true, unaided, once the faults have ended.

import { HINT_SPAN } from "../../src/model/key-space.js";
import { whyNotHealthy } from "../../src/protocol/status.js";
import { holdersOf, isStaying, rangeAt, rangesOf, tableNamed } from "../../src/ring/cluster-map.js";
import { describeViolation, type Place } from "../../src/tools/chaos/history.js";
import { checkConverged } from "../../src/tools/chaos/judge.js";
import { operatorOf } from "./changes.js";
import type { Sim } from "./cluster.js";
import { unmended } from "./damage.js";
import type { Stage } from "./stage.js";

/** A stuck move is cancelled after 30 s and tried again after 30 more. */
const HEALTHY_WITHIN_MS = 90_000;
/** A write that was never acknowledged may wait for a periodic round of anti-entropy. */
const CONVERGED_WITHIN_MS = 70_000;

/** Resolves once `objections` has none, or throws with the last ones. */
export async function insist(
  stage: Stage,
  limitMs: number,
  what: string,
  objections: () => string[] | Promise<string[]>,
) {
  const began = stage.clock.elapsed();
  for (;;) {
    const left = await objections();
    if (left.length === 0) return;
    const waitedMs = stage.clock.elapsed() - began;
    if (waitedMs > limitMs) throw `Not ${what} ${limitMs} ms after healing: ${left.slice(0, 5).join("; ")}`;
    await stage.rest(50 + waitedMs / 4);
  }
}

export function untilHealthy(stage: Stage) {
  return insist(stage, HEALTHY_WITHIN_MS, "healthy", async () => {
    await releaseLeavers(stage);
    await removeDestroyedJoiners(stage);
    const unrest = unrestIn(stage);
    if (unrest.length > 0) return unrest;
    const problems = await stage.admin.status().then(whyNotHealthy, async (error) => {
      await stage.reconnect().catch(() => {});
      return [String(error)];
    });
    return [...unrestIn(stage), ...problems];
  });
}

/** A request to join that waited for a majority may be granted after `recover`, when its sender is long destroyed. */
async function removeDestroyedJoiners(stage: Stage) {
  for (const { id, state } of stage.watch.latest.members) {
    if (!stage.scenario.disaster || state !== "joining" || !stage.gone.has(stage.sim.nameOf(id))) continue;
    await operatorOf(stage)
      .remove(id)
      .catch(() => {});
  }
}

/** A leaver keeps a copy that has nowhere to go, until the operator adds a peer or asks for fewer. */
async function releaseLeavers(stage: Stage) {
  const { members, tables } = stage.watch.latest;
  if (!members.some(({ state }) => state === "leaving")) return;
  const replicas = members.filter(isStaying).length;
  for (const { name } of tables.filter(({ options, indexOf }) => !indexOf && options.replicas > replicas)) {
    await stage.admin.alterTable(name, { replicas }).catch(() => stage.reconnect().catch(() => {}));
  }
}

/** Looks in each peer's own store, since a read would repair what it found. */
export function untilConverged(stage: Stage, places: readonly Place[]) {
  const { sim } = stage;
  const divergent = (place: Place) => {
    const position = stage.positionOf(place);
    const holders = holdersOf(rangeAt(tableNamed(stage.watch.latest, place.table), position)).map((id) =>
      sim.nameOf(id),
    );
    const copyOn = (peer: string) => ({ peer, record: sim.parts(peer).store.get(position)?.toString("latin1") });
    return checkConverged(place, holders.map(copyOn)).map(describeViolation);
  };
  return insist(stage, CONVERGED_WITHIN_MS, "converged", () => {
    const unrest = unrestIn(stage);
    return unrest.length > 0
      ? unrest
      : [...places.flatMap(divergent), ...stage.peers.flatMap((name) => leftoversOn(sim, name))];
  });
}

function unrestIn(stage: Stage) {
  const { sim, peers, gone } = stage;
  const { latest } = stage.watch;
  const unrest = peers.flatMap((name) => {
    const { peer, process } = sim.machine(name);
    if (!process.alive || !peer?.member) return `${name} does not serve`;
    if (latest.removed.includes(peer.id)) return `${name} is out of the cluster and still runs`;
    return peer.member.parts.maps.current.epoch === latest.epoch ? [] : `${name} lacks epoch ${latest.epoch}`;
  });
  for (const { id, state } of latest.members) {
    if (state !== "active" || gone.has(sim.nameOf(id))) unrest.push(`${sim.nameOf(id)} is still listed as ${state}`);
  }
  unrest.push(...unmended(stage));
  if (rangesOf(latest).some(({ next, former }) => next || former.length > 0)) unrest.push("Ranges are moving");
  return unrest.length > 0 ? unrest : crowdedRanges(stage);
}

/** No host may hold more copies of a range than some host must. */
function crowdedRanges(stage: Stage) {
  const { members, tables } = stage.watch.latest;
  const perHost = (ids: readonly string[]) => {
    const hosts = ids.map((id) => stage.hostOf(stage.sim.nameOf(id)));
    return [...new Set(hosts)].map((host) => hosts.filter((other) => other === host).length);
  };
  const peers = perHost(members.map(({ id }) => id));
  const isCrowded = (replicas: readonly string[]) => {
    const fewer = Math.max(...perHost(replicas)) - 1;
    return peers.reduce((room, count) => room + Math.min(count, fewer), 0) >= replicas.length;
  };
  return tables
    .filter(({ ring }) => ring.some(({ replicas }) => isCrowded(replicas)))
    .map(({ name }) => `${name} has more copies on one host than it needs to`);
}

/** A copy outside a range's replicas is outside every purge too, and would come back with the range. */
function leftoversOn(sim: Sim, name: string) {
  const { self, store, maps } = sim.parts(name);
  const hasStrays = rangesOf(maps.current).some((range) => !range.replicas.includes(self) && store.totals(range).count);
  return [
    ...(store.totals(HINT_SPAN).count > 0 ? [`${name} still has hints`] : []),
    ...(hasStrays ? [`${name} holds records of a range that is not its own`] : []),
  ];
}
