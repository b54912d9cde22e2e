import { RingletError, toRingletError } from "../base/errors.js";
import { holdersOf, type Range, rangeAt, tableAt } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { decodeSet, digestOf, type RecordBytes } from "../storage/record.js";
import { highestStampIn } from "../storage/version-set.js";
import type { Call } from "../transport/call.js";
import type { Waiter } from "../transport/link.js";
import type { Parts } from "./parts.js";
import {
  ABSENT,
  AGREES,
  type Beyond,
  type ReplicaRead,
  type ReplicaRecord,
  type Routed,
  replicaReadCall,
  replicaWriteCall,
} from "./replica-calls.js";

/** How long a request may wait for the map that it was routed by. */
export const MAP_WAIT_MS = 1000;

export const STALE_MAP = new RingletError("stale-map", "The key's range changed while the request was under way");

/** The range at this position, if the current map still has it at this generation. */
export function rangeOfGeneration({ maps }: Pick<Parts, "maps">, { position, generation }: Routed): Range | undefined {
  const table = tableAt(maps.current, position);
  const range = table && rangeAt(table, position);
  return range?.generation === generation ? range : undefined;
}

/**
 * Answers a call only under the generation that it names. Refusing older ones is the fence that moves and purges
 * rest on, so `handle` must do its reading and applying before it first waits.
 */
export function onRouted<Request extends Routed, Reply>(
  parts: Parts,
  call: Call<Request, Reply>,
  handle: (request: Request, caller: Waiter<Reply, void>, range: Range) => void,
): void {
  const answer = (request: Request, caller: Waiter<Reply, void>): void => {
    const range = rangeOfGeneration(parts, request);
    if (range) handle(request, caller, range);
    else if (request.generation <= parts.maps.current.epoch) caller.fail(STALE_MAP);
    else {
      parts.maps
        .reach(request.generation, MAP_WAIT_MS)
        .then(() => answer(request, caller))
        .catch((error: unknown) => caller.fail(toRingletError(error)));
    }
  };
  parts.handlers.on(call, answer);
}

export function serveReplica(parts: Parts): void {
  onRouted(parts, replicaReadCall, (request, caller, range) => {
    if (holdersOf(range).includes(parts.self)) caller.reply(readAgainst(parts, request.position, request));
    else caller.fail(STALE_MAP);
  });
  onRouted(parts, replicaWriteCall, ({ position, record }, caller, range) => {
    if (holdersOf(range).includes(parts.self)) storeDurably(parts, position, record, caller, undefined);
    else caller.fail(STALE_MAP);
  });
}

/** The result is valid only until the next call to the store. */
export function readAgainst({ store }: Parts, position: Position, { digest }: ReplicaRead): ReplicaRecord {
  const record = store.peek(position);
  return digestOf(record) === digest ? AGREES : (record ?? ABSENT);
}

/** Throws if the store takes nothing. */
export function storeDurably<From>(
  { store }: Parts,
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
