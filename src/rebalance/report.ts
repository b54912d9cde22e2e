import type { MoveReport } from "../protocol/moves.js";

/** What status should say of this peer, each to follow its address. */
export function moveProblems({ lastError }: MoveReport): string[] {
  return lastError === undefined ? [] : [`has trouble moving ranges. ${lastError}`];
}
