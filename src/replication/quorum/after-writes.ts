import { RingletError } from "../../base/errors.js";
import { MAX_CONFLICTS, MAX_LOADED_CONFLICTS } from "../../base/limits.js";
import { type Random, randomNumericId } from "../../base/random.js";
import type { Content } from "../../model/content.js";
import { type Context, type Dot, highestTimeIn } from "../../model/context.js";
import { decodeSet, encodeSet, type RecordBytes } from "../../model/record.js";
import type { Stamp } from "../../model/stamp.js";
import { EMPTY_SET, type VersionSet, writeAfter } from "../../model/version-set.js";
import type { WriteRequest } from "../../protocol/items.js";
import type { Range, Table } from "../../ring/cluster-map.js";
import type { ReplicationParts } from "../parts.js";
import { validateExpiry, validateWrite } from "../validation.js";
import { ownPlace } from "./sloppy.js";

/** As many as fit in the longest version that a peer takes. */
const MAX_CONTEXT_ENTRIES = 4000;
/** As much as a line of a backup holds. A larger record might not fit in a frame between peers. */
const MAX_LOADED_BYTES = 256 * 1024 * 1024;

export interface Dotted {
  readonly record: RecordBytes;
  readonly version: Context;
  /** The record's floor. If it is above the write's stamp, the write is already hidden, though no replica reports it. */
  readonly floor: Stamp;
}

/** Gives a dot to each write that names the version it comes after. A plain put needs none. */
export class AfterWrites {
  private readonly asReplica: Actor;
  private readonly asStandIn: Actor;

  constructor(private readonly parts: ReplicationParts) {
    this.asReplica = new Actor(parts.random);
    this.asStandIn = new Actor(parts.random);
  }

  /** Stores the write on this peer, and returns the record for the other replicas. */
  apply(table: Table, range: Range, request: WriteRequest, after: Context, content: Content): Dotted {
    const { position, stamp, others } = request;
    const { self, store, hints, clock } = this.parts;
    const place = ownPlace(self, range, position);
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
      validateWrite(this.parts.maps.current, table, { position, stamp: other.stamp }, clock.now());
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
    // Stored here before it is sent. If only others held this dot, the actor's next would claim to have replaced it.
    store.apply(place, record);
    return { record, version, floor: set.context.floor };
  }
}

/**
 * Issues one actor's dots. A vector entry claims to have seen all of its actor's earlier dots. If this peer has lost
 * a record, that claim could erase a write that it never saw, so the actor changes whenever `forgettings` does.
 */
class Actor {
  private actor = 0;
  private counter = 0;
  private forgettings = -1;

  constructor(private readonly random: Random) {}

  nextDot(forgettings: number, contexts: readonly Context[]): Dot {
    // A forged version can claim dots that are yet to be issued. A write under one would be taken as replaced already.
    const isClaimed = ({ actor, counter }: Dot): boolean => actor === this.actor && counter > this.counter;
    const isForged = contexts.some(({ vector, dots }) => vector.some(isClaimed) || dots.some(isClaimed));
    if (isForged || forgettings !== this.forgettings) {
      this.forgettings = forgettings;
      this.actor = randomNumericId(this.random);
    }
    return { actor: this.actor, counter: ++this.counter };
  }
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
