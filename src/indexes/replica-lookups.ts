// One replica's part of `lookUp`.
import { nextTurn } from "../base/clock.js";
import { SLOW_MS } from "../base/timings.js";
import type { Parts } from "../forwarding/parts.js";
import { digestOf, hasExpired, type RecordBytes } from "../model/record.js";
import { DECLINED } from "../protocol/copies.js";
import type { Answers, Lookups } from "../protocol/lookups.js";
import type { Position } from "../ring/position.js";

export type LookupParts = Pick<Parts, "self" | "clock" | "maps" | "store" | "links" | "reach">;

export const NO_ANSWERS: Answers<never> = { digests: [], answers: [] };
/** Bytes of records to go through in one turn, so that other requests are not held up. */
const TURN_BYTES = 128 * 1024;
const MAX_TURNS = 16;

/** The record that `answer` gets is valid only during the call. One over `maxRecordBytes` is declined. */
export async function lookUpHere<Answer>(
  { clock, maps, store, reach }: LookupParts,
  { epoch, byLeaves, wanted, checked }: Lookups,
  maxRecordBytes: number,
  answer: (record: RecordBytes | undefined, position: Position) => Answer,
): Promise<Answers<Answer>> {
  const positions = wanted.concat(checked);
  const [digests, answers]: [number[], Answer[]] = [[], []];
  // By then the caller has turned to reads, and would not hear the answers.
  const deadline = clock.elapsed() + SLOW_MS.replicaSearch;
  for (let turn = 0; turn < MAX_TURNS && digests.length < positions.length; turn++) {
    if (clock.elapsed() > deadline) break;
    if (turn > 0) await nextTurn(clock);
    // Under any other map, this peer could count towards a quorum that a move has replaced. On a failing disk, it lags.
    if (maps.current.epoch !== epoch || store.failure !== undefined || reach.doubt) break;
    const now = clock.now();
    for (let bytes = 0; bytes < TURN_BYTES && digests.length < positions.length; ) {
      const position = positions[digests.length] as Position;
      const isWanted = digests.length < wanted.length;
      const needsRecord = isWanted || !byLeaves;
      const isPutOff = needsRecord && store.isTurnSpent && store.needsDisk(position);
      const record = needsRecord && !isPutOff ? store.peek(position) : undefined;
      bytes += position.length + (record?.length ?? 0);
      // Only a quorum's clocks may end a lifetime, so a record that has expired by this one is left to a read.
      const declines = isPutOff || (record && (record.length > maxRecordBytes || hasExpired(record, now)));
      if (isWanted) answers.push(answer(declines ? undefined : record, position));
      if (declines) digests.push(DECLINED);
      else digests.push(byLeaves ? (store.leafFingerprint(position) ?? DECLINED) : digestOf(record));
    }
  }
  return { digests, answers };
}
