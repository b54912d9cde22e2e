import type { RepairReport } from "../protocol/repair.js";

/** Why this report rules out `healthy`. A sentence that is not about the reporting peer is the same from all. */
export function repairProblems(report: RepairReport, addressOf: (id: string) => string): string[] {
  const { hints, caughtUp, failure, purgeWaitsFor } = report;
  const address = addressOf(report.peer);
  const problems: string[] = [];
  if (hints > 0) problems.push(`${address} has ${hints} ${hints === 1 ? "hint" : "hints"} to deliver`);
  if (!caughtUp)
    problems.push(`${address} is not yet in step with its fellow replicas${failure ? `: ${failure}` : ""}`);
  for (const peer of purgeWaitsFor) {
    problems.push(`${addressOf(peer)} holds up the purge of deleted items: bring it back, or remove it`);
  }
  return problems;
}
