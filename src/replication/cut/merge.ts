import { RingletError, toRingletError } from "../../base/errors.js";
import type { Parts } from "../../forwarding/parts.js";
import { mergeRecords, type StoredItem } from "../../model/record.js";
import { type CutPage, type CutPageRequest, type PinPageRequest, pinPageCall } from "../../protocol/cuts.js";
import type { PeerId } from "../../ring/cluster-map.js";
import { overlapOf } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import { HedgedRound } from "../hedged-round.js";
import type { ReplicationParts } from "../parts.js";
import type { Pins } from "./pins.js";

export type CutParts = ReplicationParts & Pick<Parts, "bulk">;

/**
 * One page of a cut: the merge of as many pins as meet every write quorum. Of a strong table's records the merge keeps
 * the highest ballot, just as a new owner would. Nothing is kept between pages, so any peer may serve the next.
 */
export async function mergedPage(parts: CutParts, pins: Pins, request: CutPageRequest): Promise<CutPage> {
  const { self, membership } = parts;
  const { epoch, needed } = request;
  const answers: Answers = { pages: [], failures: new Map() };
  if (request.peers.includes(self)) {
    await pins.page(request).then(
      (page) => answers.pages.push(page),
      (error: unknown) => answers.failures.set(self, toRingletError(error)),
    );
  }
  const peers = [...new Set(request.peers)].filter((peer) => !answers.failures.has(peer));
  const span = answers.pages[0]?.covered ?? request.span;
  // A quorum shrinks to fit a short list, which would let too few pins pass for enough.
  const isWon =
    peers.length >= needed &&
    (await new Promise<boolean>((reply) =>
      new PinRound(parts, peers, needed, { epoch, span }, answers, { reply, fail: () => reply(false) }).start(),
    ));
  if (isWon) return answers.pages.reduce(mergeTwo);
  const causes = [...answers.failures].map(([peer, { message }]) => `${membership.address(peer) ?? peer}: ${message}`);
  const shortage = `A range needs the snapshots of ${needed} replicas, and too few are left`;
  throw new RingletError("unavailable", [shortage, ...causes].join(". "));
}

interface Answers {
  readonly pages: CutPage[];
  readonly failures: Map<PeerId, RingletError>;
}

function mergeTwo(left: CutPage, right: CutPage): CutPage {
  const covered = overlapOf(left.covered, right.covered);
  const items: StoredItem[] = [];
  for (let [l, r] = [0, 0]; ; ) {
    const [a, b] = [left.items[l], right.items[r]];
    const first = !b || (a && a.position <= b.position) ? a : b;
    if (!first || first.position >= covered.end) return { covered, items };
    const { position, record } = first;
    if (a?.position === position) l++;
    if (b?.position === position) r++;
    items.push(
      b && b !== first && b.position === position ? { position, record: mergeRecords(record, b.record) } : first,
    );
  }
}

/** If this peer is among `peers`, it has given its page already. */
class PinRound extends HedgedRound<CutPage, boolean> {
  constructor(
    protected override readonly parts: CutParts,
    peers: readonly PeerId[],
    needed: number,
    private readonly request: PinPageRequest,
    private readonly answers: Answers,
    caller: Waiter<boolean, void>,
  ) {
    super(parts, { ...request.span, generation: request.epoch, replicas: peers, former: [], mark: 0 }, needed, caller);
  }

  override fail(error: RingletError, from: PeerId): void {
    this.answers.failures.set(from, error);
    super.fail(error, from);
  }

  protected ask(peer: PeerId): void {
    this.parts.bulk.call(peer, pinPageCall, this.request, this);
  }

  protected take(page: CutPage): void {
    this.answers.pages.push(page);
  }

  protected onQuorum(): void {
    this.caller.reply(true);
  }
}
