// An index gives candidates. Each is read as a get would read it, and listed only if it matches.
import { RingletError } from "../../base/errors.js";
import { type Candidates, type Search, searchCall } from "../../forwarding/listing/calls.js";
import { Operation } from "../../forwarding/origin/operation.js";
import type { Reading } from "../../forwarding/origin/quorum-operations.js";
import { readOperation } from "../../forwarding/origin/reads.js";
import type { Session } from "../../forwarding/origin/session.js";
import type { Index, PeerId, Table } from "../../ring/cluster-map.js";
import { indexOn } from "../../ring/index-edits.js";
import { spansOfKey } from "../../ring/keys.js";
import { contains, type Position, type Span, successor, tablePrefix, tableSpan } from "../../ring/position.js";
import { globalPrefix } from "../../storage/index-entries.js";
import {
  type Condition,
  documentOf,
  entrySpanOf,
  isEquality,
  lowestMatch,
  termAtStartOf,
  termOf,
} from "../../storage/terms.js";
import type { Batch, Row, Source, Tally } from "./listing.js";
import { batchesOf, dropped, indexDropped } from "./pages.js";
import type { ListOptions } from "./ranges.js";

export interface FindOptions extends ListOptions {
  /** Only this key's items, which a local index finds in one range. */
  readonly key?: string;
}

/** Items read at once. Each may be 1 MiB. */
const MAX_CHECKS = 128;

interface Query {
  readonly session: Session;
  readonly table: Table;
  readonly conditions: readonly Condition[];
  readonly within: readonly Span[] | undefined;
  readonly quorum: number | undefined;
}

/** An item as read, and the term under which it is listed, if it matches. */
interface Inspected {
  readonly reading: Reading;
  readonly term: string | undefined;
}

type Found = Pick<Candidates, "driver" | "entries" | "next">;

/** A place is the number of the driving condition, as one character, and then an entry of its index. */
export function findSource(
  session: Session,
  table: Table,
  conditions: readonly Condition[],
  options: FindOptions,
): Source {
  const building = conditions.find(({ field }) => !indexOn(table, field).built);
  if (building) {
    throw new RingletError(
      "unavailable",
      `The index on ${building.field} is still being built: see "ringlet index list"`,
    );
  }
  const within = options.key === undefined ? undefined : spansOfKey(table, options.key);
  const query = { session, table, conditions, within, quorum: options.r };
  const globalDriver = chooseGlobalDriver(query);
  return {
    table,
    // Without the indexes' ids: entries lie in one order in every kind, and two clients may know different builds.
    identity: JSON.stringify([session.map.cluster, table.id, conditions.map(({ index: _, ...rest }) => rest), within]),
    after: successor,
    async *batches(resumeAt, wanted, tally) {
      const [driver, from] = [resumeAt?.charCodeAt(0) ?? globalDriver, resumeAt?.slice(1)];
      const stream =
        driver !== undefined && isGlobal(query, driver)
          ? searchGlobal(query, driver, from, wanted, tally)
          : searchLocal(query, driver, from ?? "", wanted, tally);
      for await (const found of stream) yield* checked(query, found, tally);
    },
  };
}

/** Equality on a global index asks one range, so it comes first, unless a key does as much for a local one. */
function chooseGlobalDriver({ table, conditions, within }: Query): number | undefined {
  const kindOf = ({ field }: Condition): Index["global"] => indexOn(table, field).global;
  const hasLocal = conditions.some((condition) => !kindOf(condition));
  const equality = conditions.findIndex((condition) => kindOf(condition) && isEquality(condition));
  if (hasLocal && (within || equality < 0)) return undefined;
  const driver = equality >= 0 ? equality : conditions.findIndex((condition) => kindOf(condition) === "ordered");
  if (driver >= 0) return driver;
  throw new RingletError(
    "invalid",
    `The global index on ${conditions[0]?.field} is hashed, so it answers equality alone: for ranges, make it ordered`,
  );
}

/** A cursor's driver may have been made anew as another kind of index. */
function isGlobal({ table, conditions }: Query, driver: number): boolean {
  const condition = conditions[driver];
  const kind = condition && indexOn(table, condition.field).global;
  if (condition && (kind !== "hashed" || isEquality(condition))) return kind !== undefined;
  throw new RingletError("invalid", "That cursor's index has changed: repeat the query without it");
}

