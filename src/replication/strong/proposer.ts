import { nextTurn } from "../../base/clock.js";
import { doubtful, invariant, RingletError } from "../../base/errors.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import { Tally } from "../../forwarding/tally.js";
import { digestOf, encodeStrong, mergeRecords, type RecordBytes } from "../../model/record.js";
import type { Ballot, KeyState } from "../../model/strong-record.js";
import { type Fenced, type FencedReply, fencedCall } from "../../protocol/strong-replicas.js";
import { holdersOf, type PeerId, type Range } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { isQuorum } from "../../ring/quorum.js";
import { isLost } from "../../storage/losses.js";
import type { Waiter } from "../../transport/call.js";
import type { ReplicationParts } from "../parts.js";
import type { RangeAcceptor } from "./acceptor.js";

const OUTRANKED = new RingletError("stale-map", "Another peer has taken over the key's range");

interface Learned {
  /** The highest record in a majority that has promised this ballot. */
  readonly record: RecordBytes | undefined;
  /** Every replica holds just that, so no higher one can turn up later. */
  readonly isEverywhere: boolean;
}

/**
 * The CASPaxos proposer for every key of one range, under one ballot. Any failed write ends the ballot. So while it
 * lasts, a record of this ballot that this peer holds, for a key with no round under way, is known to be committed.
 */
export class RangeProposer {
  /** The highest counter that a replica has refused this ballot for. */
  outrankedBy = 0;
  /** The replicas that have granted the claim. */
  readonly promisers: PeerId[] = [];
  /** This peer holds all that a majority had accepted before they promised. See `RangeLearning`. */
  knowsRange = false;
  keysLearned = 0;
  private isPromised = false;
  private ended = false;
  private sequence = 0;
  private readonly losses: number;
  private confirming: Promise<void> | undefined = undefined;

  constructor(
    private readonly parts: ReplicationParts,
    private readonly acceptor: RangeAcceptor,
    readonly range: Range,
    readonly ballot: Ballot,
  ) {
    this.losses = parts.store.losses;
  }

  /** A disk error ends the ballot too, as it may have taken back this peer's own copy of a committed record. */
  get lasts(): boolean {
    return !this.ended && this.losses === this.parts.store.losses;
  }

  /** Any replica that has promised a higher ballot would refuse every later round, so the next one claims afresh. */
  noteOutranked(counter: number): void {
    this.ended = true;
    this.outrankedBy = Math.max(this.outrankedBy, counter);
  }

  /** The prepare phase, once for all the keys of the range. */
  async claim(): Promise<void> {
    try {
      await this.round(this.request("claim", this.range.start), false);
      this.isPromised = true;
    } catch (error) {
      this.ended = true;
      throw error;
    }
  }

  /** Proves that no later ballot had been granted when this was called. One round serves all the callers of a turn. */
  confirm(): Promise<void> {
    this.confirming ??= nextTurn(this.parts.clock).then(async () => {
      // A round already sent says nothing about a request that arrives later.
      this.confirming = undefined;
      await this.round(this.request("confirm", this.range.start), false);
    });
    return this.confirming;
  }

  /** Whether every replica has now promised this ballot, and has on disk all that it accepted under earlier ones. */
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

  /** The accept phase: commits the state under the next sequence number. */
  async issue(position: Position, state: KeyState): Promise<void> {
    // The number in between belongs to `withoutChanges`.
    this.sequence += 2;
    const record = encodeStrong({ ballot: this.ballot, sequence: this.sequence, state });
    const round = this.round(this.request("store", position, record), false);
    try {
      await round;
    } catch (error) {
      this.ended = true;
      throw doubtful(error as RingletError);
    }
  }

  private request(step: Fenced["step"], position: Position, record?: RecordBytes): Fenced {
    return { position, generation: this.ballot.generation, step, ballot: this.ballot, digest: 0, record };
  }

  /** Throws if nothing was done anywhere. After that, a failure is a rejection. */
  private round(request: Fenced, askAll: boolean): Promise<FencedReply[]> {
    const { parts, range } = this;
    invariant(this.isPromised !== (request.step === "claim"), "a ballot to be claimed once, before any other step");
    const reachable = parts.reach.reachableHolders(range);
    if (!rangeOfGeneration(parts, request)) throw STALE_MAP;
    if (!isQuorum(range, undefined, reachable)) throw parts.reach.noQuorum(range, undefined, reachable);
    const round = new FencedRound(parts, this, request, reachable, askAll);
    // This peer goes first: a record that the others held and it did not would be missed by its next operation.
    this.acceptor.answer(range, request, round, parts.self);
    if (round.isRefusedHere) throw OUTRANKED;
    if (reachable.length < holdersOf(range).length) round.keepHint();
    for (const peer of reachable) if (peer !== parts.self) parts.links.call(peer, fencedCall, request, round);
    return round.finished();
  }
}

/** Collects the replies to one step until a majority has taken it, or cannot. */
class FencedRound extends Tally implements Waiter<FencedReply> {
  private readonly replies: FencedReply[] = [];
  private outcome: FencedReply[] | RingletError | undefined = undefined;
  private notify: (() => void) | undefined = undefined;

  constructor(
    private readonly parts: ReplicationParts,
    private readonly proposer: RangeProposer,
    private readonly request: Fenced,
    reachable: readonly PeerId[],
    private readonly askAll: boolean,
  ) {
    super(proposer.range, undefined);
    for (const peer of holdersOf(this.range)) if (!reachable.includes(peer)) this.count(peer, "failed");
  }

  get isRefusedHere(): boolean {
    return this.failed.includes(this.parts.self);
  }

  keepHint(): void {
    const { position, record } = this.request;
    if (record) this.parts.hints.keepMissed({ position, record });
  }

  finished(): Promise<FencedReply[]> {
    return new Promise((resolve, reject) => {
      this.notify = () => (Array.isArray(this.outcome) ? resolve(this.outcome) : reject(this.outcome));
      if (this.outcome) this.notify();
    });
  }

  reply(reply: FencedReply, from: PeerId): void {
    if (reply.outrankedBy > 0) {
      this.proposer.noteOutranked(reply.outrankedBy);
      this.fail(OUTRANKED, from);
      return;
    }
    if (this.request.step === "claim") this.proposer.promisers.push(from);
    if (this.outcome) return;
    this.replies.push(reply);
    this.count(from, "agreed");
    this.endIfWon();
  }

  fail(error: RingletError, from: PeerId): void {
    if (from !== this.parts.self) this.keepHint();
    this.count(from, "failed");
    if (this.result !== "lost") this.endIfWon();
    else
      this.end(
        error.code === "stale-map" || isLost(error)
          ? error
          : this.parts.reach.noQuorum(this.range, undefined, this.hopeful),
      );
  }

  slow(from: PeerId): void {
    this.count(from, "slow");
    this.endIfWon();
  }

  private endIfWon(): void {
    const waitsForAll = this.askAll && this.laggards.length === 0 && this.agreed.length < holdersOf(this.range).length;
    if (!waitsForAll && this.result === "won") this.end(this.replies);
  }

  private end(outcome: FencedReply[] | RingletError): void {
    if (this.outcome) return;
    this.outcome = outcome;
    this.notify?.();
  }
}
