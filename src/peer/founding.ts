import { invalid, messageOf, RingletError } from "../base/errors.js";
import { type Founded, foundCall, initCall } from "../protocol/joining.js";
import type { Identity } from "../transport/handlers.js";
import { type Dialler, type PeerSettings, visit } from "./joining.js";

/**
 * `init` founds a cluster only after every seed has said that it is in none, and always on the seed with the
 * lowest id. So neither two `init`s at once, nor one sent to a peer with a replaced disk, can found a second.
 */
export function serveInit(dialler: Dialler, { address, join }: PeerSettings, found: () => Promise<Founded>): void {
  const { handlers } = dialler.endpoint;
  handlers.serve(foundCall, found);
  handlers.serve(initCall, async () => {
    const identities = await Promise.all(join.map((seed) => identify(dialler, seed)));
    const self = { address, ...dialler.endpoint.identity() };
    const member = [self, ...identities].find(({ cluster }) => cluster !== undefined);
    if (member) {
      throw invalid(`${member.address} is already in cluster ${member.cluster}: init is not needed`);
    }
    const [lowest] = identities.sort((a, b) => ((a.id ?? "") < (b.id ?? "") ? -1 : 1));
    return lowest ? visit(dialler, lowest, (link) => link.ask(foundCall, undefined)) : found();
  });
}

async function identify(dialler: Dialler, address: string): Promise<Identity & { address: string }> {
  try {
    return { address, ...(await visit(dialler, { address }, (link) => link.remote)) };
  } catch (error) {
    throw new RingletError("unavailable", `init needs every peer in the --join list to be up. ${messageOf(error)}`);
  }
}
