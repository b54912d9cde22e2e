import { createHash } from "node:crypto";
import type { Timer } from "../base/clock.js";
import { isTransient, RingletError } from "../base/errors.js";
import { WATCH_MS } from "../base/timings.js";
import type { Reading } from "../client/session/quorum-operations.js";
import { Scope } from "../client/session/scope.js";
import type { Session } from "../client/session/session.js";
import { Subscription } from "../client/session/subscription.js";
import { requireFeature } from "../client/upgrade.js";
import { ItemLooks, isNews, type Shown, shownOf } from "../client/watch/item-looks.js";
import { WATCHING } from "../ring/features.js";
import type { Key } from "../ring/keys.js";
import type { EventStream } from "./event-stream.js";
import { encodeEvent } from "./events.js";
import { itemJson } from "./readings.js";

const UNWANTED = new RingletError("unavailable", "The item's last stream has closed");

/** For each of a port's connections to the cluster, by `labelOf`. */
const watchesOf = new WeakMap<Session, Map<string, SharedWatch>>();

/** One stream's place in the shared watch of its item. */
export interface Watcher {
  watch: SharedWatch;
  readonly stream: EventStream;
  /** Names the state that its browser has already. */
  readonly lastEventId: string | undefined;
  shown: Shown | undefined;
  /** Whether a look has passed it by, or it has had none yet. */
  isBehind: boolean;
}

/**
 * All of a port's watchers of one item: one subscription, and for each change one read and one encoding. No value is
 * kept, so a watcher that is new or was slow has the item looked at again. While it waits it holds no promise or timer.
 */
export class SharedWatch extends ItemLooks {
  /** Replaced at each change, so that it takes no spare room. */
  private watchers: readonly Watcher[] = [];
  private subscription: Subscription | undefined = undefined;
  /** Present while it looks. */
  private scope: Scope | undefined = undefined;
  private isDue = false;
  private retry: Timer | undefined = undefined;
  private backoffMs = WATCH_MS.firstBackoff;

  constructor(
    private readonly session: Session,
    name: string,
    key: Key,
  ) {
    super(name, key);
  }

  /** Gives the watcher to the item's watch, which is this one if there is none yet, and has that look. */
  admit(watcher: Watcher): void {
    const watches = watchesOf.get(this.session) ?? new Map<string, SharedWatch>();
    const label = labelOf(this);
    const watch = watches.get(label) ?? this;
    watchesOf.set(this.session, watches.set(label, watch));
    watch.watchers = watch.watchers.concat([watcher]);
    watcher.watch = watch;
    watch.onNotice();
  }

  dismiss(watcher: Watcher): void {
    const at = this.watchers.indexOf(watcher);
    if (at < 0) return;
    this.watchers = this.watchers.toSpliced(at, 1);
    if (this.watchers.length === 0) this.close();
  }

  /** A look that is under way may have read too early, so another follows it. */
  onNotice(): void {
    this.isDue = true;
    if (!this.scope) void this.lookWhileDue();
  }

  private close(): void {
    this.rest();
    this.watchers = [];
    this.scope?.stop(UNWANTED);
    watchesOf.get(this.session)?.delete(labelOf(this));
  }

  private rest(): void {
    this.isDue = false;
    this.retry?.cancel();
    this.subscription?.end();
    this.retry = this.subscription = undefined;
  }

  private async lookWhileDue(): Promise<void> {
    this.scope = new Scope(this.session.clock, undefined, undefined);
    const session = this.session.within(this.scope);
    while (this.isDue) {
      this.rest();
      for (const watcher of this.watchers) watcher.isBehind = !watcher.stream.isReady;
      const ready = this.watchers.filter(({ isBehind }) => !isBehind);
      if (ready.length === 0) break;
      const { hasLooked } = this;
      try {
        await requireFeature(session, WATCHING);
        this.subscription = new Subscription(this);
        this.show(await this.look(session, this.subscription), ready);
        this.backoffMs = WATCH_MS.firstBackoff;
      } catch (error) {
        this.fail(error, ready, hasLooked);
      }
    }
    this.scope = undefined;
  }

  private show(reading: Reading, watchers: readonly Watcher[]): void {
    const [shown, id] = [shownOf(reading), idOf(reading)];
    const [key, sort] = typeof this.key === "string" ? [this.key] : this.key;
    let event: Buffer | undefined;
    for (const watcher of watchers) {
      if (!isNews(shown, watcher.shown)) continue;
      watcher.isBehind = !watcher.stream.isReady;
      if (watcher.isBehind) continue;
      const isSeen = !watcher.shown && watcher.lastEventId === id;
      if (!isSeen) event ??= encodeEvent({ id, json: itemJson({ key, sort }, reading) });
      watcher.shown = shown;
      watcher.stream.send(isSeen ? undefined : event);
    }
  }

  /** A watcher's first look fails as a get would. Its later ones outlast an outage. */
  private fail(error: unknown, looked: readonly Watcher[], hadLooked: boolean): void {
    const { clock, options } = this.session;
    this.subscription?.end();
    if (this.watchers.length === 0) return;
    if (error instanceof RingletError && isTransient(error)) {
      for (const { stream } of looked) if (!stream.hasBegun) stream.fail(error);
      if (this.watchers.length === 0) return;
      this.retry = clock.after(this.backoffMs * (0.5 + options.random()), () => this.onNotice());
      this.backoffMs = Math.min(2 * this.backoffMs, WATCH_MS.maxBackoff);
      return;
    }
    const { watchers, session, name, key } = this;
    this.close();
    for (const watcher of watchers) {
      const { stream } = watcher;
      if (stream.hasBegun || (!hadLooked && looked.includes(watcher))) stream.fail(error);
      else {
        // The table may have been made again, and a newcomer then wants the new one.
        new SharedWatch(session, name, key).admit(watcher);
      }
    }
  }
}

function labelOf({ name, key }: ItemLooks): string {
  return JSON.stringify([name, key]);
}

/** Names a state on any peer. A version would not do: it may outgrow a header, and it stays the same at an expiry. */
function idOf({ version, contents: { length } }: Reading): string {
  return length === 0 ? "absent" : createHash("sha256").update(`${length} ${version}`).digest("base64url").slice(0, 22);
}
