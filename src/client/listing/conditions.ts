import { invalid } from "../../base/errors.js";
import { ABOVE_ELEMENTS, type Condition, elementBytes, isOfType } from "../../model/indexed-values.js";
import { MAX_CONDITIONS } from "../../protocol/listings.js";
import type { Index, Table } from "../../ring/cluster-map.js";
import { indexOn } from "../../ring/index-edits.js";
import { parseNumber } from "../../ring/keys.js";
import { successor } from "../../ring/position.js";

type Term = string | number;

/** In an array, one element must meet all of the bounds. */
export interface Bounds {
  readonly gt?: Term;
  readonly gte?: Term;
  readonly lt?: Term;
  readonly lte?: Term;
}

/**
 * All must hold. For each indexed field: a value, a list of values that an array must all have, or bounds.
 * Or the same as text, such as `["colour=red", "price<900"]`.
 */
export type Where = { readonly [field: string]: Term | readonly Term[] | Bounds } | readonly string[];

const OPERATORS = { "=": "eq", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte" } as const;

interface Comparison {
  readonly index: Index;
  readonly operator: string;
  readonly term: unknown;
}

/** A listing is opened when it is iterated, and the caller may have changed its own object by then. */
export function copyWhere(where: Where): Where {
  if (typeof where !== "object" || where === null) return where;
  if (Array.isArray(where)) return [...where];
  const copy = (wanted: unknown): unknown =>
    Array.isArray(wanted) ? [...wanted] : typeof wanted === "object" && wanted !== null ? { ...wanted } : wanted;
  return Object.fromEntries(Object.entries(where).map(([field, wanted]) => [field, copy(wanted)])) as Where;
}

export function conditionsOf(table: Table, where: Where): Condition[] {
  if (typeof where !== "object" || where === null) throw invalid("find takes an object of conditions");
  const comparisons = Array.isArray(where)
    ? where.map((text) => parseComparison(table, text))
    : Object.entries(where).flatMap(([field, wanted]) => comparisonsOf(indexOn(table, field), wanted));
  if (comparisons.length === 0 || comparisons.length > MAX_CONDITIONS) {
    throw invalid(`find takes 1 to ${MAX_CONDITIONS} conditions: to list everything, use scan`);
  }
  const equalities: Condition[] = [];
  const bounded = new Map<Index, Condition>();
  for (const comparison of comparisons) {
    const { index, operator } = comparison;
    const all = { index: index.id, field: index.field, type: index.type, from: "", to: ABOVE_ELEMENTS };
    if (operator === "eq") equalities.push(narrowed(all, comparison));
    else bounded.set(index, narrowed(bounded.get(index) ?? all, comparison));
  }
  return [...equalities, ...bounded.values()];
}

function parseComparison(table: Table, text: unknown): Comparison {
  const [, field, sign, term] = /^([^=<>]+)(<=|>=|=|<|>)(.*)$/s.exec(String(text)) ?? [];
  if (field === undefined || term === undefined) {
    throw invalid(`${JSON.stringify(text)} is not a condition: write one like colour=red or price<900`);
  }
  const index = indexOn(table, field);
  const operator = OPERATORS[sign as keyof typeof OPERATORS];
  return { index, operator, term: index.type === "number" ? parseNumber(term, `The value for ${field}`) : term };
}

function comparisonsOf(index: Index, wanted: unknown): Comparison[] {
  const isBounds = typeof wanted === "object" && wanted !== null && !Array.isArray(wanted);
  const pairs: [string, unknown][] = isBounds ? Object.entries(wanted) : [wanted].flat().map((term) => ["eq", term]);
  // Dropping an empty condition would return items that the caller meant to rule out.
  if (pairs.length === 0) throw invalid(`The condition on ${index.field} is empty`);
  return pairs.map(([operator, term]) => ({ index, operator, term }));
}

function narrowed(condition: Condition, { index, operator, term }: Comparison): Condition {
  if (!Object.values<string>(OPERATORS).includes(operator)) {
    throw invalid(`Unknown bound ${JSON.stringify(operator)} on ${index.field}: use gt, gte, lt or lte`);
  }
  if (!isOfType(term, index.type)) {
    throw invalid(`The index on ${index.field} holds ${index.type}s, so compare it with a ${index.type}`);
  }
  const at = elementBytes(term);
  const from = operator === "gt" ? successor(at) : operator === "gte" || operator === "eq" ? at : condition.from;
  const to = operator === "lt" ? at : operator === "lte" || operator === "eq" ? successor(at) : condition.to;
  return {
    ...condition,
    from: from > condition.from ? from : condition.from,
    to: to < condition.to ? to : condition.to,
  };
}
