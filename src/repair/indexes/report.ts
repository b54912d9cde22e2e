import * as v from "valibot";

/** One peer's part in one index. */
export const indexReportSchema = v.object({
  id: v.number(),
  /** The fraction of its items that it has indexed: 1 once it has also delivered their entries. */
  progress: v.number(),
  /** Its items with a value of another type in the field. */
  leftOut: v.number(),
  /** Global entries that it has yet to deliver or check, and how long the oldest of those it delivers has waited. */
  backlog: v.number(),
  lagMs: v.number(),
});

export type IndexReport = v.InferOutput<typeof indexReportSchema>;
