// What is read before entries of a global index are deleted: those entries, and then their items. Each is looked up with
// all the others, and has a read of its own only if that does not settle it.
import { NO_BYTES } from "../base/bytes.js";
import { RingletError } from "../base/errors.js";
import { readOperation } from "../client/session/dispatch.js";
import { Read, type Reading, readingOf } from "../client/session/quorum-operations.js";
import type { Session } from "../client/session/session.js";
import { highestTimeIn } from "../model/context.js";
import { OVERWRITE } from "../model/quorum-formats.js";
import { decodeSet, liveUntil } from "../model/record.js";
import type { Stamp } from "../model/stamp.js";
import { decodeVersion } from "../model/version-token.js";
import { MAX_DIRECT_RECORD_BYTES } from "../protocol/copies.js";
import { type Answers, type Lookups, recordsCall } from "../protocol/lookups.js";
import { type ClusterMap, type Index, rangeAt, type Table, tableAt } from "../ring/cluster-map.js";
import { hasFeature, STANDBYS } from "../ring/features.js";
import type { Position } from "../ring/position.js";
import { termsIn, termsOf } from "./entries.js";
import { lookUp } from "./lookups.js";
import { itemTime, type Noted } from "./noted.js";
import { type LookupParts, lookUpHere } from "./replica-lookups.js";

export const MAJORITY = { quorum: undefined, sloppy: false };
export const mapChanged = (): Promise<never> => Promise.reject(new RingletError("stale-map", "A table was dropped"));

export interface Means {
  readonly parts: LookupParts;
  readonly session: Session;
}

export interface LiveEntry {
  /** A tombstone with this stamp covers what was read, and no write that begins later. */
  readonly justAbove: Stamp | undefined;
  version(): string;
}

export async function readEntries(
  { parts, session }: Means,
  notes: readonly Noted[],
): Promise<(LiveEntry | "absent" | "failed")[]> {
  const map = parts.maps.current;
  const entries = notes.map(({ entry }) => entry);
  const records = await agreedRecords(parts, map, entries);
  const ofReading = ({ contents, version }: Reading): LiveEntry | "absent" =>
    contents.length === 0 ? "absent" : { justAbove: undefined, version: () => version };
  const reads: Promise<void>[] = [];
  const seen = entries.map((entry, at): LiveEntry | "absent" | "failed" => {
    const record = records[at];
    if (!record) {
      const take = (reading: Reading): void => void seen.splice(at, 1, ofReading(reading));
      reads.push(new Read(session, entry, MAJORITY, take).run(mapChanged));
      return "failed";
    }
    if (record.length === 0 || liveUntil(record) === 0) return "absent";
    const { mark } = rangeAt(tableAt(map, entry) as Table, entry);
    return {
      justAbove: record[0] === OVERWRITE ? justAbove(decodeSet(record).context.floor, mark) : undefined,
      version: () => readingOf(session, entry, { record, now: 0, basis: "quorum" }).version,
    };
  });
  await Promise.allSettled(reads);
  return seen;
}

/**
 * A majority holds the stamp that was read, and has stored the mark. So a write that begins later is raised above both.
 * A stamp from this peer's clock would not do: it may be ahead of that write's, and would then delete it.
 */
function justAbove({ time, origin }: Stamp, mark: number): Stamp | undefined {
  if (time <= mark) return { time: Math.floor(mark) + 1, origin: 0 };
  return origin < Number.MAX_SAFE_INTEGER ? { time, origin: origin + 1 } : undefined;
}

export interface ItemTerms {
  readonly terms: ReadonlySet<string>;
  /** The record's `itemTime`. */
  readonly time: number;
}

/** The terms of each item that could be read. */
export async function readTerms(
  { parts, session }: Means,
  table: Table,
  index: Index,
  items: readonly Position[],
): Promise<Map<Position, ItemTerms>> {
  // Replicas of a strong table that agree on a record do not prove that it was chosen.
  const records = table.options.strong ? [] : await agreedRecords(parts, parts.maps.current, items);
  const terms = new Map<Position, ItemTerms>();
  const reads: Promise<void>[] = [];
  for (const [at, item] of items.entries()) {
    const record = records[at];
    if (record) {
      const held = record.length > 0 ? record : undefined;
      terms.set(item, { terms: termsIn(index, held), time: itemTime(held) });
    } else {
      const take = ({ contents, version }: Reading): void => {
        const time = table.options.strong ? 0 : highestTimeIn(decodeVersion(version, item, session.map.cluster));
        terms.set(item, { terms: termsOf(index, contents), time });
      };
      reads.push(readOperation(session, table, item, MAJORITY, take).run(mapChanged));
    }
  }
  await Promise.allSettled(reads);
  return terms;
}

export function recordsHere(parts: LookupParts, lookups: Lookups): Promise<Answers<Buffer>> {
  return lookUpHere(parts, lookups, MAX_DIRECT_RECORD_BYTES, (record) => (record ? Buffer.from(record) : NO_BYTES));
}

/** For keys of one table: the record that a majority holds, which is empty if they hold none. */
async function agreedRecords(
  parts: LookupParts,
  map: ClusterMap,
  positions: readonly Position[],
): Promise<(Buffer | undefined)[]> {
  const table = positions[0] !== undefined && tableAt(map, positions[0]);
  if (!table || !hasFeature(map, STANDBYS)) return [];
  return lookUp(
    parts,
    {
      ...{ epoch: map.epoch, table, quorum: undefined, call: recordsCall },
      // Where this peer holds the record, none has to travel.
      answersHere: true,
      byLeaves: false,
      request: (lookups) => lookups,
      here: (lookups) => recordsHere(parts, lookups),
    },
    positions,
  );
}
