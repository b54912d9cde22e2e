// Capacity units, by DynamoDB's arithmetic. They are reported when asked for, and limit nothing.
import * as v from "valibot";
import type { Members } from "../../model/document.js";
import { printDocument } from "../../model/document-text.js";
import { isInIndex, shownBy } from "../tables/index-items.js";
import { type DynamoTable, keysOf, type SecondaryIndex } from "../tables/table.js";
import { itemSize } from "../values/items.js";
import { oneOf } from "../wire/parameters.js";

const READ_UNIT_BYTES = 4096;
const WRITE_UNIT_BYTES = 1024;

export const ReturnConsumedCapacity = v.optional(oneOf(["INDEXES", "TOTAL", "NONE"]));
type Detail = v.InferOutput<typeof ReturnConsumedCapacity>;

/** Keyed by an index, or by `undefined` for the table itself. */
type Units = Map<SecondaryIndex | undefined, number>;

export class Meter {
  private readonly tables = new Map<string, Units>();

  /** A transaction counts twice, and names its kind of unit. */
  private constructor(
    private readonly detail: Detail,
    private readonly transaction?: "Read" | "Write",
  ) {}

  static ifAsked(detail: Detail, transaction?: "Read" | "Write"): Meter | undefined {
    return detail === undefined || detail === "NONE" ? undefined : new Meter(detail, transaction);
  }

  read(table: DynamoTable, bytes: number, isConsistent: boolean | undefined, index?: SecondaryIndex): void {
    const factor = this.transaction ? 2 : isConsistent ? 1 : 0.5;
    this.add(table, index, factor * unitsOf(bytes, READ_UNIT_BYTES));
  }

  write(table: DynamoTable, before: Members | undefined, after: Members | undefined): void {
    this.add(table, undefined, (this.transaction ? 2 : 1) * Math.max(writeUnits(before), writeUnits(after)));
    for (const index of table.indexes) {
      const [was, is] = [before, after].map((item) =>
        item && isInIndex(item, index) ? shownBy(index, item) : undefined,
      );
      if (
        was &&
        is &&
        isSame(
          keysOf(index).map(({ name }) => name),
          was,
          is,
        )
      ) {
        if (!isSame([...was.keys(), ...is.keys()], was, is))
          this.add(table, index, Math.max(writeUnits(was), writeUnits(is)));
      } else for (const entry of [was, is]) if (entry) this.add(table, index, writeUnits(entry));
    }
  }

  /** One for each table. */
  report(): object[] {
    return Array.from(this.tables, ([TableName, units]) => {
      const total = this.shown([...units.values()].reduce((sum, own) => sum + own, 0));
      if (this.detail !== "INDEXES") return { TableName, ...total };
      const ofIndexes = (global: boolean): object | undefined => {
        const own = [...units].filter(([index]) => index?.global === global);
        return own.length > 0
          ? Object.fromEntries(own.map(([index, count]) => [index?.name, this.shown(count)]))
          : undefined;
      };
      const Table = this.shown(units.get(undefined) ?? 0);
      return {
        TableName,
        ...total,
        Table,
        LocalSecondaryIndexes: ofIndexes(false),
        GlobalSecondaryIndexes: ofIndexes(true),
      };
    });
  }

  private shown(count: number): object {
    return { CapacityUnits: count, ...(this.transaction && { [`${this.transaction}CapacityUnits`]: count }) };
  }

  private add({ name }: DynamoTable, index: SecondaryIndex | undefined, count: number): void {
    const units: Units = this.tables.get(name) ?? new Map();
    const same = [...units.keys()].find((other) => other?.name === index?.name) ?? index;
    this.tables.set(name, units.set(same, (units.get(same) ?? 0) + count));
  }
}

function unitsOf(bytes: number, unitBytes: number): number {
  return Math.max(1, Math.ceil(bytes / unitBytes));
}

function writeUnits(item: Members | undefined): number {
  return unitsOf(item ? itemSize(item) : 0, WRITE_UNIT_BYTES);
}

function isSame(names: readonly string[], a: Members, b: Members): boolean {
  const textOf = (item: Members, name: string): string => (item.has(name) ? printDocument(item.get(name) ?? null) : "");
  return names.every((name) => textOf(a, name) === textOf(b, name));
}
