import type { Timer } from "../../base/clock.js";
import { RingletError, toRingletError } from "../../base/errors.js";
import { onRouted, rangeOfGeneration, STALE_MAP } from "../../forwarding/generation.js";
import { HINT_PREFIXES } from "../../model/key-space.js";
import { mergeRecords, type RecordBytes } from "../../model/record.js";
import type { Basis, GetReply } from "../../protocol/items.js";
import {
  type Beyond,
  type ReplicaWrite,
  replicaReadCall,
  replicaWriteCall,
  standInReadCall,
  standInWriteCall,
} from "../../protocol/replicas.js";
import { holdersOf, type PeerId, type Range, type Table } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { quorumSize } from "../../ring/quorum.js";
import type { Call } from "../../transport/call.js";
import type { Waiter } from "../../transport/link.js";
import { STALLED } from "../../transport/links.js";
import type { RoundParts } from "../parts.js";
import { readAgainst, storeDurably } from "./replica.js";
import { joinBeyond } from "./write-round.js";

/** How long a sloppy request waits for a peer that is already slow. */
const PATIENCE_MS = 100;

export function serveStandIn(parts: RoundParts): void {
  onRouted(parts, standInReadCall, (request, caller) =>
    caller.reply(readAgainst(parts, HINT_PREFIXES.standIn + request.position, request)),
  );
  onRouted(parts, standInWriteCall, (write, caller) =>
    storeDurably(parts, parts.hints.standInPlace(write), write.record, caller, undefined),
  );
}

/** Waits on a real quorum, and turns to `fallBack` if that fails or stays slow. */
export function orElse<Reply>(
  { clock }: RoundParts,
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
    if (!settle()) return;
    fallBack().then(
      (reply) => caller.reply(reply),
      (error: unknown) => caller.fail(toRingletError(error)),
    );
  };
  return {
    reply: (reply) => settle() && caller.reply(reply),
    fail: giveUp,
    slow: () => {
      patience ??= clock.after(PATIENCE_MS, giveUp);
    },
  };
}

export interface SloppyTarget {
  readonly table: Table;
  readonly range: Range;
  readonly quorum: number | undefined;
}

/** Where this peer keeps its own copy: in the table if it is a replica, and as a hint otherwise. */
export function ownPlace({ self }: RoundParts, range: Range, position: Position): Position {
  return holdersOf(range).includes(self) ? position : HINT_PREFIXES.standIn + position;
}

export async function sloppyRead(parts: RoundParts, target: SloppyTarget, position: Position): Promise<GetReply> {
  const { range } = target;
  const request = { position, generation: range.generation, digest: 0 };
  if (!rangeOfGeneration(parts, request)) throw STALE_MAP;
  let record = parts.store.get(ownPlace(parts, range, position));
  const replies = await gather(parts, target, replicaReadCall, standInReadCall, request);
  for (const reply of replies.values()) if (typeof reply !== "string") record = mergeRecords(record, reply);
  // A newcomer that is still copying knows no more of absence than a stand-in does.
  const sawReplica = range.replicas.some((peer) => peer === parts.self || replies.has(peer));
  return { basis: sawReplica ? "sloppy" : "stand-ins", now: parts.clock.now(), record };
}

export interface Written {
  readonly basis: Basis;
  readonly beyond: Beyond | undefined;
}

export async function sloppyWrite(parts: RoundParts, target: SloppyTarget, write: ReplicaWrite): Promise<Written> {
  const { range } = target;
  try {
    if (!rangeOfGeneration(parts, write)) throw STALE_MAP;
    const place = holdersOf(range).includes(parts.self) ? write.position : parts.hints.standInPlace(write);
    const [own, replies] = await Promise.all([
      storeHere(parts, place, write.record),
      gather(parts, target, replicaWriteCall, standInWriteCall, write),
    ]);
    return { basis: "sloppy", beyond: [...replies.values()].reduce(joinBeyond, own) };
  } catch (error) {
    throw new RingletError("outcome-unknown", toRingletError(error).message);
  }
}

function storeHere(parts: RoundParts, place: Position, record: RecordBytes): Promise<Beyond | undefined> {
  return new Promise((reply, fail) => storeDurably(parts, place, record, { reply, fail }, undefined));
}

/** The other peers that a sloppy request uses: the first responsive ones round the ring, up to the replica count. */
function firstReachable({ self, reach, maps }: RoundParts, { table, range }: SloppyTarget): PeerId[] {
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
  parts: RoundParts,
  target: SloppyTarget,
  ofReplica: Call<Request, Reply>,
  ofStandIn: Call<Request, Reply>,
  request: Request,
): Promise<Map<PeerId, Reply>> {
  const peers = firstReachable(parts, target);
  const wanted = quorumSize(target.range.replicas, target.quorum) - 1;
  const replies = new Map<PeerId, Reply>();
  // A stand-in with nothing to look up answers first, and must not crowd out the one peer that knows the key.
  const replicas = peers.filter((peer) => target.range.replicas.includes(peer));
  const isEnough = (): boolean =>
    replies.size >= wanted && (replicas.length === 0 || replicas.some((peer) => replies.has(peer)));
  return new Promise((resolve) => {
    let waiting = peers.length;
    let patience: Timer | undefined;
    const finish = (): void => {
      patience?.cancel();
      resolve(new Map(replies));
    };
    const waiter: Waiter<Reply> = {
      reply(reply, from) {
        replies.set(from, reply);
        if (--waiting === 0 || isEnough()) finish();
      },
      fail: () => --waiting === 0 && finish(),
      slow() {
        patience ??= parts.clock.after(PATIENCE_MS, finish);
      },
    };
    for (const peer of peers) {
      parts.links.call(peer, holdersOf(target.range).includes(peer) ? ofReplica : ofStandIn, request, waiter);
    }
    if (peers.length === 0 || isEnough()) finish();
  });
}
