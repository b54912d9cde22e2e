import { nextTurn } from "../../base/clock.js";
import { doubtful, RingletError } from "../../base/errors.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import { digestOf, encodeStrong, mergeRecords, type RecordBytes } from "../../model/record.js";
import type { Ballot, KeyState } from "../../model/strong-record.js";
import { type Fenced, type FencedReply, fencedCall } from "../../protocol/strong-replicas.js";
import { holdersOf, type PeerId, type Range } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { isQuorum } from "../../ring/quorum.js";
import type { Waiter } from "../../transport/link.js";
import type { RoundParts } from "../parts.js";
import type { RangeAcceptor } from "./acceptor.js";

const OUTRANKED = new RingletError("stale-map", "Another peer has taken over the key's range");

export interface Learned {
  /** The highest record that a fenced majority holds. */
  readonly record: RecordBytes | undefined;
  /** Every replica holds just that, so no higher one can turn up later. */
  readonly isEverywhere: boolean;
}

/**
 * One term of this peer over one range, and the fenced rounds run under it. Any failed write ends it. So while it
 * lasts, a record of this term that this peer holds, for a key with no round under way, is known to be committed.
 */
export class RangeProposer {
  /** The highest counter that a replica has refused this term for. */
  outrankedBy = 0;
  private ended = false;
  private sequence = 0;
  private readonly losses: number;
  private confirming: Promise<void> | undefined;

  constructor(
    private readonly parts: RoundParts,
    private readonly fence: RangeAcceptor,
    readonly range: Range,
    readonly ballot: Ballot,
  ) {
    this.losses = parts.store.losses;
  }

  /** A disk error may have taken back this peer's own copy of a committed record. */
  get lasts(): boolean {
    return !this.ended && this.losses === this.parts.store.losses;
  }

  /** Any replica that has promised a higher term would refuse every later round, so the next one claims afresh. */
  noteOutranked(counter: number): void {
    this.ended = true;
    this.outrankedBy = Math.max(this.outrankedBy, counter);
  }

  async claim(): Promise<void> {
    try {
      await this.round(this.request("claim", this.range.start), false);
    } catch (error) {
      this.ended = true;
      throw error;
    }
  }

  /** Proves that no later term had been granted when this was called. One round serves all the callers of a turn. */
  confirm(): Promise<void> {
    this.confirming ??= nextTurn(this.parts.clock).then(async () => {
      // A round already sent says nothing about a request that arrives later.
      this.confirming = undefined;
      await this.round(this.request("confirm", this.range.start), false);
    });
    return this.confirming;
  }

  /** Whether every replica has now promised this term, and has on disk all that it accepted under earlier ones. */
  async fenceAll(): Promise<boolean> {
    const replies = await this.round(this.request("learn", this.range.start), true);
    return replies.length === holdersOf(this.range).length;
  }

  /** With `askAll`, waits for every replica that is not slow. */
  async learn(position: Position, own: RecordBytes | undefined, askAll: boolean): Promise<Learned> {
    const replies = await this.round({ ...this.request("learn", position), digest: digestOf(own) }, askAll);
    let record = own;
    for (const reply of replies) if (reply.record) record = mergeRecords(record, reply.record);
    const isEverywhere = replies.length === holdersOf(this.range).length && replies.every(({ agrees }) => agrees);
    return { record, isEverywhere };
  }

  /** Commits the state under a fresh stamp. */
  async issue(position: Position, state: KeyState): Promise<void> {
    const record = encodeStrong({ ballot: this.ballot, sequence: ++this.sequence, state });
    const round = this.round({ ...this.request("store", position), record }, false);
    try {
      await round;
    } catch (error) {
      this.ended = true;
      throw doubtful(error as RingletError);
    }
  }

  private request(step: Fenced["step"], position: Position): Fenced {
    return { position, generation: this.ballot.generation, step, ballot: this.ballot, digest: 0, record: undefined };
  }

  /** Throws if nothing was done anywhere. After that, a failure is a rejection. */
  private round(request: Fenced, askAll: boolean): Promise<FencedReply[]> {
    const { parts, range } = this;
    const reachable = parts.reach.reachableHolders(range);
    if (!rangeOfGeneration(parts, request)) throw STALE_MAP;
    if (!isQuorum(range, undefined, reachable)) throw parts.reach.noQuorum(range, undefined, reachable);
    const round = new FencedRound(parts, this, request, reachable, askAll);
    // This peer goes first: a record that the others held and it did not would be missed by its next operation.
    this.fence.answer(range, request, round, parts.self);
    if (round.refusedBy(parts.self)) throw OUTRANKED;
    if (reachable.length < holdersOf(range).length) round.keepHint();
    for (const peer of reachable) if (peer !== parts.self) parts.links.call(peer, fencedCall, request, round);
    return round.result();
  }
}

/** Counts the replies to one step until a majority has taken it, or cannot. */
class FencedRound implements Waiter<FencedReply> {
  private readonly range: Range;
  private readonly replies: FencedReply[] = [];
  private readonly agreeing: PeerId[] = [];
  private outcome: FencedReply[] | RingletError | undefined;
  private notify: (() => void) | undefined;

  constructor(
    private readonly parts: RoundParts,
    private readonly proposer: RangeProposer,
    private readonly request: Fenced,
    private hopeful: readonly PeerId[],
    private waitsForAll: boolean,
  ) {
    this.range = proposer.range;
    this.waitsForAll &&= hopeful.length === holdersOf(this.range).length;
  }

  keepHint(): void {
    const { position, record } = this.request;
    if (record) this.parts.hints.keepMissed({ position, record });
  }

  refusedBy(peer: PeerId): boolean {
    return !this.hopeful.includes(peer);
  }

  result(): Promise<FencedReply[]> {
    return new Promise((resolve, reject) => {
      this.notify = () => (Array.isArray(this.outcome) ? resolve(this.outcome) : reject(this.outcome));
      if (this.outcome) this.notify();
    });
  }

  reply(reply: FencedReply, from: PeerId): void {
    if (reply.outrankedBy > 0) {
      this.proposer.noteOutranked(reply.outrankedBy);
      this.fail(OUTRANKED, from);
    } else if (!this.outcome) {
      this.replies.push(reply);
      this.agreeing.push(from);
      this.finishIfEnough();
    }
  }

  fail(error: RingletError, from: PeerId): void {
    if (from !== this.parts.self) this.keepHint();
    this.hopeful = this.hopeful.filter((peer) => peer !== from);
    if (isQuorum(this.range, undefined, this.hopeful)) this.slow();
    else this.end(error.code === "stale-map" ? error : this.parts.reach.noQuorum(this.range, undefined, this.hopeful));
  }

  slow(): void {
    this.waitsForAll = false;
    this.finishIfEnough();
  }

  private finishIfEnough(): void {
    if (this.waitsForAll && this.agreeing.length < this.hopeful.length) return;
    if (isQuorum(this.range, undefined, this.agreeing)) this.end(this.replies);
  }

  private end(outcome: FencedReply[] | RingletError): void {
    if (this.outcome) return;
    this.outcome = outcome;
    this.notify?.();
  }
}
