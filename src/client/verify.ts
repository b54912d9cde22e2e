import { sleep } from "../base/clock.js";
import { isTransient, RingletError, toRingletError } from "../base/errors.js";
import { randomId } from "../base/random.js";
import { CLIENT_MS } from "../base/timings.js";
import { type PeerVerification, type Verification, verificationOf, verifyCall } from "../protocol/damage.js";
import { isUnknownCall } from "../transport/handlers.js";
import type { CallOptions } from "./options.js";
import type { Session } from "./session/session.js";

export interface VerifyOptions extends CallOptions {
  readonly onProgress?: ((progress: Verification) => void) | undefined;
}

/** Has every peer read all its files. They finish even if the call is cancelled. */
export function verifyCluster(session: Session, { onProgress }: VerifyOptions = {}): Promise<Verification> {
  const { clock } = session;
  const request = { id: randomId(session.options.random) };
  const latest = new Map<string, { readonly part: PeerVerification; readonly heardAt: number }>();

  const note = (part: PeerVerification): PeerVerification => {
    const before = latest.get(part.peer);
    // A peer that has finished and then restarts, or dies, must not take its findings with it.
    if (before?.part.done) return before.part;
    const heardAt = part.problem !== undefined && before ? before.heardAt : clock.elapsed();
    const noted = { ...part, done: part.done || clock.elapsed() - heardAt > CLIENT_MS.verifySilence };
    latest.set(part.peer, { part: noted, heardAt });
    return noted;
  };

  return session.accept(async () => {
    for (let answeredAt = Number.NEGATIVE_INFINITY; ; await sleep(clock, CLIENT_MS.repairPoll)) {
      session.scope?.check();
      const parts = await session.ask(verifyCall, request).catch(toRingletError);
      if (parts instanceof RingletError) {
        if (isTransient(parts) && clock.elapsed() - answeredAt < CLIENT_MS.verifySilence) continue;
        throw explained(parts);
      }
      answeredAt = clock.elapsed();
      const progress = verificationOf(parts.map(note));
      onProgress?.(progress);
      if (progress.peers.every(({ done }) => done)) return progress;
    }
  });
}

function explained(error: RingletError): RingletError {
  if (isUnknownCall(error)) {
    return new RingletError("unavailable", "The peers that answer run a release that cannot verify: upgrade them");
  }
  // A check changes no item, so it is never in doubt.
  return error.code === "outcome-unknown" ? new RingletError("unavailable", error.message) : error;
}
