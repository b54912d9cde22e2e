import { invalid, RingletError } from "../../base/errors.js";
import { STALE_MAP } from "../../forwarding/generation.js";
import { headOfOverwrite } from "../../model/quorum-formats.js";
import { putCall } from "../../protocol/items.js";
import type { ReplicaWrite } from "../../protocol/replicas.js";
import { type DirectPut, type Exception, outcomesOf, putsCall } from "../../protocol/write-batches.js";
import { type ClusterMap, holdersOf, type PeerId, type Range, rangeAt, tableAt } from "../../ring/cluster-map.js";
import { checkFeature, WRITE_BATCHES } from "../../ring/features.js";
import type { Waiter } from "../../transport/call.js";
import { STALLED } from "../../transport/links.js";
import type { ReplicationParts } from "../parts.js";
import { validateExpiry, validateWrite } from "../validation.js";
import { WriteBatch } from "./write-batch.js";

const NEEDS_COORDINATOR = invalid("This write needs a coordinator");
const CUT_OFF = new RingletError("unavailable", "This replica cannot reach the others");

/** A write of which this peer is the first replica that was asked, and so must pass on to those that were not. */
interface Led extends ReplicaWrite {
  readonly at: number;
  readonly asked: number;
  readonly range: Range;
}

/** Serves plain writes that skip the coordinator. The origin takes any that is refused to one, which has the last word. */
export function serveDirectPuts(parts: ReplicationParts): void {
  const { handlers, maps, clock, meter, reach, self, store } = parts;
  const counted = handlers.find(putCall.code);
  const isInTouch = (peer: PeerId): boolean => peer !== self && reach.readiness(peer) < STALLED;
  handlers.on(putsCall, ({ epoch, puts }, caller) => {
    const map = maps.current;
    // Under any other map, this peer could count towards a quorum that a move has replaced.
    if (epoch !== map.epoch) throw STALE_MAP;
    checkFeature(map, WRITE_BATCHES, []);
    const now = clock.now();
    const batch = new WriteBatch(parts);
    const led: Led[] = [];
    let waiter = caller;
    let hasWitness = false;
    store.prefetch(puts.map(({ position }) => position));
    for (let at = 0; at < puts.length; at++) {
      const put = puts[at] as DirectPut;
      const { position, asked, record } = put;
      try {
        const range = checkedRangeOf(map, put, now);
        const { generation, replicas } = range;
        const place = replicas.indexOf(self);
        if (place < 0 || !isAsked(asked, place)) throw NEEDS_COORDINATOR;
        // A client may reach a peer that no other peer can. No witness then sees its journal grow, so if its directory
        // were put back, it would count towards quorums without these writes. A write at `w` 1 promises no more than that.
        hasWitness ||= replicas.some(isInTouch);
        if (!hasWitness && asked !== 1 << place) throw CUT_OFF;
        const write = { position, generation, record, at, asked, range };
        batch.add(at, write);
        if (asked % (1 << place) !== 0) continue;
        led.push(write);
        counted.requests++;
        waiter = meter.watch(position, waiter);
      } catch (error) {
        batch.refuse(at, error);
      }
    }
    batch.finish(passingOn(parts, led, puts.length, waiter));
  });
}

/** Makes every check of a write that a coordinator would, since any program may have laid these bytes out. */
function checkedRangeOf(map: ClusterMap, { position, record }: DirectPut, now: number): Range {
  const table = tableAt(map, position);
  if (!table || table.options.strong || table.indexOf !== undefined) throw NEEDS_COORDINATOR;
  const head = validateExpiry(headOfOverwrite(record));
  validateWrite(map, table, { position, stamp: head }, now);
  const range = rangeAt(table, position);
  // Tombstones up to the mark may have been collected, so a write that old could undo a delete.
  if (head.time <= range.mark) throw NEEDS_COORDINATOR;
  return range;
}

function isAsked(asked: number, place: number): boolean {
  return ((asked >>> place) & 1) === 1;
}

/**
 * The origin may die once it has its answer, so it cannot be the one to send the late copies. This peer takes them on
 * before it answers: from then on each arrives, or leaves a hint, or this peer restarts and owes a round.
 */
function passingOn(
  { replicator }: ReplicationParts,
  led: readonly Led[],
  count: number,
  caller: Waiter<readonly Exception[], void>,
): Waiter<readonly Exception[], void> {
  return {
    reply(exceptions) {
      const outcomes = outcomesOf(exceptions, count);
      for (const write of led) {
        if (outcomes[write.at] instanceof RingletError) continue;
        const holders = holdersOf(write.range);
        for (let place = 0; place < holders.length; place++) {
          if (!isAsked(write.asked, place)) replicator.sendLate(holders[place] as PeerId, write);
        }
      }
      caller.reply(exceptions);
    },
    fail: (error) => caller.fail(error),
  };
}
