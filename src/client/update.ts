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
import type { Turn } from "./session/turns.js";
import { Group, isThenable, Queued } from "./update-group.js";
import { KEEP, REMOVE, type Update, type Updated } from "./update-request.js";

export { KEEP, REMOVE, type Updated };

/** Each race that is lost was won by another writer, so a crowd gets through however long that takes. */
const MIN_ATTEMPTS = 250;

/**
 * One client's updates of one key take turns. Run together, they would all read the same version, and then each leave
 * a conflict on a quorum table, or all but one start again on a strong one.
 */
export function runUpdate<V>(
  { session, name, key, format }: ItemTarget,
  change: Update<V>["change"],
  options: UpdateOptions<V>,
): Promise<Item<V> | undefined> {
  // Objects on this path are built field by field. One that adds to a spread gets a hidden class of its own, and so
  // slows every function that it passes through.
  const queued = new Queued({ session, name, key, format, change, options });
  const isPlain = typeof name === "string" && typeof key === "string";
  const line = isPlain ? `=${name.length} ${name}${key}` : `${nameOf(name)} ${nameOf(key)}`;
  return session.updates.take(line, (turn) => updateByKind(queued, turn), queued);
}

async function updateByKind<V>(queued: Queued<V>, turn: Turn): Promise<Item<V> | undefined> {
  if (queued.outcome) return queued.outcome();
  const { session, name, options } = queued.update;
  const table = await findTable(session, name);
  const lacksMerge = !table.options.strong && !options.merge;
  if (lacksMerge && (await isDropped(session, table))) return updateByKind(queued, turn);
  checkSuits(table, options);
  return await (table.options.strong ? updateStrongly(queued, turn) : updateAfter(queued, turn));
}

async function waitInTurn<V>({ session }: Update<V>, turn: Turn, result: Promise<Updated<V>>): Promise<Updated<V>> {
  const timer = session.clock.after(CLIENT_MS.maxUpdateTurn, () => turn.giveWay());
  try {
    return await result;
  } finally {
    timer.cancel();
  }
}

/** Writes after what it read, absence included, so that two first writes both survive. */
async function updateAfter<V>(queued: Queued<V>, turn: Turn): Promise<Item<V> | undefined> {
  const { update } = queued;
  const { session, name, key, options } = update;
  const { w: quorum, sloppy, merge } = options;
  const ttlMs = ttlMsOf(options.ttl);
  if (!merge) throw invalid("On a quorum table, update needs a merge function for concurrent updates");
  const group = new Group(update, turn);
  // Where only stand-ins answer, a read cannot say "absent". An update can go on, since it replaces only what it saw.
  let reading = await read(update);
  const readVersion = reading.version;
  let revision = await Revision.of<V>(update, reading.contents);
  const value = revision.values.length > 1 ? merge(revision.values) : revision.values[0];
  let next = queued.change(value, reading.contents);
  if (isThenable(next)) next = await waitInTurn(update, turn, next);
  if (next === KEEP) return kept(update, reading);
  let stored = next === REMOVE ? undefined : await revision.encode(next as V);
  if (stored && group.isWorthTrying) stored = await group.extend(stored);
  let isInDoubt = false;
  try {
    for (;;) {
      const expiresAt = ttlMs > 0 ? session.clock.now() + ttlMs : latestExpiry(reading.contents);
      const content: Content = stored
        ? { kind: stored.content.kind, expiresAt, bytes: stored.content.bytes }
        : TOMBSTONE;
      const intent = { content, quorum, sloppy, after: reading.version, ttlMs: stored ? ttlMs : 0 };
      try {
        const written = await dispatch(session, name, (table) => new Write(session, positionIn(table, key), intent));
        const item = stored && { value: stored.value, version: written.version, expiresAt: dateOf(expiresAt) };
        const isSloppy = written.sloppy || reading.basis !== "quorum";
        return item && group.succeed(isSloppy ? { ...item, sloppy: true } : item, readVersion);
      } catch (error) {
        isInDoubt ||= hasCode(error, "outcome-unknown");
        if (!stored || !hasCode(hasCode(error, "outcome-unknown") ? error.cause : error, "too-large")) throw error;
        // The key has no room for another conflict. So this writer does the merge that the next reader would have done.
        reading = await read(update);
        if (reading.version === intent.after) throw error;
        revision = await Revision.of<V>(update, [...reading.contents, content]);
        if (revision.values.length > 1) stored = await revision.encode(merge(revision.values));
      }
    }
  } catch (thrown) {
    const error = isInDoubt ? doubtful(toRingletError(thrown)) : thrown;
    group.fail(error);
    throw error;
  }
}

/** Retries a conditional write until it wins. */
async function updateStrongly<V>(queued: Queued<V>, turn: Turn): Promise<Item<V> | undefined> {
  const { update } = queued;
  const { session, name, key, options } = update;
  const { clock, random, timeoutMs } = session.options;
  const ttlMs = ttlMsOf(options.ttl) || KEEP_EXPIRY;
  const deadline = clock.elapsed() + timeoutMs;
  for (let attempts = 1; ; attempts++) {
    const group = new Group(update, turn);
    const reading = await read(update);
    const revision = await Revision.of<V>(update, reading.contents);
    let next = queued.change(revision.values[0], reading.contents);
    if (isThenable(next)) next = await waitInTurn(update, turn, next);
    if (next === KEEP || (next === REMOVE && reading.contents.length === 0)) return kept(update, reading);
    let stored = next === REMOVE ? undefined : await revision.encode(next as V);
    // The version of an absent item can come true again, and a log promises a change for each update.
    if (stored && group.isWorthTrying && reading.contents.length > 0 && !hasLog(update))
      stored = await group.extend(stored);
    const intent = { change: storing(stored?.content ?? TOMBSTONE), ttlMs, ifVersion: reading.version };
    const plan: Plan<Item<V> | undefined> = (table) =>
      new StrongCommand(
        session,
        positionIn(table, key),
        intent,
        ({ expiresAt }, version) => stored && { value: stored.value, version, expiresAt: dateOf(expiresAt) },
      );
    try {
      const item = await dispatch(session, name, plan);
      return item && group.succeed(item, reading.version);
    } catch (error) {
      if (!hasCode(error, "condition-failed")) {
        group.fail(error);
        throw error;
      }
      group.disband();
      if (attempts >= MIN_ATTEMPTS && clock.elapsed() > deadline) {
        const message = `Other writers changed ${nameOf(key)} first, ${attempts} times in a row`;
        throw new RingletError("condition-failed", message, { version: error.version });
      }
    }
    await sleep(clock, Math.min(2 ** (attempts - 1), CLIENT_MS.maxUpdateBackoff) * random());
  }
}

function hasLog<V>({ session, name }: Update<V>): boolean {
  return session.map.tables.some((table) => table.name === name && table.options.changes !== undefined);
}

/** Decoded afresh, since the caller's function may have changed the value that it was given. */
async function kept<V>(update: Update<V>, reading: Reading): Promise<Item<V> | undefined> {
  return formattedItem(update, reading, { merge: update.options.merge });
}

function read<V>({ session, name, key, options }: Update<V>): Promise<Reading> {
  return readItem(session, name, key, options, asItIs);
}

const asItIs = (reading: Reading): Reading => reading;
