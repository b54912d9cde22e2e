import { type RingletError, toRingletError } from "../../base/errors.js";
import { fetchToWrite } from "../../forwarding/fetching.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import type { Content } from "../../model/content.js";
import { encodeOverwrite, type RecordBytes } from "../../model/record.js";
import { compareStamps } from "../../model/stamp.js";
import type { Basis, GetReply, ItemRequest, PutReply, PutRequest, WriteRequest } from "../../protocol/items.js";
import type { PageReply, PageRequest } from "../../protocol/listings.js";
import type { Beyond } from "../../protocol/replicas.js";
import { holdersOf, type Range, type Table } from "../../ring/cluster-map.js";
import { type Position, spanAt } from "../../ring/position.js";
import { isQuorum, quorumSize } from "../../ring/quorum.js";
import type { Waiter } from "../../transport/call.js";
import { answerWith } from "../../transport/handlers.js";
import { listPage } from "../listing/page-round.js";
import type { ReplicationParts } from "../parts.js";
import type { AgreedTime } from "../replica-clocks.js";
import { validateExpiry, validateWrite } from "../validation.js";
import { AfterWrites, type Dotted } from "./after-writes.js";
import { ReadRound } from "./read-round.js";
import { SharedReads } from "./shared-reads.js";
import { orElse, orSloppy, sloppyRead } from "./sloppy.js";
import { WriteRound } from "./write-round.js";

type PutCaller = Waiter<PutReply, void>;

/** Runs a quorum table's reads and writes from this peer: as a replica or, for a sloppy request, as a stand-in. */
export class QuorumCoordinator {
  private readonly afterWrites: AfterWrites;
  private readonly sharedReads: SharedReads;

  constructor(private readonly parts: ReplicationParts) {
    this.afterWrites = new AfterWrites(parts);
    this.sharedReads = new SharedReads(parts);
  }

  get(table: Table, range: Range, request: ItemRequest, caller: Waiter<GetReply, void>): void {
    const { parts } = this;
    const { position } = request;
    const quorum = request.quorum ?? table.options.r;
    const waiter = isSloppy(table, request)
      ? orElse(parts, caller, () => sloppyRead(parts, { table, range, quorum }, position))
      : caller;
    const doubt = doubtAbout(parts, range, quorum, table.options.w);
    if (!holdersOf(range).includes(parts.self)) waiter.fail(parts.reach.noQuorum(range, quorum, []));
    else if (doubt) waiter.fail(doubt);
    else if (parts.meter.sample.hotItems?.has(position)) this.sharedReads.read(table, range, quorum, position, waiter);
    else new ReadRound(parts, table, range, quorum, position, waiter).start();
  }

  page(table: Table, range: Range, request: PageRequest, caller: Waiter<PageReply, void>): void {
    const { parts } = this;
    const quorum = request.quorum ?? table.options.r;
    const doubt = doubtAbout(parts, range, quorum, table.options.w);
    if (doubt) throw doubt;
    const read = async (position: Position): Promise<RecordBytes | undefined> => {
      const fetching = parts.store.fetch(position);
      if (fetching) await fetching;
      if (!rangeOfGeneration(parts, { position, generation: range.generation })) throw STALE_MAP;
      const { record } = await new Promise<GetReply>((reply, fail) =>
        new ReadRound(parts, table, range, quorum, position, { reply, fail }).start(),
      );
      return record;
    };
    answerWith(listPage(parts, range, request, { quorum, read, now: parts.clock.now() }), caller);
  }

  put(table: Table, range: Range, request: WriteRequest, caller: PutCaller): void {
    if (request.ttlMs === 0) this.store(table, range, request, request.content, caller);
    else this.putExpiring(table, range, request, caller);
  }

