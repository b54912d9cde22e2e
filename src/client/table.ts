import { invalid } from "../base/errors.js";
import { type Content, TOMBSTONE } from "../model/content.js";
import { type Key, parseSortKey, type SortKey } from "../ring/keys.js";
import { deleteAll, deleteMany, getMany, putMany } from "./batches.js";
import { isWatched, traced } from "./calls.js";
import {
  type Change,
  type ChangesOptions,
  followChanges,
  formattedChange,
  type StoredChange,
} from "./changes/changes.js";
import { findPlace } from "./changes/follow.js";
import { checkSeesFields } from "./commands.js";
import { andThen } from "./format.js";
import { formattedItem, type Item, itemOf, type RawItem } from "./items.js";
import { copyKey } from "./keys.js";
import { ListingCalls } from "./listing-calls.js";
import {
  CALL_OPTIONS,
  type CallOptions,
  DELETE_MANY_OPTIONS,
  DELETE_OPTIONS,
  type DeleteManyOptions,
  type DeleteOptions,
  GET_OPTIONS,
  type GetOptions,
  NO_OPTIONS,
  PUT_MANY_OPTIONS,
  PUT_OPTIONS,
  type PutOptions,
  type ReadOptions,
  takeOptions,
  UPDATE_OPTIONS,
  type UpdateOptions,
} from "./options.js";
import { readItem, writeItem } from "./session/dispatch.js";
import { findTable } from "./session/find-table.js";
import type { Reading, WriteResult } from "./session/quorum-operations.js";
import type { Guarded, KeyIn, Timed } from "./typing.js";
import { runUpdate, type Updated } from "./update.js";
import { contentOf, decodeStrictly } from "./values.js";
import type { Feed } from "./watch/feed.js";
import { type WatchedItem, type WatchOptions, watchedItem, watchItem } from "./watch/watch.js";

/**
 * The items of one table. Every method reads its arguments at once. It rejects with a `RingletError`, and never throws.
 * `Sorted` is `true` if the table is known to have sort keys. `Input` is what its schema takes, where that differs from `T`.
 */
export class Table<T = unknown, Sorted extends boolean = boolean, Input = T> extends ListingCalls<T, Sorted> {
  get<K extends Key = Key, D extends string = string>(
    key: KeyIn<Sorted, K>,
    options: Timed<GetOptions<Uint8Array>, D> & { raw: true },
  ): Promise<RawItem | undefined>;
  get<V = T, K extends Key = Key, D extends string = string>(
    key: KeyIn<Sorted, K>,
    options?: Timed<GetOptions<V>, D>,
  ): Promise<Item<V> | undefined>;
  get<V>(key: Key, options: GetOptions<V> = NO_OPTIONS): Promise<Item<V> | undefined> {
    try {
      const ownKey = this.admit(key);
      const own = takeOptions(options, GET_OPTIONS);
      if (this.format.isPlain && !isWatched(own)) {
        return readItem(this.session, this.name, ownKey, own, (reading) =>
          itemOf(ownKey, reading, own, decodeStrictly),
        );
      }
      return this.onItem("get", ownKey, own, GET_OPTIONS, async (target) =>
        readItem(target.session, this.name, ownKey, own, (reading) =>
          formattedItem(target, reading, own, decodeStrictly),
        ),
      );
    } catch (error) {
      return this.refuse("get", key, error);
    }
  }

