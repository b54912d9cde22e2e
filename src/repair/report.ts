import * as v from "valibot";

export const repairReportSchema = v.object({
  /** Keys with a hint that this peer has yet to deliver. */
  hints: v.number(),
  /** Those of them that are sloppy writes, which no replica may have. */
  standInCopies: v.number(),
  /** As far as this peer can know, every replica of its ranges has every acknowledged write. */
  caughtUp: v.boolean(),
  /** Why the latest round was incomplete, while another is owed. */
  failure: v.optional(v.string()),
  /** Deleted and expired items that still take up space here. */
  unpurged: v.number(),
  /** The members without whose word those cannot be purged. */
  purgeWaitsFor: v.array(v.string()),
  /** This peer's id. */
  peer: v.string(),
});

export type RepairReport = v.InferOutput<typeof repairReportSchema>;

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
