import { isDeepStrictEqual } from "node:util";
import { type Clock, sleep } from "../../base/clock.js";
import { isTransient, toRingletError } from "../../base/errors.js";
import { type Random, randomBelow } from "../../base/random.js";
import type { Database } from "../../client/database.js";
import type { Item } from "../../client/items.js";
import type { Feed } from "../../client/watch/feed.js";
import { answerOf, union } from "./documents.js";
import { keyOf, type Operation, type Violation, violation } from "./history.js";
import type { Recorder, Subject } from "./recorder.js";

/** On each connection. One more replaces one of them. */
const MOST_WATCHERS = 4;
/** The share of states after which a watcher dawdles, and so skips some. */
const SLOW_SHARE = 0.2;
const CATCH_UP_POLL_MS = 100;
const CATCH_UP_POLLS = 100;

interface Watcher {
  readonly db: Database;
  readonly subject: Subject;
  readonly feed: Feed<Item<unknown> | undefined>;
  last?: Operation;
}

/**
 * Watchers beside the callers. Each state that one is shown counts as a get, from when it asked until it was shown. So
 * the checkers of reads also catch a watcher that goes backwards, or that shows what never was.
 */
export class Watchers {
  /** Apart from the callers' history, where their waits would pass for slow reads. */
  readonly history: Operation[] = [];
  private readonly open = new Set<Watcher>();
  private count = 0;

  constructor(
    private readonly recorder: Recorder,
    private readonly options: { readonly clock: Clock; readonly random: Random; readonly pauseMs: number },
  ) {}

  add(db: Database, { table, key, sort, model }: Subject): void {
    const others = [...this.open].filter((watcher) => watcher.db === db);
    if (others.length >= MOST_WATCHERS) void others[randomBelow(this.options.random, others.length)]?.feed.return();
    const subject = { table, key, sort, model };
    void this.follow({ db, subject, feed: db.table(table).watch(keyOf(subject), optionsFor(subject)) });
  }

  /** Ends them all. Once the writes have stopped and the cluster is healthy, each must come to show what a get does. */
  async finish(): Promise<Violation[]> {
    const violations = await Promise.all([...this.open].map((watcher) => this.checkCaughtUp(watcher)));
    for (const { feed } of this.open) void feed.return();
    return violations.flat();
  }

  private async follow(watcher: Watcher): Promise<void> {
    const { recorder, options } = this;
    const call = { ...watcher.subject, caller: ++this.count, action: { type: "get" }, watched: true } as const;
    let start = recorder.now();
    this.open.add(watcher);
    try {
      for await (const item of watcher.feed) {
        const { result, expiresAt } = answerOf(item);
        const expiry = expiresAt && expiresAt.getTime() - recorder.epoch;
        watcher.last = { ...call, start, end: recorder.now(), outcome: "ok", result, expiresAt: expiry };
        this.history.push(watcher.last);
        if (options.random() < SLOW_SHARE) await sleep(options.clock, 4 * options.pauseMs * options.random());
        start = recorder.now();
      }
    } catch (thrown) {
      const error = toRingletError(thrown);
      // Only its start may fail: under a fault, or before the last peer is upgraded.
      const mayFail = !watcher.last && error === thrown && (isTransient(error) || /feature level/.test(error.message));
      if (!mayFail)
        this.history.push({ ...call, start, end: recorder.now(), outcome: "invalid", message: error.message });
    }
    this.open.delete(watcher);
  }

  private async checkCaughtUp(watcher: Watcher): Promise<Violation[]> {
    const { db, subject } = watcher;
    let found: Violation[] = [];
    for (let polls = 0; polls < CATCH_UP_POLLS; polls++) {
      // By its own connection, which cannot be blamed if every peer that it knew has left.
      const reading = db.table(subject.table).get(keyOf(subject), optionsFor(subject));
      const latest = await reading.then(answerOf, () => undefined);
      const { last } = watcher;
      if (latest && last) {
        // In a quorum table, two coordinators with different clocks may disagree on whether a value has expired.
        const isOneExpired = latest.result === null ? last.expiresAt : last.result === null && latest.expiresAt;
        if (isDeepStrictEqual(latest.result, last.result) || (subject.model === "register" && isOneExpired)) return [];
        const explanation = `A watcher stayed at this state, though the latest is ${JSON.stringify(latest.result)}`;
        found = [violation("watcher left behind", explanation, last)];
      }
      await sleep(this.options.clock, CATCH_UP_POLL_MS);
    }
    return found;
  }
}

function optionsFor({ model }: Subject): { merge?: (values: unknown[]) => unknown } {
  return model === "set" || model === "sloppy-set" ? { merge: (sets) => union(sets as string[][]) } : {};
}
