import { sleep } from "../base/clock.js";
import { hasCode, RingletError } from "../base/errors.js";
import { dispatch } from "../forwarding/origin/dispatch.js";
import { type Reading, Write } from "../forwarding/origin/quorum-operations.js";
import type { Session } from "../forwarding/origin/session.js";
import { StrongChange } from "../forwarding/origin/strong-operations.js";
import { KEEP_EXPIRY } from "../forwarding/strong/calls.js";
import { type Key, positionIn } from "../ring/keys.js";
import { dateOf, type Item, itemOf, latestExpiry } from "./items.js";
import { ttlMsOf, type UpdateOptions } from "./options.js";
import { encodeValue } from "./values.js";

export interface Update<V> {
  readonly session: Session;
  readonly name: string;
  readonly key: Key;
  readonly change: (value: V | undefined) => V | Promise<V>;
  readonly options: UpdateOptions<V>;
  readonly read: () => Promise<Reading>;
}

/** Writes after what it read, absence included, so that two first writes both survive. */
export async function updateAfter<V>({ session, name, key, change, options, read }: Update<V>): Promise<Item<V>> {
  const { w: quorum, sloppy, merge } = options;
  const ttlMs = ttlMsOf(options.ttl);
  if (!merge)
    throw new RingletError("invalid", "On a quorum table, update needs a merge function for concurrent updates");
  const reading = await read();
  // Where only stand-ins answer, a read cannot say "absent". An update can go on, since it replaces only what it saw.
  const value = await change(reading.contents.length > 0 ? itemOf(reading, { merge })?.value : undefined);
  const expiresAt = ttlMs > 0 ? session.clock.now() + ttlMs : latestExpiry(reading.contents);
  const { kind, bytes } = encodeValue(value);
  const intent = { content: { kind, expiresAt, bytes }, quorum, sloppy, ttlMs, after: reading.version };
  const written = await dispatch(session, name, (table) => new Write(session, positionIn(table, key), intent));
  const item = { value, version: written.version, expiresAt: dateOf(expiresAt) };
  return written.sloppy || reading.basis !== "quorum" ? { ...item, sloppy: true } : item;
}

const MAX_BACKOFF_MS = 64;

/** Retries a conditional write until it wins, or the client's timeout passes. */
export async function updateStrongly<V>({ session, name, key, change, options, read }: Update<V>): Promise<Item<V>> {
  const { clock, random, timeoutMs } = session.options;
  const ttlMs = ttlMsOf(options.ttl) || KEEP_EXPIRY;
  const deadline = clock.elapsed() + timeoutMs;
  for (let backoffMs = 1; ; backoffMs = Math.min(backoffMs * 2, MAX_BACKOFF_MS)) {
    const reading = await read();
    const value = await change(itemOf<V>(reading, {})?.value);
    const intent = { effect: encodeValue(value), ttlMs, ifVersion: reading.version };
    try {
      return await dispatch(
        session,
        name,
        (table) =>
          new StrongChange(session, positionIn(table, key), intent, ({ expiresAt }, version) => ({
            value,
            version,
            expiresAt: dateOf(expiresAt),
          })),
      );
    } catch (error) {
      if (!hasCode(error, "condition-failed")) throw error;
    }
    if (clock.elapsed() > deadline) {
      throw new RingletError("condition-failed", `Other writers kept changing the key for ${timeoutMs} ms`);
    }
    await sleep(clock, backoffMs * random());
  }
}
