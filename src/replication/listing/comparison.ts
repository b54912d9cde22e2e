import { type Comparison, comparePageCall, type Digests } from "../../protocol/replica-listings.js";
import type { PeerId, Range } from "../../ring/cluster-map.js";
import type { Span } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import { HedgedRound } from "../hedged-round.js";
import type { ReplicationParts } from "../parts.js";

export interface Compared {
  readonly peers: readonly PeerId[];
  readonly differing: readonly Digests[];
}

/** Sends this peer's fingerprint of a span to a read quorum. */
export function compareSpan(
  parts: ReplicationParts,
  range: Range,
  quorum: number | undefined,
  { start, end, fingerprint, reverse }: Span & Pick<Comparison, "fingerprint" | "reverse">,
): Promise<Compared> {
  const comparison = { position: start, end, generation: range.generation, reverse, fingerprint };
  return new Promise((reply, fail) => new ComparisonRound(parts, range, quorum, comparison, { reply, fail }).start());
}

class ComparisonRound extends HedgedRound<Digests | undefined, Compared> {
  private readonly differing: Digests[] = [];

  constructor(
    parts: ReplicationParts,
    range: Range,
    quorum: number | undefined,
    private readonly comparison: Comparison,
    caller: Waiter<Compared, void>,
  ) {
    super(parts, range, quorum, caller);
  }

  protected ask(peer: PeerId): void {
    this.parts.links.call(peer, comparePageCall, this.comparison, this);
  }

  protected take(reply: Digests | undefined): void {
    if (reply) this.differing.push(reply);
  }

  protected onQuorum(): void {
    this.caller.reply({ peers: this.agreed, differing: this.differing });
  }
}
