import { REPLICATION_MS } from "../../base/timings.js";
import { resumeAfter } from "../../forwarding/fetching.js";
import { digestOf, hasExpired } from "../../model/record.js";
import {
  type CopiesRequest,
  copiesCall,
  DECLINED,
  FULL_COPIES_BYTES,
  MAX_COPY_BYTES,
  settledCopiesCall,
  startCopies,
  writeCopy,
} from "../../protocol/copies.js";
import { getCall } from "../../protocol/items.js";
import { type ClusterMap, holdersOf, type PeerId, tableAt } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { rangeLike } from "../../ring/uniform.js";
import type { Store } from "../../storage/store.js";
import type { Waiter } from "../../transport/call.js";
import type { ReplicationParts } from "../parts.js";

const LOOKUPS_BETWEEN_CLOCK_READS = 16;
/** What one call may ask of a slow disk. Its other keys go to a coordinator, where each is admitted by itself. */
const MAX_FETCHED = { keys: 1024, bytes: 4 * 1024 * 1024 };

/** Serves reads that skip the coordinator. What takes more than a lookup is declined, and goes to a coordinator. */
export function serveCopies(parts: ReplicationParts): void {
  serve(parts, copiesCall);
  serve(parts, settledCopiesCall);
}

function serve({ handlers, maps, store, clock, self, meter }: ReplicationParts, call: typeof copiesCall): void {
  const isSettled = call === settledCopiesCall;
  const gets = handlers.find(getCall.code);
  let bytesEach = 0;
  const answer = ({ epoch, wanted, checked }: CopiesRequest, caller: Waiter<Buffer, void>): void => {
    const map = maps.current;
    const now = clock.now();
    const until = clock.elapsed() + REPLICATION_MS.maxCopiesCall;
    const recordBytes = Math.min(wanted.length * bytesEach, FULL_COPIES_BYTES);
    const copies = startCopies(now, recordBytes + 16 * (checked.length + 16));
    // Under any other map, this peer could count towards a quorum that a move has replaced. On a failing disk, it lags.
    const positions = epoch === map.epoch && store.failure === undefined ? wanted.concat(checked) : [];
    let waiter = caller;
    store.prefetch(positions);
    for (let at = 0; at < positions.length; at++) {
      if ((at + 1) % LOOKUPS_BETWEEN_CLOCK_READS === 0 && clock.elapsed() > until) break;
      const position = positions[at] as Position;
      const hasRoom = at >= wanted.length || copies.length < FULL_COPIES_BYTES;
      const canRead =
        hasRoom && holdsQuorumItem(map, self, position) && !(store.isTurnSpent && store.needsDisk(position));
      const record = canRead ? (isSettled ? store.latest(position) : store.peek(position)) : undefined;
      // Only a quorum's clocks may end a lifetime, so a record that has expired by this one is left to a coordinator.
      const declines = !canRead || (record && (record.length > MAX_COPY_BYTES || hasExpired(record, now)));
      if (declines) writeCopy(copies, DECLINED, undefined);
      else if (at >= wanted.length) writeCopy(copies, digestOf(record), undefined);
      else {
        writeCopy(copies, digestOf(record), record);
        // A reread was counted when it was first made.
        if (isSettled) continue;
        gets.requests++;
        waiter = meter.watch(position, waiter);
      }
    }
    if (wanted.length > 0) bytesEach = Math.ceil(copies.length / wanted.length);
    if (!isSettled) waiter.reply(copies.finish());
    // Answering before the sync would show a write that a power cut could take back.
    else store.whenDurable({ durable: () => caller.reply(copies.finish()), lost: (error) => caller.fail(error) });
  };
  handlers.on(call, (request, caller) => {
    const fetching = store.isSlow ? fetchAll(store, request, caller) : undefined;
    if (fetching) resumeAfter(fetching, answer, request, caller);
    else answer(request, caller);
  });
}

function fetchAll(
  store: Store,
  { wanted, checked }: CopiesRequest,
  caller: Waiter<Buffer, void>,
): Promise<unknown> | undefined {
  const before = store.copiedBytes;
  const fetches: Promise<void>[] = [];
  for (const position of wanted.concat(checked).slice(0, MAX_FETCHED.keys)) {
    if (store.copiedBytes - before >= MAX_FETCHED.bytes) break;
    const fetching = store.fetch(position);
    if (fetching) fetches.push(fetching);
  }
  caller.holds?.(store.copiedBytes - before);
  return fetches.length > 0 ? Promise.all(fetches) : undefined;
}

function holdsQuorumItem(map: ClusterMap, self: PeerId, position: Position): boolean {
  const table = tableAt(map, position);
  return table !== undefined && !table.options.strong && holdersOf(rangeLike(table, position)).includes(self);
}
