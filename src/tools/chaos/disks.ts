// A cluster mends one peer's disk from the other replicas. With a second peer hurt, or a range on the move, too few
// good copies might be left. So each of these faults begins in a healthy cluster, and lasts until it is healthy again.
import { basename } from "node:path";
import { sleep, systemClock } from "../../base/clock.js";
import { RingletError } from "../../base/errors.js";
import { type Random, randomBelow } from "../../base/random.js";
import type { DamageReport } from "../../protocol/damage.js";
import type { TestCluster } from "../testing/cluster.js";
import { FILE_KINDS, type FileKind, HARMS, type Harm } from "../testing/disk-faults.js";
import type { TestPeer } from "../testing/machine.js";
import type { Fault } from "./fault.js";

const HARM_NAMES: Record<Harm, string> = {
  flip: "flip a bit in",
  zero: "zero a page of",
  cut: "cut short",
  delete: "delete",
};
/** Nearly all of a real peer's bytes are in sorted files. */
const TARGETS: readonly FileKind[] = [...FILE_KINDS, "sorted", "sorted", "sorted", "sorted", "journal"];
/** Lets the load write to the new journal after a flush. */
const REFILL_MS = 200;
/** Peers learn how far each other's journals reach a little late, so a copy that is only an instant old may go unnoticed. */
const WITNESSED_MS = 1000;
/** Mending goes range by range and gives way to the load, so a whole peer takes long even with little data. */
const MEND_MS = 180_000;
const POLL_MS = 100;

export function damage(cluster: TestCluster, victim: TestPeer, random: Random): Fault {
  const harm = HARMS[randomBelow(random, HARMS.length)] as Harm;
  const file = TARGETS[randomBelow(random, TARGETS.length)] as FileKind;
  const isStopped = random() < 0.5;
  const seed = randomBelow(random, 2 ** 31);
  return {
    description: `${HARM_NAMES[harm]} a ${file} file of peer ${victim.index} while it ${isStopped ? "is stopped" : "runs"}`,
    async prepare() {
      await cluster.waitUntilHealthy(`${MEND_MS}ms`);
      // A run writes too little for any peer to flush by itself.
      await cluster.flush(victim);
      await sleep(systemClock, REFILL_MS);
    },
    async run(hold, tell) {
      if (isStopped) await cluster.stop(victim);
      const path = cluster.damage(victim, { harm, file, seed });
      if (isStopped) await cluster.restart(victim);
      await hold();
      await untilSound(cluster);
      const found = (await damageOf(cluster, victim))?.files.find((finding) => finding.path === path);
      tell(`${basename(path)} ${found?.problem ?? "was replaced before it was read"}`);
    },
  };
}

export function putBack(cluster: TestCluster, victim: TestPeer): Fault {
  return {
    description: `copy the directory of peer ${victim.index}, then kill -9 it and start it on that copy`,
    prepare: () => cluster.waitUntilHealthy(`${MEND_MS}ms`),
    async run(hold, tell) {
      const snapshot = await cluster.snapshot(victim);
      await Promise.all([hold(), sleep(systemClock, WITNESSED_MS)]);
      await snapshot.putBack();
      await cluster.restart(victim);
      await untilSound(cluster);
      const mended = (await damageOf(cluster, victim))?.mended;
      tell(mended ? `it noticed, and refilled ${mended} spans` : "it noticed nothing");
    },
  };
}

async function damageOf(cluster: TestCluster, peer: TestPeer): Promise<DamageReport | undefined> {
  const { members } = await cluster.db.status();
  return members.find(({ address }) => address === peer.address)?.damage;
}

/** Damage that no request has met would otherwise still be there when the next fault strikes. */
async function untilSound(cluster: TestCluster): Promise<void> {
  const deadline = systemClock.elapsed() + MEND_MS;
  for (;;) {
    await cluster.waitUntilHealthy(`${MEND_MS}ms`);
    const { result, peers } = await cluster.db.verify();
    if (result === "sound") return;
    if (systemClock.elapsed() > deadline) {
      throw new RingletError("unavailable", `The damage was not mended: ${JSON.stringify(peers)}`);
    }
    await sleep(systemClock, POLL_MS);
  }
}
