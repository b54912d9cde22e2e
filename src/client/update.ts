import { sleep } from "../base/clock.js";
import { doubtful, hasCode, invalid, RingletError, toRingletError } from "../base/errors.js";
import { CLIENT_MS } from "../base/timings.js";
import { KEEP_EXPIRY, storing } from "../model/command.js";
import { type Content, TOMBSTONE } from "../model/content.js";
import { positionIn } from "../ring/keys.js";
import type { ItemTarget } from "./calls.js";
import { dateOf, formattedItem, type Item, latestExpiry } from "./items.js";
import { nameOf } from "./keys.js";
import { checkSuits, ttlMsOf, type UpdateOptions } from "./options.js";
import { Revision } from "./revision.js";
import { dispatch, type Plan, readItem } from "./session/dispatch.js";
import { findTable, isDropped } from "./session/find-table.js";
import { type Reading, Write } from "./session/quorum-operations.js";
import { StrongCommand } from "./session/strong-operations.js";

/** What an update's function gives to write nothing. The update then gives the item that it read. */
export const KEEP: unique symbol = Symbol.for("ringlet.keep");
/** What an update's function gives to delete the item. */
export const REMOVE: unique symbol = Symbol.for("ringlet.remove");

export type Updated<V> = V | typeof KEEP | typeof REMOVE;

export interface Update<V> extends ItemTarget {
  readonly change: (value: V | undefined) => Updated<V> | Promise<Updated<V>>;
  readonly options: UpdateOptions<V>;
}

/** Each race that is lost was won by another writer, so a crowd gets through however long that takes. */
const MIN_ATTEMPTS = 250;

/**
 * One client's updates of one key take turns. Run together, they would all read the same version, and then each leave
 * a conflict on a quorum table, or all but one start again on a strong one.
 */
export function runUpdate<V>(update: Update<V>): Promise<Item<V> | undefined> {
  const { session, name, key, change } = update;
  return session.updates.take(nameOf([name, nameOf(key)]), (giveWay) => {
    const changeInTurn = async (value: V | undefined): Promise<Updated<V>> => {
      const timer = session.clock.after(CLIENT_MS.maxUpdateTurn, giveWay);
      try {
        return await change(value);
      } finally {
        timer.cancel();
      }
    };
    return updateByKind({ ...update, change: changeInTurn });
  });
}

async function updateByKind<V>(update: Update<V>): Promise<Item<V> | undefined> {
  const { session, name, options } = update;
  const table = await findTable(session, name);
  const lacksMerge = !table.options.strong && !options.merge;
  if (lacksMerge && (await isDropped(session, table))) return updateByKind(update);
  checkSuits(table, options);
  return table.options.strong ? updateStrongly(update) : updateAfter(update);
}

/** Writes after what it read, absence included, so that two first writes both survive. */
async function updateAfter<V>(update: Update<V>): Promise<Item<V> | undefined> {
  const { session, name, key, change, options } = update;
  const { w: quorum, sloppy, merge } = options;
  const ttlMs = ttlMsOf(options.ttl);
  if (!merge) throw invalid("On a quorum table, update needs a merge function for concurrent updates");
  // Where only stand-ins answer, a read cannot say "absent". An update can go on, since it replaces only what it saw.
  let reading = await read(update);
  let revision = await Revision.of<V>(update, reading.contents);
  let next: Updated<V> = await change(revision.values.length > 1 ? merge(revision.values) : revision.values[0]);
  if (next === KEEP) return kept(update, reading);
  let isInDoubt = false;
  try {
    for (;;) {
      const expiresAt = ttlMs > 0 ? session.clock.now() + ttlMs : latestExpiry(reading.contents);
      const stored = next === REMOVE ? undefined : await revision.encode(next as V);
      const content: Content = stored ? { ...stored.content, expiresAt } : TOMBSTONE;
      const intent = { content, quorum, sloppy, ttlMs: stored ? ttlMs : 0, after: reading.version };
      try {
        const written = await dispatch(session, name, (table) => new Write(session, positionIn(table, key), intent));
        const item = stored && { value: stored.value, version: written.version, expiresAt: dateOf(expiresAt) };
        return item && (written.sloppy || reading.basis !== "quorum") ? { ...item, sloppy: true } : item;
      } catch (error) {
        isInDoubt ||= hasCode(error, "outcome-unknown");
        if (!stored || !hasCode(hasCode(error, "outcome-unknown") ? error.cause : error, "too-large")) throw error;
        // The key has no room for another conflict. So this writer does the merge that the next reader would have done.
        reading = await read(update);
        if (reading.version === intent.after) throw error;
        revision = await Revision.of<V>(update, [...reading.contents, content]);
        if (revision.values.length > 1) next = merge(revision.values);
      }
    }
  } catch (error) {
    throw isInDoubt ? doubtful(toRingletError(error)) : error;
  }
}

/** Retries a conditional write until it wins. */
async function updateStrongly<V>(update: Update<V>): Promise<Item<V> | undefined> {
  const { session, name, key, change, options } = update;
  const { clock, random, timeoutMs } = session.options;
  const ttlMs = ttlMsOf(options.ttl) || KEEP_EXPIRY;
  const deadline = clock.elapsed() + timeoutMs;
  for (let attempts = 1; ; attempts++) {
    const reading = await read(update);
    const revision = await Revision.of<V>(update, reading.contents);
    const next = await change(revision.values[0]);
    if (next === KEEP || (next === REMOVE && reading.contents.length === 0)) return kept(update, reading);
    const stored = next === REMOVE ? undefined : await revision.encode(next);
    const intent = { change: storing(stored?.content ?? TOMBSTONE), ttlMs, ifVersion: reading.version };
    const plan: Plan<Item<V> | undefined> = (table) =>
      new StrongCommand(
        session,
        positionIn(table, key),
        intent,
        ({ expiresAt }, version) => stored && { value: stored.value, version, expiresAt: dateOf(expiresAt) },
      );
    try {
      return await dispatch(session, name, plan);
    } catch (error) {
      if (!hasCode(error, "condition-failed")) throw error;
      if (attempts >= MIN_ATTEMPTS && clock.elapsed() > deadline) {
        const message = `Other writers changed ${nameOf(key)} first, ${attempts} times in a row`;
        throw new RingletError("condition-failed", message, { version: error.version });
      }
    }
    await sleep(clock, Math.min(2 ** (attempts - 1), CLIENT_MS.maxUpdateBackoff) * random());
  }
}

/** Decoded afresh, since the caller's function may have changed the value that it was given. */
async function kept<V>(update: Update<V>, reading: Reading): Promise<Item<V> | undefined> {
  return formattedItem(update, reading, { merge: update.options.merge });
}

function read<V>({ session, name, key, options }: Update<V>): Promise<Reading> {
  return readItem(session, name, key, options, (reading) => reading);
}
