// Every epoch and every status asks for a plan, and planning a table takes a millisecond or more. But most rings are as
// they were, and tables that were made alike stay alike. So a plan is kept with its ring, and lent to those of its shape.
import type { PeerId, Range, Table } from "./cluster-map.js";
import { type Position, TABLE_ID_BYTES, tableIdOf, tablePrefix } from "./position.js";
import type { Move } from "./range-edits.js";

export interface TablePlan {
  readonly splits: readonly Position[];
  readonly moves: readonly Move[];
  /** The peers that would have a part of it in the end. */
  readonly holders: ReadonlySet<PeerId>;
}

const latest = new WeakMap<readonly Range[], { readonly given: string; readonly plan: TablePlan }>();

/** `planTable` may depend only on the table's options, on what `shapeOf` lists, and on what `circumstances` spells out. */
export function planEach(
  tables: readonly Table[],
  circumstances: string,
  planTable: (table: Table) => TablePlan,
): TablePlan[] {
  const byShape = new Map<string, { readonly id: number; readonly plan: TablePlan }>();
  return tables.map((table) => {
    const { id, ring } = table;
    const options = JSON.stringify(table.options);
    const known = latest.get(ring);
    if (known?.given === circumstances + options) return known.plan;
    const shape = options + shapeOf(ring);
    const twin = byShape.get(shape);
    const plan = twin ? shifted(twin.plan, id - twin.id) : planTable(table);
    if (!twin) byShape.set(shape, { id, plan });
    latest.set(ring, { given: circumstances + options, plan });
    return plan;
  });
}

function shapeOf(ring: readonly Range[]): string {
  return JSON.stringify(
    ring.map(({ start, replicas, next, former, bytes, hot }) => [
      start.slice(TABLE_ID_BYTES),
      replicas,
      next,
      former,
      bytes,
      hot,
    ]),
  );
}

function shifted({ splits, moves, holders }: TablePlan, ids: number): TablePlan {
  const shift = (at: Position): Position => tablePrefix(tableIdOf(at) + ids) + at.slice(TABLE_ID_BYTES);
  return {
    splits: splits.map(shift),
    moves: moves.map(({ start, end, from, to }) => ({ start: shift(start), end: shift(end), from, to })),
    holders,
  };
}
