import { RingletError, toRingletError } from "../../base/errors.js";
import { MAX_CONFLICTS, MAX_LOADED_CONFLICTS } from "../../base/limits.js";
import { randomNumericId } from "../../base/random.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import type { Content } from "../../model/content.js";
import { type Context, type Dot, highestTimeIn } from "../../model/context.js";
import { decodeSet, encodePlain, encodeSet, type RecordBytes } from "../../model/record.js";
import { compareStamps, type Stamp } from "../../model/stamp.js";
import { EMPTY_SET, type VersionSet, writeAfter } from "../../model/version-set.js";
import type { Basis, GetReply, ItemRequest, PutReply, PutRequest, WriteRequest } from "../../protocol/items.js";
import type { PageReply, PageRequest } from "../../protocol/listings.js";
import type { Beyond } from "../../protocol/replicas.js";
import { holdersOf, type Range, type Table } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { isQuorum } from "../../ring/quorum.js";
import { answerWith } from "../../transport/handlers.js";
import type { Waiter } from "../../transport/link.js";
import { listPage } from "../listing/page-round.js";
import type { RoundParts } from "../parts.js";
import { validateExpiry, validateWrite } from "../validation.js";
import { ReadRound } from "./read-round.js";
import { SharedReads } from "./shared-reads.js";
import { orElse, ownPlace, sloppyRead, sloppyWrite } from "./sloppy.js";
import { WriteRound } from "./write-round.js";

/** As many as fit in the longest version that a peer takes. */
const MAX_CONTEXT_ENTRIES = 4000;
/** As much as a line of a backup holds. A larger record might not fit in a frame between peers. */
const MAX_LOADED_BYTES = 256 * 1024 * 1024;

/** Issues one actor's dots. A vector entry claims all earlier ones, so the actor changes when any may be forgotten. */
class Actor {
  private actor = 0;
  private counter = 0;
  private forgettings = -1;

  constructor(private readonly parts: RoundParts) {}

  nextDot(forgettings: number, contexts: readonly Context[]): Dot {
    // A forged version can claim dots that are yet to be issued. A write under one would be taken as replaced already.
    const isClaimed = ({ actor, counter }: Dot): boolean => actor === this.actor && counter > this.counter;
    const isForged = contexts.some(({ vector, dots }) => vector.some(isClaimed) || dots.some(isClaimed));
    if (isForged || forgettings !== this.forgettings) {
      this.forgettings = forgettings;
      this.actor = randomNumericId(this.parts.random);
    }
    return { actor: this.actor, counter: ++this.counter };
  }
}

interface Dotted {
  readonly record: RecordBytes;
  readonly version: Context;
  /** The record's own. If it is above the write, the record lacks the write, and no replica has anything to add. */
  readonly floor: Stamp;
}

/** Runs a quorum table's reads and writes from this peer: as a replica or, for a sloppy request, as a stand-in. */
export class QuorumCoordinator {
  private readonly asReplica: Actor;
  private readonly asStandIn: Actor;
  private readonly sharedReads: SharedReads;

  constructor(private readonly parts: RoundParts) {
    this.asReplica = new Actor(parts);
    this.asStandIn = new Actor(parts);
    this.sharedReads = new SharedReads(parts);
  }

  get(table: Table, range: Range, request: ItemRequest, caller: Waiter<GetReply, void>): void {
    const { parts } = this;
    const { position } = request;
    const quorum = request.quorum ?? table.options.r;
    const waiter = isSloppy(table, request)
      ? orElse(parts, caller, () => sloppyRead(parts, { table, range, quorum }, position))
      : caller;
    if (!holdersOf(range).includes(parts.self)) waiter.fail(parts.reach.noQuorum(range, quorum, []));
    else if (parts.meter.sample.hotItems?.has(position)) this.sharedReads.read(table, range, quorum, position, waiter);
    else new ReadRound(parts, table, range, quorum, position, waiter).start();
  }

  page(table: Table, range: Range, request: PageRequest, caller: Waiter<PageReply, void>): void {
    const { parts } = this;
    const quorum = request.quorum ?? table.options.r;
    const read = async (position: Position): Promise<RecordBytes | undefined> => {
      if (!rangeOfGeneration(parts, { position, generation: range.generation })) throw STALE_MAP;
      const { record } = await new Promise<GetReply>((reply, fail) =>
        new ReadRound(parts, table, range, quorum, position, { reply, fail }).start(),
      );
      return record;
    };
    answerWith(listPage(parts, range, request, { quorum, read, now: parts.clock.now() }), caller);
  }

  put(table: Table, range: Range, request: WriteRequest, caller: Waiter<PutReply, void>): void {
    const { position, content, ttlMs } = request;
    if (ttlMs === 0) {
      this.store(table, range, request, content, caller);
      return;
    }
    const { parts } = this;
    const quorum = isSloppy(table, request) ? 1 : (request.quorum ?? table.options.w);
    const known = parts.clocks.known(range, quorum);
    if (known) {
      this.store(table, range, request, expiring(content, known.start + ttlMs), caller);
      return;
    }
    parts.clocks
      .recent(range, quorum)
      .then(({ start }) => {
        if (!rangeOfGeneration(parts, { position, generation: range.generation })) throw STALE_MAP;
        this.store(table, range, request, expiring(content, start + ttlMs), caller);
      })
      .catch((error: unknown) => caller.fail(toRingletError(error)));
  }

