// What a shard must know before it is trimmed: that no record still holds a change from the part that is to go. Such a
// change would be appended again, with nothing left to show that it is a repeat.
import { nextTurn } from "../../base/clock.js";
import { STALE_MAP } from "../../forwarding/generation.js";
import type { Parts } from "../../forwarding/parts.js";
import { NO_FLOOR } from "../../model/changes.js";
import { decodeStrong } from "../../model/record.js";
import { shardOf } from "../../model/shard.js";
import { lowestFloorsCall, settleRoundsCall } from "../../protocol/changes.js";
import type { Inheritance } from "../../replication/strong/inheritance.js";
import { positionsWithWork } from "../../replication/work/notes.js";
import { type ChangeLog, logsOf } from "../../ring/change-logs.js";
import { holdersOf, type PeerId } from "../../ring/cluster-map.js";
import { tableIdOf, tableSpan } from "../../ring/position.js";

type Needs = Pick<Parts, "self" | "clock" | "maps" | "store" | "links" | "handlers">;

function generationOf({ table }: ChangeLog): number {
  return table.ring.reduce((highest, { generation }) => Math.max(highest, generation), 0);
}

function replicasOf({ table }: ChangeLog): PeerId[] {
  return [...new Set(table.ring.flatMap(holdersOf))];
}

export function serveFloors(parts: Needs, inheritance: Inheritance): void {
  parts.handlers.serve(settleRoundsCall, (table) => settleHere(parts, inheritance, table));
  parts.handlers.serve(lowestFloorsCall, ({ log, generation }) => floorsHere(parts, log, generation));
}

/**
 * How far each shard may be trimmed. A new owner may have read a change just before its clearing reached every replica,
 * and would store it again after the floors were given. So they count only if no round around them inherited a change.
 */
export async function settledFloors(parts: Needs, inheritance: Inheritance, log: ChangeLog): Promise<number[]> {
  const { id } = log.table;
  const settle = (peer: PeerId): Promise<string> =>
    peer === parts.self ? settleHere(parts, inheritance, id) : parts.links.ask(peer, settleRoundsCall, id);
  const before = await Promise.all(replicasOf(log).map(settle));
  const floors = await lowestFloors(parts, log);
  const after = await Promise.all(replicasOf(log).map(settle));
  if (after.some((answer, at) => answer !== before[at])) throw STALE_MAP;
  return floors;
}

async function settleHere({ store }: Needs, inheritance: Inheritance, table: number): Promise<string> {
  const answer = await inheritance.settle((position) => tableIdOf(position) === table);
  // The floors are those of synced records, and a round may end before its owner's copy is one.
  await store.sync();
  return answer;
}

/**
 * The lowest floor in each shard. A majority would not do: the write that cleared a change may be on one of them
 * alone, and a later owner could still find the change on the rest.
 */
export async function lowestFloors(parts: Needs, log: ChangeLog): Promise<number[]> {
  const request = { log: log.id, generation: generationOf(log) };
  const answers = await Promise.all(
    replicasOf(log).map((peer) =>
      peer === parts.self
        ? floorsHere(parts, request.log, request.generation)
        : parts.links.ask(peer, lowestFloorsCall, request),
    ),
  );
  return Array.from({ length: log.shards }, (_, shard) => Math.min(...answers.map((floors) => floors[shard] ?? 0)));
}

async function floorsHere({ maps, store, clock }: Needs, id: number, generation: number): Promise<number[]> {
  // Under another generation, a record may have moved from a peer that answers later to one that has answered.
  const currentLog = (): ChangeLog => {
    const log = logsOf(maps.current).find((candidate) => candidate.id === id);
    if (!log || generationOf(log) !== generation) throw STALE_MAP;
    return log;
  };
  const { table, shards } = currentLog();
  const floors = new Array<number>(shards).fill(Number.MAX_SAFE_INTEGER);
  for (const positions of positionsWithWork(store, tableSpan(table.id))) {
    for (const position of positions) {
      if (store.isTurnSpent) await store.freshTurn();
      const record = store.peek(position);
      const changes = record && decodeStrong(record, "skip").state.work?.changes;
      const shard = shardOf(table.options, position, shards);
      for (const { floor } of changes?.log === id ? changes.list : []) {
        if (floor !== NO_FLOOR) floors[shard] = Math.min(floors[shard] as number, floor);
      }
    }
    await nextTurn(clock);
  }
  store.damage.check(tableSpan(table.id));
  currentLog();
  return floors;
}
