import type { IndexStatus } from "../protocol/status.js";
import { checkSeesFields } from "./commands.js";
import { createIndex, describeIndex, dropIndex, type IndexOptions, listIndexes } from "./indexes.js";
import type { ListedItem } from "./items.js";
import { conditionOf, copyWhere, type Where } from "./listing/conditions.js";
import { type FindOptions, findSource } from "./listing/find.js";
import type { Listing } from "./listing/listing.js";
import { type QueryOptions, querySource, type ScanOptions, scanSource } from "./listing/ranges.js";
import { BOUND_OPTIONS, CALL_OPTIONS, type CallOptions, FIND_OPTIONS, INDEX_OPTIONS, NO_OPTIONS } from "./options.js";
import { StrongCalls } from "./strong-calls.js";
import type { Field, Timed, WhereIn } from "./typing.js";

type FindOptionsFor<T, F extends string, D extends string> = Timed<Omit<FindOptions, "orderBy">, D> & {
  readonly orderBy?: Field<T, F> | undefined;
};
type BuildOptions<D extends string> = Timed<Omit<IndexOptions, "fields">, D>;

/** The calls of a table that list its items, and those that manage its indexes. */
export class ListingCalls<T, Sorted extends boolean> extends StrongCalls<T, Sorted> {
  /** One key's items, in the order of their sort keys. */
  query<V = T, D extends string = string>(
    key: string,
    options: Timed<QueryOptions, D> = NO_OPTIONS,
  ): Listing<ListedItem<V>> {
    return this.list({ operation: "query", key }, options, BOUND_OPTIONS, (session, table, own) =>
      querySource(session, table, key, own),
    );
  }

  /** Every item, or those with keys within the bounds: by key in an ordered table, and otherwise in no order. */
  scan<V = T, D extends string = string>(options: Timed<ScanOptions, D> = NO_OPTIONS): Listing<ListedItem<V>> {
    return this.list({ operation: "scan" }, options, BOUND_OPTIONS, (session, table, own) =>
      scanSource(session, table, own),
    );
  }

  /** The items that meet every condition. One index, or the option `key`, must narrow the search. */
  find<V = T, F extends string = string, W extends string = never, D extends string = string>(
    where: WhereIn<V, W>,
    options?: FindOptionsFor<V, F, D>,
  ): Listing<ListedItem<V>>;
  find<V>(where: Where, options: FindOptions = NO_OPTIONS): Listing<ListedItem<V>> {
    const ownWhere = copyWhere(where);
    return this.list({ operation: "find" }, options, FIND_OPTIONS, (session, table, own) => {
      checkSeesFields(this.format, "find");
      return findSource(session, table, conditionOf(table, ownWhere, own.orderBy), own);
    });
  }

  /** Resolves once the index is built, while the table stays in use. One that exists need only have the options given. */
  createIndex<F extends string = string, D extends string = string>(
    name: string,
    options: BuildOptions<D> & { readonly fields: readonly Field<T, F>[] },
  ): Promise<void>;
  createIndex<F extends string = string, D extends string = string>(
    field: Field<T, F>,
    options?: BuildOptions<D>,
  ): Promise<void>;
  createIndex(field: string, options: IndexOptions = NO_OPTIONS): Promise<void> {
    return this.onTable("createIndex", options, INDEX_OPTIONS, ({ session, name }, { signal, timeout, ...own }) =>
      createIndex(session, name, field, own),
    );
  }

  dropIndex<D extends string = string>(field: string, options: Timed<CallOptions, D> = NO_OPTIONS): Promise<void> {
    return this.onTable("dropIndex", options, CALL_OPTIONS, ({ session, name }) => dropIndex(session, name, field));
  }

  describeIndex<D extends string = string>(
    field: string,
    options: Timed<CallOptions, D> = NO_OPTIONS,
  ): Promise<IndexStatus> {
    return this.onTable("describeIndex", options, CALL_OPTIONS, ({ session, name }) =>
      describeIndex(session, name, field),
    );
  }

  listIndexes<D extends string = string>(options: Timed<CallOptions, D> = NO_OPTIONS): Promise<IndexStatus[]> {
    return this.onTable("listIndexes", options, CALL_OPTIONS, ({ session, name }) => listIndexes(session, name));
  }
}
