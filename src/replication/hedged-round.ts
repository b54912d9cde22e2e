import type { RingletError } from "../base/errors.js";
import type { PeerId, Range } from "../ring/cluster-map.js";
import { shortList } from "../ring/quorum.js";
import type { Waiter } from "../transport/link.js";
import { readiest } from "../transport/links.js";
import type { RoundParts } from "./parts.js";

/** Asks the fewest other replicas that make a read quorum with this one, and one more for each that lags. */
export abstract class HedgedRound<Reply> implements Waiter<Reply> {
  protected readonly answered: PeerId[];
  private readonly asked: PeerId[];
  /** Those asked that are slow or have failed. */
  private lagging: PeerId[] | undefined;
  private failures = 0;
  private finished = false;

  constructor(
    protected readonly parts: RoundParts,
    protected readonly range: Range,
    protected readonly r: number | undefined,
  ) {
    this.answered = [parts.self];
    this.asked = [parts.self];
  }

  /** Makes the call, with this round as its waiter. */
  protected abstract ask(peer: PeerId): void;
  protected abstract take(reply: Reply, from: PeerId): void;
  protected abstract onQuorum(): void;
  protected abstract onFailure(error: RingletError): void;
  protected onSlow(): void {}

  start(): void {
    if (!this.finishIfQuorum()) this.askEnough(undefined);
  }

  reply(reply: Reply, from: PeerId): void {
    if (this.finished) return;
    this.answered.push(from);
    this.take(reply, from);
    if (!this.finishIfQuorum() && this.lagging) this.askEnough(undefined);
  }

  fail(error: RingletError, from: PeerId): void {
    this.failures++;
    this.passOver(from, error);
  }

  slow(from: PeerId): void {
    this.passOver(from, undefined);
    if (!this.finished) this.onSlow();
  }

  private finishIfQuorum(): boolean {
    if (shortList(this.range, this.r, this.answered)) return false;
    this.finished = true;
    this.onQuorum();
    return true;
  }

  private passOver(peer: PeerId, error: RingletError | undefined): void {
    this.lagging = [...(this.lagging ?? []), peer];
    this.askEnough(error);
  }

  private askEnough(error: RingletError | undefined): void {
    const { parts, range, asked } = this;
    while (!this.finished) {
      const { lagging } = this;
      const hopeful = lagging ? asked.filter((peer) => !lagging.includes(peer) || this.answered.includes(peer)) : asked;
      const short = shortList(range, this.r, hopeful);
      if (!short) return;
      const next = readiest(short, asked, parts.reach);
      if (next === undefined) {
        if (asked.length > this.answered.length + this.failures) return;
        this.finished = true;
        const isTelling = error && error.code !== "outcome-unknown" && error.code !== "unavailable";
        this.onFailure(isTelling ? error : parts.reach.noQuorum(range, this.r, this.answered));
      } else {
        asked.push(next);
        this.ask(next);
      }
    }
  }
}