  private store(table: Table, range: Range, request: WriteRequest, content: Content, caller: PutCaller): void {
    const { parts } = this;
    const { position, stamp, after } = request;
    validateWrite(parts.maps.current, table, request, parts.clock.now());
    // Tombstones up to the mark may have been collected, so a write that old could undo a delete.
    if (stamp.time <= range.mark) {
      caller.reply({ outcome: "below-mark", basis: "quorum", raiseAbove: range.mark, version: undefined });
      return;
    }
    const quorum = request.quorum ?? table.options.w;
    const reachable = parts.reach.reachableHolders(range);
    const doubt = doubtAbout(parts, range, quorum, table.options.r);
    const canBeStrict = !doubt && reachable.includes(parts.self) && isQuorum(range, quorum, reachable);
    // A sloppy write may rest on this peer's copy alone, so it must not be a joiner, which may be told to leave at once.
    const canBeSloppy = isSloppy(table, request) && (range.replicas.includes(parts.self) || parts.hints.mayStandIn);
    // Refusing before anything is stored is what lets the error say that the write did not happen.
    if (!canBeStrict && !canBeSloppy) throw doubt ?? parts.reach.noQuorum(range, quorum, reachable);
    if (parts.store.failure === undefined) parts.store.checkRoom();
    if (parts.store.damage.lost.length > 0 && reachable.includes(parts.self))
      parts.store.damage.check(spanAt(position));
    validateExpiry(content);

    const dotted = after && this.afterWrites.apply(table, range, request, after, content);
    const write = { position, generation: range.generation, record: dotted?.record ?? encodeOverwrite(stamp, content) };
    const verdict = new Verdict(request, dotted, caller);
    const waiter = canBeSloppy ? orSloppy(parts, { table, range, quorum }, write, verdict) : verdict;
    if (canBeStrict) new WriteRound(parts, range, quorum, write, waiter).start(dotted !== undefined);
    else {
      if (reachable.includes(parts.self)) parts.hints.keepMissed(write);
      waiter.fail(parts.reach.noQuorum(range, quorum, reachable));
    }
  }

  /** A ttl counts from the time by the replicas' clocks, which may first have to be asked. */
  private putExpiring(table: Table, range: Range, request: WriteRequest, caller: PutCaller): void {
    const { parts } = this;
    const { position, content, ttlMs } = request;
    const quorum = isSloppy(table, request) ? 1 : (request.quorum ?? table.options.w);
    const store = ({ start }: AgreedTime): void =>
      this.store(table, range, request, { kind: content.kind, expiresAt: start + ttlMs, bytes: content.bytes }, caller);
    const known = parts.clocks.known(range, quorum);
    if (known) store(known);
    else
      parts.clocks
        .recent(range, quorum)
        .then(async (time) => {
          const fetching = fetchToWrite(parts, position, content.bytes.length);
          if (fetching) await fetching;
          if (!rangeOfGeneration(parts, { position, generation: range.generation })) throw STALE_MAP;
          store(time);
        })
        .catch((error: unknown) => caller.fail(toRingletError(error)));
  }
}

/**
 * Why an uncleared peer cannot count its own copy. It may for a quorum of one that need not meet the table's opposite
 * quorum, since that promises no more than one disk can keep.
 */
function doubtAbout(
  { reach: { doubt } }: ReplicationParts,
  { replicas }: Range,
  quorum: number | undefined,
  opposite: number | undefined,
): RingletError | undefined {
  return doubt && quorum === 1 && quorumSize(replicas, opposite) < replicas.length ? undefined : doubt;
}

export function isSloppy(table: Table, request: ItemRequest): boolean {
  return request.sloppy ?? table.options.sloppy;
}

/** Tells the origin whether its write stands, or must be raised above what the quorum holds. */
class Verdict implements Waiter<Beyond | undefined, void> {
  basis: Basis = "quorum";

  constructor(
    private readonly request: PutRequest,
    private readonly dotted: Dotted | undefined,
    private readonly caller: PutCaller,
  ) {}

  reply(beyond: Beyond | undefined): void {
    const { basis, dotted } = this;
    // An `after` write is kept beside a sibling with a higher stamp, so only a higher floor can hide it.
    const rival = dotted ? (beyond?.floor ?? dotted.floor) : beyond?.highest;
    const overtaken = rival !== undefined && compareStamps(rival, this.request.stamp) > 0;
    const version = dotted?.version;
    this.caller.reply({ outcome: overtaken ? "overtaken" : "stored", basis, raiseAbove: rival?.time ?? 0, version });
  }

  fail(error: RingletError): void {
    this.caller.fail(error);
  }
}
