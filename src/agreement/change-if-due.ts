import type { CurrentMap } from "../gossip/current-map.js";
import type { Agreement } from "./agreement.js";
import type { Edit } from "./change.js";

/** Agreeing that there is nothing to do would cost a round of messages, so the edit is first tried here. */
export async function changeIfDue({ maps }: { maps: CurrentMap }, agreement: Agreement, edit: Edit): Promise<void> {
  const base = maps.current;
  const edited = edit(base);
  if (edited) await agreement.change((map) => (map === base ? edited : edit(map)));
}
