import * as v from "valibot";

/** One peer's part in the moves under way. */
export const moveReportSchema = v.object({
  /** Of the map that it is working from. */
  epoch: v.number(),
  /** Ranges that it has yet to catch up on. */
  copying: v.number(),
  /** Ranges that it has yet to hand over and drop. */
  dropping: v.number(),
  /** Since the latest rebalance began. */
  copiedBytes: v.number(),
  copiedItems: v.number(),
  /** Its copying from a live peer has failed, and made no progress since. */
  stuck: v.boolean(),
  /** The peers that a cutover of its own is waiting for, and that fail to answer it. */
  unheard: v.array(v.string()),
  /** Kept until the work that met it is over. */
  lastError: v.optional(v.string()),
});

export type MoveReport = v.InferOutput<typeof moveReportSchema>;

/** What status should say of this peer, each to follow its address. */
export function moveProblems({ lastError }: MoveReport): string[] {
  return lastError === undefined ? [] : [`has trouble moving ranges. ${lastError}`];
}
