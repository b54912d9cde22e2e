import type { Agreement } from "../agreement/agreement.js";
import { BackgroundTask } from "../base/background-task.js";
import type { Parts } from "../forwarding/parts.js";
import type { Levels } from "../gossip/levels.js";
import { driversOf } from "../rebalance/driver.js";
import { levelOf } from "../ring/features.js";
import { nextMap } from "../ring/next-map.js";

/** Raises the map's level as soon as every member has said that it can run a higher one. */
export function keepLevelRaised(parts: Parts, agreement: Agreement, levels: Levels): void {
  const task = new BackgroundTask(parts, "raise the feature level", async () => {
    if (!driversOf(parts).includes(parts.self)) return;
    await agreement.changeIfDue((map) => {
      const level = levels.reachable(map);
      return level > levelOf(map) ? nextMap(map, { level }) : undefined;
    });
  });
  const wake = (): void => task.wake();
  levels.onChange = wake;
  parts.maps.onChange(wake);
  parts.membership.onChange(wake);
  wake();
}

/** Why a peer that can run only `level` is kept out of a cluster. */
export function tooOld(peer: string, level: number, needed: number): string {
  return `${peer} runs an older Ringlet, of feature level ${level}, and the cluster is at ${needed}: upgrade that peer`;
}
