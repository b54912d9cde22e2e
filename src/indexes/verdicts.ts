// Checks a count's candidates where they lie, so that no value travels.
import { MAX_VALUE_BYTES } from "../base/limits.js";
import { placerOf } from "../client/listing/matches.js";
import type { FieldTest } from "../model/condition.js";
import { columnsOf } from "../model/index-terms.js";
import { contentsOf } from "../model/record.js";
import { isBetween } from "../model/walks.js";
import { type Answers, type Question, type VerdictsRequest, verdictsCall } from "../protocol/lookups.js";
import { decodeFilter } from "../protocol/searches.js";
import type { Table } from "../ring/cluster-map.js";
import type { Position } from "../ring/position.js";
import { lookUp } from "./lookups.js";
import { type LookupParts, lookUpHere, NO_ANSWERS } from "./replica-lookups.js";

/** A record is judged in one turn. One with many large conflicts is left to a read. */
const MAX_JUDGED_BYTES = 2 * MAX_VALUE_BYTES;

export async function judgeHere(parts: LookupParts, request: VerdictsRequest): Promise<Answers<boolean>> {
  const { question } = request;
  const { fixed, bound, reverse, isExact, from, next } = question;
  const table = parts.maps.current.tables.find(({ id }) => id === question.table);
  const index = table?.indexes.find(({ id }) => id === question.index);
  if (!table || !index || table.options.strong) return NO_ANSWERS;
  const placeOf = placerOf(
    { condition: decodeFilter(question.filter), reverse, isExact },
    { columns: columnsOf(index).slice(fixed), bound: bound ? (decodeFilter(bound) as FieldTest) : undefined },
  );
  return lookUpHere(parts, request, MAX_JUDGED_BYTES, (record, position) => {
    // A record in which something has expired does not come here.
    const place = record && placeOf(position, contentsOf(record));
    return place !== undefined && isBetween(place, from, next, reverse);
  });
}

/** How many of the items count, and those that are left to be read. `table` is that of the map of `epoch`. */
export async function judge(
  parts: LookupParts,
  { epoch, table, quorum }: { readonly epoch: number; readonly table: Table; readonly quorum: number | undefined },
  question: Question,
  positions: readonly Position[],
): Promise<{ count: number; unsure: readonly Position[] }> {
  let [count, unsure] = [0, positions];
  // Leaves that differ may differ in other keys alone, so their candidates are then compared one by one.
  for (const byLeaves of [true, false]) {
    if (unsure.length === 0) break;
    const verdicts = await lookUp(
      parts,
      {
        ...{ epoch, table, quorum, byLeaves, call: verdictsCall },
        // This peer is busy with the walk meanwhile.
        answersHere: false,
        request: (lookups) => ({ ...lookups, question }),
        here: (request) => judgeHere(parts, request),
      },
      unsure,
    );
    count += verdicts.filter(Boolean).length;
    unsure = unsure.filter((_, at) => verdicts[at] === undefined);
  }
  return { count, unsure };
}
