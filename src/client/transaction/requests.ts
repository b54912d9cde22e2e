// One step of a transaction, on its way to an owner.
import { RingletError } from "../../base/errors.js";
import { type CommitRequest, commitCall, type Verdict } from "../../protocol/decisions.js";
import type { Addressed } from "../../protocol/items.js";
import type { Call } from "../../transport/call.js";
import { OwnerRequest } from "../session/owner-request.js";
import type { Session } from "../session/session.js";

/** What a transaction's reads reject with once the attempt is lost. The function then runs again, whatever it does next. */
export const LOST = new RingletError("conflict", "Another transaction came first, so this one runs again");

/** The table was dropped, and another may have its name. */
const startOver = (): Promise<never> => Promise.reject(LOST);

/** Only the commit has an effect that a user could see, so no other step is ever in doubt. */
class Commit extends OwnerRequest<CommitRequest, Verdict> {
  override readonly writes = true;

  protected override handle(verdict: Verdict): void {
    // An earlier attempt to send it may have committed, and been forgotten since. Running again would then run twice.
    if (verdict.outcome === "unknown" && this.mayHaveHappened) {
      throw new RingletError("unavailable", "The owner has forgotten the commit");
    }
    this.finish(verdict);
  }
}

/** `freesOthers`: the attempt has intents already, which other requests of this client may be waiting for. */
export function ask<Request extends Addressed, Reply>(
  session: Session,
  call: Call<Request, Reply>,
  request: Request,
  freesOthers = false,
  bytes = 0,
): Promise<Reply> {
  const operation = new OwnerRequest(session, call, request, freesOthers);
  operation.bytes = bytes;
  return operation.run(startOver);
}

/** Rejects with `outcome-unknown` if it may have committed. Any other error, or verdict but "committed", is final. */
export function askCommit(session: Session, request: CommitRequest): Promise<Verdict> {
  return new Commit(session, commitCall, request, true).run(startOver);
}
