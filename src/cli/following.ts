import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "../client/database.js";
import type { RebalanceProgress } from "../protocol/rebalance-reports.js";
import type { ClusterFlags } from "./flags.js";
import { HOLDS, progressLines, showOutcome } from "./move-displays.js";
import { withProgress } from "./progress.js";
import { print, printJson } from "./terminal.js";

export interface FollowFlags extends ClusterFlags {
  readonly wait?: boolean;
}

const POLL_MS = 150;

/** Shows the moves until they are done or wait for the operator. The cluster goes on whether or not anyone watches. */
export async function follow(db: Database, { wait, json }: FollowFlags): Promise<RebalanceProgress> {
  let progress = await db.cluster.progress();
  await withProgress(async (show) => {
    while (wait && !(await isOver(db, progress))) {
      show(...progressLines(progress));
      await sleep(POLL_MS);
      progress = await db.cluster.progress();
    }
  });
  if (json) printJson(progress);
  else showState(progress);
  return progress;
}

export function holdOf({ settled, paused, waitsFor }: RebalanceProgress): string | undefined {
  const hold = paused ? "paused" : waitsFor;
  return settled || !hold ? undefined : HOLDS[hold];
}

async function isOver(db: Database, progress: RebalanceProgress): Promise<boolean> {
  const { settled, paused, waitsFor, moving, dropping } = progress;
  // A peer that has yet to hear of the order calls the cluster settled. Status asks all the others too.
  if (settled) return (await db.status()).settled;
  return paused || (waitsFor !== undefined && moving + dropping === 0);
}

function showState(progress: RebalanceProgress): void {
  const { settled, outcome, moving, dropping } = progress;
  const hold = holdOf(progress);
  if (settled) print(`The cluster is settled.${outcome ? " Its last rebalance:" : ""}`);
  else if (moving + dropping > 0) print(...progressLines(progress));
  if (settled && outcome) showOutcome(outcome);
  if (!settled) print(hold ?? 'Moves go on by themselves: "ringlet rebalance status --wait" follows them.');
}
