import { isUint8Array } from "node:util/types";
import { RingletError } from "../base/errors.js";
import { dispatch, findTable, isDropped } from "../forwarding/origin/dispatch.js";
import { type Reading, Write, type WriteResult } from "../forwarding/origin/quorum-operations.js";
import { readOperation } from "../forwarding/origin/reads.js";
import type { Session } from "../forwarding/origin/session.js";
import { StrongChange } from "../forwarding/origin/strong-operations.js";
import { KEEP_EXPIRY } from "../forwarding/strong/calls.js";
import type { IndexStatus } from "../peer/status-schema.js";
import type { Table as TableEntry } from "../ring/cluster-map.js";
import { type Key, parseSortKey, positionIn, type SortKey } from "../ring/keys.js";
import { type Content, TOMBSTONE } from "../storage/content.js";
import { createIndex, describeIndex, dropIndex, type IndexOptions, listIndexes } from "./indexes.js";
import { dateOf, type Item, itemOf, type ListedItem, listedItemOf, type RawItem } from "./items.js";
import { conditionsOf, type Where } from "./listing/conditions.js";
import { type FindOptions, findSource } from "./listing/find.js";
import { Listing, type Source } from "./listing/listing.js";
import { type ListOptions, type QueryOptions, querySource, type ScanOptions, scanSource } from "./listing/ranges.js";
import {
  BOUND_OPTIONS,
  checkOptions,
  checkSuits,
  DELETE_OPTIONS,
  type DeleteOptions,
  FIND_OPTIONS,
  GET_OPTIONS,
  type GetOptions,
  INCREMENT_OPTIONS,
  type IncrementOptions,
  needsStrongTable,
  type OptionName,
  PUT_OPTIONS,
  type PutOptions,
  type ReadOptions,
  ttlMsOf,
  UPDATE_OPTIONS,
  type UpdateOptions,
} from "./options.js";
import { updateAfter, updateStrongly } from "./update.js";
import { encodeBytes, encodeValue } from "./values.js";
import { inWindow } from "./window.js";

const NO_OPTIONS = {};

