import type { Timer } from "../../base/clock.js";
import { RingletError } from "../../base/errors.js";
import { REPLICATION_MS, SLOW_MS } from "../../base/timings.js";
import type { Parts } from "../../forwarding/parts.js";
import { type Beyond, type ReplicaWrite, replicaWriteCall } from "../../protocol/replicas.js";
import { type Exception, MAX_REPLICA_WRITES, outcomesOf, replicaWritesCall } from "../../protocol/write-batches.js";
import type { PeerId, Range } from "../../ring/cluster-map.js";
import { hasFeature, WRITE_BATCHES } from "../../ring/features.js";
import { quorumSize, writeOrder } from "../../ring/quorum.js";
import type { Waiter } from "../../transport/call.js";
import { IDLE } from "../../transport/links.js";
import type { Hints } from "../hints.js";

/** A batch leaves once its records have this many bytes, so that the replica can start on it. */
const FULL_BATCH_BYTES = 64 * 1024;
/** A peer is busy while this many of its writes share a call. With fewer, a late copy would save little, and might be waited for. */
const BUSY_BATCH = 4;
const OUT_OF_REACH = new RingletError("unavailable", "A replica is out of reach");

type WriteWaiter = Waiter<Beyond | undefined>;
type Needs = Pick<Parts, "self" | "clock" | "maps" | "links" | "reach"> & { readonly hints: Hints };

/** Sends records to the other replicas, many to a call. */
export class Replicator {
  private readonly open = new Map<PeerId, Batch>();
  /** Those with late copies that have left and are not answered yet. */
  private readonly unconfirmed = new Set<Batch>();
  /** The latest that a write was waiting for. */
  private urgent: Batch | undefined = undefined;
  private isBusy = false;
  private lateCopyAt = Number.NEGATIVE_INFINITY;

  constructor(private readonly parts: Needs) {}

  /** Whether one may have been on its way while the peers were asked for their reports. */
  get hasRecentLateCopies(): boolean {
    return this.parts.clock.elapsed() - this.lateCopyAt < SLOW_MS.report;
  }

  /** The write leaves in this turn's frame. */
  send(peer: PeerId, write: ReplicaWrite, waiter: WriteWaiter): void {
    const { links, maps } = this.parts;
    const link = links.linkTo(peer);
    if (!hasFeature(maps.current, WRITE_BATCHES)) {
      links.call(peer, replicaWriteCall, write, waiter);
      return;
    }
    const batch = this.batchFor(peer).add(write, waiter);
    if (this.urgent?.isSealed) this.isBusy = this.urgent.prompt >= BUSY_BATCH;
    this.urgent = batch;
    batch.prompt++;
    if (link && !batch.isFull) link.reserve(batch);
    else batch.seal();
  }

  /** The replicas whose copies may be late: all after those that make a quorum with this peer, if those seem well. */
  sparedOf(range: Range, w: number | undefined): readonly PeerId[] | undefined {
    const { self, maps, reach } = this.parts;
    if (!this.isBusy || range.next) return undefined;
    const others = writeOrder(maps.current, range).filter((peer) => peer !== self);
    const needed = quorumSize(range.replicas, w) - 1;
    // With none needed, no batch would show when this peer is no longer busy.
    if (needed === 0 || others.some((peer, at) => at < needed && reach.readiness(peer) > IDLE)) return undefined;
    return others.slice(needed);
  }

  /** For a late copy: one that a quorum can do without. If it has no waiter and does not arrive, this peer keeps a hint. */
  sendLate(peer: PeerId, write: ReplicaWrite, waiter?: WriteWaiter): void {
    const batch = this.batchFor(peer).add(write, waiter);
    if (batch.isFull) batch.seal();
    else if (!batch.timer) {
      this.lateCopyAt = this.parts.clock.elapsed();
      batch.timer = this.parts.clock.after(REPLICATION_MS.lateCopy, () => batch.seal());
    }
  }

  flush(): void {
    for (const batch of this.open.values()) batch.seal();
  }

  /** Sends the late copies now. It gives `true` once each has arrived or left a hint, and `false` if a replica is slow. */
  async settle(): Promise<boolean> {
    this.flush();
    return (await Promise.all([...this.unconfirmed].map((batch) => batch.settled))).every(Boolean);
  }

  private batchFor(peer: PeerId): Batch {
    let batch = this.open.get(peer);
    if (!batch) {
      batch = new Batch(this.parts, peer, this.open, this.unconfirmed);
      this.open.set(peer, batch);
    }
    return batch;
  }
}

class Batch implements Waiter<readonly Exception[]> {
  timer: Timer | undefined = undefined;
  /** How many of its writes are not late copies. */
  prompt = 0;
  /** Present once it has left with a late copy. */
  settled: Promise<boolean> | undefined = undefined;
  private onSettled: ((isAnswered: boolean) => void) | undefined = undefined;
  private readonly writes: ReplicaWrite[] = [];
  /** A late copy may have none. */
  private readonly waiters: (WriteWaiter | undefined)[] = [];
  private bytes = 0;

  constructor(
    private readonly parts: Needs,
    private readonly peer: PeerId,
    private readonly open: Map<PeerId, Batch>,
    private readonly unconfirmed: Set<Batch>,
  ) {}

  get isFull(): boolean {
    return this.writes.length >= MAX_REPLICA_WRITES || this.bytes >= FULL_BATCH_BYTES;
  }

  get isSealed(): boolean {
    return this.open.get(this.peer) !== this;
  }

  add(write: ReplicaWrite, waiter: WriteWaiter | undefined): this {
    this.writes.push(write);
    this.waiters.push(waiter);
    this.bytes += write.record.length;
    return this;
  }

  /** Its link, its timer and its size may each ask for this. */
  seal(): void {
    const { parts, peer } = this;
    if (this.isSealed) return;
    this.open.delete(peer);
    this.timer?.cancel();
    if (this.prompt < this.writes.length) {
      this.unconfirmed.add(this);
      this.settled = new Promise((resolve) => {
        this.onSettled = resolve;
      });
    }
    if (parts.reach.has(peer)) parts.links.call(peer, replicaWritesCall, this.writes, this);
    else this.fail(OUT_OF_REACH);
  }

  reply(exceptions: readonly Exception[]): void {
    this.tell(outcomesOf(exceptions, this.writes.length));
  }

  fail(error: RingletError): void {
    this.tell(this.writes.map(() => error));
  }

  slow(): void {
    this.onSettled?.(false);
    for (const waiter of this.waiters) waiter?.slow?.(this.peer);
  }

  private tell(outcomes: ReturnType<typeof outcomesOf>): void {
    const { peer, waiters } = this;
    for (let at = 0; at < waiters.length; at++) {
      const waiter = waiters[at];
      const outcome = outcomes[at];
      if (!(outcome instanceof RingletError)) waiter?.reply(outcome, peer);
      else if (waiter) waiter.fail(outcome, peer);
      else this.parts.hints.keepMissed(this.writes[at] as ReplicaWrite);
    }
    // A set that turns over fast keeps its deleted entries reachable until a full garbage collection, so an answered batch
    // would keep its records alive.
    this.writes.length = waiters.length = 0;
    this.unconfirmed.delete(this);
    this.onSettled?.(true);
  }
}