async function* searchLocal(
  { session, table, conditions, within, quorum }: Query,
  chosen: number | undefined,
  start: string,
  wanted: number,
  tally: Tally,
): AsyncGenerator<Found> {
  let search: Search = {
    table: table.id,
    conditions,
    within,
    quorum,
    driver: chosen,
    from: start,
    limit: Math.min(wanted, MAX_CHECKS),
  };
  for (;;) {
    const found = await new LocalSearch(session, table, search).run(() => Promise.reject(dropped(table)));
    for (let range = 0; range < found.ranges; range++) tally.ranges.add(String(range));
    for (const peer of found.peers) tally.peers.add(peer);
    yield found;
    if (found.next === undefined) return;
    search = { ...search, driver: found.driver, from: found.next, limit: Math.min(search.limit * 4, 4 * MAX_CHECKS) };
  }
}

async function* searchGlobal(
  query: Query,
  driver: number,
  from: string | undefined,
  wanted: number,
  tally: Tally,
): AsyncGenerator<Found> {
  const { session } = query;
  const condition = query.conditions[driver] as Condition;
  const index = indexOn(query.table, condition.field);
  const table = session.map.tables.find(({ id }) => id === index.id);
  if (!table) throw indexDropped(condition.field);
  const prefixes = [globalPrefix(index, termOf(condition.from, index.type))];
  const lanes = { session, table, prefixes, places: entrySpanOf(condition), reverse: false, quorum: undefined };
  for await (const { rows, resumeAt } of batchesOf(lanes, from, wanted, tally)) {
    yield { driver, entries: rows.map(({ place }) => place), next: resumeAt };
  }
}

async function* checked(query: Query, { driver, entries, next }: Found, tally: Tally): AsyncGenerator<Batch> {
  const { session, table, conditions, within, quorum } = query;
  const condition = conditions[driver] as Condition;
  const placeOf = (entry: string): string => String.fromCharCode(driver) + entry;
  tally.index = condition.field;
  const inspect = (reading: Reading): Inspected => ({
    reading,
    term: lowestMatch(reading.contents.map(documentOf), conditions, condition),
  });
  // An item with a long array may be a candidate many times over.
  const reads = new Map<Position, Promise<Inspected>>();
  const check = async (entry: string): Promise<Row[]> => {
    const term = termAtStartOf(entry, condition.type);
    const position = tablePrefix(table.id) + entry.slice(term.length);
    if (within?.every((span) => !contains(span, position))) return [];
    const read =
      reads.get(position) ??
      readOperation(session, table, position, { quorum, sloppy: false }, inspect).run(() =>
        Promise.reject(dropped(table)),
      );
    reads.set(position, read);
    const found = await read;
    return found.term === term ? [{ place: placeOf(entry), position, reading: found.reading }] : [];
  };
  let at = 0;
  do {
    const rows = (await Promise.all(entries.slice(at, at + MAX_CHECKS).map(check))).flat();
    reads.clear();
    at += MAX_CHECKS;
    const resumeAt = entries[at] ?? next;
    yield { rows, resumeAt: resumeAt === undefined ? undefined : placeOf(resumeAt) };
  } while (at < entries.length);
}

/** Any peer can scatter a search. One that holds the first span in question saves a hop. */
class LocalSearch extends Operation<Candidates, Candidates> {
  constructor(
    session: Session,
    table: Table,
    private readonly search: Search,
  ) {
    super(session, search.within?.[0]?.start ?? tableSpan(table.id).start);
  }

  get writes(): boolean {
    return false;
  }

  protected send(peer: PeerId): void {
    const indexes = this.session.map.tables.flatMap((table) => table.indexes);
    const gone = this.search.conditions.find(({ index }) => !indexes.some(({ id }) => id === index));
    if (gone) throw indexDropped(gone.field);
    this.session.links.call(peer, searchCall, this.search, this);
  }

  protected handle(candidates: Candidates): void {
    this.finish(candidates);
  }
}
