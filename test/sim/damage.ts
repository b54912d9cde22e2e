// What befalls the bytes on a disk. A write is on a majority, so it is promised to outlive damage to one peer, and to
// no more until that is mended. So each strike waits for the one before it to be found and mended.
import type { Dice } from "./dice.js";
import { putBack } from "./put-back.js";
import type { Scenario } from "./scenario.js";
import type { SimFile } from "./sim-file.js";
import type { Stage } from "./stage.js";

const POLL_MS = 20;

/** The peer that was struck last, until it is whole again. */
const victims = new WeakMap<Stage, string>();

type Harm = (file: SimFile, dice: Dice, remove: () => void) => void;

const flipBit: Harm = (file, dice) =>
  file.damage((bytes) => {
    bytes[dice.whole(0, bytes.length - 1)] ^= 1 << dice.whole(0, 7);
    return bytes;
  });

const zeroBlock: Harm = (file, dice) =>
  file.damage((bytes) => {
    bytes
      .subarray(dice.whole(0, bytes.length - 1))
      .subarray(0, 256)
      .fill(0);
    return bytes;
  });

const misplaceBlock: Harm = (file, dice) =>
  file.damage((bytes) => {
    const from = dice.whole(0, bytes.length - 1);
    return bytes.copyWithin(dice.whole(0, bytes.length - 1), from, from + 256);
  });

const cutFile: Harm = (file, dice) => file.damage((bytes) => bytes.subarray(0, dice.whole(0, bytes.length - 1)));
const deleteFile: Harm = (_file, _dice, remove) => remove();
const spoilSector: Harm = (file, dice) => void file.badSectors.push(dice.whole(0, file.length - 1));

export const DAMAGES = {
  "flipped bit": (stage: Stage) => strike(stage, flipBit),
  "zeroed block": (stage: Stage) => strike(stage, zeroBlock),
  "misplaced block": (stage: Stage) => strike(stage, misplaceBlock),
  "cut file": (stage: Stage) => strike(stage, cutFile),
  "deleted file": (stage: Stage) => strike(stage, deleteFile),
  "bad sector": (stage: Stage) => strike(stage, spoilSector),
  "put back": (stage: Stage) => strikeBy(stage, (name) => putBack(stage, name).then(() => untilWhole(stage, name))),

  /** Too rare for the same read to fail again and again, which would count as a bad sector. */
  "failed reads"(stage: Stage) {
    const names = stage.victims();
    for (const { disk } of names.map((name) => stage.sim.machine(name))) {
      disk.readErrorRate = stage.dice.scale(0.02, 0.25);
      stage.hold(() => Object.assign(disk, { readErrorRate: 0 }));
    }
    return `${names}`;
  },
};

/** Whether every acknowledged write is on a second peer, which stays. */
export function allowsDamage({ faults, tables, disaster, replicaCounts }: Scenario) {
  const losesPeer = disaster || faults.includes("remove") || faults.includes("replace");
  return !losesPeer && !tables.includes("sloppy") && !(faults.includes("alter replicas") && replicaCounts.includes(1));
}

/** Why the cluster is not yet whole. */
export function unmended(stage: Stage) {
  return victims.has(stage) ? [`${victims.get(stage)} is not mended`] : [];
}

function strike(stage: Stage, harm: Harm) {
  return strikeBy(stage, (name) => damageAndCheck(stage, name, harm));
}

function strikeBy(stage: Stage, befall: (name: string) => Promise<void>) {
  if (victims.has(stage) || !allowsDamage(stage.scenario)) return undefined;
  const name = stage.dice.pick(stage.peers);
  victims.set(stage, name);
  void befall(name).then(() => victims.delete(stage));
  return name;
}

async function damageAndCheck(stage: Stage, name: string, harm: Harm) {
  const { sim, dice, watch } = stage;
  const way = dice.pick(["running", "running", "crashed", "stopped"]);
  const isClean = way === "stopped" && (await stopCleanly(stage, name));
  if (way !== "running") sim.crash(name);
  const { files } = sim.machine(name).disk;
  // After a kill, damage to the journal's end passes for a torn write. Only the other peers can tell.
  const all = [...files].filter(([file, { length }]) => length > 0 && (isClean || !file.endsWith(".journal")));
  const likely = all.filter(([file]) => file.endsWith(isClean ? ".journal" : ".sorted"));
  const among = likely.length > 0 && dice.chance(0.75) ? likely : all;
  if (among.length > 0) {
    const [fileName, file] = dice.pick(among);
    harm(file, dice, () => files.delete(fileName));
    watch.note(`${fileName} of ${name} is damaged, ${way}`);
  }
  if (way !== "running") stage.hold(() => stage.revive(name), dice.scale(0.002, 0.3) * stage.scenario.durationMs);
  // Requests and compactions get the first chance to find it, since the scrub would take hours.
  await Promise.race([stage.rest(dice.scale(0.01, 0.3) * stage.scenario.durationMs), stage.healing]);
  await untilWhole(stage, name);
}

async function untilWhole(stage: Stage, name: string) {
  while (!stage.gone.has(name) && !(await isWhole(stage, name))) await stage.rest(POLL_MS);
}

/** Resolves with whether the manifest came to hold the journal's length. */
async function stopCleanly(stage: Stage, name: string) {
  const { peer, process } = stage.sim.machine(name);
  const store = peer?.member?.parts.store;
  if (!store || !process.alive) return false;
  const { catalog } = Reflect.get(store, "parts");
  const save = catalog.save.bind(catalog);
  let saved = Promise.resolve(false);
  catalog.save = () => {
    const saving = save();
    saved = saving.then(() => true).catch(() => false);
    return saving;
  };
  const closed = store.close().then(() => saved);
  const isSaved = await Promise.race([closed.catch(() => false), stage.rest(50).then(() => false)]);
  return isSaved && stage.sim.machine(name).process === process;
}

async function isWhole(stage: Stage, name: string) {
  const { peer, process } = stage.sim.machine(name);
  const store = peer?.member?.parts.store;
  if (!store || !process.alive || store.damage.lost.length > 0) return false;
  const found = store.damage.findings.count;
  let isChecked: boolean | undefined;
  const check = async () => {
    await store.verify();
    await store.damage.settle();
  };
  const end = (outcome: boolean) => () => {
    isChecked = outcome;
  };
  check().then(end(true), end(false));
  while (isChecked === undefined && process.alive) await stage.rest(POLL_MS);
  const isSound = isChecked && store.damage.findings.count === found && store.damage.lost.length === 0;
  if (isSound) stage.watch.count("damage: spans mended", peer.member.repair.mender.report().mended);
  return isSound;
}
