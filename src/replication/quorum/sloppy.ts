import type { Timer } from "../../base/clock.js";
import { RingletError, toRingletError } from "../../base/errors.js";
import { REPLICATION_MS } from "../../base/timings.js";
import { fetchToWrite } from "../../forwarding/fetching.js";
import { onRouted, rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import { Tally } from "../../forwarding/tally.js";
import { HINT_PREFIXES } from "../../model/key-space.js";
import { mergeRecords } from "../../model/record.js";
import type { Basis, GetReply } from "../../protocol/items.js";
import {
  type Beyond,
  type ReplicaWrite,
  type Routed,
  replicaReadCall,
  replicaWriteCall,
  standInReadCall,
  standInWriteCall,
} from "../../protocol/replicas.js";
import { holdersOf, type PeerId, type Range, type Table } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { quorumSize } from "../../ring/quorum.js";
import type { Call, Waiter } from "../../transport/call.js";
import { answerWith } from "../../transport/handlers.js";
import { STALLED } from "../../transport/links.js";
import type { ReplicationParts } from "../parts.js";
import { readAgainst, storeDurably } from "./replica.js";
import { joinBeyond } from "./write-round.js";

export function serveStandIn(parts: ReplicationParts): void {
  const fetch = ({ position, record }: Routed & Partial<ReplicaWrite>): Promise<void> | undefined =>
    parts.store.fetch(HINT_PREFIXES.standIn + position, record?.length);
  onRouted(parts, standInReadCall, fetch, (request, caller) =>
    caller.reply(readAgainst(parts, HINT_PREFIXES.standIn + request.position, request.digest)),
  );
  onRouted(parts, standInWriteCall, fetch, (write, caller) =>
    storeDurably(parts, parts.hints.standInPlace(write), write.record, caller, undefined),
  );
}

/** Waits on a real quorum, and turns to `fallBack` if that fails or stays slow. */
export function orElse<Reply>(
  { clock }: ReplicationParts,
  caller: Waiter<Reply, void>,
  fallBack: () => Promise<Reply>,
): Waiter<Reply, void> {
  let settled = false;
  let patience: Timer | undefined;
  const settle = (): boolean => {
    const isFirst = !settled;
    settled = true;
    patience?.cancel();
    return isFirst;
  };
  const giveUp = (): void => {
    if (settle()) answerWith(fallBack(), caller);
  };
  return {
    reply: (reply) => settle() && caller.reply(reply),
    fail: giveUp,
    slow: () => {
      patience ??= clock.after(REPLICATION_MS.sloppyWait, giveUp);
    },
  };
}

interface SloppyTarget {
  readonly table: Table;
  readonly range: Range;
  readonly quorum: number | undefined;
}

/** Where this peer keeps its own copy: in the table if it is a replica, and as a hint otherwise. */
export function ownPlace(self: PeerId, range: Range, position: Position): Position {
  return holdersOf(range).includes(self) ? position : HINT_PREFIXES.standIn + position;
}

export async function sloppyRead(parts: ReplicationParts, target: SloppyTarget, position: Position): Promise<GetReply> {
  const { range } = target;
  const request = { position, generation: range.generation, digest: 0 };
  const place = ownPlace(parts.self, range, position);
  const fetching = parts.store.fetch(place);
  if (fetching) await fetching;
  if (!rangeOfGeneration(parts, request)) throw STALE_MAP;
  let record = parts.store.get(place);
  const replies = await gather(parts, target, replicaReadCall, standInReadCall, request);
  for (const reply of replies.values()) if (typeof reply !== "string") record = mergeRecords(record, reply);
  // A peer that is still copying the range may lack any key, so its "not found" counts only as a stand-in's does.
  const sawReplica = range.replicas.some((peer) => peer === parts.self || replies.has(peer));
  return { basis: sawReplica ? "sloppy" : "stand-ins", now: parts.clock.now(), record };
}

/** Waits on a real write quorum, and failing that makes a sloppy write, which it notes in the caller's `basis`. */
export function orSloppy(
  parts: ReplicationParts,
  target: SloppyTarget,
  write: ReplicaWrite,
  caller: Waiter<Beyond | undefined, void> & { basis: Basis },
): Waiter<Beyond | undefined, void> {
  return orElse(parts, caller, async () => {
    try {
      const fetching = fetchToWrite(parts, ownPlace(parts.self, target.range, write.position), write.record.length);
      if (fetching) await fetching;
      if (!rangeOfGeneration(parts, write)) throw STALE_MAP;
      const place = holdersOf(target.range).includes(parts.self) ? write.position : parts.hints.standInPlace(write);
      const [own, replies] = await Promise.all([
        new Promise<Beyond | undefined>((reply, fail) =>
          storeDurably(parts, place, write.record, { reply, fail }, undefined),
        ),
        gather(parts, target, replicaWriteCall, standInWriteCall, write),
      ]);
      caller.basis = "sloppy";
      return [...replies.values()].reduce(joinBeyond, own);
    } catch (error) {
      throw new RingletError("outcome-unknown", toRingletError(error).message);
    }
  });
}

/** The other peers that a sloppy request uses: the first responsive ones round the ring, up to the replica count. */
function firstReachable({ self, reach, maps }: ReplicationParts, { table, range }: SloppyTarget): PeerId[] {
  const { ring } = table;
  const wanted = holdersOf(range).length - 1;
  // A stand-in that is about to leave would take its copy with it.
  const leavers = maps.current.members.filter(({ id, state }) => state === "leaving" && !holdersOf(range).includes(id));
  const met = new Set([self, ...leavers.map(({ id }) => id)]);
  const found: PeerId[] = [];
  for (let at = ring.indexOf(range), left = ring.length; left > 0 && found.length < wanted; at++, left--) {
    for (const peer of holdersOf(ring[at % ring.length] as Range)) {
      if (!met.has(peer) && reach.readiness(peer) < STALLED) found.push(peer);
      met.add(peer);
    }
  }
  return found.slice(0, wanted);
}

/** Resolves with the replies so far once there are enough, or no more can be expected soon. */
function gather<Request, Reply>(
  parts: ReplicationParts,
  target: SloppyTarget,
  ofReplica: Call<Request, Reply>,
  ofStandIn: Call<Request, Reply>,
  request: Request,
): Promise<Map<PeerId, Reply>> {
  const { range, quorum } = target;
  const peers = firstReachable(parts, target);
  // This peer is the first of the quorum.
  const tally = new Tally({ ...range, replicas: peers, next: undefined }, quorumSize(range.replicas, quorum) - 1);
  const replies = new Map<PeerId, Reply>();
  // A stand-in with nothing to look up answers first, and must not crowd out the one peer that knows the key.
  const replicas = peers.filter((peer) => range.replicas.includes(peer));
  return new Promise((resolve) => {
    let patience: Timer | undefined;
    const finish = (): void => {
      patience?.cancel();
      resolve(new Map(replies));
    };
    const finishIfEnough = (): void => {
      const isEnough = tally.result === "won" && (replicas.length === 0 || replicas.some((peer) => replies.has(peer)));
      if (isEnough || !peers.some((peer) => tally.isPending(peer))) finish();
    };
    const waiter: Waiter<Reply> = {
      reply(reply, from) {
        replies.set(from, reply);
        tally.count(from, "agreed");
        finishIfEnough();
      },
      fail(_, from) {
        tally.count(from, "failed");
        finishIfEnough();
      },
      slow() {
        patience ??= parts.clock.after(REPLICATION_MS.sloppyWait, finish);
      },
    };
    for (const peer of peers)
      parts.links.call(peer, holdersOf(range).includes(peer) ? ofReplica : ofStandIn, request, waiter);
    finishIfEnough();
  });
}
