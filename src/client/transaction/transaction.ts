import { invalid } from "../../base/errors.js";
import { runCall } from "../calls.js";
import { type FormatOptions, formatOf } from "../format.js";
import { CALL_OPTIONS, type CallOptions, NO_OPTIONS, type OptionName } from "../options.js";
import type { Schema } from "../schema.js";
import type { Session } from "../session/session.js";
import type { Table } from "../table.js";
import { TableBase } from "../table-base.js";
import { once } from "./idempotency.js";
import { runTransaction } from "./retries.js";
import type { Run } from "./run.js";
import { TransactionTable } from "./table.js";

export interface TransactionOptions extends CallOptions {
  /** For 5 minutes after a commit, a transaction with the same key does not run, and gives that one's result. */
  readonly idempotencyKey?: string;
}

const OPTIONS: readonly OptionName[] = ["idempotencyKey", ...CALL_OPTIONS];

/** What a transaction's function is given. It is of no use once that function has ended. */
export class Transaction {
  /** @internal */
  constructor(private readonly run: Run) {}

  /** A strong table, with the types, schema and codec of this handle. */
  table<T, Sorted extends boolean, Input>(table: Table<T, Sorted, Input>): TransactionTable<T, Sorted, Input>;
  table<Input, Output, Sorted extends boolean = boolean>(
    name: string,
    options: FormatOptions & { readonly schema: Schema<Input, Output> },
  ): TransactionTable<Output, Sorted, Input>;
  table<T = unknown, Sorted extends boolean = boolean>(
    name: string,
    options?: FormatOptions,
  ): TransactionTable<T, Sorted>;
  table(table: string | TableBase, options: FormatOptions = NO_OPTIONS): TransactionTable {
    if (typeof table === "string") return new TransactionTable(this.run, table, formatOf(options));
    if (!(table instanceof TableBase)) throw invalid("tx.table takes a table's name, or a handle from db.table");
    // The same name may mean another table in another cluster.
    if (table.origin.map.cluster !== this.run.session.map.cluster) throw invalid("That handle is of another cluster");
    return new TransactionTable(this.run, table.name, table.valueFormat);
  }
}

/**
 * Runs `body` as a user's call. `request` is a digest of what is asked, by which an idempotency key is told from a reuse.
 * @internal
 */
export function callTransaction<Result>(
  session: Session,
  options: TransactionOptions,
  body: (run: Run) => Result | Promise<Result>,
  request = "",
): Promise<Result> {
  return runCall(session, { operation: "transaction" }, options, OPTIONS, (scoped, { idempotencyKey: key }) =>
    runTransaction(scoped, key === undefined ? body : (run) => once(run, key, request, () => body(run))),
  );
}
