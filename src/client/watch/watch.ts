import { RingletError } from "../../base/errors.js";
import type { Table } from "../../ring/cluster-map.js";
import { type Key, positionIn } from "../../ring/keys.js";
import type { Position } from "../../ring/position.js";
import type { ItemTarget } from "../calls.js";
import type { Eventually } from "../format.js";
import { formattedItem, type Item } from "../items.js";
import { CALL_OPTIONS, type GetOptions, type OptionName } from "../options.js";
import { dispatch, type Runnable } from "../session/dispatch.js";
import { type Reading, readingOf } from "../session/quorum-operations.js";
import type { Session } from "../session/session.js";
import { StrongRead } from "../session/strong-operations.js";
import type { Subscription } from "../session/subscription.js";
import { decodeStrictly } from "../values.js";
import { type Feed, openFeed } from "./feed.js";
import { lookOnNews, Subscribe } from "./news.js";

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
  let tableId: number | undefined;
  let isPinned = false;
  let position!: Position;
  const run = <T>(plan: () => Runnable<T>): Promise<T> =>
    dispatch(session, name, (table: Table) => {
      // Another table of the same name has other items, whose states do not follow from those shown so far.
      if (isPinned && table.id !== tableId) throw dropped(name);
      tableId = table.id;
      position = positionIn(table, key);
      return plan();
    });
  const look = async (subscription: Subscription): Promise<Reading> => {
    const reply = await run(() => new Subscribe(session, position, subscription));
    isPinned = true;
    return reply ? readingOf(session, position, reply) : run(() => new StrongRead(session, position, (read) => read));
  };

  let shown: { readonly version: string; readonly count: number } | undefined;
  try {
    for await (const reading of lookOnNews(session, look)) {
      const { version } = reading;
      const count = reading.contents.length;
      // A purge gives absence a new version. And under one version values can only expire: if one seems to be back,
      // a clock has stepped back.
      if (shown && (version === shown.version ? count >= shown.count : count + shown.count === 0)) continue;
      shown = { version, count };
      yield await present(reading);
    }
  } catch (error) {
    throw shown && error instanceof RingletError && error.code === "no-such-table" ? dropped(name) : error;
  }
}

function dropped(name: string): RingletError {
  return new RingletError("no-such-table", `The table ${JSON.stringify(name)} was dropped while it was watched`);
}
