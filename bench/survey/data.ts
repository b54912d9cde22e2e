// What the survey reads and writes: a set of items for each size of value, in the main table and those beside it.
import type { Database, Key, TableRequest } from "../../dist/client/index.js";
import { forEachIndex } from "../../src/tools/bench/closed-loop.js";
import { type KeptCluster, keyOf, loadersFor, SMALL_BYTES, textOf } from "../kept-cluster.js";

export interface Size {
  readonly name: string;
  readonly bytes: number;
  readonly callers: number;
  /** Items in a batch, and in a listing. */
  readonly group: number;
  /** Items that a cell may make for itself. */
  readonly spare: number;
  /** The number of its first key. Those of all sizes lie side by side in a table, whose order is the keys' hashes. */
  readonly first: number;
  /** How many the main table has, and each table beside it. */
  readonly items: number;
  readonly sideItems: number;
}

export const SIZE_NAMES = ["100B", "10KB", "1MiB"] as const;
/** Above the number of every stored key. */
export const FIRST_SPARE = 2_000_000_000;
const MAX_SIDE_ITEMS = 100_000;

export function sizesFor(items: number): [Size, Size, Size] {
  const sideItems = Math.min(items, MAX_SIDE_ITEMS);
  return [
    { name: "100B", bytes: SMALL_BYTES, callers: 64, group: 20, spare: 5000, first: 0, items, sideItems },
    { name: "10KB", bytes: 10_000, callers: 16, group: 20, spare: 1000, first: 1.2e9, items: 2000, sideItems: 400 },
    { name: "1MiB", bytes: 2 ** 20, callers: 4, group: 3, spare: 16, first: 1.5e9, items: 36, sideItems: 12 },
  ];
}

interface SideTable {
  readonly options: TableRequest;
  readonly index?: { readonly global?: "hashed" };
  item(size: Size, number: number): [key: Key, value: unknown];
}

/** The number of a group's first item. */
export const groupOf = ({ first, group }: Size, number: number): number => number - ((number - first) % group);

/** As JSON, it has exactly the size's bytes. */
export function documentOf({ bytes }: Size, group: number): { group: string; text: string } {
  const empty = { group: `g${group}`, text: "" };
  return { ...empty, text: textOf(keyOf(group), bytes - JSON.stringify(empty).length) };
}

const inGroup: SideTable["item"] = (size, number) => {
  const group = groupOf(size, number);
  return [`${keyOf(group)}/${number - group}`, documentOf(size, group)];
};

export const SIDE_TABLES: Record<string, SideTable> = {
  strong: { options: { strong: true }, item: ({ bytes }, number) => [keyOf(number), textOf(keyOf(number), bytes)] },
  sorted: {
    options: { sort: "number" },
    item: (size, number) => [[keyOf(groupOf(size, number)), number], documentOf(size, groupOf(size, number))],
  },
  ordered: { options: { ordered: true }, item: inGroup },
  local: { options: {}, index: {}, item: inGroup },
  global: { options: {}, index: { global: "hashed" }, item: inGroup },
};

export async function loadSideTables(kept: KeptCluster, sizes: readonly Size[]): Promise<void> {
  for (const [name, { options, index, item }] of Object.entries(SIDE_TABLES)) {
    const table = await kept.cluster.db.createTable(name, options);
    if (index) await table.createIndex("group", index);
    for (const size of sizes) {
      await kept.loadOnce(`${name}-${size.name}`, size.sideItems, size.bytes, (db, at) =>
        db.table(name).put(...item(size, size.first + at)),
      );
    }
  }
}

export function keysFrom(first: number, count: number): string[] {
  return Array.from({ length: count }, (_, at) => keyOf(first + at));
}

export function store(db: Database, keys: readonly string[], bytes: number, name = "default"): Promise<void> {
  return forEachIndex(keys.length, { callers: loadersFor(bytes) }, (at) => {
    const key = keys[at] as string;
    return db.table(name).put(key, textOf(key, bytes));
  });
}

export function erase(db: Database, keys: readonly string[]): Promise<void> {
  return forEachIndex(keys.length, { callers: loadersFor(SMALL_BYTES) }, (at) => db.delete(keys[at] as string));
}
