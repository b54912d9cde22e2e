import { type ErrorCode, RingletError } from "../../base/errors.js";
import type { Command } from "../../model/command.js";
import type { Result } from "../../model/strong-record.js";
import type { Key } from "../../ring/keys.js";
import { nameOf } from "../keys.js";
import { failureOf } from "../session/command-failures.js";
import type { Session } from "../session/session.js";
import { versionToken } from "../session/strong-operations.js";
import type { Entry } from "./draft.js";

/** One item whose write or check could not be made. */
export interface TransactionFailure {
  readonly table: string;
  readonly key: Key;
  /** How many of the transaction's writes and checks came before the one that failed. */
  readonly index: number;
  /** What the same call would have failed with outside a transaction. */
  readonly code: ErrorCode;
  readonly message: string;
  /** After a failed condition, the item's current version. */
  readonly version: string | undefined;
}

/** A transaction wrote nothing, because of what some of its items held. Its `table` and `key` are the first of those. */
export class TransactionError extends RingletError {
  override readonly name = "TransactionError";

  /** Every item that failed, in the order of the transaction's calls. All of them did so at one moment. */
  constructor(readonly failures: readonly TransactionFailure[]) {
    const first = failures.find(({ code }) => code === "condition-failed") ?? (failures[0] as TransactionFailure);
    const reasons = failures.map(({ table, key, message }) => `${nameOf(key)} of ${table}: ${message}`);
    super(first.code, reasons.join(". "), { version: first.version });
    Object.assign(this, { table: first.table, key: first.key });
  }
}

/** `results` are those of the entry's commands. */
export function failureIn(session: Session, entry: Entry, results: readonly Result[]): TransactionFailure | undefined {
  const at = results.length - 1;
  const result = results[at];
  if (!result || result.outcome === "done") return undefined;
  const token = versionToken(session, result.version, entry.position);
  const { code, message, version } = failureOf(entry.commands[at] as Command, result, token);
  return { table: entry.table.name, key: entry.key, index: entry.indexes[at] as number, code, message, version };
}
