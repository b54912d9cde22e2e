import * as v from "valibot";
import { defined, RingletError } from "../../base/errors.js";
import { indexedBatches } from "../../client/listing/indexed.js";
import { ListingStats } from "../../client/listing/listing.js";
import { firstTermOf, walkOf } from "../../client/listing/walk.js";
import type { Session } from "../../client/session/session.js";
import { edgeAfter, placesLeft } from "../../model/walks.js";
import { ABOVE_SORT_KEYS, spansOfKey, startOfKey } from "../../ring/keys.js";
import { ABOVE_TEXT, utf8Of } from "../../ring/ordered-bytes.js";
import { behind, type Position, successor, TABLE_ID_BYTES } from "../../ring/position.js";
import { shown, validation } from "../errors.js";
import { attributesIn } from "../expressions/condition.js";
import {
  compileKeyCondition,
  indexConditionOf,
  isInRange,
  type KeyRange,
  keyRangeOf,
  sortBoundsOf,
} from "../expressions/key-condition.js";
import { compileKeyConditions } from "../expressions/legacy-conditions.js";
import { bindingsOf } from "../items/expressions.js";
import { byCurrentMap, type DynamoTable, keysOf, knownTable, type SecondaryIndex } from "../tables/table.js";
import { keyText } from "../values/keys.js";
import { operation } from "../wire/call.js";
import { members } from "../wire/parameters.js";
import { indexIn, pageOf, pageParameters, type Rows, startPosition, type Wish, wishOf } from "./page.js";
import { storedRows } from "./stored.js";

const parameters = v.object({
  ...pageParameters.entries,
  KeyConditionExpression: v.optional(v.string()),
  KeyConditions: v.optional(members),
  QueryFilter: v.optional(members),
  ScanIndexForward: v.optional(v.boolean()),
});

interface Search {
  readonly session: Session;
  readonly table: DynamoTable;
  readonly wish: Wish;
  readonly range: KeyRange;
  readonly reverse: boolean;
  /** The position of the start key's item. */
  readonly after: Position | undefined;
}

export const query = operation(parameters, ({ session }, request) => {
  const { KeyConditionExpression: expression, KeyConditions: older } = request;
  const bindings = bindingsOf(request);
  if (expression === undefined && !older) throw validation("A Query needs KeyConditionExpression or KeyConditions");
  const tests = expression === undefined ? compileKeyConditions(older) : compileKeyCondition(expression, bindings);
  const wish = wishOf(request, request.QueryFilter, bindings);
  return byCurrentMap(session, async () => {
    const table = await knownTable(session, request.TableName);
    const index = indexIn(table, request);
    const keys = index ?? table.schema;
    const range = keyRangeOf(tests, keys);
    const { filter, start } = wish;
    const filtered = filter && keysOf(keys).find(({ name }) => attributesIn(filter).has(name));
    if (filtered) throw validation(`A Query's filter cannot name the key attribute ${shown(filtered.name)}`);
    const after = start && startPosition(table, index, start);
    if (start && !isInRange(range, keys, start)) {
      throw validation("The provided starting key is invalid: ExclusiveStartKey does not meet the key condition");
    }
    const search = { session, table, wish, range, reverse: request.ScanIndexForward === false, after };
    return pageOf(table, index, wish, index ? indexRows(search, index) : tableRows(search));
  });
});

function tableRows({ session, table: { entry, schema }, wish, range, reverse, after }: Search): Rows {
  const prefix = startOfKey(entry, keyText(range.hash));
  const { prefix: begins, gt, gte = begins ?? "", lt, lte } = sortBoundsOf(range);
  const start = gt === undefined ? utf8Of(gte) : successor(utf8Of(gt));
  const last = begins === undefined ? ABOVE_SORT_KEYS : start + ABOVE_TEXT;
  const end = lt !== undefined ? utf8Of(lt) : lte !== undefined ? successor(utf8Of(lte)) : last;
  const places = schema.range ? { start, end } : { start: "", end: successor("") };
  const edge = after === undefined ? undefined : edgeAfter(after.slice(prefix.length), reverse);
  return storedRows(session, entry, behind(prefix, placesLeft(places, edge, reverse)), reverse, wish.limit);
}

async function* indexRows(
  { session, table: { entry }, wish, range, reverse, after }: Search,
  index: SecondaryIndex,
): Rows {
  if (!index.core.built) throw new RingletError("unavailable", `The index ${index.name} is still being built`);
  const condition = indexConditionOf(range, index);
  const walk = defined(walkOf(index.core, condition, index.range && [index.range.name]), "a walk for a key condition");
  const within = index.global ? undefined : spansOfKey(entry, keyText(range.hash));
  const from = after && edgeAfter(firstTermOf(walk, wish.start, reverse, true) + after.slice(TABLE_ID_BYTES), reverse);
  const find = {
    session,
    table: entry,
    condition,
    within,
    reverse,
    isExact: true,
    quorum: undefined,
    stats: new ListingStats(),
  };
  for await (const [, batch] of indexedBatches(find, [walk], from, wish.limit)) yield batch;
}
