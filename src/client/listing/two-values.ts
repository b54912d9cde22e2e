// `colour=red colour=blue` asks for an array that has both. Whoever meant "either" would get nothing, and no reason.
import { invalid } from "../../base/errors.js";
import { Binary } from "../../model/binary.js";
import { type Condition, conjunctsOf, type FieldTest } from "../../model/condition.js";
import { type Document, isList, ScalarSet } from "../../model/document.js";
import { documentIn } from "../../model/document-text.js";
import { type Path, printPath, valuesAt } from "../../model/path.js";
import { testsOn } from "./conditions.js";
import { ListingStats, type Row, type Source } from "./listing.js";

const SAMPLE_ITEMS = 100;

/** For a `find` that gave nothing. Throws if it wants two values of a field that is no array in the items that have one. */
export async function explainEmptiness(condition: Condition, open: (part: Condition) => Source): Promise<void> {
  const equalities = (path: Path): FieldTest[] => testsOn(condition, path).filter(({ kind }) => kind === "in");
  const first = conjunctsOf(condition).find((test) => test.kind === "in" && equalities(test.path).length > 1);
  if (first?.kind !== "in") return;
  const tests = equalities(first.path);
  const values = tests.map((test) =>
    test.kind === "in" ? test.values.map((value) => (value instanceof Binary ? value.base64 : String(value))) : [],
  );
  if (values[0]?.some((value) => values.every((other) => other.includes(value)))) return;
  const rows: Row[] = [];
  for (const kept of tests) {
    const conditions = conjunctsOf(condition).filter((test) => test === kept || !tests.includes(test as FieldTest));
    for await (const batch of open({ kind: "all", conditions }).batches(undefined, SAMPLE_ITEMS, new ListingStats())) {
      rows.push(...batch.rows);
      break;
    }
    if (rows.some((row) => hasArray(row, first.path))) return;
  }
  if (rows.length === 0) return;
  throw invalid(
    `The condition on ${printPath(first.path)} can never match: it asks for several values at once, and the field is ` +
      "no array in the items that have one of them. For any one of the values, use in",
  );
}

function hasArray({ reading }: Row, path: Path): boolean {
  const hasElements = (value: Document): boolean => isList(value) || value instanceof ScalarSet;
  return reading.contents
    .map(documentIn)
    .some((root) => isList(root) || path.some((_, at) => valuesAt(root, path.slice(0, at + 1)).some(hasElements)));
}
