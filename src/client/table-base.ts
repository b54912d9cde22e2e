import type { Table as TableEntry } from "../ring/cluster-map.js";
import type { Key } from "../ring/keys.js";
import { type ItemTarget, runCall, type TableTarget } from "./calls.js";
import { Format } from "./format.js";
import { formattedRow, type ListedItem } from "./items.js";
import { copyKey } from "./keys.js";
import { Listing, type Source } from "./listing/listing.js";
import type { ListOptions } from "./listing/ranges.js";
import { type CallOptions, checkOptions, checkSuits, copyOptions, type OptionName } from "./options.js";
import { findTable } from "./session/find-table.js";
import type { Session } from "./session/session.js";

/** The three ways in which a table makes a call. Each gives it `signal`, `timeout`, a trace, and errors that name it. */
export class TableBase {
  constructor(
    protected readonly session: Session,
    readonly name: string,
    protected readonly format: Format = Format.PLAIN,
  ) {}

  /**
   * For tools that make calls of their own.
   * @internal
   */
  get origin(): Session {
    return this.session;
  }

  /** @internal */
  get valueFormat(): Format {
    return this.format;
  }

  /**
   * A call about one item. `allowed` includes `CALL_OPTIONS`.
   * @internal
   */
  protected onItem<Options extends CallOptions, Result>(
    operation: string,
    given: Key,
    options: Options,
    allowed: readonly OptionName[],
    work: (target: ItemTarget, options: Options) => Result | Promise<Result>,
  ): Promise<Result> {
    const { name, format } = this;
    const key = copyKey(given);
    return runCall(this.session, { operation, table: name, key }, options, allowed, (session, own) =>
      work({ session, name, key, format }, own),
    );
  }

  /**
   * A call about many items, or about the table itself.
   * @internal
   */
  protected onTable<Options extends CallOptions, Result>(
    operation: string,
    options: Options,
    allowed: readonly OptionName[],
    work: (target: TableTarget, options: Options) => Result | Promise<Result>,
  ): Promise<Result> {
    const { name, format } = this;
    return runCall(this.session, { operation, table: name }, options, allowed, (session, own) =>
      work({ session, name, format }, own),
    );
  }

  /** @internal */
  protected list<V, Options extends ListOptions>(
    subject: { readonly operation: string; readonly key?: string },
    given: Options,
    allowed: readonly OptionName[],
    open: (session: Session, table: TableEntry, options: Options) => Source,
  ): Listing<ListedItem<V>> {
    const { name, format } = this;
    const options = copyOptions(given, allowed);
    const sourceOf = async (session: Session, map: "known" | "latest"): Promise<Source> => {
      checkOptions(options, allowed);
      if (map === "latest") await session.latestMap();
      const table = await findTable(session, name);
      checkSuits(table, options);
      return open(session, table, options);
    };
    return new Listing(
      this.session,
      sourceOf,
      options,
      (row, table) => formattedRow<V>(row, table, options.raw, format),
      {
        ...subject,
        table: name,
      },
    );
  }
}
