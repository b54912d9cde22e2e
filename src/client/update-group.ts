// Each update of a key takes a read and a write, so one key would get a few hundred a second however many are waiting.
// Instead the update whose turn it is also applies those behind it, in order, and writes only the last value.
import { AsyncResource } from "node:async_hooks";
import { isAsyncFunction } from "node:util/types";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import type { Content } from "../model/content.js";
import type { Item } from "./items.js";
import { Revision } from "./revision.js";
import type { Reading } from "./session/quorum-operations.js";
import type { Cargo, Turn } from "./session/turns.js";
import type { Update, Updated } from "./update-request.js";

/** The functions of a group run with no pause, so these bound how long they hold the thread. */
const MAX_FOLLOWERS = 256;
const MAX_GROUP_BYTES = MAX_VALUE_BYTES;

export interface Stored<V> {
  readonly content: Content;
  readonly value: V;
}

/** An update in its key's line. */
export class Queued<V> implements Cargo {
  isTaken = false;
  /** Its function may read an `AsyncLocalStorage`, say for the current user, and must not find the leader's. */
  readonly context = new AsyncResource("RingletUpdate");
  /** Set once it has been written, or has failed, as part of a group. */
  outcome: (() => Item<V>) | undefined = undefined;
  /** What its function gave when a group tried it, if the group could not take that. */
  tried: { readonly on: Content; readonly result: () => Updated<V> | Promise<Updated<V>> } | undefined;

  constructor(readonly update: Update<V>) {}

  /** In its own turn. The function does not run a second time for the same value. */
  change(value: V | undefined, contents: readonly Content[]): Updated<V> | Promise<Updated<V>> {
    const { tried, update } = this;
    const [content] = contents;
    this.tried = undefined;
    const isSame =
      tried && contents.length === 1 && content?.kind === tried.on.kind && content.bytes.equals(tried.on.bytes);
    return isSame ? tried.result() : update.change.call(undefined, value);
  }
}

/** The updates that share one attempt of a leader's. Make it before the read: a later update may expect a later value. */
export class Group<V> {
  private readonly candidates: number;
  private readonly followers: Queued<V>[] = [];
  /** The leader's, and then each follower's. */
  private readonly values: V[] = [];

  constructor(
    private readonly leader: Update<V>,
    private readonly turn: Turn,
  ) {
    this.candidates = Math.min(turn.waiting(), MAX_FOLLOWERS);
  }

  /** Applies the followers to the leader's result, and gives what to write. */
  async extend(first: Stored<V>): Promise<Stored<V>> {
    let [last, bytes] = [first, 0];
    this.values.push(first.value);
    while (this.followers.length < this.candidates && bytes < MAX_GROUP_BYTES) {
      const next = this.turn.behind(this.followers.length) as Queued<V> | undefined;
      if (!next || next.tried || !areAlike(this.leader, next.update)) break;
      next.isTaken = true;
      const stored = await next.context.runInAsyncScope(() => applied(next, last.content));
      next.isTaken = stored !== undefined;
      if (!stored) break;
      this.followers.push(next);
      this.values.push(stored.value);
      bytes += stored.content.bytes.length;
      last = stored;
    }
    return last;
  }

  get isWorthTrying(): boolean {
    return this.candidates > 0;
  }

  /**
   * Gives the leader's item. All but the last get the version that was read, which is as outdated as one of their own
   * would be. With the written version, they could overwrite the later updates without having seen them.
   */
  succeed(written: Item<V>, read: Pick<Reading, "version">): Item<V> {
    const { followers, values } = this;
    if (followers.length === 0) return written;
    const { expiresAt, sloppy } = written;
    const itemAt = (at: number): Item<V> => {
      if (at === followers.length) return written;
      const item = { value: values[at] as V, version: read.version, expiresAt };
      return sloppy ? { ...item, sloppy } : item;
    };
    for (const [at, follower] of followers.entries()) follower.outcome = () => itemAt(at + 1);
    return itemAt(0);
  }

  fail(error: unknown): void {
    for (const follower of this.followers) follower.outcome = throwing(error);
  }

  /** For a write that did not happen, and will be tried afresh. */
  disband(): void {
    for (const follower of this.followers) follower.isTaken = false;
  }
}

/** A call with a signal or a timeout has a session of its own, and so never shares another's fate. */
function areAlike<V>(a: Update<V>, b: Update<V>): boolean {
  const [x, y] = [a.options, b.options];
  const isSameWrite = x.ttl === y.ttl && x.r === y.r && x.w === y.w && x.sloppy === y.sloppy && !x.merge === !y.merge;
  return isSameWrite && a.session === b.session && a.format === b.format;
}

/** Only a plain value can be grouped. A promise may be waiting for the very updates that would be waiting for it. */
async function applied<V>(queued: Queued<V>, on: Content): Promise<Stored<V> | undefined> {
  const { change } = queued.update;
  if (isAsyncFunction(change)) return undefined;
  let revision: Revision<V>;
  try {
    revision = await Revision.of<V>(queued.update, [on]);
  } catch {
    return undefined;
  }
  try {
    let result = change(revision.values[0]);
    if (isThenable(result)) {
      result = Promise.resolve(result);
      // Nobody awaits it before its turn, and a rejection meanwhile would end the process.
      result.catch(() => {});
    } else if (typeof result !== "symbol") return await revision.encode(result as V);
    queued.tried = { on, result: () => result };
  } catch (error) {
    queued.tried = { on, result: throwing(error) };
  }
  return undefined;
}

export function isThenable<T>(value: T | Promise<T>): value is Promise<T> {
  return typeof (value as Promise<T> | undefined)?.then === "function";
}

const throwing = (error: unknown) => (): never => {
  throw error;
};
