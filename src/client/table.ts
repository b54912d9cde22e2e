import { isUint8Array } from "node:util/types";
import { invalid } from "../base/errors.js";
import { type Content, TOMBSTONE } from "../model/content.js";
import type { IndexStatus } from "../protocol/status.js";
import { KEEP_EXPIRY } from "../protocol/strong-items.js";
import type { Table as TableEntry } from "../ring/cluster-map.js";
import { type Key, parseSortKey, positionIn, type SortKey } from "../ring/keys.js";
import { getMany, putMany } from "./batches.js";
import { createIndex, describeIndex, dropIndex, type IndexOptions, listIndexes } from "./indexes.js";
import { dateOf, type Item, itemOf, type ListedItem, listedItemOf, type RawItem } from "./items.js";
import { copyKey } from "./keys.js";
import { conditionsOf, copyWhere, type Where } from "./listing/conditions.js";
import { type FindOptions, findSource } from "./listing/find.js";
import { Listing, type Source } from "./listing/listing.js";
import { type ListOptions, type QueryOptions, querySource, type ScanOptions, scanSource } from "./listing/ranges.js";
import {
  BOUND_OPTIONS,
  checkOptions,
  checkSuits,
  copyOptions,
  DELETE_OPTIONS,
  type DeleteOptions,
  FIND_OPTIONS,
  GET_OPTIONS,
  type GetOptions,
  INCREMENT_OPTIONS,
  type IncrementOptions,
  NO_OPTIONS,
  needsStrongTable,
  type OptionName,
  PUT_OPTIONS,
  type PutOptions,
  type ReadOptions,
  takeOptions,
  ttlMsOf,
  UPDATE_OPTIONS,
  type UpdateOptions,
} from "./options.js";
import { dispatch, readItem, writeItem } from "./session/dispatch.js";
import { findTable } from "./session/find-table.js";
import type { Reading, WriteResult } from "./session/quorum-operations.js";
import type { Session } from "./session/session.js";
import { StrongChange } from "./session/strong-operations.js";
import { runUpdate } from "./update.js";
import { decodeStrictly, encodeBytes, encodeValue } from "./values.js";

/** The items of one table. Every method reads its arguments at once. It rejects with a `RingletError`, and never throws. */
export class Table<T = unknown> {
  constructor(
    protected readonly session: Session,
    readonly name: string,
  ) {}

  /**
   * For tools that make calls of their own.
   * @internal
   */
  get origin(): Session {
    return this.session;
  }

