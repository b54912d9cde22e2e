import { type Random, randomBelow } from "../../base/random.js";
import { conditionOf, hasCommands, patchCount, patchTo, type Seen, touchCount } from "./commands.js";
import { answerOf, documentOf, union } from "./documents.js";
import { type Action, describePlace, keyOf, type Via } from "./history.js";
import type { Caller, Recorder, Subject } from "./recorder.js";
import type { Target, Use } from "./targets.js";

/** One ends between two calls, one while callers contend, and the last only if clocks jump. */
const TTLS_MS = [20, 300, 30_000];
const MOST_REPEATS = 3;
const BOUND_STEP = 4;

const ttlOption = (ttlMs: number | undefined): { ttl?: string } => (ttlMs ? { ttl: `${ttlMs}ms` } : {});

interface Counter {
  /** Whether it is a field that patches add to. */
  readonly isDocument: boolean;
  /** Whether `initialTtl` and `touch` set its expiry, and not `ttl`. All three on one key would slow the checker. */
  readonly isWindow: boolean;
  /** The latest number that any caller saw of it. */
  last: number;
}

/** The calls on one item. Each resolves with its error, if there was one. */
export class ItemCalls {
  private written = 0;
  /** The latest version that any caller saw of each strong item. */
  private readonly seen = new Map<string, Seen>();
  private readonly counters = new Map<string, Counter>();

  constructor(
    private readonly recorder: Recorder,
    private readonly random: Random,
  ) {}

  /** A get, or one of the writes that suit the key's use. */
  any(caller: Caller, target: Target): Promise<unknown> {
    const { random } = this;
    if (random() < (target.model === "linearizable" ? 0.35 : 0.55)) return this.get(caller, target);
    const seen = this.seen.get(describePlace(target));
    const writes: Record<Use, () => Promise<unknown>> = {
      kept: () => this.put(caller, target),
      deleted: () => (random() < 0.4 ? this.delete(caller, target) : this.put(caller, target)),
      expiring: () => this.put(caller, target, this.sometimes(0.7, this.ttl())),
      name: () => {
        const expected = this.sometimes(0.6, seen);
        if (random() < 0.2) return this.delete(caller, target, expected);
        return this.put(caller, target, undefined, expected ?? this.sometimes(0.5, null));
      },
      // Mostly contended for, and otherwise released, renewed or seized.
      lock: () => {
        if (!seen || random() < 0.55) return this.put(caller, target, this.ttl(), null);
        if (random() < 0.4) return this.delete(caller, target, seen);
        return this.put(caller, target, this.sometimes(0.9, this.ttl()), this.sometimes(0.6, seen));
      },
      counter: () => this.increment(caller, target),
      quota: () => {
        if (!this.counterOf(caller, target).isWindow)
          return this.increment(caller, target, this.sometimes(0.5, this.ttl()));
        return random() < 0.3 ? this.touch(caller, target, this.ttl()) : this.increment(caller, target, this.ttl());
      },
      cart: () => this.add(caller, target),
    };
    return writes[target.use]();
  }

  get(caller: Caller, target: Subject): Promise<unknown> {
    const [{ model }, { signal }] = [target, caller];
    return this.recorder.record(caller, target, { type: "get" }, async (table) => {
      if (model === "set" || model === "sloppy-set")
        return answerOf(await table.get(keyOf(target), { merge: union, signal }));
      const item = await table.get(keyOf(target), { signal });
      const answer = answerOf(item);
      if (item && model === "linearizable" && typeof answer.result === "string") {
        this.seen.set(describePlace(target), { value: answer.result, version: item.version });
      }
      return answer;
    });
  }

  /** `expected` is `null` for absence. */
  private put(caller: Caller, target: Target, ttlMs?: number, expected?: Seen | null): Promise<unknown> {
    const value = this.uniqueText();
    // A patch keeps the expiry unless it is given one, and a put clears it.
    const via = this.via(caller, target, target.use === "name" || ttlMs !== undefined);
    const expectation = expected !== undefined && { expect: expected?.value ?? null };
    const action: Action = { type: "put", value, ttlMs, via, ...expectation };
    const options = { ...ttlOption(ttlMs), ...conditionOf(expected, via), signal: caller.signal };
    const document = documentOf(value, target.round);
    return this.recorder.record(caller, target, action, async (table) => {
      const key = keyOf(target);
      const { version } = await (via === "patch"
        ? patchTo(table, key, document, options)
        : table.put(key, document, options));
      if (target.model === "linearizable") this.seen.set(describePlace(target), { value, version });
    });
  }

