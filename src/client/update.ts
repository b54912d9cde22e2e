import { sleep } from "../base/clock.js";
import { doubtful, hasCode, invalid, RingletError, toRingletError } from "../base/errors.js";
import { CLIENT_MS } from "../base/timings.js";
import { KEEP_EXPIRY, storing } from "../model/command.js";
import { type Content, TOMBSTONE } from "../model/content.js";
import type { Table } from "../ring/cluster-map.js";
import { positionIn } from "../ring/keys.js";
import { tableIdOf } from "../ring/position.js";
import type { ItemTarget } from "./calls.js";
import { andThen, type Eventually } from "./format.js";
import { dateOf, formattedItem, type Item, latestExpiry } from "./items.js";
import { nameOf } from "./keys.js";
import { checkSuits, ttlMsOf, type UpdateOptions } from "./options.js";
import { Revision } from "./revision.js";
import { dispatch, type Plan, readItem } from "./session/dispatch.js";
import { fetchTable, isDropped, knownTable } from "./session/find-table.js";
import { type Reading, Write } from "./session/quorum-operations.js";
import { StrongCommand } from "./session/strong-operations.js";
import type { Turn } from "./session/turns.js";
import { UpdateRead, type UpdateReading } from "./session/update-read.js";
import { Group, isThenable, Queued } from "./update-group.js";
import { KEEP, REMOVE, type Update, type Updated } from "./update-request.js";

export { KEEP, REMOVE, type Updated };

/** Each race that is lost was won by another writer, so a crowd gets through however long that takes. */
const MIN_ATTEMPTS = 250;
/** A group takes only the updates that were called before it, so its leader first lets the calling code run on. */
const SAME_TICK_CALLS = Promise.resolve();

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

function updateByKind<V>(queued: Queued<V>, turn: Turn): Eventually<Item<V> | undefined> {
  if (queued.outcome) return queued.outcome();
  const { session, name, options } = queued.update;
  return andThen(knownTable(session, name) ?? fetchTable(session, name), (table) => {
    if (table.options.strong) {
      checkSuits(table, options);
      return updateStrongly(queued, turn);
    }
    if (options.merge) return updateAfter(queued, turn, options.merge);
    return isDropped(session, table).then((wasDropped) => {
      if (wasDropped) return updateByKind(queued, turn);
      throw invalid("On a quorum table, update needs a merge function for concurrent updates");
    });
  });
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
async function updateAfter<V>(queued: Queued<V>, turn: Turn, merge: (values: V[]) => V): Promise<Item<V> | undefined> {
  const { update } = queued;
  const { session, name, key, options } = update;
  const { w: quorum, sloppy } = options;
  const ttlMs = ttlMsOf(options.ttl);
  await SAME_TICK_CALLS;
  const group = new Group(update, turn);
  // Where only stand-ins answer, a read cannot say "absent". An update can go on, since it replaces only what it saw.
  const first = await readForWrite(update);
  let reading = first;
  // Even where there is nothing to wait for, an `await` costs a promise.
  let revision = Revision.of<V>(update, reading.contents);
  if (isThenable(revision)) revision = await revision;
  const value = revision.values.length > 1 ? merge(revision.values) : revision.values[0];
  let next = queued.change(value, reading.contents);
  if (isThenable(next)) next = await waitInTurn(update, turn, next);
  if (next === KEEP) return kept(update, reading);
  let stored = next === REMOVE ? undefined : revision.encode(next as V);
  if (isThenable(stored)) stored = await stored;
  if (stored && group.isWorthTrying) stored = await group.extend(stored);
  let isInDoubt = false;
  try {
    for (;;) {
      const expiresAt = ttlMs > 0 ? session.clock.now() + ttlMs : latestExpiry(reading.contents);
      const content: Content = stored
        ? { kind: stored.content.kind, expiresAt, bytes: stored.content.bytes }
        : TOMBSTONE;
      const seen = reading;
      const plan = (table: Table): Write => {
        // A table made since the read has other positions, and refuses the version as another key's.
        const isSame = tableIdOf(seen.position) === table.id;
        const after = isSame ? seen.context : seen.version;
        const intent = { content, quorum, sloppy, after, ttlMs: stored ? ttlMs : 0 };
        return new Write(session, isSame ? seen.position : positionIn(table, key), intent);
      };
      try {
        const written = await dispatch(session, name, plan);
        const item = stored && { value: stored.value, version: written.version, expiresAt: dateOf(expiresAt) };
        const isSloppy = written.sloppy || reading.basis !== "quorum";
        return item && group.succeed(isSloppy ? { ...item, sloppy: true } : item, first);
      } catch (error) {
        isInDoubt ||= hasCode(error, "outcome-unknown");
        if (!stored || !hasCode(hasCode(error, "outcome-unknown") ? error.cause : error, "too-large")) throw error;
        // The key has no room for another conflict. So this writer does the merge that the next reader would have done.
        reading = await readForWrite(update);
        if (reading.version === seen.version) throw error;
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
  await SAME_TICK_CALLS;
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
      return item && group.succeed(item, reading);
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

function readForWrite<V>({ session, name, key, options }: Update<V>): Promise<UpdateReading> {
  const consistency = { quorum: options.r, sloppy: options.sloppy };
  const plan = (table: Table): UpdateRead => {
    checkSuits(table, options);
    return new UpdateRead(session, positionIn(table, key), consistency);
  };
  return dispatch(session, name, plan, key);
}

const asItIs = (reading: Reading): Reading => reading;