  private store(
    table: Table,
    range: Range,
    request: WriteRequest,
    content: Content,
    caller: Waiter<PutReply, void>,
  ): void {
    const { parts } = this;
    const { position, stamp, after } = request;
    validateWrite(table, request, parts.clock.now());
    if (stamp.time <= range.mark) {
      caller.reply({ outcome: "below-mark", basis: "quorum", raiseAbove: range.mark, version: undefined });
      return;
    }
    const quorum = request.quorum ?? table.options.w;
    const sloppy = isSloppy(table, request);
    const reachable = parts.reach.reachableHolders(range);
    const canBeStrict = reachable.includes(parts.self) && isQuorum(range, quorum, reachable);
    // Refusing before anything is stored is what lets the error say that the write did not happen.
    const canBeSloppy = sloppy && (range.replicas.includes(parts.self) || parts.hints.mayStandIn);
    if (!canBeStrict && !canBeSloppy) throw parts.reach.noQuorum(range, quorum, reachable);
    if (parts.store.failure === undefined) parts.store.checkRoom();

    validateExpiry(content);
    const dotted = after && this.writeAfter(table, ownPlace(parts, range, position), request, after, content);
    const write = { position, generation: range.generation, record: dotted?.record ?? encodePlain(stamp, content) };
    const verdict = new Verdict(request, dotted, caller);
    // A joiner may be told to leave at once, so a write must not rest on its copy alone.
    if (!canBeSloppy) {
      new WriteRound(parts, range, quorum, write, [], verdict).start();
      return;
    }
    const waiter = orElse(parts, verdict, async () => {
      const { basis, beyond } = await sloppyWrite(parts, { table, range, quorum }, write);
      verdict.basis = basis;
      return beyond;
    });
    if (canBeStrict) new WriteRound(parts, range, quorum, write, [], waiter).start();
    else {
      if (reachable.includes(parts.self)) parts.hints.keepMissed(write);
      waiter.fail(parts.reach.noQuorum(range, quorum, reachable));
    }
  }

  private writeAfter(table: Table, place: Position, request: WriteRequest, after: Context, content: Content): Dotted {
    const { position, stamp, others } = request;
    const { store, hints, clock } = this.parts;
    if (stamp.time <= highestTimeIn(after)) {
      throw new RingletError("invalid", "A write's stamp must be above the version that it comes after");
    }
    const stored = store.latest(place);
    const held = stored ? decodeSet(stored) : EMPTY_SET;
    const nextDot = (): Dot =>
      place === position
        ? this.asReplica.nextDot(store.losses + store.droppedSpans, [held.context, after])
        : this.asStandIn.nextDot(store.losses + hints.drops, [held.context, after]);
    let { set, version } = writeAfter(held, after, stamp, content, nextDot());
    for (const other of others ?? []) {
      validateWrite(table, { position, stamp: other.stamp }, clock.now());
      ({ set } = writeAfter(set, after, other.stamp, validateExpiry(other.content), nextDot()));
    }
    if (others) checkLoaded(set);
    else if (set.versions.length > Math.max(MAX_CONFLICTS, held.versions.length)) {
      throw new RingletError(
        "too-large",
        `The key already has ${MAX_CONFLICTS} conflicting values: read it, and write after the version that the read gives`,
      );
    }
    if (entriesIn(set.context) > Math.max(MAX_CONTEXT_ENTRIES, entriesIn(held.context))) {
      throw new RingletError("too-large", "The key's version has grown too long: a plain put starts it afresh");
    }
    const record = encodeSet(set);
    // If this throws, the dot must never leave: the next one would claim to have replaced it.
    store.apply(place, record);
    return { record, version, floor: set.context.floor };
  }
}

export function isSloppy(table: Table, request: ItemRequest): boolean {
  return request.sloppy ?? table.options.sloppy;
}

/** A retry that reached two coordinators is held twice under one stamp, and must count once. */
function checkLoaded({ versions }: VersionSet): void {
  const sizes = new Map(versions.map(({ stamp, content }) => [`${stamp.time} ${stamp.origin}`, content.bytes.length]));
  const bytes = [...sizes.values()].reduce((sum, size) => sum + size, 0);
  if (sizes.size <= MAX_LOADED_CONFLICTS && bytes <= MAX_LOADED_BYTES) return;
  throw new RingletError("too-large", "A key is loaded with 10,000 conflicting values at most, of 256 MiB together");
}

function entriesIn({ vector, dots }: Context): number {
  return vector.length + dots.length;
}

function expiring({ kind, bytes }: Content, expiresAt: number): Content {
  return { kind, expiresAt, bytes };
}

/** Tells the origin whether its write stands, or must be raised above what the quorum holds. */
class Verdict implements Waiter<Beyond | undefined, void> {
  basis: Basis = "quorum";

  constructor(
    private readonly request: PutRequest,
    private readonly dotted: Dotted | undefined,
    private readonly caller: Waiter<PutReply, void>,
  ) {}

  reply(beyond: Beyond | undefined): void {
    const { basis, dotted } = this;
    // A sibling with a higher stamp is no threat to an `after` write. Only a floor would hide it.
    const rival = dotted ? (beyond?.floor ?? dotted.floor) : beyond?.highest;
    const overtaken = rival !== undefined && compareStamps(rival, this.request.stamp) > 0;
    const version = dotted?.version;
    this.caller.reply({ outcome: overtaken ? "overtaken" : "stored", basis, raiseAbove: rival?.time ?? 0, version });
  }

  fail(error: RingletError): void {
    this.caller.fail(error);
  }
}
