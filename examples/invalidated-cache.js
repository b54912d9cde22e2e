// A cache in this process, which forgets an item as soon as any client changes it.
import { setTimeout as sleep } from "node:timers/promises";

/** `table` has the option `changes`, and no sort key. The signal stops it. */
export async function openCache(table, { signal, size = 10_000, onError = console.error }) {
  // It holds promises, so a change that comes during a read drops that read's result too.
  const reads = new Map();
  let cursor = await table.changesCursor({ signal });

  async function follow() {
    while (!signal.aborted) {
      try {
        cursor ??= await table.changesCursor({ signal });
        for await (const { key } of table.changes({ cursor, signal, raw: true })) reads.delete(key);
        return;
      } catch (error) {
        // Changes may be missed from here until there is a new cursor, so nothing is kept meanwhile.
        cursor = undefined;
        reads.clear();
        if (!signal.aborted) onError(error);
        await sleep(1000, undefined, { signal }).catch(() => {});
      }
    }
  }
  void follow();

  return function get(key) {
    if (reads.has(key)) return reads.get(key);
    const read = table.get(key).then((item) => item?.value);
    if (reads.size >= size) reads.delete(reads.keys().next().value);
    if (cursor) reads.set(key, read);
    read.catch(() => reads.delete(key));
    return read;
  };
}
