import { doubtful, type RingletError, toRingletError } from "../../base/errors.js";
import { fetchToWrite } from "../../forwarding/fetching.js";
import { rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import type { Parts } from "../../forwarding/parts.js";
import { decodeSet, type RecordBytes } from "../../model/record.js";
import { highestStampIn } from "../../model/version-set.js";
import type { Beyond, ReplicaWrite } from "../../protocol/replicas.js";
import type { Exception } from "../../protocol/write-batches.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";

/** Merges the record into this peer's copy, which is not yet on disk. Throws if the store refuses it. */
export function mergeHere(
  { store }: Pick<Parts, "store">,
  position: Position,
  record: RecordBytes,
): Beyond | undefined {
  const merged = store.apply(position, record);
  if (merged === record) return undefined;
  const set = decodeSet(merged);
  return { floor: set.context.floor, highest: highestStampIn(set) };
}

/** A replica's side of a batch, from a coordinator or an origin. Give it every write and `finish` it, all in one turn. */
export class WriteBatch {
  private readonly exceptions: Exception[] = [];
  /** The syncs that the answer waits for: the batch's own, and one for each write that waits for a slow disk. */
  private awaited = 1;
  private loss: RingletError | undefined = undefined;
  private caller!: Waiter<readonly Exception[], void>;

  constructor(private readonly parts: Pick<Parts, "maps" | "store">) {}

  /** The current map must have the write's generation. */
  add(at: number, write: ReplicaWrite): void {
    try {
      const fetching = fetchToWrite(this.parts, write.position, write.record.length);
      if (fetching) this.addAfter(fetching, at, write);
      else this.merge(at, write);
    } catch (error) {
      this.refuse(at, error);
    }
  }

  refuse(at: number, error: unknown): void {
    this.exceptions.push({ at, outcome: toRingletError(error) });
  }

  finish(caller: Waiter<readonly Exception[], void>): void {
    this.caller = caller;
    // The answer counts towards w. Giving it before the sync would let a power cut
    // erase a copy that the client was told exists.
    this.parts.store.whenDurable(this);
  }

  durable(): void {
    if (--this.awaited > 0) return;
    if (this.loss) this.caller.fail(this.loss);
    else this.caller.reply(this.exceptions);
  }

  lost(error: RingletError): void {
    // Some of the writes may have been in another sync, or have left this peer inside a later write's record.
    this.loss = doubtful(error);
    this.durable();
  }

  private merge(at: number, { position, record }: ReplicaWrite): void {
    const beyond = mergeHere(this.parts, position, record);
    if (beyond) this.exceptions.push({ at, outcome: beyond });
  }

  private addAfter(fetching: Promise<void>, at: number, write: ReplicaWrite): void {
    this.awaited++;
    void fetching.then(() => {
      try {
        // A write that landed after a fence would be acknowledged, and missed by the copy that the fence began.
        if (!rangeOfGeneration(this.parts, write)) throw STALE_MAP;
        this.merge(at, write);
        this.parts.store.whenDurable(this);
      } catch (error) {
        this.refuse(at, error);
        this.durable();
      }
    });
  }
}
