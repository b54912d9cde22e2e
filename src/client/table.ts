import { isUint8Array } from "node:util/types";
import { invalid } from "../base/errors.js";
import { type Content, TOMBSTONE } from "../model/content.js";
import type { IndexStatus } from "../protocol/status.js";
import { type Key, parseSortKey, type SortKey } from "../ring/keys.js";
import { deleteAll, deleteMany, getMany, putMany } from "./batches.js";
import { isWatched, traced } from "./calls.js";
import { checkSeesFields } from "./commands.js";
import { andThen } from "./format.js";
import { createIndex, describeIndex, dropIndex, type IndexOptions, listIndexes } from "./indexes.js";
import { formattedItem, type Item, itemOf, type ListedItem, type RawItem } from "./items.js";
import { copyKey } from "./keys.js";
import { conditionOf, copyWhere, type Where } from "./listing/conditions.js";
import { type FindOptions, findSource } from "./listing/find.js";
import type { Listing } from "./listing/listing.js";
import { type QueryOptions, querySource, type ScanOptions, scanSource } from "./listing/ranges.js";
import {
  BOUND_OPTIONS,
  CALL_OPTIONS,
  type CallOptions,
  DELETE_MANY_OPTIONS,
  DELETE_OPTIONS,
  type DeleteManyOptions,
  type DeleteOptions,
  FIND_OPTIONS,
  GET_OPTIONS,
  type GetOptions,
  INDEX_OPTIONS,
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
import { StrongCalls } from "./strong-calls.js";
import { runUpdate, type Updated } from "./update.js";
import { decodeStrictly, encodeBytes, encodeValue } from "./values.js";

/** The items of one table. Every method reads its arguments at once. It rejects with a `RingletError`, and never throws. */
export class Table<T = unknown, _Sorted extends boolean = boolean, _Input = T> extends StrongCalls<T> {
  get(key: Key, options: GetOptions<Uint8Array> & { raw: true }): Promise<RawItem | undefined>;
  get<V = T>(key: Key, options?: GetOptions<V>): Promise<Item<V> | undefined>;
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

  put(key: Key, value: Uint8Array, options: PutOptions & Required<Pick<PutOptions, "kind">>): Promise<WriteResult>;
  put(key: Key, value: T, options?: PutOptions): Promise<WriteResult>;
  put(key: Key, value: unknown, options: PutOptions = NO_OPTIONS): Promise<WriteResult> {
    try {
      const own = takeOptions(options, PUT_OPTIONS);
      if (this.format.isPlain && !isWatched(own)) return this.write(key, contentOf(value, own), own);
      if (own.if) checkSeesFields(this.format, "if");
      return this.onItem("put", key, own, PUT_OPTIONS, ({ session, name, key, format }) =>
        andThen(own.kind === undefined ? format.encode(value) : contentOf(value, own), (content) =>
          writeItem(session, name, key, content, own),
        ),
      );
    } catch (error) {
      return this.refuse("put", key, error);
    }
  }

  /** Succeeds whether or not the key exists. */
  delete(key: Key, options: DeleteOptions = NO_OPTIONS): Promise<WriteResult> {
    return this.onItem("delete", key, options, DELETE_OPTIONS, ({ session, name, key, format }, own) => {
      if (own.if) checkSeesFields(format, "if");
      return writeItem(session, name, key, TOMBSTONE, own);
    });
  }

  /**
   * Reads, applies `change` and writes, never losing a concurrent update. On a strong table it starts again if the
   * item has changed, so `change` may run more than once. On a quorum table both updates survive, for `merge`.
   * One connection's updates of one key run in turn.
   */
  update<V = T>(
    key: Key,
    change: (value: V | undefined) => V | Promise<V>,
    options?: UpdateOptions<V>,
  ): Promise<Item<V>>;
  /** `change` may also give `KEEP`, to write nothing, or `REMOVE`, to delete the item. There may then be no item to give. */
  update<V = T>(
    key: Key,
    change: (value: NoInfer<V> | undefined) => Updated<NoInfer<V>> | Promise<Updated<NoInfer<V>>>,
    options?: UpdateOptions<V>,
  ): Promise<Item<V> | undefined>;
  update<V>(
    key: Key,
    change: (value: V | undefined) => Updated<V> | Promise<Updated<V>>,
    options: UpdateOptions<V> = NO_OPTIONS,
  ): Promise<Item<V> | undefined> {
    return this.onItem("update", key, options, UPDATE_OPTIONS, (target, own) => {
      if (typeof change === "function") return runUpdate({ ...target, change, options: own });
      throw invalid("update takes a function from old value to new");
    });
  }

  /** The results are in the order of the keys. */
  getMany<V = T>(keys: Iterable<Key>, options: GetOptions<V> = NO_OPTIONS): Promise<(Item<V> | undefined)[]> {
    return this.onTable("getMany", options, GET_OPTIONS, (target, own) => getMany(target, keys, own));
  }

  /** Not atomic: if it rejects, some of the items may have been written. A repeated key ends with its last value. */
  putMany(
    entries: Iterable<readonly [key: Key, value: T]>,
    options: CallOptions & Pick<PutOptions, "w" | "sloppy" | "ttl"> = NO_OPTIONS,
  ): Promise<WriteResult[]> {
    return this.onTable("putMany", options, PUT_MANY_OPTIONS, (target, own) => putMany(target, entries, own));
  }

  /** Not atomic: if it rejects, some of the items may have been deleted. */
  deleteMany(keys: Iterable<Key>, options: DeleteManyOptions = NO_OPTIONS): Promise<WriteResult[]> {
    return this.onTable("deleteMany", options, DELETE_MANY_OPTIONS, (target, own) => deleteMany(target, keys, own));
  }

  /** Deletes every item of one key, and gives their number. Not atomic: items written meanwhile may stay. */
  deleteAll(key: string, options: DeleteManyOptions = NO_OPTIONS): Promise<number> {
    return this.onTable("deleteAll", options, DELETE_MANY_OPTIONS, (target, own) => deleteAll(target, key, own));
  }

  /** One key's items, in the order of their sort keys. */
  query<V = T>(key: string, options: QueryOptions & CallOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    return this.list({ operation: "query", key }, options, BOUND_OPTIONS, (session, table, own) =>
      querySource(session, table, key, own),
    );
  }

  /** Every item, or those with keys within the bounds: by key in an ordered table, and otherwise in no order. */
  scan<V = T>(options: ScanOptions & CallOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    return this.list({ operation: "scan" }, options, BOUND_OPTIONS, (session, table, own) =>
      scanSource(session, table, own),
    );
  }

  /** The items that meet every condition. One index, or the option `key`, must narrow the search. */
  find<V = T>(where: Where, options: FindOptions & CallOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    const ownWhere = copyWhere(where);
    return this.list({ operation: "find" }, options, FIND_OPTIONS, (session, table, own) =>
      findSource(session, table, conditionOf(table, ownWhere, own.orderBy), own),
    );
  }

  /** Resolves once the index is built, while the table stays in use. One that exists need only have the options given. */
  createIndex(field: string, options: IndexOptions & CallOptions = NO_OPTIONS): Promise<void> {
    return this.onTable("createIndex", options, INDEX_OPTIONS, ({ session, name }, { signal, timeout, ...own }) =>
      createIndex(session, name, field, own),
    );
  }

  dropIndex(field: string, options: CallOptions = NO_OPTIONS): Promise<void> {
    return this.onTable("dropIndex", options, CALL_OPTIONS, ({ session, name }) => dropIndex(session, name, field));
  }

  describeIndex(field: string, options: CallOptions = NO_OPTIONS): Promise<IndexStatus> {
    return this.onTable("describeIndex", options, CALL_OPTIONS, ({ session, name }) =>
      describeIndex(session, name, field),
    );
  }

  listIndexes(options: CallOptions = NO_OPTIONS): Promise<IndexStatus[]> {
    return this.onTable("listIndexes", options, CALL_OPTIONS, ({ session, name }) => listIndexes(session, name));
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

function contentOf(value: unknown, { kind }: PutOptions): Content {
  if (kind === undefined) return encodeValue(value);
  if (isUint8Array(value)) return encodeBytes(value, kind);
  throw invalid("The option kind is for a Uint8Array: other values have their own kind");
}
