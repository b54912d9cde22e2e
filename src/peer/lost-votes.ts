import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask } from "../base/background-task.js";
import type { Parts } from "../forwarding/parts.js";
import { nextMap } from "../ring/next-map.js";

/**
 * Gives a peer that may have forgotten its votes a say again. It only ever voted on the epoch after a decided one, and a
 * change that it proposes now wins an epoch that was not yet decided. So once it has stored that map, every vote that it
 * forgot was on a settled epoch, where no voter votes again.
 */
export function regainVote(parts: Pick<Parts, "clock" | "log" | "store">, agreement: Agreement): void {
  const { store, log } = parts;
  const regain = async (): Promise<void> => {
    while (store.damage.stateLoss !== undefined) {
      const { losses } = store;
      const { epoch } = await agreement.change((map) => nextMap(map, {}));
      if (losses !== store.losses) continue;
      await store.damage.regainState();
      log.info({ epoch }, "This peer votes on changes to the cluster again");
    }
  };
  const task = new BackgroundTask(parts, "regain this peer's vote", regain);
  const wake = (): void => {
    if (store.damage.stateLoss !== undefined) task.wake();
  };
  store.damage.onLoss(wake);
  wake();
}
