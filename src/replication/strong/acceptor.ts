import { nextTurn } from "../../base/clock.js";
import { messageOf, RingletError } from "../../base/errors.js";
import { fetchToWrite, turnToScan } from "../../forwarding/fetching.js";
import { onRouted } from "../../forwarding/generation.js";
import type { Parts } from "../../forwarding/parts.js";
import { PROMISE_PREFIX, PROMISE_SPAN } from "../../model/key-space.js";
import { decodeStrong, digestOf, encodeStrong, type RecordBytes } from "../../model/record.js";
import { highestCredibleTime } from "../../model/stamp.js";
import { absentState, type Ballot, compareBallots, NO_BALLOT } from "../../model/strong-record.js";
import { type Fenced, type FencedReply, fencedCall } from "../../protocol/strong-replicas.js";
import { holdersOf, type Range, rangeAt, tableAt } from "../../ring/cluster-map.js";
import { isEmpty, type Position, remainderOf } from "../../ring/position.js";
import { pageOf } from "../../storage/paging.js";
import type { Waiter } from "../../transport/call.js";

/** The CASPaxos acceptor on each replica: it promises to refuse lower ballots, and keeps the promise across a crash. */
export class RangeAcceptor {
  /** By the range's start. Each map has its own `Range` objects, and an owner's old one must see a newer promise. */
  private readonly promises = new Map<Position, Ballot>();
  private losses: number;

  constructor(private readonly parts: Pick<Parts, "self" | "clock" | "log" | "handlers" | "maps" | "store">) {
    this.losses = parts.store.losses;
    parts.maps.onChange(() => this.promises.clear());
  }

  serve(): void {
    const fetch = ({ step, position, record }: Fenced, range: Range): Promise<void> | undefined =>
      this.fetch(range, step === "learn" || step === "store" ? position : undefined, record?.length);
    onRouted(this.parts, fencedCall, fetch, (request, caller, range) => this.answer(range, request, caller, undefined));
    this.parts.maps.onChange(() => void this.dropObsolete());
    void this.dropObsolete();
  }

  /** Comes before `answer`, which checks the ballot. Each map has every range's promise read again, on the thread. */
  fetch(range: Range, position: Position | undefined, bytes = 0): Promise<void> | undefined {
    if (!this.parts.store.isSlow) return undefined;
    const readsPromise = !this.promises.has(range.start);
    if (position !== undefined) return fetchToWrite(this.parts, position, bytes, readsPromise);
    return readsPromise ? turnToScan(this.parts) : undefined;
  }

  promiseFor(range: Range): Ballot {
    const { store } = this.parts;
    // A promise that a disk error took back must be stored again before anything rests on it.
    if (this.losses !== store.losses) this.promises.clear();
    this.losses = store.losses;
    let promise = this.promises.get(range.start);
    if (!promise) {
      const stored = store.latest(PROMISE_PREFIX + range.start);
      promise = stored ? decodeStrong(stored, "skip").ballot : NO_BALLOT;
      this.promises.set(range.start, promise);
    }
    return promise;
  }

  /** Takes or refuses the step at once, and replies when that is on disk. Throws if the store refuses it. */
  answer<From>(range: Range, request: Fenced, waiter: Waiter<FencedReply, From>, from: From): void {
    // A promise near 2^53 could never be outbid, and the range would have no owner again.
    if (request.ballot.counter > highestCredibleTime(this.parts.clock.now())) {
      throw new RingletError("invalid", "The ballot's counter is higher than any that could have been reached");
    }
    const { store, clock } = this.parts;
    const { step, ballot, position } = request;
    const promise = this.promiseFor(range);
    const lead = compareBallots(ballot, promise);
    const reply = { outrankedBy: 0, now: clock.now(), agrees: false, record: undefined as RecordBytes | undefined };
    // Granting an equal ballot again would let a restarted owner reuse sequence numbers.
    if (lead < 0 || (lead === 0 && step === "claim")) reply.outrankedBy = promise.counter;
    if (reply.outrankedBy > 0 || step === "confirm") {
      waiter.reply(reply, from);
      return;
    }
    if (lead > 0) {
      store.apply(PROMISE_PREFIX + range.start, encodeStrong({ ballot, sequence: 0, state: absentState(0) }));
      this.promises.set(range.start, ballot);
    }
    if (request.record) store.apply(position, request.record);
    if (step === "learn") {
      // A write accepted under an earlier ballot will be acknowledged once it is synced, so unsynced ones count too.
      const held = store.latest(position);
      reply.agrees = digestOf(held) === request.digest;
      if (!reply.agrees) reply.record = held;
    }
    store.whenDurable({ durable: () => waiter.reply(reply, from), lost: (error) => waiter.fail(error, from) });
  }

  /**
   * A range that has merged, moved away or been dropped comes back only under a later generation, and the map alone
   * refuses the earlier ones. So its promise guards nothing, and would otherwise stay on disk for ever.
   */
  private async dropObsolete(): Promise<void> {
    const { store, maps, self, clock, log } = this.parts;
    const isNeeded = (start: Position): boolean => {
      const table = tableAt(maps.current, start);
      const range = table && rangeAt(table, start);
      return range?.start === start && holdersOf(range).includes(self);
    };
    try {
      await store.sync();
      for (let left = PROMISE_SPAN; !isEmpty(left); await nextTurn(clock)) {
        const { items, covered } = pageOf(store, left);
        for (const { position } of items) {
          if (store.isTurnSpent) await store.freshTurn();
          if (!isNeeded(position.slice(PROMISE_PREFIX.length))) store.drop(position);
        }
        left = remainderOf(left, covered, false);
      }
    } catch (error) {
      log.debug({}, `Old promises stay until the next map: ${messageOf(error)}`);
    }
  }
}
