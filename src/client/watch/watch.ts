import type { Key } from "../../ring/keys.js";
import type { ItemTarget } from "../calls.js";
import type { Eventually } from "../format.js";
import { formattedItem, type Item } from "../items.js";
import { CALL_OPTIONS, type GetOptions, type OptionName } from "../options.js";
import type { Reading } from "../session/quorum-operations.js";
import type { Session } from "../session/session.js";
import { decodeStrictly } from "../values.js";
import { type Feed, openFeed } from "./feed.js";
import { ItemLooks, isNews, type Shown, shownOf } from "./item-looks.js";
import { lookOnNews } from "./news.js";

export type WatchOptions<T> = Omit<GetOptions<T>, "r" | "sloppy">;

export interface WatchedItem<T> extends Item<T> {
  /** In a conflict, unless `merge` was given: all the values, oldest first. `value` is then the last of them. */
  readonly values?: T[];
}

const WATCH_OPTIONS: readonly OptionName[] = ["merge", "raw", ...CALL_OPTIONS];

/** Each state of an item, as `present` shows it. */
export function watchItem<V, Result>(
  { session, name, key }: Omit<ItemTarget, "format">,
  options: WatchOptions<V>,
  present: (reading: Reading, options: WatchOptions<V>) => Eventually<Result>,
): Feed<Result> {
  return openFeed(session, { operation: "watch", table: name, key }, options, WATCH_OPTIONS, (scoped, own) =>
    statesOf(scoped, name, key, (reading) => present(reading, own)),
  );
}

/** A conflict is a state like any other, and a loop that it threw out of would miss the write that resolves it. */
export async function watchedItem<V>(
  target: Pick<ItemTarget, "key" | "format">,
  reading: Reading,
  { raw, merge }: WatchOptions<V>,
): Promise<WatchedItem<V> | undefined> {
  if (merge || reading.contents.length < 2) return formattedItem(target, reading, { raw, merge }, decodeStrictly);
  const keepAll = (values: V[]): V => values as V;
  const item = (await formattedItem(target, reading, { raw, merge: keepAll }, decodeStrictly)) as Item<V[]>;
  const { value: values } = item;
  return { ...item, value: values.at(-1) as V, values, ...(raw && { kind: reading.contents.at(-1)?.kind }) };
}

async function* statesOf<Result>(
  session: Session,
  name: string,
  key: Key,
  present: (reading: Reading) => Eventually<Result>,
): AsyncGenerator<Result> {
  const looks = new ItemLooks(name, key);
  let shown: Shown | undefined;
  for await (const reading of lookOnNews(session, (subscription) => looks.look(session, subscription))) {
    if (!isNews(shownOf(reading), shown)) continue;
    shown = shownOf(reading);
    yield await present(reading);
  }
}
