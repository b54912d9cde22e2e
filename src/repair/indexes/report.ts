import * as v from "valibot";

/** One peer's part in one index. */
export const indexReportSchema = v.object({
  id: v.number(),
  /** The fraction of its items that it has indexed: 1 once it has also delivered their entries. */
  progress: v.number(),
  /** Of a local index, those for its own items; of a global one, those that it holds. An older peer does not say. */
  entries: v.optional(v.number()),
  /** Its items with a value of another type in the field, or too long an array. */
  leftOut: v.number(),
  /** Changes to a global index that it has yet to deliver, and how long the oldest has waited. */
  backlog: v.number(),
  lagMs: v.number(),
});

export type IndexReport = v.InferOutput<typeof indexReportSchema>;
