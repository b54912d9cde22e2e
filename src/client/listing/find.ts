// `find`: the items that meet a condition, narrowed by one index or by a key.
import { createHash } from "node:crypto";
import { invalid } from "../../base/errors.js";
import { type Condition, holds } from "../../model/condition.js";
import { documentIn } from "../../model/document-text.js";
import { edgeAfter } from "../../model/walks.js";
import { encodeFilter } from "../../protocol/searches.js";
import type { Table } from "../../ring/cluster-map.js";
import { checkFeature, hasFeature, WALKS } from "../../ring/features.js";
import { nameOfIndex } from "../../ring/index-edits.js";
import { ABOVE_SORT_KEYS, spansOfKey, startsOfKey } from "../../ring/keys.js";
import type { Session } from "../session/session.js";
import { requireFeature } from "../upgrade.js";
import { countAtPeer } from "./counts.js";
import { indexedBatches } from "./indexed.js";
import type { Batch, Source } from "./listing.js";
import { batchesOf } from "./pages.js";
import { type Plan, planOf } from "./plan.js";
import type { ListOptions } from "./ranges.js";
import type { Query } from "./search.js";
import { explainEmptiness } from "./two-values.js";
import type { Walk } from "./walk.js";

export interface FindOptions extends ListOptions {
  /** Only this key's items. No condition then needs an index. */
  readonly key?: string;
  /** The field whose order the items come in. An index must give it. */
  readonly orderBy?: string | undefined;
  /** Highest first. */
  readonly reverse?: boolean | undefined;
}

const SIGNATURE_BYTES = 4;
const BY_KEY = "\0".repeat(SIGNATURE_BYTES);

/** A place is the signature of the walk, and then an edge of it. A peer that counts has a `walker` of its own. */
export function findSource(
  session: Session,
  table: Table,
  condition: Condition,
  options: FindOptions,
  walker = indexedBatches,
): Source {
  const { key, orderBy, reverse = false, r: quorum } = options;
  const within = key === undefined ? undefined : spansOfKey(table, key);
  const plan = planOf(table, condition, orderBy, within);
  const filter = encodeFilter(condition);
  const terms = { session, table, condition, within, reverse, isExact: orderBy !== undefined || reverse, quorum };
  const source: Source = {
    table,
    identity: JSON.stringify([session.map.cluster, table.id, filter, within, orderBy, reverse]),
    after: (place) => place,
    async *batches(resumeAt, wanted, stats) {
      let isEmpty = resumeAt === undefined;
      for await (const batch of batchesFrom({ ...terms, stats }, plan, key, resumeAt, wanted, walker)) {
        isEmpty &&= batch.rows.length === 0 && !batch.counted;
        if (isEmpty && batch.resumeAt === undefined)
          await explainEmptiness(condition, (part) => findSource(session, table, part, options));
        yield batch;
      }
    },
    count: (resumeAt, limit, stats) =>
      countAtPeer(session, source, { filter, options: { key, orderBy, reverse, r: quorum }, resumeAt }, limit, stats),
  };
  return source;
}

async function* batchesFrom(
  query: Query,
  { usable, chosen }: Plan,
  key: string | undefined,
  resumeAt: string | undefined,
  wanted: number,
  walker: typeof indexedBatches,
): AsyncGenerator<Batch> {
  const { session, table, reverse, stats } = query;
  const [signature, from] = [resumeAt?.slice(0, SIGNATURE_BYTES), resumeAt?.slice(SIGNATURE_BYTES)];
  if (key !== undefined && (signature === undefined ? chosen.length === 0 : signature === BY_KEY)) {
    stats.order = describeOrder(query, []);
    for await (const batch of filteredItems(query, key, from, wanted)) yield signed(BY_KEY, batch);
    return;
  }
  const walks = signature === undefined ? chosen : usable.filter((walk) => signatureOf(walk) === signature).slice(0, 1);
  if (walks.length === 0)
    throw invalid(`That cursor's index of ${table.name} has changed: repeat the query without it`);
  if (!hasFeature(session.map, WALKS) && (reverse || walks.some(({ prefixes }) => prefixes.length > 1))) {
    await requireFeature(session, WALKS);
    await session.latestMap();
    checkFeature(session.map, WALKS, []);
  }
  for await (const [walk, batch] of walker(query, walks, from, wanted)) {
    stats.index = nameOfIndex(walk.index);
    stats.order = describeOrder(query, walk.columns);
    yield signed(signatureOf(walk), batch);
  }
}

async function* filteredItems(
  query: Query,
  key: string,
  from: string | undefined,
  wanted: number,
): AsyncGenerator<Batch> {
  const { table, condition, reverse } = query;
  const places = { start: "", end: table.options.sort ? ABOVE_SORT_KEYS : "\0" };
  for await (const { rows, resumeAt } of batchesOf(
    { ...query, prefixes: startsOfKey(table, key), places },
    from,
    wanted,
  )) {
    const matching = rows.filter(({ reading }) => reading.contents.some((one) => holds(condition, documentIn(one))));
    yield { rows: matching.map((row) => ({ ...row, place: edgeAfter(row.place, reverse) })), resumeAt };
  }
}

function signed(signature: string, { rows, counted, resumeAt }: Batch): Batch {
  return {
    counted,
    rows: rows.map((row) => ({ ...row, place: signature + row.place })),
    resumeAt: resumeAt === undefined ? undefined : signature + resumeAt,
  };
}

/** Equal for walks with the same places, so that a cursor outlives its index if another like it is made. */
function signatureOf({ columns }: Walk): string {
  const layout = JSON.stringify(columns.map(({ path, type, maxBytes }) => [path, type, maxBytes]));
  return `\x01${createHash("sha256")
    .update(layout)
    .digest()
    .toString("latin1", 0, SIGNATURE_BYTES - 1)}`;
}

function describeOrder({ table, within, reverse, stats }: Query, columns: Walk["columns"]): string {
  const { ordered, sort, spread } = table.options;
  const isBySort = within && sort && (spread === 1 || stats.index === undefined);
  const items = isBySort ? "sort key" : ordered ? "key" : "hash";
  return `${[...columns.map(({ field }) => field), items].join(", ")} ${reverse ? "descending" : "ascending"}`;
}
