// Choosing what narrows a `find`: one index, or its key.
import { invalid, RingletError } from "../../base/errors.js";
import { type Condition, conjunctsOf, type FieldTest } from "../../model/condition.js";
import { type Column, columnsOf } from "../../model/index-terms.js";
import { type Path, printPath } from "../../model/path.js";
import type { Table } from "../../ring/cluster-map.js";
import { nameOfIndex } from "../../ring/index-edits.js";
import { overlapOf, type Span, TABLE_ID_BYTES } from "../../ring/position.js";
import { checkTypes, isSamePath, pathOf, testsOn } from "./conditions.js";
import { type Walk, walkOf } from "./walk.js";

export interface Plan {
  /** Every walk that gives the right result. A cursor may be of any of them. */
  readonly usable: readonly Walk[];
  /** One global walk, or the local ones for a peer to choose from, or none if the key's items are to be filtered. */
  readonly chosen: readonly Walk[];
}

export function planOf(
  table: Table,
  condition: Condition,
  orderBy: string | undefined,
  within: readonly Span[] | undefined,
): Plan {
  checkTypes(table, condition, true);
  const order = orderOf(table, condition, orderBy);
  const walks = table.indexes.flatMap((index) => walkOf(index, condition, order) ?? []);
  const usable = walks.filter(({ index }) => index.built).map((walk) => narrowed(walk, within));
  if (usable.length > 0 || (within && !order)) return { usable, chosen: choose(usable, within !== undefined) };
  const building = walks[0]?.index.field;
  if (building === undefined)
    throw (order && wouldMiss(table, order)) ?? noIndex(table, condition, order, within !== undefined);
  throw new RingletError("unavailable", `The index on ${building} is still being built: see "ringlet index list"`);
}

/** A field that must have one value is in order however its items are found. */
function orderOf(table: Table, condition: Condition, orderBy: string | undefined): Path | undefined {
  const path = orderBy === undefined ? undefined : pathOf(table, orderBy);
  return path && !testsOn(condition, path).some((test) => test.kind === "in" && test.values.length === 1)
    ? path
    : undefined;
}

/** Equality on a global index asks one range, so it comes first, unless a local index fixes more or has a key. */
function choose(walks: readonly Walk[], hasKey: boolean): Walk[] {
  const scoreOf = (walk: Walk | undefined): number => (walk ? 2 * walk.fixed + (walk.bound ? 1 : 0) : -1);
  const best = walks.toSorted((a, b) => scoreOf(b) - scoreOf(a));
  const locals = best.filter(({ index }) => !index.global);
  const global = best.find(({ index }) => index.global);
  if (!global || (hasKey && locals.length > 0)) return locals;
  const lead = scoreOf(global) - scoreOf(locals[0]);
  return lead > 0 || (lead === 0 && global.fixed > 0) ? [global] : locals;
}

/** One term's entries are in the items' order, so one key's lie together. */
function narrowed(walk: Walk, within: readonly Span[] | undefined): Walk {
  if (!within || walk.columns.length > 0) return walk;
  const bounds = within.flatMap(({ start, end }) => [start.slice(TABLE_ID_BYTES), end.slice(TABLE_ID_BYTES)]).sort();
  return { ...walk, places: overlapOf(walk.places, { start: bounds[0] ?? "", end: bounds.at(-1) ?? "" }) };
}

/** For an order that an index has, but only for some of the items that match. */
function wouldMiss({ indexes }: Table, order: Path): RingletError | undefined {
  const firsts = indexes.flatMap((index) => (index.global === "hashed" ? [] : columnsOf(index).slice(0, 1)));
  const columns = firsts.filter(({ path }) => isSamePath(path, order));
  const column = columns.find(({ type }) => !type) ?? columns[0];
  return column && invalid(`The index on ${column.field} ${needsCondition(column)}`);
}

function needsCondition({ field, type }: Pick<Column, "field" | "type">): string {
  const [operators, text] = {
    any: ["exists: true", " exists"],
    string: ['gte: ""', ">="],
    number: ["gte: -Infinity", ">=-1e308"],
  }[type ?? "any"];
  return (
    `holds only the items that have ${type ? `a ${type} there` : "that field"}, so ordering by it needs a condition ` +
    `that leaves out the others: add { ${JSON.stringify(field)}: { ${operators} } }, or as text '${field}${text}'`
  );
}

function noIndex(table: Table, condition: Condition, order: Path | undefined, hasKey: boolean): RingletError {
  if (!order) checkTypes(table, condition, false);
  const tests = conjunctsOf(condition).filter((test): test is FieldTest => "path" in test);
  const fixed = tests.filter(({ kind, path }) => kind === "in" && !(order && isSamePath(path, order)));
  // The first equality narrows the search, and the others can be filters.
  const paths = order ? [...fixed.slice(0, 1).map(({ path }) => path), order] : [(fixed[0] ?? tests[0])?.path];
  if (paths[0] === undefined) {
    return invalid("$or, ne and exists: false cannot narrow a find: add a condition on an indexed field, or a key");
  }
  const fields = (paths as Path[]).map(printPath);
  const hashed = table.indexes.find(
    (index) => index.global === "hashed" && columnsOf(index)[0]?.path.join() === paths[0]?.join(),
  );
  if (hashed && !order) {
    const what = `The global index on ${hashed.field} is hashed, so it answers equality alone`;
    return invalid(`${what}: for ranges, make it ordered`);
  }
  let name = fields.join("-").replace(/[^\w.-]/g, "");
  while (name === "" || table.indexes.some((index) => nameOfIndex(index) === name)) name += "_";
  const lack = order ? `that gives this find the order of ${printPath(order)}` : `on ${JSON.stringify(fields[0])}`;
  const isUnbounded = order && paths.length === 1 && testsOn(condition, order).length === 0;
  return invalid(
    `${table.name} has no index ${lack}: make one with "ringlet index create ${name} --table ${table.name} ` +
      `--fields ${fields.join(",")}", or with createIndex("${name}", { fields: ${JSON.stringify(fields)} })` +
      (hasKey || order ? "" : ". A find within one key needs none") +
      (isUnbounded ? `. That index ${needsCondition({ field: printPath(order), type: undefined })}` : ""),
  );
}
