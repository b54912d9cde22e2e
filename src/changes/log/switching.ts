import type { Agreement } from "../../agreement/agreement.js";
import { BackgroundTask } from "../../base/background-task.js";
import { RingletError } from "../../base/errors.js";
import { CHANGES_MS } from "../../base/timings.js";
import type { Parts } from "../../forwarding/parts.js";
import { offerMapCall } from "../../protocol/gossip.js";
import { awaitingLog, provideLog } from "../../ring/change-logs.js";
import { holdersOf, type PeerId, type Table } from "../../ring/cluster-map.js";
import { isQuorum } from "../../ring/quorum.js";

type Needs = Pick<Parts, "self" | "clock" | "log" | "maps" | "links">;

async function provideLogs({ maps }: Needs, agreement: Agreement): Promise<void> {
  for (let map = maps.latest; awaitingLog(map); ) map = await agreement.change(provideLog);
}

/** For a log that its request did not live to make, and one that a recovery has ended. */
export function keepLogsProvided(parts: Needs, agreement: Agreement): void {
  const task = new BackgroundTask(parts, "make a log of changes", () => provideLogs(parts, agreement));
  const check = (): void => {
    if (awaitingLog(parts.maps.current)) task.wake(CHANGES_MS.provide);
  };
  parts.maps.onChange(check);
  check();
}

/**
 * Resolves once every later write to these tables will be logged, if they have the option. Until a majority of a range
 * has stored its new generation, an owner with the old map could still commit one that is not.
 */
export async function finishSwitching(parts: Needs, agreement: Agreement, names: readonly string[]): Promise<void> {
  const logged = (): Table[] =>
    parts.maps.latest.tables.filter(({ name, options }) => names.includes(name) && options.changes !== undefined);
  if (logged().length === 0) return;
  try {
    await provideLogs(parts, agreement);
    await storeOnMajorities(parts, logged());
  } catch (cause) {
    const message =
      'Changes are being switched on, but too few peers have confirmed it: see "ringlet status", and try again';
    throw new RingletError("outcome-unknown", message, { cause });
  }
}

function storeOnMajorities({ self, maps, links }: Needs, tables: readonly Table[]): Promise<void> {
  const map = maps.latest;
  const ranges = tables.flatMap(({ ring }) => ring);
  const stored: PeerId[] = [];
  return new Promise((resolve, reject) => {
    const offers = [...new Set(ranges.flatMap(holdersOf))].map(async (peer) => {
      await (peer === self ? maps.adopt(map) : links.ask(peer, offerMapCall, map));
      stored.push(peer);
      if (ranges.every((range) => isQuorum(range, undefined, stored))) resolve();
    });
    void Promise.allSettled(offers).then(() => (ranges.length === 0 ? resolve() : reject(new Error("No majority"))));
  });
}
