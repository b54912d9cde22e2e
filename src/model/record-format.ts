import type { Buffer } from "node:buffer";
import type { Content } from "./content.js";

/**
 * One key's state as it is stored and sent. The first byte names its format. A record is encoded once and passed on as
 * bytes, and replicas compare it by digest, so equal states must have equal bytes.
 */
export type RecordBytes = Buffer;

/** What storage, repair and indexes may ask of a record. They ask through `record.ts`, which picks the format. */
export interface RecordFormat {
  /** Throws `invalid` unless the whole record is well formed. */
  check(record: RecordBytes): void;
  /** `held` is of this format. Throws `invalid` if `incoming` belongs to another kind of table. */
  merge(held: RecordBytes, incoming: RecordBytes): RecordBytes;
  contents(record: RecordBytes): Content[];
  liveUntil(record: RecordBytes): number;
  hasExpired(record: RecordBytes, now: number): boolean;
  highestTime(record: RecordBytes): number;
  /** How many leading bytes tell this state from every other state of its key. The digest reads only those. */
  identifyingBytes(record: RecordBytes): number;
  /** Whether nothing in the record is still needed, once every clock has reached `expiredBy`. */
  isDeadBy(record: RecordBytes, expiredBy: number): boolean;
}