/** The items of one table. Every method rejects with a `RingletError`, and never throws. */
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
    return this.read(key, options, (reading) => itemOf(reading, options));
  }

  /**
   * A key as it is stored, absence and conflicts included, for ways in that pass values on undecoded.
   * @internal
   */
  read<Result>(key: Key, options: ReadOptions, present: (reading: Reading) => Result): Promise<Result> {
    return dispatch(this.session, this.name, (table) => {
      checkOptions(options, GET_OPTIONS);
      checkSuits(table, options);
      return readOperation(
        this.session,
        table,
        positionIn(table, key),
        { quorum: options.r, sloppy: options.sloppy },
        present,
      );
    });
  }

  put(key: Key, value: Uint8Array, options: PutOptions & Required<Pick<PutOptions, "kind">>): Promise<WriteResult>;
  put(key: Key, value: T, options?: PutOptions): Promise<WriteResult>;
  put(key: Key, value: unknown, options: PutOptions = NO_OPTIONS): Promise<WriteResult> {
    try {
      checkOptions(options, PUT_OPTIONS);
      if (options.kind === undefined) return this.write(key, encodeValue(value), options);
      if (isUint8Array(value)) return this.write(key, encodeBytes(value, options.kind), options);
      throw new RingletError("invalid", "The option kind is for a Uint8Array: other values have their own kind");
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Succeeds whether or not the key exists. */
  async delete(key: Key, options: DeleteOptions = NO_OPTIONS): Promise<WriteResult> {
    checkOptions(options, DELETE_OPTIONS);
    return this.write(key, TOMBSTONE, options);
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
    return dispatch(this.session, this.name, (table) => {
      checkOptions(options, INCREMENT_OPTIONS);
      if (!table.options.strong) throw needsStrongTable(table, "increment");
      if (!Number.isSafeInteger(by)) throw new RingletError("invalid", "increment takes an integer within ±(2^53 - 1)");
      const intent = { effect: by, ttlMs: ttlMsOf(options.ttl) || KEEP_EXPIRY, idempotencyKey: options.idempotencyKey };
      return new StrongChange(this.session, positionIn(table, key), intent, ({ number, expiresAt }, version) =>
        present({ value: number, version, expiresAt: dateOf(expiresAt) }),
      );
    });
  }

  /**
   * Reads, applies `change` and writes, never losing a concurrent update. On a strong table it starts again if the
   * item has changed, so `change` may run more than once. On a quorum table both updates survive, for `merge`.
   */
  async update<V = T>(
    key: Key,
    change: (value: V | undefined) => V | Promise<V>,
    options: UpdateOptions<V> = NO_OPTIONS,
  ): Promise<Item<V>> {
    checkOptions(options, UPDATE_OPTIONS);
    if (typeof change !== "function")
      throw new RingletError("invalid", "update takes a function from old value to new");
    const table = await findTable(this.session, this.name);
    const lacksMerge = !table.options.strong && !options.merge;
    if (lacksMerge && (await isDropped(this.session, table))) return this.update(key, change, options);
    checkSuits(table, options);
    const read = (): Promise<Reading> => this.read(key, { r: options.r, sloppy: options.sloppy }, (reading) => reading);
    const update = { session: this.session, name: this.name, key, change, options, read };
    return table.options.strong ? updateStrongly(update) : updateAfter(update);
  }

  /** The results are in the order of the keys. */
  getMany<V = T>(keys: Iterable<Key>, options?: GetOptions<V>): Promise<(Item<V> | undefined)[]> {
    return inWindow(keys, (key) => this.get<V>(key, options));
  }

  /** Not atomic: if it rejects, some of the items may have been written. A repeated key ends with its last value. */
  async putMany(
    entries: Iterable<readonly [key: Key, value: T]>,
    options: Pick<PutOptions, "w" | "sloppy" | "ttl"> = NO_OPTIONS,
  ): Promise<WriteResult[]> {
    checkOptions(options, ["w", "sloppy", "ttl"]);
    const latest = new Map<string, Promise<WriteResult>>();
    return inWindow(entries, (entry) => {
      if (!Array.isArray(entry)) throw new RingletError("invalid", "putMany takes [key, value] pairs");
      const [key, value] = entry;
      const id = typeof key === "string" ? key : JSON.stringify(key);
      const put = (): Promise<WriteResult> => this.put(key, value, options);
      const written = latest.get(id)?.then(put) ?? put();
      latest.set(id, written);
      return written;
    });
  }

  /** One key's items, in the order of their sort keys. */
  query<V = T>(key: string, options: QueryOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    return this.list(options, BOUND_OPTIONS, (table) => querySource(this.session, table, key, options));
  }

  /** Every item, or those with keys within the bounds: by key in an ordered table, and otherwise in no order. */
  scan<V = T>(options: ScanOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    return this.list(options, BOUND_OPTIONS, (table) => scanSource(this.session, table, options));
  }

  /** The items that meet every condition. Each field needs an index. */
  find<V = T>(where: Where, options: FindOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    return this.list(options, FIND_OPTIONS, (table) =>
      findSource(this.session, table, conditionsOf(table, where), options),
    );
  }

  /** Resolves once the index is built, while the table stays in use. One that exists need only have the options given. */
  createIndex(field: string, options: IndexOptions = NO_OPTIONS): Promise<void> {
    return createIndex(this.session, this.name, field, options);
  }

  dropIndex(field: string): Promise<void> {
    return dropIndex(this.session, this.name, field);
  }

  describeIndex(field: string): Promise<IndexStatus> {
    return describeIndex(this.session, this.name, field);
  }

  listIndexes(): Promise<IndexStatus[]> {
    return listIndexes(this.session, this.name);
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

  private list<V>(
    options: ListOptions,
    allowed: readonly OptionName[],
    open: (table: TableEntry) => Source,
  ): Listing<ListedItem<V>> {
    const sourceOf = async (map: "known" | "latest"): Promise<Source> => {
      checkOptions(options, allowed);
      if (map === "latest") await this.session.track(() => this.session.refreshAnew());
      const table = await findTable(this.session, this.name);
      checkSuits(table, options);
      return open(table);
    };
    return new Listing(sourceOf, options, (row, table) => listedItemOf<V>(row, table, options.raw));
  }

  /**
   * Stores content as it is, with its own expiry unless `ttl` is given.
   * @internal
   */
  write(key: Key, content: Content, options: PutOptions): Promise<WriteResult> {
    const { w: quorum, sloppy, after, ifVersion, ifAbsent, idempotencyKey } = options;
    const ttlMs = ttlMsOf(options.ttl);
    return dispatch(this.session, this.name, (table) => {
      checkSuits(table, options);
      if (!table.options.strong)
        return new Write(this.session, positionIn(table, key), { content, quorum, sloppy, after, ttlMs });
      const intent = { effect: content, ttlMs, ifVersion, ifAbsent, idempotencyKey };
      return new StrongChange(this.session, positionIn(table, key), intent, (_, version) => ({ version }));
    });
  }
}
