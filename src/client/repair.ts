import { sleep } from "../base/clock.js";
import { randomId } from "../base/random.js";
import { CLIENT_MS } from "../base/timings.js";
import { type PeerRepair, repairCall } from "../protocol/repair.js";
import type { CallOptions } from "./options.js";
import { findTable } from "./session/find-table.js";
import type { Session } from "./session/session.js";

export interface RepairProgress {
  /** One comparison is of one range between two of its replicas. */
  readonly comparisons: number;
  readonly compared: number;
  /** Records sent from one replica to another, and their bytes. */
  readonly items: number;
  readonly bytes: number;
  /** A sentence for each peer that could not finish. With none, a finished repair has left all replicas in step. */
  readonly problems: readonly string[];
  readonly peers: readonly PeerRepair[];
}

export interface RepairOptions extends CallOptions {
  /** All tables if absent. */
  readonly table?: string | undefined;
  readonly onProgress?: ((progress: RepairProgress) => void) | undefined;
}

/** Runs a round of anti-entropy on every peer now, and resolves with the totals. */
export function forceRepair(session: Session, { table, onProgress }: RepairOptions = {}): Promise<RepairProgress> {
  const request = { id: randomId(session.options.random), table };
  return session.accept(async () => {
    if (table !== undefined) await findTable(session, table);
    for (;;) {
      const peers = await session.ask(repairCall, request);
      const progress = totalsOf(peers);
      onProgress?.(progress);
      if (peers.every(({ done }) => done)) return progress;
      await sleep(session.clock, CLIENT_MS.repairPoll);
    }
  });
}

function totalsOf(peers: readonly PeerRepair[]): RepairProgress {
  const sum = (field: "comparisons" | "compared" | "items" | "bytes"): number =>
    peers.reduce((total, peer) => total + peer[field], 0);
  const problems = peers.flatMap(({ address, problem }) => (problem ? `${address} did not finish. ${problem}` : []));
  const [comparisons, compared, items, bytes] = [sum("comparisons"), sum("compared"), sum("items"), sum("bytes")];
  return { comparisons, compared, items, bytes, problems, peers };
}