  /**
   * A key as it is stored, absence and conflicts included, for ways in that pass values on undecoded.
   * @internal
   */
  read<Result>(key: Key, options: ReadOptions, present: (reading: Reading) => Result): Promise<Result> {
    try {
      return readItem(this.session, this.name, this.admit(key), takeOptions(options, GET_OPTIONS), present);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  put<K extends Key = Key, W extends string = never, D extends string = string>(
    key: KeyIn<Sorted, K>,
    value: Uint8Array,
    options: Guarded<PutOptions, T, W, D> & Required<Pick<PutOptions, "kind">>,
  ): Promise<WriteResult>;
  put<K extends Key = Key, W extends string = never, D extends string = string>(
    key: KeyIn<Sorted, K>,
    value: Input,
    options?: Guarded<PutOptions, T, W, D>,
  ): Promise<WriteResult>;
  put(key: Key, value: unknown, given: Omit<PutOptions, "if"> = NO_OPTIONS): Promise<WriteResult> {
    try {
      const own = takeOptions<PutOptions>(given, PUT_OPTIONS);
      if (this.format.isPlain && !isWatched(own)) return this.write(key, contentOf(value, own.kind), own);
      if (own.if) checkSeesFields(this.format, "if");
      return this.onItem("put", key, own, PUT_OPTIONS, ({ session, name, key, format }) =>
        andThen(own.kind === undefined ? format.encode(value) : contentOf(value, own.kind), (content) =>
          writeItem(session, name, key, content, own),
        ),
      );
    } catch (error) {
      return this.refuse("put", key, error);
    }
  }

  /** Succeeds whether or not the key exists. */
  delete<K extends Key = Key, W extends string = never, D extends string = string>(
    key: KeyIn<Sorted, K>,
    options?: Guarded<DeleteOptions, T, W, D>,
  ): Promise<WriteResult>;
  delete(key: Key, given: Omit<DeleteOptions, "if"> = NO_OPTIONS): Promise<WriteResult> {
    return this.onItem("delete", key, given as DeleteOptions, DELETE_OPTIONS, ({ session, name, key, format }, own) => {
      if (own.if) checkSeesFields(format, "if");
      return writeItem(session, name, key, TOMBSTONE, own);
    });
  }

  /**
   * Reads, applies `change` and writes, never losing a concurrent update. On a strong table it starts again if the
   * item has changed, so `change` may run more than once. On a quorum table both updates survive, for `merge`.
   * One connection's updates of one key run in turn, and those that are waiting share one write.
   */
  update<V = T, K extends Key = Key, D extends string = string>(
    key: KeyIn<Sorted, K>,
    change: (value: V | undefined) => V | Promise<V>,
    options?: Timed<UpdateOptions<V>, D>,
  ): Promise<Item<V>>;
  /** `change` may also give `KEEP`, to write nothing, or `REMOVE`, to delete the item. There may then be no item to give. */
  update<V = T, K extends Key = Key, D extends string = string>(
    key: KeyIn<Sorted, K>,
    change: (value: NoInfer<V> | undefined) => Updated<NoInfer<V>> | Promise<Updated<NoInfer<V>>>,
    options?: Timed<UpdateOptions<V>, D>,
  ): Promise<Item<V> | undefined>;
  update<V>(
    key: Key,
    change: (value: V | undefined) => Updated<V> | Promise<Updated<V>>,
    options: UpdateOptions<V> = NO_OPTIONS,
  ): Promise<Item<V> | undefined> {
    return this.onItem("update", key, options, UPDATE_OPTIONS, (target, own) => {
      if (typeof change === "function") return runUpdate(target, change, own);
      throw invalid("update takes a function from old value to new");
    });
  }

  /** The item now, and then each newer state of it, with `undefined` for absence. A slow loop skips to the latest. */
  watch<K extends Key = Key, D extends string = string>(
    key: KeyIn<Sorted, K>,
    options: Timed<WatchOptions<Uint8Array>, D> & { raw: true },
  ): Feed<(WatchedItem<Uint8Array> & RawItem) | undefined>;
  watch<V = T, K extends Key = Key, D extends string = string>(
    key: KeyIn<Sorted, K>,
    options?: Timed<WatchOptions<V>, D>,
  ): Feed<WatchedItem<V> | undefined>;
  watch<V>(key: Key, options: WatchOptions<V> = NO_OPTIONS): Feed<WatchedItem<V> | undefined> {
    const target = { session: this.session, name: this.name, format: this.format, key: copyKey(key) };
    return watchItem(target, options, (reading, own) => watchedItem(target, reading, own));
  }

  /**
   * As `watch`, for ways in that pass values on undecoded.
   * @internal
   */
  watchReadings<Result>(key: Key, present: (reading: Reading) => Result): Feed<Result> {
    return watchItem({ session: this.session, name: this.name, key }, NO_OPTIONS, present);
  }

  /** Every put, delete and expiry of a table that has the option `changes`: each once, and in its item's order. */
  changes<D extends string = string>(options: Timed<ChangesOptions, D> & { raw: true }): Feed<Change<Uint8Array>>;
  changes<V = T, D extends string = string>(options?: Timed<ChangesOptions, D>): Feed<Change<V>>;
  changes<V>(options: ChangesOptions = NO_OPTIONS): Feed<Change<V>> {
    const { session, name, format } = this;
    return followChanges(session, name, options, (change, { raw }) => formattedChange<V>(change, format, raw));
  }

  /** A cursor for `changes` that comes before every change made after this call. */
  changesCursor<D extends string = string>(options: Timed<CallOptions, D> = NO_OPTIONS): Promise<string> {
    return this.onTable("changesCursor", options, CALL_OPTIONS, async ({ session, name }) =>
      (await findPlace(session, name, { from: "now" })).cursor.toString(),
    );
  }

  /**
   * As `changes`, for ways in that pass values on undecoded. The first result is of the cursor that it begins at.
   * @internal
   */
  storedChanges<Result>(
    options: ChangesOptions,
    presentStart: (cursor: string) => Result,
    present: (change: StoredChange) => Result,
  ): Feed<Result> {
    return followChanges(this.session, this.name, options, present, presentStart);
  }

  /** The results are in the order of the keys. */
  getMany<V = T, K extends Key = Key, D extends string = string>(
    keys: Iterable<KeyIn<Sorted, K>>,
    options: Timed<GetOptions<V>, D> = NO_OPTIONS,
  ): Promise<(Item<V> | undefined)[]> {
    return this.onTable("getMany", options, GET_OPTIONS, (target, own) => getMany(target, keys, own));
  }

  /** Not atomic: if it rejects, some of the items may have been written. A repeated key ends with its last value. */
  putMany<K extends Key = Key, D extends string = string>(
    entries: Iterable<readonly [key: KeyIn<Sorted, K>, value: Input]>,
    options: Timed<CallOptions & Pick<PutOptions, "w" | "sloppy" | "ttl">, D> = NO_OPTIONS,
  ): Promise<WriteResult[]> {
    return this.onTable("putMany", options, PUT_MANY_OPTIONS, (target, own) => putMany(target, entries, own));
  }

  /** Not atomic: if it rejects, some of the items may have been deleted. */
  deleteMany<K extends Key = Key, D extends string = string>(
    keys: Iterable<KeyIn<Sorted, K>>,
    options: Timed<DeleteManyOptions, D> = NO_OPTIONS,
  ): Promise<WriteResult[]> {
    return this.onTable("deleteMany", options, DELETE_MANY_OPTIONS, (target, own) => deleteMany(target, keys, own));
  }

  /** Deletes every item of one key, and gives their number. Not atomic: items written meanwhile may stay. */
  deleteAll<D extends string = string>(
    key: string,
    options: Timed<DeleteManyOptions, D> = NO_OPTIONS,
  ): Promise<number> {
    return this.onItem("deleteAll", key, options, DELETE_MANY_OPTIONS, (target, own) => deleteAll(target, key, own));
  }

  /**
   * A sort key that was typed as text, as this table's type.
   * @internal
   */
  async parseSort(text: string): Promise<SortKey> {
    return parseSortKey(await findTable(this.session, this.name), text);
  }

  /**
   * A key whose sort key, if any, was typed as text.
   * @internal
   */
  async parseKey(key: string, sort: string | undefined): Promise<Key> {
    return sort === undefined ? key : [key, await this.parseSort(sort)];
  }

  private admit(key: Key): Key {
    this.session.checkOpen();
    return copyKey(key);
  }

  private refuse(operation: string, key: Key, error: unknown): Promise<never> {
    return traced({ operation, table: this.name, key }, () => Promise.reject(error));
  }

  /**
   * Stores content as it is, with its own expiry unless `ttl` is given. Unlike the public methods, it may throw.
   * @internal
   */
  write(key: Key, content: Content, options: PutOptions): Promise<WriteResult> {
    return writeItem(this.session, this.name, this.admit(key), content, options);
  }
}
