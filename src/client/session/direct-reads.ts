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
} from "../../protocol/copies.js";
import type { GetReply } from "../../protocol/items.js";
import { type ClusterMap, type PeerId, rangeAt, tableAt } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { isQuorum, quorumSize, shortList } from "../../ring/quorum.js";
import type { Waiter } from "../../transport/call.js";
import type { Link } from "../../transport/link.js";
import { type Links, readiest } from "../../transport/links.js";

/** What an unreadable reply counts as. */
const NO_COPIES: Copies = { now: 0, digests: [], records: [] };

/** Gets exactly one of `reply`, `fail` and `needsCoordinator`. */
export interface DirectReader extends Waiter<GetReply> {
  needsCoordinator(): void;
}

/**
 * An origin asks a read quorum itself, which takes one round trip and not two. It can answer only if all hold the same
 * record, as a coordinator would then have nothing to do. So merging, repair and hedging stay in one place.
 */
export class DirectReads {
  /** Those whose frames have yet to leave. */
  private readonly batches = new Map<PeerId, Batch>();
  /** The peers that the last read went to, until a frame leaves. In a small cluster they suit the next one too. */
  private latest: readonly PeerId[] = [];
  /** The last record read was one that replicas decline, and so the next may be. */
  private expectsLarge = false;

  constructor(
    private readonly links: Links,
    private readonly random: Random,
  ) {}

  read(map: ClusterMap, position: Position, r: number | undefined, reader: DirectReader): void {
    const peers = this.expectsLarge ? undefined : this.quorumFor(map, position, r);
    if (!peers) {
      reader.needsCoordinator();
      return;
    }
    this.latest = peers;
    const comparison = new Comparison(reader, peers.length);
    for (let at = 0; at < peers.length; at++) {
      this.batchFor(peers[at] as PeerId, map.epoch).add(position, comparison, at === 0);
    }
  }

  /** Of every read, direct or not. */
  noteReply({ record }: GetReply): void {
    this.expectsLarge = record !== undefined && record.length > MAX_DIRECT_RECORD_BYTES;
  }

  private quorumFor(map: ClusterMap, position: Position, asked: number | undefined): readonly PeerId[] | undefined {
    const table = tableAt(map, position);
    if (!table) return undefined;
    const r = asked ?? table.options.r;
    if (r !== undefined && r > table.options.replicas) return undefined;
    const range = rangeAt(table, position);
    const { latest } = this;
    if (latest.length === quorumSize(range.replicas, r) && isQuorum(range, r, latest)) return latest;
    const peers: PeerId[] = [];
    for (let short: readonly PeerId[] | undefined = range.replicas; short; short = shortList(range, r, peers)) {
      const peer = this.nextOf(short, peers, r !== 1);
      if (peer === undefined) return undefined;
      peers.push(peer);
    }
    return peers;
  }

  private nextOf(list: readonly PeerId[], chosen: readonly PeerId[], rotates: boolean): PeerId | undefined {
    for (const peer of list) if (!chosen.includes(peer) && this.batches.has(peer)) return peer;
    // Always starting at the first replica would leave a hot item's last one idle, so the start is random. But a read of one
    // replica starts at the first, which writes go to, and so is the likeliest to be up to date.
    const first = rotates ? randomBelow(this.random, list.length) : 0;
    const peer = readiest([...list.slice(first), ...list.slice(0, first)], chosen, this.links);
    return peer !== undefined && this.links.linkTo(peer)?.stalled === false ? peer : undefined;
  }

  private batchFor(peer: PeerId, epoch: number): Batch {
    const open = this.batches.get(peer);
    if (open?.epoch === epoch) return open;
    open?.link.flush();
    const batch = new Batch(open?.link ?? (this.links.linkTo(peer) as Link), epoch, () => {
      this.batches.delete(peer);
      this.latest = [];
    });
    this.batches.set(peer, batch);
    return batch;
  }
}

/** The reads that one replica is asked about in one call. */
class Batch implements CopiesRequest, Waiter<Buffer> {
  readonly wanted: Position[] = [];
  readonly checked: Position[] = [];
  private readonly wanting: Comparison[] = [];
  private readonly checking: Comparison[] = [];

  constructor(
    readonly link: Link,
    readonly epoch: number,
    private readonly onSealed: () => void,
  ) {}

  add(position: Position, comparison: Comparison, wantsRecord: boolean): void {
    (wantsRecord ? this.wanted : this.checked).push(position);
    (wantsRecord ? this.wanting : this.checking).push(comparison);
    this.link.reserve(this);
  }

  seal(): void {
    this.onSealed();
    this.link.call(copiesCall, this, this);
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
      this.reader.needsCoordinator();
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
