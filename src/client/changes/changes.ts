import type { ChangeType } from "../../model/changes.js";
import type { Content, ValueKind } from "../../model/content.js";
import type { LogEntry } from "../../model/log-entry.js";
import { type KeyParts, keyAt } from "../../ring/keys.js";
import { andThen, type Eventually, type Format, mapAll } from "../format.js";
import { dateOf } from "../items.js";
import { forKey } from "../keys.js";
import { CALL_OPTIONS, type CallOptions, type OptionName } from "../options.js";
import type { Session } from "../session/session.js";
import { versionToken } from "../session/strong-operations.js";
import { type Feed, openFeed } from "../watch/feed.js";
import { batchesFrom, findPlace } from "./follow.js";
import { unbatched } from "./unbatch.js";

export interface ChangesOptions extends CallOptions {
  /** Where to begin if there is no `cursor`: at the oldest change that is kept, or at the next. "now" unless given. */
  readonly from?: "start" | "now" | undefined;
  /** Resumes just after the change that gave it. */
  readonly cursor?: string | undefined;
  /** Gives the stored bytes, undecoded. */
  readonly raw?: boolean | undefined;
}

/** One put, delete or expiry. `previous` is the value that it replaced, if there was one. */
export type Change<T> = KeyParts & {
  /** The item's version after it. */
  readonly version: string;
  /** When it was written, by the clock of the item's owner. */
  readonly time: Date;
  /** Pass it to `changes` to resume after this change. */
  readonly cursor: string;
  /** With `raw`: the kinds of `value` and `previous`. */
  readonly kind?: ValueKind;
  readonly previousKind?: ValueKind;
} & (
    | {
        readonly type: "put";
        readonly value: T;
        readonly previous: T | undefined;
        readonly expiresAt: Date | undefined;
      }
    | {
        readonly type: Exclude<ChangeType, "put">;
        readonly value: undefined;
        readonly previous: T;
        readonly expiresAt: undefined;
      }
  );

/** A change as it is stored, for ways in that pass values on undecoded. */
export interface StoredChange {
  readonly entry: LogEntry;
  readonly parts: KeyParts;
  readonly version: string;
  readonly cursor: string;
}

const PRESENTED_AT_ONCE = 128;
const CHANGES_OPTIONS: readonly OptionName[] = ["from", "cursor", "raw", ...CALL_OPTIONS];

/** Each change of a table, as `present` shows it. */
export function followChanges<Result>(
  session: Session,
  name: string,
  options: ChangesOptions,
  present: (change: StoredChange, options: ChangesOptions) => Eventually<Result>,
  presentStart?: (cursor: string) => Result,
): Feed<Result> {
  let signal: AbortSignal | undefined;
  const batches = openFeed(session, { operation: "changes", table: name }, options, CHANGES_OPTIONS, (scoped, own) => {
    signal = own.signal;
    return changesFrom(scoped, name, own, (change) => present(change, own), presentStart);
  });
  return unbatched(batches, () => session.closed || signal?.aborted === true);
}

async function* changesFrom<Result>(
  session: Session,
  name: string,
  options: ChangesOptions,
  present: (change: StoredChange) => Eventually<Result>,
  presentStart: ((cursor: string) => Result) | undefined,
): AsyncGenerator<Result[]> {
  const place = await findPlace(session, name, options);
  const { log, cursor } = place;
  // A timeout is looked at only between batches.
  const most = options.timeout === undefined ? PRESENTED_AT_ONCE : 1;
  if (presentStart) yield [presentStart(cursor.toString())];
  for await (const [shard, entries] of batchesFrom(session, place)) {
    for (let at = 0; at < entries.length; at += most) {
      const results: Result[] = [];
      try {
        for (const entry of entries.slice(at, at + most)) {
          cursor.move(shard, entry.next);
          const version = versionToken(session, entry.version, entry.position);
          const result = present({
            entry,
            parts: keyAt(log.table, entry.position),
            version,
            cursor: cursor.toString(),
          });
          results.push(result instanceof Promise ? await result : result);
        }
      } catch (error) {
        // The changes before one that cannot be decoded are still given, so that a cursor leads just up to it.
        yield results;
        throw error;
      }
      yield results;
    }
  }
}

export function formattedChange<T>(
  stored: StoredChange,
  format: Format,
  raw: boolean | undefined,
): Eventually<Change<T>> {
  const { entry, parts, version, cursor } = stored;
  const { type, content, previous: before } = entry;
  const { key, sort } = parts;
  const decode = (one: Content): Eventually<unknown> => {
    if (one.kind === "tombstone") return undefined;
    return raw ? new Uint8Array(one.bytes) : forKey(sort === undefined ? key : [key, sort], () => format.decode(one));
  };
  return andThen(mapAll([content, before], decode), ([value, previous]) => {
    const expiresAt = dateOf(content.expiresAt);
    const change = { type, key, value, previous, version, expiresAt, time: new Date(entry.time), cursor };
    if (sort !== undefined) Object.assign(change, { sort });
    if (raw && content.kind !== "tombstone") Object.assign(change, { kind: content.kind });
    if (raw && before.kind !== "tombstone") Object.assign(change, { previousKind: before.kind });
    return change as Change<T>;
  });
}
