import * as v from "valibot";
import { placesInIndex, rowsOfIndex } from "../../client/listing/whole-index.js";
import { ABOVE_SORT_KEYS } from "../../ring/keys.js";
import {
  behind,
  contains,
  HASH_SPACE,
  positionAtHash,
  type Span,
  successor,
  TABLE_ID_BYTES,
  tablePrefix,
} from "../../ring/position.js";
import { validation } from "../errors.js";
import { bindingsOf } from "../items/expressions.js";
import { byCurrentMap, knownTable } from "../tables/table.js";
import { operation } from "../wire/call.js";
import { members, whole } from "../wire/parameters.js";
import { indexIn, pageOf, pageParameters, startPosition, wishOf } from "./page.js";
import { storedRows } from "./stored.js";

const MAX_SEGMENTS = 1_000_000;

const parameters = v.object({
  ...pageParameters.entries,
  ScanFilter: v.optional(members),
  Segment: v.optional(whole(0, MAX_SEGMENTS - 1)),
  TotalSegments: v.optional(whole(1, MAX_SEGMENTS)),
});

export const scan = operation(parameters, ({ session }, request) => {
  const segment = segmentOf(request.Segment, request.TotalSegments);
  const wish = wishOf(request, request.ScanFilter, bindingsOf(request));
  return byCurrentMap(session, async () => {
    const table = await knownTable(session, request.TableName);
    const index = indexIn(table, request);
    // A local index has its table's partition key, so it is scanned by going through the table.
    const walked = index?.global ? index.core : undefined;
    let places = segment;
    if (wish.start) {
      const position = startPosition(table, index, wish.start);
      const [place = ""] = walked ? placesInIndex(walked, position, [wish.start]) : [position.slice(TABLE_ID_BYTES)];
      if (!contains(segment, place))
        throw validation("The provided starting key is invalid: it lies in another Segment");
      places = { start: successor(place), end: segment.end };
    }
    const { entry } = table;
    if (walked) return pageOf(table, index, wish, rowsOfIndex(session, entry, walked, places, wish.limit));
    const rows = storedRows(session, entry, behind(tablePrefix(entry.id), places), false, wish.limit);
    return pageOf(table, index, wish, rows);
  });
});

/** Segments are equal shares of the hashes, so each reads only its own ranges, and splits and moves do not change it. */
function segmentOf(given: number | undefined, total: number | undefined): Span {
  if ((given === undefined) !== (total === undefined))
    throw validation("Segment and TotalSegments go together: give both");
  const [segment, count] = [given ?? 0, total ?? 1];
  if (segment >= count)
    throw validation(`Segment counts from 0, so it must be less than TotalSegments, which is ${count}`);
  const edge = (at: number): string =>
    at === count ? ABOVE_SORT_KEYS : positionAtHash(0, Math.floor((at * HASH_SPACE) / count)).slice(TABLE_ID_BYTES);
  return { start: edge(segment), end: edge(segment + 1) };
}