  private delete(caller: Caller, target: Target, expected?: Seen): Promise<unknown> {
    const via = expected && this.via(caller, target, false);
    const action: Action = { type: "delete", ...(expected && { expect: expected.value, via }) };
    return this.recorder.record(caller, target, action, async (table) => {
      await table.delete(keyOf(target), { ...conditionOf(expected, via), signal: caller.signal });
    });
  }

  /** One with an idempotency key is repeated if it fails, and sometimes as if its answer had been lost. */
  private async increment(caller: Caller, target: Target, ttlMs?: number): Promise<void> {
    const counter = this.counterOf(caller, target);
    const idempotencyKey = this.sometimes(0.3, this.uniqueText());
    const isBounded = target.use === "counter" && !idempotencyKey && hasCommands(caller) && this.random() < 0.4;
    // Few bounds, since writes in doubt that differ in theirs must be told apart.
    const max = isBounded ? BOUND_STEP * Math.ceil(counter.last / BOUND_STEP) : undefined;
    const action: Action = {
      type: "increment",
      by: 1,
      ttlMs,
      isInitial: counter.isWindow,
      idempotencyKey,
      max,
      via: counter.isDocument ? "patch" : undefined,
    };
    const lifetime = counter.isWindow ? { initialTtl: `${ttlMs}ms` } : ttlOption(ttlMs);
    const options = { ...lifetime, ...(idempotencyKey && { idempotencyKey }), signal: caller.signal };
    for (let repeats = 0; repeats <= MOST_REPEATS; repeats++) {
      const failure = await this.recorder.record(caller, target, action, async (table) => {
        const answer = await (counter.isDocument
          ? patchCount(table, keyOf(target), max, options).then(answerOf)
          : table.incrementItem(keyOf(target), 1, { ...options, ...(max !== undefined && { max }) }, answerOf));
        counter.last = Number(answer.result);
        return answer;
      });
      if (!idempotencyKey || (!failure && this.random() < 0.5)) return;
    }
  }

  private touch(caller: Caller, target: Target, ttlMs: number): Promise<unknown> {
    return this.recorder.record(caller, target, { type: "touch", ttlMs }, (table) =>
      touchCount(table, keyOf(target), { ttl: `${ttlMs}ms`, signal: caller.signal }),
    );
  }

  private counterOf(caller: Caller, target: Target): Counter {
    const place = describePlace(target);
    // Each kind of counter is a number in one round and a document in the next, and a short run has both.
    const isDocument = (target.round + Number(target.use === "quota" || target.sort !== undefined)) % 2 === 1;
    const counter = this.counters.get(place) ?? {
      isDocument: isDocument && hasCommands(caller),
      isWindow: target.use === "quota" && hasCommands(caller) && this.random() < 0.5,
      last: 0,
    };
    this.counters.set(place, counter);
    return counter;
  }

  private via(caller: Caller, { model }: Target, mayPatch: boolean): Via {
    if (model !== "linearizable" || !hasCommands(caller) || this.random() < 0.5) return undefined;
    return mayPatch && this.random() < 0.6 ? "patch" : "if";
  }

  private add(caller: Caller, target: Target): Promise<unknown> {
    const element = this.uniqueText();
    return this.recorder.record(caller, target, { type: "add", element }, async (carts) => {
      await carts.update<string[]>(keyOf(target), (cart) => union([cart ?? [], [element]]), {
        merge: union,
        signal: caller.signal,
      });
    });
  }

  private ttl(): number {
    return TTLS_MS[randomBelow(this.random, TTLS_MS.length)] as number;
  }

  private sometimes<T>(chance: number, value: T): T | undefined {
    return this.random() < chance ? value : undefined;
  }

  private uniqueText(): string {
    return `v${++this.written}`;
  }
}
