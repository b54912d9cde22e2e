// A round for each delivered change would cost nearly as much as the write that made it. But a record means the same
// without its delivered changes, so no majority need agree: the owner names many records, and each replica clears its own.
import { RingletError } from "../../base/errors.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import { decodeStrong, digestOf, type RecordBytes } from "../../model/record.js";
import { hasOnlyChanges, withoutChanges } from "../../model/strong-format.js";
import { type Ballot, compareBallots } from "../../model/strong-record.js";
import { type ClearRequest, clearChangesCall } from "../../protocol/changes.js";
import type { ReplicationParts } from "../../replication/parts.js";
import type { StrongRouter } from "../../replication/strong/router.js";
import { holdersOf, type Range, rangeAt, tableAt } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";

interface Batch {
  readonly range: Range;
  readonly ballot: Ballot;
  readonly items: { readonly position: Position; readonly digest: number; readonly record: RecordBytes }[];
}

/**
 * A round that has read a change will store it again, so a replica must not stop showing it while one may be under way:
 * the shard could be trimmed past it, and would then take it twice. So only the owner of the record's ballot clears it,
 * between its own rounds, and only on replicas that have promised no other owner.
 */
export class Clearing {
  /** What this turn has cleared here, by the range's start. */
  private readonly batches = new Map<Position, Batch>();

  constructor(
    private readonly parts: ReplicationParts,
    private readonly router: StrongRouter,
  ) {
    parts.handlers.serve(clearChangesCall, (request) => this.clearAsReplica(request));
  }

  /** Drops the item's changes up to this counter. Gives `false` if it takes a round to do so. */
  clear(position: Position, delivered: number): boolean {
    try {
      return this.clearAsOwner(position, delivered);
    } catch (error) {
      if (!(error instanceof RingletError)) throw error;
      return false;
    }
  }

  private clearAsOwner(position: Position, delivered: number): boolean {
    const { store, maps, self } = this.parts;
    const table = tableAt(maps.current, position);
    if (!table || store.isSlow || this.router.owner.isBusyWith(position)) return false;
    const held = store.latest(position);
    if (!held) return false;
    const { ballot, state } = decodeStrong(held, "skip");
    const range = rangeAt(table, position);
    if (ballot.peer !== self || !this.isPromised(range, ballot)) return false;
    const list = state.work?.changes?.list ?? [];
    if (list.every(({ counter }) => counter > delivered)) return true;
    // A tombstone must get a later time as it loses its work, or a purge under way could erase it on some replicas only.
    if (list.some(({ counter }) => counter > delivered) || state.content.kind === "tombstone") return false;
    if (!hasOnlyChanges(held)) return false;
    const record = withoutChanges(held);
    store.apply(position, record);
    this.batchOf(range, ballot).items.push({ position, digest: digestOf(held), record });
    return true;
  }

  private isPromised(range: Range, ballot: Ballot): boolean {
    return (
      range.generation === ballot.generation && compareBallots(ballot, this.router.acceptor.promiseFor(range)) === 0
    );
  }

  private batchOf(range: Range, ballot: Ballot): Batch {
    const known = this.batches.get(range.start);
    if (known && compareBallots(known.ballot, ballot) === 0) return known;
    const batch: Batch = { range, ballot, items: [] };
    this.batches.set(range.start, batch);
    this.parts.clock.soon(() => this.send(batch));
    return batch;
  }

  private send(batch: Batch): void {
    const { links, hints, reach, self } = this.parts;
    const { range, ballot, items } = batch;
    if (this.batches.get(range.start) === batch) this.batches.delete(range.start);
    const fail = (): void => {
      for (const item of items) hints.keepMissed(item);
    };
    for (const peer of holdersOf(range)) {
      if (peer === self) continue;
      if (!reach.has(peer)) fail();
      else links.call(peer, clearChangesCall, { position: range.start, ballot, items }, { reply() {}, fail });
    }
  }

  /** A record that is not the one named has been written since, or is behind and is left to repair. */
  private async clearAsReplica({ position: start, ballot, items }: ClearRequest): Promise<void> {
    const { store } = this.parts;
    const checkFence = (): void => {
      const range = rangeOfGeneration(this.parts, { position: start, generation: ballot.generation });
      if (!range || !this.isPromised(range, ballot)) throw STALE_MAP;
    };
    checkFence();
    for (const { position, digest } of items) {
      const fetching = store.fetch(position, 0, true);
      if (fetching) {
        await fetching;
        checkFence();
      }
      const held = store.latest(position);
      if (held && hasOnlyChanges(held) && digestOf(held) === digest) store.apply(position, withoutChanges(held));
    }
  }
}
