// Several peers are destroyed at once, often a majority, and the operator gives them up with `recover`.
import { silentLog } from "../../src/base/log.js";
import { digestOf, mergeRecords, type RecordBytes } from "../../src/model/record.js";
import type { Recovery } from "../../src/protocol/rebalance-reports.js";
import { type ClusterMap, holdersOf, rangeAt, tableNamed } from "../../src/ring/cluster-map.js";
import { Store } from "../../src/storage/store.js";
import { describePlace, type Operation, type Place } from "../../src/tools/chaos/history.js";
import { CHANGES, operatorOf, stayingOf } from "./changes.js";
import type { SimDisk } from "./disk.js";
import { FAULTS } from "./faults.js";
import { insist } from "./recovery.js";
import { SimProcess } from "./scheduler.js";
import type { Stage } from "./stage.js";

/** For this long a peer may go by an old reading of another's clock. */
const CLOCK_READING_MS = 1000;
const RECOVERED_WITHIN_MS = 90_000;

/** What the preview said, and what there was on every disk when the order took effect. */
interface Aftermath {
  preview: Recovery;
  map: ClusterMap;
  disks: Map<string, SimDisk>;
}

/** It often strikes as ranges move, and while one peer lags, since then a newcomer may hold the only copy left. */
export async function destroyPeers(stage: Stage) {
  const { sim, dice, watch } = stage;
  if (dice.chance(0.7)) stage.liftFaults();
  if (dice.chance(0.7)) FAULTS["missed writes"](stage, undefined, 60_000);
  if (dice.chance(0.7)) CHANGES[dice.pick(["join", "join", "leave", "alter replicas"] as const)](stage);
  await stage.rest(dice.scale(5, 500));
  const spared = dice.pick(stayingOf(stage));
  const others = stage.peers.filter((name) => name !== spared);
  const destroyed = dice.some(others, dice.whole(Math.ceil(others.length / 2), others.length));
  for (const name of destroyed) {
    sim.crash(name);
    stage.gone.add(name);
  }
  watch.note(`destroyed: ${destroyed}`);
  watch.count("disaster: peers destroyed", destroyed.length);
  if (tableIsMoving(watch.latest)) watch.count("disaster: while ranges moved");
}

/** Resolves with the keys that may have lost a write. The last reads of all the others are judged as ever. */
export async function recover(stage: Stage, places: readonly Place[]) {
  const { sim, watch } = stage;
  const aftermaths: Aftermath[] = [];
  // A lone survivor is a quorum of clocks, and allowing for that would excuse any early expiry in the whole history.
  for (const name of sim.machines.keys()) stage.skew(name, 0);
  await stage.rest(CLOCK_READING_MS);
  watch.areClocksTrue = true;
  const isListed = (name: string) =>
    survivorsMap(stage).members.some(({ id, state }) => id === sim.id(name) && state !== "removed");
  await insist(stage, RECOVERED_WITHIN_MS, "recovered", async () => {
    if (![...stage.gone].some(isListed)) return [];
    const failure = await tryRecovery(stage, aftermaths).catch(async (error) => {
      await stage.reconnect().catch(() => {});
      return String(error);
    });
    return [failure ?? "Destroyed peers are still listed"];
  });
  const excused = new Set<Place>();
  for (const aftermath of aftermaths) for (const place of await mayBeLost(stage, aftermath, places)) excused.add(place);
  watch.count("disaster: keys that must survive", places.length - excused.size);
  watch.count("disaster: keys that may be lost", excused.size);
  return { excused: [...excused], hasLosses: aftermaths.some(({ preview }) => preview.losses.length > 0) };
}

/** A global index is a table too, and may have lost entries. */
export function withoutExcusedReads(history: readonly Operation[], excused: readonly Place[]) {
  const names = new Set(excused.map(describePlace));
  return history.filter((op) => !op.final || (op.listing !== "global find" && !names.has(describePlace(op))));
}

async function tryRecovery(stage: Stage, aftermaths: Aftermath[]) {
  const { sim, watch } = stage;
  const operator = operatorOf(stage);
  const preview = await operator.previewRecovery();
  watch.note(`preview: ${JSON.stringify(preview)}`);
  // The operator knows which machines are gone, and waits until gossip has heard from one that has just restarted.
  const lost = preview.lost.map(({ id }) => sim.nameOf(id));
  // A joiner that was admitted and never told so does not gossip, and is given up with them.
  const isStranded = (name: string) =>
    sim.machine(name).process.alive && !sim.machine(name).peer?.member && !sim.options.peers.includes(name);
  const isDead = (name: string) => stage.gone.has(name) || isStranded(name);
  if (lost.length === 0 || !lost.every(isDead)) return `The preview would give up ${lost}`;
  for (const name of lost) stage.departing.add(name);
  const disks = new Map([...sim.machines].map(([name, { disk }]) => [name, disk.clone()]));
  aftermaths.push({ preview, map: survivorsMap(stage), disks });
  await operator.recover(preview);
  watch.count(preview.hasMajority ? "disaster: recovered by a majority" : "disaster: recovered by a minority");
  return undefined;
}

/** A key is excused only if the preview names its table, and its surviving holders lack what a destroyed peer had. */
async function mayBeLost(stage: Stage, { preview, map, disks }: Aftermath, places: readonly Place[]) {
  const { sim } = stage;
  const stores = new Map<string, Store>();
  const examiner = new SimProcess(sim.scheduler, "examiner");
  for (const [name, disk] of disks) {
    stores.set(name, await Store.open({ disk: disk.mount(examiner), clock: examiner, log: silentLog }));
  }
  const survivors = preview.survivors.map(({ id }) => id);
  const lacksSomething = (place: Place) => {
    const position = stage.positionOf(place);
    const holders = holdersOf(rangeAt(tableNamed(map, place.table), position)).filter((id) => survivors.includes(id));
    const digestOn = (names: string[]) => {
      let merged: RecordBytes | undefined;
      for (const name of names) {
        const record = stores.get(name)?.latest(position);
        if (record) merged = mergeRecords(merged, record);
      }
      return digestOf(merged);
    };
    const left = holders.map((id) => sim.nameOf(id));
    return digestOn(left) !== digestOn([...left, ...stage.gone]);
  };
  const excused = places.filter(
    (place) => preview.losses.some(({ table }) => table === place.table) && lacksSomething(place),
  );
  examiner.kill();
  return excused;
}

/** The destroyed may have decided later ones. */
function survivorsMap(stage: Stage) {
  return stage.sim.map() ?? stage.watch.latest;
}

function tableIsMoving({ tables }: ClusterMap) {
  return tables.some(({ ring }) => ring.some(({ next }) => next));
}
