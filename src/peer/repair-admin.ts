import { sleep } from "../base/clock.js";
import { messageOf, RingletError } from "../base/errors.js";
import { REPAIR_MS, TIMEOUT_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { type PeerRepair, type RepairRequest, repairCall, repairHereCall } from "../protocol/repair.js";
import { purgeMembersOf } from "../repair/purge.js";
import type { Repair } from "../repair/repair.js";
import type { Round } from "../repair/round.js";
import { type PeerId, tableNamed } from "../ring/cluster-map.js";

/** Past this, the oldest finished repair is forgotten, or a new one is refused as `overloaded`. */
const MAX_REPAIRS = 16;
/** A round that a change of the map interrupts is run again. */
const MAX_ROUNDS = 5;

interface Job {
  /** The one under way is last. */
  readonly rounds: Round[];
  done: boolean;
}

/** Lets a client force a round of anti-entropy on every peer, and watch it through any of them. */
export function serveRepairAdmin(parts: Parts, repair: Repair): void {
  const { self, handlers, maps, membership, links, clock } = parts;
  const jobs = new Map<string, Job>();
  const addressOf = (peer: PeerId): string => membership.address(peer) ?? peer;

  const run = async (job: Job, tableId: number | undefined): Promise<void> => {
    for (;;) {
      const round = repair.round(tableId);
      job.rounds.push(round);
      await round.run();
      const wasInterrupted = [...round.failures.values()].some(({ code }) => code === "stale-map");
      if (!wasInterrupted || job.rounds.length === MAX_ROUNDS) break;
      await sleep(clock, REPAIR_MS.orderRetry);
    }
    job.done = true;
  };

  const begin = ({ id, table }: RepairRequest): Job => {
    const tableId = table === undefined ? undefined : tableNamed(maps.current, table).id;
    if (jobs.size >= MAX_REPAIRS) {
      const finished = [...jobs].find(([, { done }]) => done);
      if (!finished) throw new RingletError("overloaded", `${MAX_REPAIRS} repairs are running already: wait for them`);
      jobs.delete(finished[0]);
    }
    const job: Job = { rounds: [], done: false };
    jobs.set(id, job);
    void run(job, tableId);
    return job;
  };

  const here = (request: RepairRequest): PeerRepair =>
    progressOf(addressOf(self), jobs.get(request.id) ?? begin(request));

  handlers.serve(repairHereCall, here);
  handlers.serve(repairCall, async (request, link) => {
    // By an older map than the caller's, a new table would be missing.
    await maps.reach(link.remoteEpoch, TIMEOUT_MS.mapWait);
    const own = here(request);
    const ask = async (peer: PeerId): Promise<PeerRepair> => {
      if (peer === self) return own;
      if (membership.liveness(peer) === "dead") return leftOut(addressOf(peer), "It is dead");
      return links.ask(peer, repairHereCall, request).catch((error) => leftOut(addressOf(peer), messageOf(error)));
    };
    return Promise.all(purgeMembersOf(maps.current).map(ask));
  });
}

function progressOf(address: string, { rounds, done }: Job): PeerRepair {
  const { comparisons, compared, failures } = rounds.at(-1) as Round;
  const sum = (field: "items" | "bytes"): number => rounds.reduce((total, round) => total + round[field], 0);
  const [failure] = done ? failures.values() : [];
  return { address, done, comparisons, compared, items: sum("items"), bytes: sum("bytes"), problem: failure?.message };
}

function leftOut(address: string, problem: string): PeerRepair {
  return { address, done: true, comparisons: 0, compared: 0, items: 0, bytes: 0, problem };
}
