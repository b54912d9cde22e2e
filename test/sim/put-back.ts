// A peer's directory is copied, and later put back.
import { isBeyond } from "../../src/peer/boots.js";
import { savedSightings } from "../../src/peer/saved-state.js";
import type { JournalPoint } from "../../src/transport/handlers.js";
import type { Stage } from "./stage.js";

const POLL_MS = 30;

/**
 * Noticing is promised only if the peers that clear it have seen more than the copy holds, so this waits until all have.
 * It resolves once the peer has noticed, or has been spared.
 */
export async function putBack(stage: Stage, name: string) {
  const { sim, dice, scenario, watch } = stage;
  const before = pointOf(stage, name);
  if (!before) return;
  const copy = sim.machine(name).disk.clone();
  const until = async (condition: () => unknown) => {
    while (!stage.isHealing && !condition()) await stage.rest(POLL_MS);
  };
  // The write that was under way may be in the copy, so a witness must have seen one more.
  await until(() => isBeyond(pointOf(stage, name) ?? before, before));
  const copied = pointOf(stage, name);
  await stage.rest(dice.scale(0.01, 0.5) * scenario.durationMs);
  await until(() => !copied || isSeenBeyond(stage, name, copied));
  if (!copied || stage.isHealing || stage.departing.has(name)) return;
  watch.count("damage: directories put back");
  watch.note(`putting back ${name}`);
  sim.crash(name);
  // Faults that are under way hold on to the disk itself.
  sim.machine(name).disk.files = copy.files;
  stage.revive(name);
  // Once it has reported a point far past the copy's boot, the loss is on its disk.
  const hasNoticed = () => (pointOf(stage, name)?.number ?? 0) >= before.number + 1000;
  while (!stage.gone.has(name) && !hasNoticed()) await stage.rest(POLL_MS);
}

function pointOf({ sim }: Stage, name: string): JournalPoint | undefined {
  const { peer } = sim.machine(name);
  return peer && Reflect.get(peer, "clearance").boots.point;
}

/** Whether every other peer has evidence on disk. They are made to save early, as most runs are shorter than their wait. */
function isSeenBeyond({ sim, peers }: Stage, name: string, point: JournalPoint) {
  const hasEvidence = (other: string) => {
    const { peer, process } = sim.machine(other);
    if (!process.alive || !peer?.member) return false;
    Reflect.get(peer, "witness")
      .save()
      .catch(() => {});
    const seen = new Map(savedSightings.read(peer.member.parts.store)).get(sim.id(name));
    return seen !== undefined && isBeyond(seen, point);
  };
  return peers.filter((other) => other !== name && !hasEvidence(other)).length === 0;
}
