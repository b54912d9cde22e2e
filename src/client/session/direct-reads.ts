import { isTransient, type RingletError } from "../../base/errors.js";
import { type Random, randomBelow } from "../../base/random.js";
import type { RecordBytes } from "../../model/record.js";
import {
  type Copies,
  type CopiesRequest,
  copiesCall,
  DECLINED,
  MAX_DIRECT_RECORD_BYTES,
  readCopies,
  settledCopiesCall,
} from "../../protocol/copies.js";
import type { GetReply } from "../../protocol/items.js";
import { type ClusterMap, type PeerId, rangeAt, tableAt } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { isQuorum, quorumSize, shortList } from "../../ring/quorum.js";
import type { Waiter } from "../../transport/call.js";
import type { Link } from "../../transport/link.js";
import { type Links, readiest } from "../../transport/links.js";
import type { ReplicaChoice } from "./replica-choice.js";
import type { Batch, Parcel, Wave, Waves } from "./waves.js";

/** What an unreadable reply counts as. */
const NO_COPIES: Copies = { now: 0, digests: [], records: [] };

/** Gets exactly one of `reply`, `fail`, `differs` and `needsCoordinator`. */
export interface DirectReader extends Waiter<GetReply> {
  differs(): void;
  needsCoordinator(): void;
}

/** After a write or a difference, this many reads go where writes go. Later ones spread over all the replicas again. */
const READS_THAT_FOLLOW_WRITES = 64;

/**
 * An origin asks a read quorum itself, which takes one round trip and not two. It can answer only if all hold the same
 * record, as a coordinator would then have nothing to do. So merging, repair and hedging stay in one place.
 */
export class DirectReads {
  /** The peers that the last read went to, and its wave. In a small cluster they suit the next read too. */
  private latest: readonly PeerId[] = [];
  private latestParcels: readonly Parcel[] = [];
  private latestWave: Wave | undefined;
  /** The last record read was one that replicas decline, and so the next may be. */
  private expectsLarge = false;
  private following = 0;

  constructor(
    private readonly links: Links,
    private readonly random: Random,
    private readonly waves: Waves,
    private readonly choice: ReplicaChoice,
  ) {}

  /**
   * Copies mostly differ because a write has reached one disk before another. So a _reread_ asks the replicas that writes
   * go to, and each answers once it has synced all that it had taken.
   */
  read(map: ClusterMap, position: Position, r: number | undefined, reader: DirectReader, isReread = false): void {
    if (isReread) this.expectWrites();
    const wave = this.waves.open(map);
    const parcels = this.expectsLarge ? undefined : this.quorumFor(wave, map, position, r);
    if (!parcels) {
      reader.needsCoordinator();
      return;
    }
    const comparison = new Comparison(reader, parcels.length);
    for (let at = 0; at < parcels.length; at++) {
      const parcel = parcels[at] as Parcel;
      if (isReread) parcel.rereads ??= new ReadBatch(parcel.link, map.epoch, settledCopiesCall);
      else parcel.reads ??= new ReadBatch(parcel.link, map.epoch, copiesCall);
      ((isReread ? parcel.rereads : parcel.reads) as ReadBatch).add(position, comparison, at === 0);
    }
    wave.reserve(parcels);
  }

  /** Of every read, direct or not. */
  noteReply({ record }: GetReply): void {
    this.expectsLarge = record !== undefined && record.length > MAX_DIRECT_RECORD_BYTES;
  }

  expectWrites(): void {
    this.following = READS_THAT_FOLLOW_WRITES;
  }

