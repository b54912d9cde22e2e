import type { PeerId, Range } from "../../ring/cluster-map.js";
import type { Call, Waiter } from "../../transport/call.js";
import { HedgedRound } from "../hedged-round.js";
import type { ReplicationParts } from "../parts.js";

export interface Gathered<Reply> {
  /** A read quorum, with this peer in it. */
  readonly peers: readonly PeerId[];
  /** Those of the others. */
  readonly replies: readonly Reply[];
}

/** Makes one call to enough other replicas for a read quorum with this one. */
export function gather<Request, Reply>(
  parts: ReplicationParts,
  range: Range,
  quorum: number | undefined,
  call: Call<Request, Reply>,
  request: Request,
): Promise<Gathered<Reply>> {
  return new Promise((reply, fail) => new Gathering(parts, range, quorum, call, request, { reply, fail }).start());
}

class Gathering<Request, Reply> extends HedgedRound<Reply, Gathered<Reply>> {
  private readonly replies: Reply[] = [];

  constructor(
    parts: ReplicationParts,
    range: Range,
    quorum: number | undefined,
    private readonly call: Call<Request, Reply>,
    private readonly request: Request,
    caller: Waiter<Gathered<Reply>, void>,
  ) {
    super(parts, range, quorum, caller);
  }

  protected ask(peer: PeerId): void {
    this.parts.links.call(peer, this.call, this.request, this);
  }

  protected take(reply: Reply): void {
    this.replies.push(reply);
  }

  protected onQuorum(): void {
    this.caller.reply({ peers: this.agreed, replies: this.replies });
  }
}
