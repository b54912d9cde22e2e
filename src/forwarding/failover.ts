import { doubtful, invariant, isTransient, RingletError, toRingletError } from "../base/errors.js";
import type { PeerId } from "../ring/cluster-map.js";
import type { Call, Waiter } from "../transport/call.js";

/**
 * Sends one request to one peer after another until one answers: to the next when an attempt fails, and as a hedge when
 * one is slow. Clients, gateways and peers differ only in whom they choose, and in what they do when nobody is left.
 */
export abstract class Failover<Reply, Result> implements Waiter<Reply> {
  /** Attempts still to be heard from. */
  protected inFlight = 0;
  /** An attempt ended without saying that it had no effect. */
  protected inDoubt = false;
  protected finished = false;
  /** The peers not to ask again. Most requests need one attempt, so it is made only when that fails or lags. */
  protected tried: PeerId[] | undefined = undefined;

  /** Whether an attempt can change anything. */
  abstract get writes(): boolean;
  /** The next peer, which is none of `tried`. */
  protected abstract choose(): PeerId | undefined;
  protected abstract send(peer: PeerId): void;
  /** Ends the request, makes another attempt, or throws. */
  protected abstract handle(reply: Reply): void;
  /** `choose` found nobody. `cause` is the failure that led to the search, if one did. */
  protected abstract exhausted(cause: RingletError | undefined): void;
  protected abstract resolve(result: Result): void;
  protected abstract reject(error: unknown): void;

  /** Whether an attempt may have been accepted, or may yet be. */
  get mayHaveHappened(): boolean {
    return this.writes && (this.inDoubt || this.inFlight > 0);
  }

  reply(reply: Reply, _from?: PeerId): void {
    this.inFlight--;
    if (this.finished) return;
    try {
      this.handle(reply);
    } catch (error) {
      if (this.finished) throw error;
      this.abandon(error);
    }
  }

  fail(error: RingletError, from: PeerId): void {
    this.inFlight--;
    this.inDoubt ||= error.code === "outcome-unknown";
    if (this.finished) return;
    this.passOver(from);
    if (isTransient(error)) this.retry(error, from);
    else this.giveUp(error);
  }

  slow(from: PeerId): void {
    if (this.finished) return;
    this.passOver(from);
    this.hedge(from);
  }

  protected attempt(cause?: RingletError): void {
    const peer = this.choose();
    if (peer === undefined) this.exhausted(cause);
    else {
      this.tried?.push(peer);
      this.inFlight++;
      this.send(peer);
    }
  }

  /** After a failure that another attempt might not meet. */
  protected retry(error: RingletError, _from: PeerId): void {
    this.attempt(error);
  }

  protected hedge(_slowPeer: PeerId): void {
    this.attempt();
  }

  /** After a failure that any other attempt would meet too. */
  protected giveUp(error: RingletError): void {
    this.abandon(error);
  }

  protected finish(result: Result): void {
    this.end();
    this.resolve(result);
  }

  /**
   * Every code but `outcome-unknown` promises that the write did not happen, and a caller may act on that, say by
   * writing again. So once any attempt may have been accepted, that is the only failure.
   */
  protected abandon(error: unknown): void {
    this.end(error);
    this.reject(this.mayHaveHappened ? doubtful(toRingletError(error)) : error);
  }

  protected end(_failure?: unknown): void {
    invariant(!this.finished, "a request to end only once");
    invariant(this.inFlight >= 0, "at most one answer to each attempt");
    this.finished = true;
  }

  private passOver(peer: PeerId): void {
    this.tried ??= [];
    if (!this.tried.includes(peer)) this.tried.push(peer);
  }
}

/**
 * Checks a reply that is passed on towards the origin. "Nothing was stored" speaks only for its own attempt, but the
 * origin would take it for all, and write again under a new stamp. If another attempt took effect, that applies twice.
 */
export function relayable<Reply>(
  call: Pick<Call<unknown, Reply>, "storedNothing">,
  reply: Reply,
  mayHaveHappened: boolean,
): Reply {
  if (!mayHaveHappened || !call.storedNothing?.(reply)) return reply;
  throw new RingletError("unavailable", "A later attempt was too old to be taken");
}