  get(key: Key, options: GetOptions<Uint8Array> & { raw: true }): Promise<RawItem | undefined>;
  get<V = T>(key: Key, options?: GetOptions<V>): Promise<Item<V> | undefined>;
  get<V>(key: Key, options: GetOptions<V> = NO_OPTIONS): Promise<Item<V> | undefined> {
    try {
      const ownKey = this.admit(key);
      const own = takeOptions(options, GET_OPTIONS);
      return readItem(this.session, this.name, ownKey, own, (reading) => itemOf(ownKey, reading, own, decodeStrictly));
    } catch (error) {
      return Promise.reject(error);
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

  put(key: Key, value: Uint8Array, options: PutOptions & Required<Pick<PutOptions, "kind">>): Promise<WriteResult>;
  put(key: Key, value: T, options?: PutOptions): Promise<WriteResult>;
  put(key: Key, value: unknown, options: PutOptions = NO_OPTIONS): Promise<WriteResult> {
    try {
      const own = takeOptions(options, PUT_OPTIONS);
      if (own.kind === undefined) return this.write(key, encodeValue(value), own);
      if (isUint8Array(value)) return this.write(key, encodeBytes(value, own.kind), own);
      throw invalid("The option kind is for a Uint8Array: other values have their own kind");
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Succeeds whether or not the key exists. */
  async delete(key: Key, options: DeleteOptions = NO_OPTIONS): Promise<WriteResult> {
    return this.write(key, TOMBSTONE, takeOptions(options, DELETE_OPTIONS));
  }

  /** Strong tables only. Adds to an integer, counting an absent key as 0, and gives the new number. */
  increment(key: Key, by = 1, options: IncrementOptions = NO_OPTIONS): Promise<number> {
    return this.incrementItem(key, by, options, ({ value }) => value);
  }

  /**
   * As `increment`, with the version and expiry.
   * @internal
   */
  incrementItem<Result>(
    key: Key,
    by: number,
    options: IncrementOptions,
    present: (item: Item<number>) => Result,
  ): Promise<Result> {
    try {
      const ownKey = this.admit(key);
      const { ttl, idempotencyKey } = takeOptions(options, INCREMENT_OPTIONS);
      return dispatch(this.session, this.name, (table) => {
        if (!table.options.strong) throw needsStrongTable(table, "increment");
        if (!Number.isSafeInteger(by)) throw invalid("increment takes an integer within ±(2^53 - 1)");
        const intent = { effect: by, ttlMs: ttlMsOf(ttl) || KEEP_EXPIRY, idempotencyKey };
        return new StrongChange(this.session, positionIn(table, ownKey), intent, ({ number, expiresAt }, version) =>
          present({ value: number, version, expiresAt: dateOf(expiresAt) }),
        );
      });
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Reads, applies `change` and writes, never losing a concurrent update. On a strong table it starts again if the
   * item has changed, so `change` may run more than once. On a quorum table both updates survive, for `merge`.
   * One connection's updates of one key run in turn.
   */
  update<V = T>(
    key: Key,
    change: (value: V | undefined) => V | Promise<V>,
    options: UpdateOptions<V> = NO_OPTIONS,
  ): Promise<Item<V>> {
    const { session, name } = this;
    return session.accept(() => {
      const own = takeOptions(options, UPDATE_OPTIONS);
      if (typeof change === "function") return runUpdate({ session, name, key: copyKey(key), change, options: own });
      throw invalid("update takes a function from old value to new");
    });
  }

  /** The results are in the order of the keys. */
  getMany<V = T>(keys: Iterable<Key>, options: GetOptions<V> = NO_OPTIONS): Promise<(Item<V> | undefined)[]> {
    return this.session.accept(() => getMany(this.session, this.name, keys, options));
  }

  /** Not atomic: if it rejects, some of the items may have been written. A repeated key ends with its last value. */
  putMany(
    entries: Iterable<readonly [key: Key, value: T]>,
    options: Pick<PutOptions, "w" | "sloppy" | "ttl"> = NO_OPTIONS,
  ): Promise<WriteResult[]> {
    return this.session.accept(() => putMany(this.session, this.name, entries, options));
  }

  /** One key's items, in the order of their sort keys. */
  query<V = T>(key: string, options: QueryOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    return this.list(options, BOUND_OPTIONS, (table, own) => querySource(this.session, table, key, own));
  }

  /** Every item, or those with keys within the bounds: by key in an ordered table, and otherwise in no order. */
  scan<V = T>(options: ScanOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    return this.list(options, BOUND_OPTIONS, (table, own) => scanSource(this.session, table, own));
  }

  /** The items that meet every condition. Each field needs an index. */
  find<V = T>(where: Where, options: FindOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    const ownWhere = copyWhere(where);
    return this.list(options, FIND_OPTIONS, (table, own) =>
      findSource(this.session, table, conditionsOf(table, ownWhere), own),
    );
  }

  /** Resolves once the index is built, while the table stays in use. One that exists need only have the options given. */
  createIndex(field: string, options: IndexOptions = NO_OPTIONS): Promise<void> {
    return this.session.accept(() => createIndex(this.session, this.name, field, options));
  }

  dropIndex(field: string): Promise<void> {
    return this.session.accept(() => dropIndex(this.session, this.name, field));
  }

  describeIndex(field: string): Promise<IndexStatus> {
    return this.session.accept(() => describeIndex(this.session, this.name, field));
  }

  listIndexes(): Promise<IndexStatus[]> {
    return this.session.accept(() => listIndexes(this.session, this.name));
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

  private list<V, Options extends ListOptions>(
    given: Options,
    allowed: readonly OptionName[],
    open: (table: TableEntry, options: Options) => Source,
  ): Listing<ListedItem<V>> {
    const options = copyOptions(given, allowed);
    const sourceOf = async (map: "known" | "latest"): Promise<Source> => {
      checkOptions(options, allowed);
      if (map === "latest") await this.session.latestMap();
      const table = await findTable(this.session, this.name);
      checkSuits(table, options);
      return open(table, options);
    };
    return new Listing(this.session, sourceOf, options, (row, table) => listedItemOf<V>(row, table, options.raw));
  }

  /**
   * Stores content as it is, with its own expiry unless `ttl` is given. Unlike the public methods, it may throw.
   * @internal
   */
  write(key: Key, content: Content, options: PutOptions): Promise<WriteResult> {
    return writeItem(this.session, this.name, this.admit(key), content, options);
  }
}
