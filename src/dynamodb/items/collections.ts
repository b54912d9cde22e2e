import * as v from "valibot";
import type { Session } from "../../client/session/session.js";
import { figuresOf } from "../tables/figures.js";
import { keyAttributes } from "../values/keys.js";
import { wireItem } from "../values/print.js";
import { oneOf } from "../wire/parameters.js";
import type { Planned } from "./writes.js";

const GB = 2 ** 30;

export const ReturnItemCollectionMetrics = v.optional(oneOf(["SIZE", "NONE"]));

/** By table, for those with local indexes. One key's items are not measured, so its table's size is the upper bound. */
export async function collectionMetrics(
  session: Session,
  writes: readonly Planned[],
): Promise<Record<string, object[]> | undefined> {
  const indexed = writes.filter(({ table }) => table.indexes.some(({ global }) => !global));
  if (indexed.length === 0) return undefined;
  const figures = await figuresOf(session);
  const metrics = new Map<string, object[]>();
  for (const { table, attributes } of indexed) {
    const { bytes = 0 } = figures?.tables?.find(({ id }) => id === table.entry.id) ?? {};
    const ItemCollectionKey = wireItem(keyAttributes({ hash: table.schema.hash }, attributes));
    const metric = { ItemCollectionKey, SizeEstimateRangeGB: [0, Math.floor(bytes / GB) + 1] };
    metrics.set(table.name, [...(metrics.get(table.name) ?? []), metric]);
  }
  return Object.fromEntries(metrics);
}
