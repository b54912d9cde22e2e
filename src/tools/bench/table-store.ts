import type { Table } from "../../client/table.js";
import type { Scanned, Store } from "./dataset.js";

/** Concurrent writes of an item are all alike, so anything else is passed on for the check to refuse. */
const MERGING = { merge: (values: unknown[]): unknown => (new Set(values).size === 1 ? values[0] : values) };

const valueIn = (item: { readonly value: unknown } | undefined): unknown => item?.value;

/** A table, used as an application would use it. Only an ordered one can scan. */
export function tableStore(table: Table, { strong = false }: { readonly strong?: boolean | undefined } = {}): Store {
  const options = strong ? undefined : MERGING;
  return {
    read: (key) => table.get(key, options).then(valueIn),
    write: (key, value) => table.put(key, value),
    readModifyWrite: (key, change) => table.update(key, change, options),
    async scan(from, limit) {
      const items: Scanned[] = [];
      for await (const item of table.scan({ from, limit })) {
        items.push(item.values ? { key: item.key, value: MERGING.merge(item.values) } : item);
      }
      return items;
    },
  };
}
