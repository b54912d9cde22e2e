// `find`: choosing the index to walk, and turning its candidates into batches.
import { invalid, RingletError } from "../../base/errors.js";
import { type Condition, isEquality } from "../../model/indexed-values.js";
import { MAX_SEARCH_ENTRIES } from "../../protocol/listings.js";
import type { Index, Table } from "../../ring/cluster-map.js";
import { indexOn } from "../../ring/index-edits.js";
import { spansOfKey } from "../../ring/keys.js";
import { successor } from "../../ring/position.js";
import type { Session } from "../session/session.js";
import { type Driver, type Found, type Query, searchGlobal, searchLocal, walkGlobal, walkLocal } from "./candidates.js";
import { type Batch, DEFAULT_PAGE_ITEMS, type Source } from "./listing.js";
import { MAX_CHECKS, type Matches, matchesOf } from "./matches.js";
import type { ListOptions } from "./ranges.js";

export interface FindOptions extends ListOptions {
  /** Only this key's items, which a local index finds in one range. */
  readonly key?: string;
}

/** A first search asks for this many entries more than the page needs, as a few may be out of date. */
const SPARE_ENTRIES = 16;
const WIDENING = 16;

/** A place is the number of the driving condition, as one character, and then an entry of its index. */
export function findSource(
  session: Session,
  table: Table,
  conditions: readonly Condition[],
  options: FindOptions,
): Source {
  for (const { field } of conditions) {
    if (indexOn(table, field).built) continue;
    throw new RingletError("unavailable", `The index on ${field} is still being built: see "ringlet index list"`);
  }
  const within = options.key === undefined ? undefined : spansOfKey(table, options.key);
  const terms = { session, table, conditions, within, quorum: options.r };
  const globalDriver = chooseGlobalDriver(terms);
  return {
    table,
    // Without the indexes' ids: entries lie in one order in every kind, and two clients may know different builds.
    identity: JSON.stringify([session.map.cluster, table.id, conditions.map(({ index: _, ...rest }) => rest), within]),
    after: successor,
    batches: (resumeAt, wanted, stats) =>
      batchesFrom({ ...terms, stats }, resumeAt?.charCodeAt(0) ?? globalDriver, resumeAt?.slice(1), wanted),
  };
}

async function* batchesFrom(
  query: Query,
  driver: Driver,
  from: string | undefined,
  wanted: number,
): AsyncGenerator<Batch> {
  const walkable = driver === undefined ? query.conditions : query.conditions.slice(driver, driver + 1);
  if (from === undefined && !walkable.every(isEquality)) {
    const [found, matches] = await firstPage(query, driver, Math.min(wanted, DEFAULT_PAGE_ITEMS));
    yield batchOf(query, found, matches);
    [driver, from] = [found.driver, matches.next];
    if (from === undefined) return;
  }
  from ??= "";
  const walk =
    driver !== undefined && isGlobal(query, driver)
      ? walkGlobal(query, driver, from, wanted)
      : walkLocal(query, driver, from, wanted);
  for await (const found of walk) {
    do {
      const matches = await matchesOf(query, found, from as string, Math.min(wanted, MAX_CHECKS));
      yield batchOf(query, found, matches);
      from = matches.next;
    } while (from !== found.next);
  }
}

/**
 * Between bounds, a rewritten item moves within the index, and could slip between two searches. So the first page
 * comes from one search alone: if that is too narrow to fill it, a wider one starts again from the beginning.
 */
async function firstPage(query: Query, driver: Driver, wanted: number): Promise<[Found, Matches]> {
  for (let limit = wanted + SPARE_ENTRIES; ; limit = Math.min(limit * WIDENING, MAX_SEARCH_ENTRIES)) {
    const found = await (driver === undefined
      ? searchLocal(query, driver, "", limit)
      : searchGlobal(query, driver, limit));
    const matches = await matchesOf(query, found, "", wanted);
    const isShort = matches.rows.length < wanted && matches.next !== undefined && matches.next === found.next;
    const mayMove = !isEquality(query.conditions[found.driver] as Condition);
    if (!isShort || !mayMove || limit === MAX_SEARCH_ENTRIES) return [found, matches];
  }
}

function batchOf({ conditions, stats }: Query, { driver }: Found, { rows, next }: Matches): Batch {
  const placeOf = (entry: string): string => String.fromCharCode(driver) + entry;
  stats.index = conditions[driver]?.field;
  return {
    rows: rows.map((row) => ({ ...row, place: placeOf(row.place) })),
    resumeAt: next === undefined ? undefined : placeOf(next),
  };
}

/** Equality on a global index asks one range, so it comes first, unless a key does as much for a local one. */
function chooseGlobalDriver({ table, conditions, within }: Omit<Query, "stats">): Driver {
  const kindOf = ({ field }: Condition): Index["global"] => indexOn(table, field).global;
  const hasLocal = conditions.some((condition) => !kindOf(condition));
  const equality = conditions.findIndex((condition) => kindOf(condition) && isEquality(condition));
  if (hasLocal && (within || equality < 0)) return undefined;
  const driver = equality >= 0 ? equality : conditions.findIndex((condition) => kindOf(condition) === "ordered");
  if (driver >= 0) return driver;
  throw invalid(
    `The global index on ${conditions[0]?.field} is hashed, so it answers equality alone: for ranges, make it ordered`,
  );
}

/** A cursor's driver may have been made anew as another kind of index. */
function isGlobal({ table, conditions }: Query, driver: number): boolean {
  const condition = conditions[driver];
  const kind = condition && indexOn(table, condition.field).global;
  if (condition && (kind !== "hashed" || isEquality(condition))) return kind !== undefined;
  throw invalid("That cursor's index has changed: repeat the query without it");
}
