// `getMany`, `putMany` and `deleteMany`. Each copies all of its input at once, and then sends a part of it at a time.
import { invalid } from "../base/errors.js";
import { type Content, TOMBSTONE } from "../model/content.js";
import { type Key, keyAt, type SortKey } from "../ring/keys.js";
import type { TableTarget } from "./calls.js";
import { andThen, type Eventually, type Format, mapAll } from "./format.js";
import { formattedItem, type Item } from "./items.js";
import { aboutKey, copyKey, forKey, nameOf } from "./keys.js";
import { ListingStats } from "./listing/listing.js";
import { querySource } from "./listing/ranges.js";
import { checkSuits, type DeleteOptions, type GetOptions, type PutOptions, ttlMsOf } from "./options.js";
import { readItem, writeItem } from "./session/dispatch.js";
import { fetchTable } from "./session/find-table.js";
import type { WriteResult } from "./session/quorum-operations.js";

/** Enough to fill every link's batches, and few enough that no queue overflows. */
const WINDOW = 256;

export function getMany<V>(
  { session, name, format }: TableTarget,
  keys: Iterable<Key>,
  options: GetOptions<V>,
): Promise<(Item<V> | undefined)[]> {
  const inputs = Array.from(iterable(keys), (key) => ({ key: copyKey(key) }));
  return inWindow(inputs, ({ key }) =>
    readItem(session, name, key, options, (reading) => formattedItem({ key, format }, reading, options)),
  );
}

export function putMany(
  { session, name, format }: TableTarget,
  entries: Iterable<readonly [Key, unknown]>,
  options: PutOptions,
): Eventually<WriteResult[]> {
  ttlMsOf(options.ttl);
  const latest = new Map<string, Promise<WriteResult>>();
  return andThen(
    mapAll(iterable(entries), (entry) => encodeEntry(entry, format)),
    (inputs) =>
      inWindow(inputs, ({ key, content }) => {
        const id = typeof key === "string" ? key : nameOf(key);
        const put = (): Promise<WriteResult> => writeItem(session, name, key, content, options);
        const written = latest.get(id)?.then(put) ?? put();
        latest.set(id, written);
        return written;
      }),
  );
}

export function deleteMany(
  { session, name }: TableTarget,
  keys: Iterable<Key>,
  options: DeleteOptions,
): Promise<WriteResult[]> {
  const inputs = Array.from(iterable(keys), (key) => ({ key: copyKey(key) }));
  return inWindow(inputs, ({ key }) => writeItem(session, name, key, TOMBSTONE, options));
}

/** Lists the key's items a page at a time, and deletes each. Gives how many it listed. */
export async function deleteAll(target: TableTarget, key: string, options: DeleteOptions): Promise<number> {
  const { session, name } = target;
  // By an old map, a table that was made anew would look dropped.
  const table = await fetchTable(session, name);
  checkSuits(table, options);
  if (!table.options.sort) throw invalid(`deleteAll needs a table with a sort key, and ${name} has none: use delete`);
  let deleted = 0;
  const source = querySource(session, table, key, {});
  for await (const { rows } of source.batches(undefined, Number.POSITIVE_INFINITY, new ListingStats())) {
    const keys = rows.map(({ position }): Key => [key, keyAt(table, position).sort as SortKey]);
    await deleteMany(target, keys, options);
    deleted += rows.length;
  }
  return deleted;
}

function encodeEntry(entry: readonly [Key, unknown], format: Format): Eventually<{ key: Key; content: Content }> {
  if (!Array.isArray(entry)) throw invalid("putMany takes [key, value] pairs");
  const key = copyKey(entry[0]);
  return andThen(
    forKey(key, () => format.encode(entry[1])),
    (content) => ({ key, content }),
  );
}

function iterable<Input>(inputs: Iterable<Input>): Iterable<Input> {
  if (typeof inputs === "object" && typeof inputs?.[Symbol.iterator] === "function") return inputs;
  throw invalid("Expected an array or another iterable");
}

/** Runs `work` on each input, a bounded number at a time. After a failure it starts no more, and rejects once all end. */
async function inWindow<Input extends { readonly key: Key }, Output>(
  inputs: readonly Input[],
  work: (input: Input) => Promise<Eventually<Output>>,
): Promise<Output[]> {
  const outputs = new Array<Output>(inputs.length);
  const failures: unknown[] = [];
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < inputs.length && failures.length === 0) {
      const index = next++;
      const input = inputs[index] as Input;
      try {
        outputs[index] = await work(input);
      } catch (error) {
        failures.push(aboutKey(input.key, error));
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(WINDOW, inputs.length) }, worker));
  if (failures.length > 0) throw failures[0];
  return outputs;
}
