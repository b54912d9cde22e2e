import { STALE_MAP } from "../../forwarding/generation.js";
import { type Head, PAGE_BYTES, tailStart } from "../../model/shard.js";
import type { ReplicationParts } from "../../replication/parts.js";
import type { Inheritance } from "../../replication/strong/inheritance.js";
import { type ChangeLog, logsOf } from "../../ring/change-logs.js";
import { retentionMs } from "../../ring/change-options.js";
import { type Range, rangeAt, tableAt } from "../../ring/cluster-map.js";
import type { Position } from "../../ring/position.js";
import { settledFloors } from "./floors.js";
import type { ShardStore } from "./shard-store.js";

/** One step of trimming goes through no more, so that a failure wastes little. */
const STEP_BYTES = 32 * 1024 * 1024;

export function rangeOfHead({ maps }: Pick<ReplicationParts, "maps">, position: Position): Range {
  const table = tableAt(maps.current, position);
  if (!table) throw STALE_MAP;
  return rangeAt(table, position);
}

/** Drops a shard's changes that have been kept for long enough, and deletes their pages. Gives the head after that. */
export async function trim(parts: ReplicationParts, inheritance: Inheritance, store: ShardStore): Promise<Head> {
  let head = await store.read();
  // Only an append cuts the tail otherwise, so the last large change would stay in the head for ever.
  if (head.tail.length >= 2 * PAGE_BYTES) {
    const sealed = await store.seal(head, 0);
    head = await store.update((now) => ({ ...now, tail: now.tail.subarray(Math.max(0, sealed - tailStart(now))) }));
  }
  for (let hasMore = true; hasMore; ) {
    const log = logsOf(parts.maps.current).find(({ id }) => id === store.name.log);
    if (!log) throw STALE_MAP;
    const from = head.start;
    let start = await firstToKeep(parts, log, store, head);
    if (start > from)
      start = Math.min(start, (await settledFloors(parts, inheritance, log))[store.name.shard] as number);
    if (start > from) head = await store.update((now) => ({ ...now, start: Math.max(now.start, start) }));
    await store.free(head);
    hasMore = start >= from + STEP_BYTES;
    if (hasMore) head = await store.read();
  }
  return head;
}

async function firstToKeep(parts: ReplicationParts, log: ChangeLog, store: ShardStore, head: Head): Promise<number> {
  if (head.start === head.end) return head.start;
  // One fast clock must not be enough to drop a change early.
  const { reached } = await parts.clocks.fresh(rangeOfHead(parts, store.position));
  const cutoff = reached - retentionMs(log.table.options.changes);
  let offset = head.start;
  for await (const entries of store.entries(head, head.start, Math.min(head.end, head.start + STEP_BYTES))) {
    for (const { appendedAt, next } of entries) {
      if (appendedAt > cutoff) return offset;
      offset = next;
    }
  }
  return offset;
}
