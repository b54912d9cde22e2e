import type { RingletError } from "../../base/errors.js";
import { type Fetch, fetchToWrite } from "../../forwarding/fetching.js";
import { onRouted, STALE_MAP } from "../../forwarding/generation.js";
import type { Parts } from "../../forwarding/parts.js";
import { decodeSet, digestOf, type RecordBytes } from "../../model/record.js";
import { highestStampIn } from "../../model/version-set.js";
import {
  ABSENT,
  AGREES,
  type Beyond,
  type ReplicaRead,
  type ReplicaRecord,
  type ReplicaWrite,
  replicaReadCall,
  replicaWriteCall,
} from "../../protocol/replicas.js";
import { holdersOf } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";

export function serveReplica(parts: Pick<Parts, "self" | "maps" | "store" | "handlers">): void {
  const toRead: Fetch<ReplicaRead> = ({ position }) => parts.store.fetch(position);
  const toWrite: Fetch<ReplicaWrite> = ({ position, record }) => fetchToWrite(parts, position, record.length);
  onRouted(parts, replicaReadCall, toRead, ({ position, digest }, caller, range) => {
    if (holdersOf(range).includes(parts.self)) caller.reply(readAgainst(parts, position, digest));
    else caller.fail(STALE_MAP);
  });
  onRouted(parts, replicaWriteCall, toWrite, ({ position, record }, caller, range) => {
    if (holdersOf(range).includes(parts.self)) storeDurably(parts, position, record, caller, undefined);
    else caller.fail(STALE_MAP);
  });
}

/** The result is valid only until the next call to the store. */
export function readAgainst({ store }: Pick<Parts, "store">, position: Position, digest: number): ReplicaRecord {
  const record = store.peek(position);
  return digestOf(record) === digest ? AGREES : (record ?? ABSENT);
}

/** Merges the record into this peer's copy, and replies once that is on disk. Throws if the store refuses it. */
export function storeDurably<From>(
  { store }: Pick<Parts, "store">,
  position: Position,
  record: RecordBytes,
  waiter: Waiter<Beyond | undefined, From>,
  from: From,
): void {
  const merged = store.apply(position, record);
  // The coordinator counts this towards w. Answering before the sync would let a power cut
  // erase a copy that the client was told exists.
  store.whenDurable(new Acknowledgement(waiter, from, merged === record ? undefined : beyondIn(merged)));
}

function beyondIn(record: RecordBytes): Beyond {
  const set = decodeSet(record);
  return { floor: set.context.floor, highest: highestStampIn(set) };
}

class Acknowledgement<From> {
  constructor(
    private readonly waiter: Waiter<Beyond | undefined, From>,
    private readonly from: From,
    private readonly beyond: Beyond | undefined,
  ) {}

  durable(): void {
    this.waiter.reply(this.beyond, this.from);
  }

  lost(error: RingletError): void {
    this.waiter.fail(error, this.from);
  }
}
