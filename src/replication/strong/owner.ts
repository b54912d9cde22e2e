import { invariant, RingletError, toRingletError } from "../../base/errors.js";
import { STALE_MAP } from "../../forwarding/generation.js";
import { type Content, NEVER } from "../../model/content.js";
import { decodeStrong } from "../../model/record.js";
import { absentState, compareBallots, type KeyState } from "../../model/strong-record.js";
import { NO_WORK, type Work } from "../../model/work.js";
import { holdersOf, type Range, rangeAt, tableAt } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import type { ReplicationParts } from "../parts.js";
import type { AgreedTime } from "../replica-clocks.js";
import type { RangeAcceptor } from "./acceptor.js";
import type { Logging } from "./change-recorder.js";
import { Inheritance } from "./inheritance.js";
import { RangeProposer } from "./proposer.js";
import { RangeLearning } from "./range-learning.js";
import { MAX_RECEIPTS } from "./receipts.js";
import { isDue, KeyStateMachine } from "./state-machine.js";
import { answerFrom, dependsOnTime, type IntentRules, mayWrite, type Step, type Task } from "./tasks.js";

/** Past this, an operation on the same key is refused as `overloaded`. */
const MAX_WAITING_PER_KEY = 16_384;
/** A batch and the one before it must both fit in a record's receipts. */
const MAX_BATCH = MAX_RECEIPTS / 2;

interface Claim {
  proposer: RangeProposer;
  /** Until the ballot is granted or refused. */
  pending: Promise<void> | undefined;
}

/** The way to an item's shard, in the log of its table. */
export interface ShardAccess {
  loggingOf(position: Position): Logging;
  /** Resolves, before long, once more changes may have been delivered. */
  progress(): Promise<void>;
}

/** Orders the operations on each key. Those that arrive during a key's round all share its next one. */
export class Owner {
  /** Ballots that this peer has won. It stays still while owners do not change. */
  claimsWon = 0;
  /** Set before the peer takes any request. */
  intents!: IntentRules;
  /** Hears after each round of a key with unfinished work, which is then known to be committed under this ballot. */
  onWork: (position: Position, work: Work, content: Content) => void = () => {};
  /** Set while any table has a log. */
  shardFor: ((position: Position) => ShardAccess | undefined) | undefined = undefined;
  readonly learning: RangeLearning;
  readonly inheritance: Inheritance;
  private readonly waiting = new Map<Position, Task[]>();
  /** By the range's start. Never on disk, so each boot claims afresh. */
  private readonly claims = new Map<Position, Claim>();

  constructor(
    private readonly parts: ReplicationParts,
    private readonly acceptor: RangeAcceptor,
  ) {
    this.learning = new RangeLearning(parts);
    this.inheritance = new Inheritance(parts.clock.now(), () => this.waiting.keys());
    parts.maps.onChange((map) => {
      for (const [start, { proposer }] of this.claims) {
        const table = tableAt(map, start);
        if (!table || rangeAt(table, start).generation !== proposer.ballot.generation) this.claims.delete(start);
      }
    });
  }

  holdsBallot(range: Range): boolean {
    return this.claims.get(range.start)?.proposer.lasts ?? false;
  }

  async proposerFor(range: Range): Promise<RangeProposer> {
    if (this.rangeHeldAt(range.start).generation !== range.generation) throw STALE_MAP;
    const claim = this.claimOn(range);
    await claim.pending;
    return claim.proposer;
  }

  isBusyWith(position: Position): boolean {
    return this.waiting.has(position);
  }

  submit(position: Position, task: Task): void {
    const queue = this.waiting.get(position);
    if (!queue) void this.drain(position, [task]);
    else if (queue.length < MAX_WAITING_PER_KEY) queue.push(task);
    else task.caller.fail(new RingletError("overloaded", "Too many operations wait on this one key"));
  }

  step<Reply>(position: Position, step: Step<Reply>, caller: Waiter<Reply, void>): void {
    this.submit(position, { change: undefined, step, caller });
  }

  private async drain(position: Position, queue: Task[]): Promise<void> {
    invariant(!this.waiting.has(position), "one round at a time for each key");
    this.waiting.set(position, queue);
    while (queue.length > 0) {
      const batch = queue.splice(0, MAX_BATCH);
      try {
        await this.run(position, batch, queue);
      } catch (thrown) {
        const error = toRingletError(thrown);
        // The rest go back to be routed again: claiming for them here could fight a rightful new owner.
        const untouched = error.code === "outcome-unknown" ? new RingletError("stale-map", error.message) : error;
        for (const task of batch) task.caller.fail(mayWrite(task) ? error : untouched);
        for (const { caller } of queue.splice(0)) caller.fail(untouched);
      }
      if (this.inheritance.awaited.size > 0) this.inheritance.endRound(position);
    }
    this.waiting.delete(position);
  }

