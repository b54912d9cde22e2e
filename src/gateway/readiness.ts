import { sleep } from "../base/clock.js";
import { TIMEOUT_MS } from "../base/timings.js";
import type { Session } from "../client/session/session.js";
import { readinessCall } from "../protocol/status.js";
import { isUnknownCall } from "../transport/handlers.js";

/** A gateway is ready while any peer says that it is. Probes need no token, so they share a check that is under way. */
export function readinessThrough(session: Session): () => Promise<string | undefined> {
  let checking: Promise<string | undefined> | undefined;
  return () => {
    checking ??= whyNoPeerIsReady(session).finally(() => {
      checking = undefined;
    });
    return checking;
  };
}

async function whyNoPeerIsReady(session: Session): Promise<string | undefined> {
  let hasAnswer = false;
  const ask = async (peer: string): Promise<void> => {
    const { whyNot } = await session.links.ask(peer, readinessCall, undefined).catch((error: unknown) => {
      // During a rolling upgrade, a peer of release 0.1.0 is ready whenever it answers.
      if (isUnknownCall(error)) return { whyNot: undefined };
      throw error;
    });
    hasAnswer = true;
    if (whyNot !== undefined) throw new Error(whyNot);
  };
  const anyReady = Promise.any(session.connection.peers.map(ask)).then(
    () => true,
    () => false,
  );
  if (await Promise.race([anyReady, sleep(session.options.clock, TIMEOUT_MS.readiness)])) return undefined;
  if (hasAnswer) return "No peer that this gateway reaches is ready";
  return session.connection.refusal() ? "The peers refuse this gateway's credentials" : "This gateway reaches no peer";
}
