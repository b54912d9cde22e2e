// The conditions of a `find`, as its table's indexes make them read.
import { invalid } from "../../base/errors.js";
import { type Condition, conjunctsOf, type FieldTest } from "../../model/condition.js";
import { type Scalar, typeOf } from "../../model/document.js";
import { type Column, columnsOf } from "../../model/index-terms.js";
import { type Path, parsePath, printPath } from "../../model/path.js";
import { compileWhere, isPlainObject, type Operators, type Where } from "../../model/where.js";
import { MAX_WHERE_DEPTH } from "../../model/where-text.js";
import type { Table } from "../../ring/cluster-map.js";

export type { Where };
/** In an array, one element must meet all of the bounds. */
export type Bounds = Pick<Operators, "gt" | "gte" | "lt" | "lte">;

/** A listing is opened when it is iterated, and the caller may have changed its own object by then. */
export function copyWhere(where: Where): Where {
  const copy = (value: unknown, depth: number): unknown => {
    if (Array.isArray(value) && depth > 0) return Array.from(value, (element) => copy(element, depth - 1));
    if (!isPlainObject(value) || depth === 0) return value;
    return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, copy(inner, depth - 1)]));
  };
  // Conditions may be an instance of the caller's own class.
  return copy(
    typeof where === "object" && where !== null && !Array.isArray(where) ? { ...where } : where,
    MAX_WHERE_DEPTH,
  ) as Where;
}

export function conditionOf(table: Table, where: Where, orderBy: string | undefined): Condition {
  if (typeof where !== "object" || where === null) throw invalid("find takes an object of conditions");
  if (Object.keys(where).length === 0) {
    // The plan refuses this too, and can name the condition that the order needs.
    if (orderBy !== undefined) return { kind: "all", conditions: [] };
    throw invalid("find takes a condition: to list everything, use scan");
  }
  const typed = typedColumns(table);
  // An index without `fields` reads `[` and `\` as part of a name, so a condition that names its field must too.
  const literal = (text: string): string => {
    const column = typed.find(
      ({ field }) => text.startsWith?.(field) && /^($|[=<>!^ ])/.test(text.slice(field.length)),
    );
    return column ? printPath(column.path) + text.slice(column.field.length) : text;
  };
  const own = Array.isArray(where)
    ? where.map((text) => (typeof text === "string" ? literal(text) : text))
    : Object.fromEntries(Object.entries(where).map(([field, wanted]) => [literal(field), wanted]));
  return compileWhere(own, (field) => typed.find(({ path }) => printPath(path) === field)?.type);
}

export function pathOf(table: Table, field: string): Path {
  return typedColumns(table).find((column) => column.field === field)?.path ?? parsePath(field);
}

export function isSamePath(a: Path, b: Path): boolean {
  return a.length === b.length && a.every((step, at) => step === b[at]);
}

export function testsOn(condition: Condition, path: Path): FieldTest[] {
  return conjunctsOf(condition).filter((test): test is FieldTest => "path" in test && isSamePath(test.path, path));
}

export function operandsOf(test: FieldTest): readonly Scalar[] {
  if (test.kind === "range") return [test.lower, test.upper].flatMap((bound) => (bound ? [bound.value] : []));
  return test.kind === "in" ? test.values : test.kind === "prefix" ? [test.prefix] : [];
}

/** An index's type says what its field holds, so an operand of another type is a mistake that would find nothing. */
export function checkTypes(table: Table, condition: Condition, allowsNull: boolean): void {
  const untyped = table.indexes.flatMap(columnsOf).filter(({ type }) => !type);
  for (const { field, path, type } of typedColumns(table)) {
    if (untyped.some((column) => isSamePath(column.path, path))) continue;
    const types = testsOn(condition, path).flatMap((test) => operandsOf(test).map((operand) => typeOf(operand)));
    const other = types.find((own) => own !== type && !(allowsNull && own === "null"));
    if (other === undefined) continue;
    throw invalid(
      `The index on ${field} holds ${type}s, so compare it with a ${type}: ${other === "null" ? other : `a ${other}`} ` +
        "can never match there. An index made with fields holds every type",
    );
  }
}

function typedColumns({ indexes }: Table): Column[] {
  return indexes.flatMap(columnsOf).filter(({ type }) => type);
}
