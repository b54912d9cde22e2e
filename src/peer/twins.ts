import { sleep } from "../base/clock.js";
import { hasCode, invalid, type RingletError } from "../base/errors.js";
import { GOSSIP_MS } from "../base/timings.js";
import { locateCall } from "../protocol/joining.js";
import type { PeerId } from "../ring/cluster-map.js";
import { type Dialler, visit } from "./joining.js";

const MEMBERS_ASKED = 5;

/**
 * Two processes with one id, as from a copied directory, would vote twice and each miss the other's writes.
 * So before a peer announces itself, it dials wherever it was last seen, by itself and by other members.
 * Calls `refuse` on finding another run of this peer, or on hearing that it was removed; that may be after it returns.
 */
export async function checkForTwin(
  dialler: Dialler,
  ownAddress: string,
  lastSeen: ReadonlyMap<PeerId, string>,
  refuse: (error: RingletError) => void,
): Promise<void> {
  const { clock } = dialler.endpoint;
  const self = dialler.endpoint.identity();
  const checked = new Set([ownAddress]);

  const check = async (address: string | undefined): Promise<void> => {
    if (address === undefined || checked.has(address)) return;
    checked.add(address);
    for (;;) {
      const startedAt = clock.elapsed();
      const remote = await visit(dialler, { address }, (link) => link.remote).catch(() => undefined);
      if (remote && remote.id === self.id && remote.boot !== self.boot) {
        const problem = `This directory is a copy of peer ${self.id}, which is running at ${address}`;
        refuse(invalid(`${problem}: to add a peer, start it on an empty directory with --join`));
      }
      // Silence, unlike a refusal, may be a frozen twin that will thaw.
      if (remote || clock.elapsed() - startedAt < GOSSIP_MS.twinRecheck) return;
      await sleep(clock, GOSSIP_MS.twinRecheck);
    }
  };
  const askMember = async ([id, address]: [PeerId, string]): Promise<void> => {
    try {
      await check((await visit(dialler, { id, address }, (link) => link.ask(locateCall, undefined))).address);
    } catch (error) {
      if (hasCode(error, "removed")) refuse(error);
    }
  };

  const others = [...lastSeen].filter(([id]) => id !== self.id).slice(0, MEMBERS_ASKED);
  const checks = [check(lastSeen.get(self.id ?? "")), ...others.map(askMember)];
  await Promise.race([Promise.all(checks), sleep(clock, GOSSIP_MS.twinWait)]);
}
