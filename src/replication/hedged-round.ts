import type { RingletError } from "../base/errors.js";
import { Tally } from "../forwarding/tally.js";
import type { PeerId, Range } from "../ring/cluster-map.js";
import { shortList } from "../ring/quorum.js";
import { isLost } from "../storage/losses.js";
import type { Waiter } from "../transport/call.js";
import { readiest } from "../transport/links.js";
import type { ReplicationParts } from "./parts.js";

/** Asks the fewest other replicas that make a read quorum with this one, and one more for each that lags. */
export abstract class HedgedRound<Reply, Result> extends Tally implements Waiter<Reply> {
  private readonly asked: PeerId[];
  private finished = false;

  constructor(
    protected readonly parts: ReplicationParts,
    range: Range,
    r: number | undefined,
    protected readonly caller: Waiter<Result, void>,
  ) {
    super(range, r, [parts.self]);
    this.asked = [parts.self];
  }

  /** Makes the call, with this round as its waiter. */
  protected abstract ask(peer: PeerId): void;
  protected abstract take(reply: Reply, from: PeerId): void;
  protected abstract onQuorum(): void;

  start(): void {
    if (!this.finishIfWon()) this.askEnough();
  }

  reply(reply: Reply, from: PeerId): void {
    if (this.finished) return;
    this.count(from, "agreed");
    this.take(reply, from);
    if (!this.finishIfWon() && this.laggards.length > 0) this.askEnough();
  }

  fail(error: RingletError, from: PeerId): void {
    this.count(from, "failed");
    this.askEnough(error);
  }

  slow(from: PeerId): void {
    this.count(from, "slow");
    this.askEnough();
    if (!this.finished) this.caller.slow?.();
  }

  private finishIfWon(): boolean {
    if (this.result !== "won") return false;
    this.finished = true;
    this.onQuorum();
    return true;
  }

  private askEnough(error?: RingletError): void {
    const { parts, range, quorum, asked, agreed } = this;
    while (!this.finished) {
      const { laggards } = this;
      const prompt = laggards.length > 0 ? asked.filter((id) => !laggards.includes(id) || agreed.includes(id)) : asked;
      const short = shortList(range, quorum, prompt);
      if (!short) return;
      const next = readiest(short, asked, parts.reach);
      if (next === undefined) {
        if (asked.length > agreed.length + this.failed.length) return;
        this.finished = true;
        const isTelling =
          error && (isLost(error) || (error.code !== "outcome-unknown" && error.code !== "unavailable"));
        this.caller.fail(isTelling ? error : parts.reach.noQuorum(range, quorum, agreed));
      } else {
        asked.push(next);
        this.ask(next);
      }
    }
  }
}
