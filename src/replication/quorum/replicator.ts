import type { Timer } from "../../base/clock.js";
import { RingletError } from "../../base/errors.js";
import { REPLICATION_MS, SLOW_MS } from "../../base/timings.js";
import type { Parts } from "../../forwarding/parts.js";
import { type Beyond, type ReplicaWrite, replicaWriteCall } from "../../protocol/replicas.js";
import { type Exception, MAX_REPLICA_WRITES, outcomesOf, replicaWritesCall } from "../../protocol/write-batches.js";
import type { PeerId } from "../../ring/cluster-map.js";
import { hasFeature, WRITE_BATCHES } from "../../ring/features.js";
import type { Waiter } from "../../transport/call.js";
import type { Hints } from "../hints.js";

/** A batch leaves once its records have this many bytes, so that the replica can start on it. */
const FULL_BATCH_BYTES = 64 * 1024;
const OUT_OF_REACH = new RingletError("unavailable", "A replica is out of reach");

type WriteWaiter = Waiter<Beyond | undefined>;
type Needs = Pick<Parts, "clock" | "maps" | "links" | "reach"> & { readonly hints: Hints };

/** Sends records to the other replicas, many to a call. */
export class Replicator {
  private readonly open = new Map<PeerId, Batch>();
  /** Those with late copies that have left and are not answered yet. */
  private readonly unconfirmed = new Set<Batch>();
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
    if (link && !batch.isFull) link.reserve(batch);
    else batch.seal();
  }

  /** For a late copy: one that nobody waits for. If it does not arrive, this peer keeps a hint. */
  sendLate(peer: PeerId, write: ReplicaWrite): void {
    const batch = this.batchFor(peer).add(write, undefined);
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
  timer: Timer | undefined;
  /** Present once it has left with a late copy. */
  settled: Promise<boolean> | undefined;
  private onSettled: ((isAnswered: boolean) => void) | undefined;
  private readonly writes: ReplicaWrite[] = [];
  /** A late copy has none. */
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

  add(write: ReplicaWrite, waiter: WriteWaiter | undefined): this {
    this.writes.push(write);
    this.waiters.push(waiter);
    this.bytes += write.record.length;
    return this;
  }

  /** Its link, its timer and its size may each ask for this. */
  seal(): void {
    const { parts, peer } = this;
    if (this.open.get(peer) !== this) return;
    this.open.delete(peer);
    this.timer?.cancel();
    if (this.waiters.includes(undefined)) {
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
    this.unconfirmed.delete(this);
    this.onSettled?.(true);
  }
}