  /** Every answer, a failed condition too, rests on a round under this ballot that began after the batch was formed. */
  private async run(position: Position, batch: Task[], queue: Task[]): Promise<void> {
    const { store, clock, clocks } = this.parts;
    let fetching = store.isSlow ? this.acceptor.fetch(this.rangeHeldAt(position), position) : undefined;
    if (fetching) await fetching;
    const range = this.rangeHeldAt(position);
    const claim = this.claimOn(range);
    if (claim.pending) {
      await claim.pending;
      // Many keys wait on one claim, and the disk may have turned slow since.
      fetching = this.acceptor.fetch(range, position);
      if (fetching) await fetching;
    }
    const { proposer } = claim;
    if (!proposer.lasts) throw STALE_MAP;

    const writes = batch.some(mayWrite);
    const receipts = writes ? "read" : "skip";
    let record = store.latest(position);
    let decoded = record && decodeStrong(record, receipts);
    let isFenced = false;
    let isCommitted = decoded !== undefined && compareBallots(decoded.ballot, proposer.ballot) === 0;
    // A read asks every replica even if the range is known: a record that all of them hold need not be issued again.
    const asksAll = !writes && record !== undefined;
    // Changes that were pulled with the range may have been cleared and trimmed since, and would be appended twice.
    if (!isCommitted && (asksAll || !proposer.knowsRange || decoded?.state.work?.changes)) {
      if (!asksAll) this.learning.noteLearned(proposer);
      ({ record, isEverywhere: isCommitted } = await proposer.learn(position, record, asksAll));
      decoded = record && decodeStrong(record, receipts);
      isFenced = true;
    }
    // A record that no majority holds was never answered, and was made from this same absence. So it may still take
    // effect later, as a write in doubt may, and there is nothing to commit. Reads of absent keys then use no disk.
    isCommitted ||= record === undefined;
    if (record && batch.some((task) => "rewrites" in task)) isCommitted = false;
    let state: KeyState = decoded?.state ?? absentState(range.mark);
    const now = clock.now();
    let time: AgreedTime = { start: now, reached: now };
    if (dependsOnTime(state, batch)) {
      if (!isDue(state, now)) time = clocks.known(range) ?? (await clocks.recent(range));
      if (isDue(state, Math.max(now, time.reached))) time = await clocks.fresh(range);
    }
    if (record && !writes && (!isCommitted || isDue(state, time.reached))) {
      state = decodeStrong(record, "read").state;
      // Writing the record anew drops its lapsed receipts.
      if (dependsOnTime(state, batch) && state.content.expiresAt === NEVER) time = await clocks.recent(range);
    }

    // A flush may have emptied the cache during the rounds above. The next round checks the generation and the ballot.
    fetching = writes || !isCommitted ? this.acceptor.fetch(range, position) : undefined;
    if (fetching) await fetching;

    // If the log has come or gone since the claim, so has the generation, and the round below fails.
    const shard = this.shardFor?.(position);
    const machine = new KeyStateMachine(state, range.mark, time, shard?.loggingOf(position));
    const answers: (() => void)[] = [];
    while (answers.length < batch.length && !machine.isFull)
      answers.push(answerFrom(machine, batch[answers.length] as Task, position, range.generation, this.intents));
    if (answers.length < batch.length) queue.unshift(...batch.splice(answers.length));
    // A higher record that was never chosen may sit on a replica that was not asked. Unless this one is issued
    // again, that one would win later, and undo what is about to be reported.
    if (machine.changed || !isCommitted) {
      if (decoded?.state.work?.changes && compareBallots(decoded.ballot, proposer.ballot) !== 0)
        this.inheritance.count++;
      await proposer.issue(position, machine.finish());
    } else if (!isFenced) await proposer.confirm();
    for (const answer of answers) answer();
    if (machine.work !== NO_WORK) this.onWork(position, machine.work, machine.item.value.content);
    if (machine.isBacklogged && queue.length > 0) await shard?.progress();
  }

  private rangeHeldAt(position: Position): Range {
    const table = tableAt(this.parts.maps.current, position);
    const range = table && rangeAt(table, position);
    if (!range || !holdersOf(range).includes(this.parts.self)) throw STALE_MAP;
    return range;
  }

  private claimOn(range: Range): Claim {
    const known = this.claims.get(range.start);
    if (known && (known.pending || known.proposer.lasts)) return known;
    const claim: Claim = { proposer: this.nextProposer(range, known?.proposer), pending: undefined };
    const attempt = (): Promise<void> => claim.proposer.claim();
    claim.pending = attempt()
      .catch((error: unknown) => {
        // This peer may have missed the last claim, and only now heard how high to go.
        if (claim.proposer.outrankedBy === 0) throw error;
        claim.proposer = this.nextProposer(range, claim.proposer);
        return attempt();
      })
      .then(() => void this.claimsWon++)
      .finally(() => {
        claim.pending = undefined;
      });
    this.claims.set(range.start, claim);
    return claim;
  }

  private nextProposer(range: Range, previous: RangeProposer | undefined): RangeProposer {
    invariant(!previous?.lasts, "a ballot to end before the next is claimed");
    const { generation } = range;
    const promise = this.acceptor.promiseFor(range);
    const promised = promise.generation === generation ? promise.counter : 0;
    const counter = Math.max(promised, previous?.outrankedBy ?? 0, previous?.ballot.counter ?? 0) + 1;
    return new RangeProposer(this.parts, this.acceptor, range, { generation, counter, peer: this.parts.self });
  }
}
