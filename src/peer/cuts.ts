import type { Agreement } from "../agreement/agreement.js";
import { RingletError } from "../base/errors.js";
import { randomId } from "../base/random.js";
import type { Parts } from "../forwarding/parts.js";
import {
  cutPageCall,
  type Lease,
  leaseCutCall,
  leasePinCall,
  pinPageCall,
  type TakenCut,
  takeCutCall,
} from "../protocol/cuts.js";
import { type CutParts, mergedPage } from "../replication/cut/merge.js";
import { MAX_PINS, type Pins } from "../replication/cut/pins.js";
import { type ClusterMap, presentMembers } from "../ring/cluster-map.js";
import { checkFeature } from "../ring/features.js";
import { editRanges, nextMap } from "../ring/next-map.js";

/** Lets a client take a cut, keep it and read it, each through any peer. */
export function serveCuts(parts: CutParts & Pick<Parts, "random">, agreement: Agreement, pins: Pins): void {
  const { self, handlers, maps, membership, links, random } = parts;
  /** Resolves with the members that have the pin. */
  const leaseEverywhere = async (lease: Lease): Promise<TakenCut["pins"]> => {
    const members = presentMembers(maps.current).filter(({ id }) => membership.liveness(id) !== "dead");
    const answers = await Promise.allSettled(
      members.map(async ({ id: peer }) => ({
        peer,
        time: await (peer === self ? pins.lease(lease) : links.ask(peer, leasePinCall, lease)),
      })),
    );
    return answers.flatMap((answer) => (answer.status === "fulfilled" ? answer.value : []));
  };

  handlers.serve(leasePinCall, (lease) => pins.lease(lease));
  handlers.serve(pinPageCall, (request) => pins.page(request));
  handlers.serve(cutPageCall, (request) => mergedPage(parts, pins, request));
  handlers.serve(leaseCutCall, (lease) => void leaseEverywhere(lease));
  handlers.serve(takeCutCall, async () => {
    const map = await agreement.change((current) => {
      if (pins.count < MAX_PINS) return withCut(current);
      throw new RingletError("overloaded", `${MAX_PINS} backups are running already: wait for one to end`);
    });
    const ticket = randomId(random);
    return { map, ticket, pins: await leaseEverywhere({ epoch: map.epoch, ticket, action: "claim" }) };
  });
}

/** A replica that has stored this map refuses every earlier generation, so no write can straddle its pin. */
function withCut(map: ClusterMap): ClusterMap {
  checkFeature(map, "A backup of one moment", []);
  const generation = map.epoch + 1;
  return nextMap(map, { cutEpoch: generation, tables: editRanges(map.tables, (range) => ({ ...range, generation })) });
}