  private quorumFor(
    wave: Wave,
    map: ClusterMap,
    position: Position,
    asked: number | undefined,
  ): readonly Parcel[] | undefined {
    const table = tableAt(map, position);
    if (!table) return undefined;
    const r = asked ?? table.options.r;
    if (r !== undefined && r > table.options.replicas) return undefined;
    const range = rangeAt(table, position);
    const size = quorumSize(range.replicas, r);
    if (this.following > 0 && !range.next) {
      this.following--;
      return this.choice.choose(wave, range.replicas, size);
    }
    const { latest } = this;
    if (this.latestWave === wave && latest.length === size && isQuorum(range, r, latest)) return this.latestParcels;
    const peers: PeerId[] = [];
    for (let short: readonly PeerId[] | undefined = range.replicas; short; short = shortList(range, r, peers)) {
      const peer = this.nextOf(wave, short, peers, r !== 1);
      if (peer === undefined) return undefined;
      peers.push(peer);
    }
    this.latest = peers;
    this.latestWave = wave;
    this.latestParcels = peers.map((peer) => wave.parcelFor(peer));
    return this.latestParcels;
  }

  private nextOf(wave: Wave, list: readonly PeerId[], chosen: readonly PeerId[], rotates: boolean): PeerId | undefined {
    for (const peer of list) if (!chosen.includes(peer) && wave.parcels.has(peer)) return peer;
    // Always starting at the first replica would leave a hot item's last one idle, so the start is random. But a read of one
    // replica starts at the first, which writes go to, and so is the likeliest to be up to date.
    const first = rotates ? randomBelow(this.random, list.length) : 0;
    const peer = readiest([...list.slice(first), ...list.slice(0, first)], chosen, this.links);
    return peer !== undefined && this.links.linkTo(peer)?.stalled === false ? peer : undefined;
  }
}

/** The reads that one replica is asked about in one call. */
class ReadBatch implements Batch, CopiesRequest, Waiter<Buffer> {
  readonly wanted: Position[] = [];
  readonly checked: Position[] = [];
  private readonly wanting: Comparison[] = [];
  private readonly checking: Comparison[] = [];

  constructor(
    private readonly link: Link,
    readonly epoch: number,
    private readonly call: typeof copiesCall,
  ) {}

  add(position: Position, comparison: Comparison, wantsRecord: boolean): void {
    (wantsRecord ? this.wanted : this.checked).push(position);
    (wantsRecord ? this.wanting : this.checking).push(comparison);
  }

  send(): void {
    this.link.call(this.call, this, this);
  }

  reply(bytes: Buffer, from: PeerId): void {
    let copies: Copies;
    try {
      copies = readCopies(bytes);
    } catch {
      copies = NO_COPIES;
    }
    const { now, digests, records } = copies;
    let at = 0;
    for (const comparison of this.wanting) {
      comparison.now = now;
      comparison.record = records[at];
      comparison.take(digests[at++] ?? DECLINED, from);
    }
    for (const comparison of this.checking) comparison.take(digests[at++] ?? DECLINED, from);
  }

  fail(error: RingletError, from: PeerId): void {
    for (const comparison of [...this.wanting, ...this.checking]) {
      // A batch may be refused over another key, or by a release that lacks the call. So a coordinator decides each read.
      if (isTransient(error)) comparison.fail(error, from);
      else comparison.take(DECLINED, from);
    }
  }

  slow(from: PeerId): void {
    for (const comparison of [...this.wanting, ...this.checking]) comparison.slow(from);
  }
}

/** One read's answers so far. Once they agree, it is the reply. */
class Comparison implements GetReply {
  readonly basis = "quorum";
  now = 0;
  record: RecordBytes | undefined;
  private digest = DECLINED;

  constructor(
    private readonly reader: DirectReader,
    /** 0 once it has ended. */
    private awaited: number,
  ) {}

  take(digest: number, from: PeerId): void {
    if (this.awaited === 0) return;
    if (this.digest === DECLINED) this.digest = digest;
    if (digest === DECLINED || digest !== this.digest) {
      this.awaited = 0;
      if (digest === DECLINED) this.reader.needsCoordinator();
      else this.reader.differs();
    } else if (--this.awaited === 0) this.reader.reply(this, from);
  }

  fail(error: RingletError, from: PeerId): void {
    if (this.awaited === 0) return;
    this.awaited = 0;
    this.reader.fail(error, from);
  }

  slow(from: PeerId): void {
    if (this.awaited > 0) this.reader.slow?.(from);
  }
}
