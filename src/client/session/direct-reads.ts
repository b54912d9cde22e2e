import { type Random, randomBelow } from "../../base/random.js";
import { copiesCall, MAX_COPY_BYTES, settledCopiesCall } from "../../protocol/copies.js";
import { type ClusterMap, type PeerId, type Range, rangeAt, tableAt } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { isEverywhere, isQuorum, quorumSize, shortList } from "../../ring/quorum.js";
import { rangeLike } from "../../ring/uniform.js";
import { type Links, readiest } from "../../transport/links.js";
import { Comparison, type DirectReader, ReadBatch } from "./read-batch.js";
import type { Found } from "./reading.js";
import type { ReplicaChoice } from "./replica-choice.js";
import type { Parcel, Wave, Waves } from "./waves.js";

/** A read takes one more place in its frame for each so many bytes that it expects, which keeps a reply near 256 KiB. */
const BYTES_PER_PLACE = 2048;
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
  /** Those peers were chosen among the holders of this range. */
  private latestRange: Range | undefined = undefined;
  /** The length of the last record read, which is the best guess at the next. */
  private expectedBytes = 0;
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
    const parcels = this.expectedBytes > MAX_COPY_BYTES ? undefined : this.quorumFor(wave, map, position, r);
    if (!parcels) {
      reader.needsCoordinator();
      return;
    }
    const comparison = new Comparison(reader, position, parcels.length);
    for (let at = 0; at < parcels.length; at++) {
      const parcel = parcels[at] as Parcel;
      if (isReread) parcel.rereads ??= new ReadBatch(parcel.link, map.epoch, settledCopiesCall);
      else parcel.reads ??= new ReadBatch(parcel.link, map.epoch, copiesCall);
      const batch = (isReread ? parcel.rereads : parcel.reads) as ReadBatch;
      (at === 0 ? batch.wanting : batch.checking).push(comparison);
    }
    wave.reserve(parcels, 1 + Math.floor(this.expectedBytes / BYTES_PER_PLACE));
  }

  /** Of every read, direct or not. */
  noteReply(reply: Found): void {
    this.expectedBytes = reply.recordBytes ?? reply.record?.length ?? 0;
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
    const like = rangeLike(table, position);
    const size = quorumSize(like.replicas, r);
    if (this.following > 0) {
      this.following--;
      const followed = this.choice.choose(wave, map, isEverywhere(map, like) ? like : rangeAt(table, position), r);
      if (followed) return followed;
    }
    const { latest } = this;
    if (this.latestWave === wave && latest.length === size) {
      if ((like === this.latestRange && !like.next) || isQuorum(like, r, latest)) return this.latestParcels;
    }
    const range = rangeAt(table, position);
    const peers: PeerId[] = [];
    for (let short: readonly PeerId[] | undefined = range.replicas; short; short = shortList(range, r, peers)) {
      const peer = this.nextOf(wave, short, peers, r !== 1);
      if (peer === undefined) return undefined;
      peers.push(peer);
    }
    this.latest = peers;
    this.latestWave = wave;
    this.latestRange = like;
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
