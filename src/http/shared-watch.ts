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

export interface Watcher {
  readonly stream: EventStream;
  /** That of the state which its browser has already. */
  readonly lastEventId: string | undefined;
  shown: Shown | undefined;
  /** Whether a look has passed it by, or it has had none yet. */
  isBehind: boolean;
  /** Its first look has failed for a cause that is older than itself. */
  startOver(): void;
}

/**
 * All of a port's watchers of one item: one subscription, and for each change one read and one encoding. No value is
 * kept, so a watcher that is new or was slow has the item looked at again. While it waits it holds no promise or timer.
 */
export class SharedWatch extends ItemLooks {
  readonly watchers = new Set<Watcher>();
  private subscription: Subscription | undefined;
  /** Present while it looks. */
  private scope: Scope | undefined;
  private isDue = false;
  private retry: Timer | undefined;
  private backoffMs = WATCH_MS.firstBackoff;

  constructor(
    private readonly session: Session,
    name: string,
    key: Key,
  ) {
    super(name, key);
  }

  /** A look that is under way may have read too early, so another follows it. */
  wake(): void {
    this.isDue = true;
    if (!this.scope) void this.lookWhileDue();
  }

  close(): void {
    this.rest();
    this.scope?.stop(UNWANTED);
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
      const ready = [...this.watchers].filter(({ isBehind }) => !isBehind);
      if (ready.length === 0) break;
      const { hasLooked } = this;
      try {
        await requireFeature(session, WATCHING);
        this.show(await this.look(session, this.subscribe()), ready);
        this.backoffMs = WATCH_MS.firstBackoff;
      } catch (error) {
        this.fail(error, ready, hasLooked);
      }
    }
    this.scope = undefined;
  }

  private subscribe(): Subscription {
    this.subscription = new Subscription(this.wake.bind(this));
    return this.subscription;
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
    if (error instanceof RingletError && isTransient(error)) {
      for (const { stream } of looked) if (!stream.hasBegun) stream.fail(error);
      if (this.watchers.size === 0) return;
      this.retry = clock.after(this.backoffMs * (0.5 + options.random()), () => this.wake());
      this.backoffMs = Math.min(2 * this.backoffMs, WATCH_MS.maxBackoff);
      return;
    }
    // The table may have been made again, and a newcomer then wants the new one.
    const newcomers = [...this.watchers].filter((one) => !one.stream.hasBegun && (hadLooked || !looked.includes(one)));
    for (const watcher of newcomers) this.watchers.delete(watcher);
    for (const { stream } of [...this.watchers]) stream.fail(error);
    this.close();
    for (const watcher of newcomers) watcher.startOver();
  }
}

/** Names a state on any peer. A version would not do: it may outgrow a header, and it stays the same at an expiry. */
function idOf({ version, contents: { length } }: Reading): string {
  return length === 0 ? "absent" : createHash("sha256").update(`${length} ${version}`).digest("base64url").slice(0, 22);
}
