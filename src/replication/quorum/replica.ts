import type { RingletError } from "../../base/errors.js";
import { TIMEOUT_MS } from "../../base/timings.js";
import { type Fetch, fetchToWrite } from "../../forwarding/fetching.js";
import { onRouted, rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import type { Parts } from "../../forwarding/parts.js";
import { digestOf, type RecordBytes } from "../../model/record.js";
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
import { type Exception, replicaWritesCall } from "../../protocol/write-batches.js";
import { holdersOf } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import type { Waiter } from "../../transport/call.js";
import { mergeHere, WriteBatch } from "./write-batch.js";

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
  parts.handlers.on(replicaWritesCall, (writes, caller, { remoteEpoch }) => {
    const { maps } = parts;
    const store = (): void => storeAll(parts, writes, caller);
    const isAhead =
      remoteEpoch > maps.current.epoch && writes.some(({ generation }) => generation > maps.current.epoch);
    // If the map does not come, only the writes that needed it are refused.
    if (isAhead) void maps.reach(remoteEpoch, TIMEOUT_MS.mapWait).then(store, store);
    else store();
  });
}

function storeAll(
  parts: Pick<Parts, "self" | "maps" | "store">,
  writes: readonly ReplicaWrite[],
  caller: Waiter<readonly Exception[], void>,
): void {
  const batch = new WriteBatch(parts);
  parts.store.prefetch(writes.map(({ position }) => position));
  for (let at = 0; at < writes.length; at++) {
    const write = writes[at] as ReplicaWrite;
    const range = rangeOfGeneration(parts, write);
    if (range && holdersOf(range).includes(parts.self)) batch.add(at, write);
    else batch.refuse(at, STALE_MAP);
  }
  batch.finish(caller);
}

/** The result is valid only until the next call to the store. */
export function readAgainst({ store }: Pick<Parts, "store">, position: Position, digest: number): ReplicaRecord {
  const record = store.peek(position);
  return digestOf(record) === digest ? AGREES : (record ?? ABSENT);
}

/** Merges the record into this peer's copy, and replies once that is on disk. Throws if the store refuses it. */
export function storeDurably<From>(
  parts: Pick<Parts, "store">,
  position: Position,
  record: RecordBytes,
  waiter: Waiter<Beyond | undefined, From>,
  from: From,
): void {
  const beyond = mergeHere(parts, position, record);
  // The coordinator counts this towards w. Answering before the sync would let a power cut
  // erase a copy that the client was told exists.
  parts.store.whenDurable(new Acknowledgement(waiter, from, beyond));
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
