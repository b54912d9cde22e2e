import { isTransient, messageOf, RingletError, toRingletError } from "../base/errors.js";
import type { Parts } from "../forwarding/parts.js";
import { type PeerVerification, verifyCall, verifyHereCall } from "../protocol/damage.js";
import { type PeerId, presentMembers } from "../ring/cluster-map.js";
import { type Loss, Losses } from "../storage/losses.js";
import { isUnknownCall } from "../transport/handlers.js";
import { findingsOf } from "./findings.js";

/** Past this, the oldest finished check is forgotten, or a new one is refused as `overloaded`. */
const MAX_CHECKS = 16;

/** Lets a client have every peer read all its files, and watch that through any of them. */
export function serveVerify({ self, handlers, maps, membership, links, store }: Parts): void {
  const checks = new Map<string, PeerVerification>();
  const blank = (peer: PeerId): PeerVerification => ({
    ...{ peer: membership.address(peer) ?? peer, done: false, bytes: 0, totalBytes: 0 },
    ...{ files: [], fileCount: 0, lost: [] },
  });

  const run = async (check: PeerVerification): Promise<void> => {
    const { damage } = store;
    const foundBefore = damage.findings.count;
    // A span may be mended before the check ends, and its loss must still be told.
    const lost = new Losses();
    let noted: readonly Loss[] = [];
    const onRead = (bytes: number): void => {
      check.bytes += bytes;
      if (noted !== damage.lost) for (const loss of damage.lost) lost.add(loss, loss.cause);
      noted = damage.lost;
    };
    try {
      await store.verify(onRead);
    } catch (error) {
      check.problem = messageOf(error);
    }
    onRead(0);
    const fileCount = damage.findings.count - foundBefore;
    const known = { findings: damage.findings, lost: lost.spans, stateLoss: damage.stateLoss };
    Object.assign(check, findingsOf(known, maps.current, fileCount), { fileCount, done: true });
  };

  const begin = (id: string): PeerVerification => {
    if (checks.size >= MAX_CHECKS) {
      const finished = [...checks].find(([, { done }]) => done);
      if (!finished) throw new RingletError("overloaded", `${MAX_CHECKS} checks are running already: wait for them`);
      checks.delete(finished[0]);
    }
    const check = { ...blank(self), totalBytes: store.usage.bytes };
    checks.set(id, check);
    void run(check);
    return check;
  };

  const here = ({ id }: { id: string }): PeerVerification => checks.get(id) ?? begin(id);

  handlers.serve(verifyHereCall, here);
  handlers.serve(verifyCall, (request) => {
    const ask = async (peer: PeerId): Promise<PeerVerification> => {
      if (membership.liveness(peer) === "dead") return { ...blank(peer), done: true, problem: "It is dead" };
      try {
        return peer === self ? here(request) : await links.ask(peer, verifyHereCall, request);
      } catch (error) {
        const problem = isUnknownCall(error) ? "Its release is too old: upgrade it" : messageOf(error);
        return { ...blank(peer), done: !isTransient(toRingletError(error)), problem };
      }
    };
    return Promise.all(presentMembers(maps.current).map(({ id }) => ask(id)));
  });
}
