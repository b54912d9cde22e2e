import { type Clock, sleep } from "../../../base/clock.js";
import { hasCode, isTransient, toRingletError } from "../../../base/errors.js";
import { type Random, randomBelow } from "../../../base/random.js";
import type { Change } from "../../../client/changes/changes.js";
import { findPlace } from "../../../client/changes/follow.js";
import type { Database } from "../../../client/database.js";
import type { ListedItem } from "../../../client/items.js";
import type { Feed } from "../../../client/watch/feed.js";
import { answerOf } from "../documents.js";
import { describePlace, mayHaveHappened, type Operation, type Violation, violation } from "../history.js";
import { found, Replay } from "./replay.js";

/** After this share of its changes, a consumer hangs up and resumes by its cursor, on any connection. */
const RESUME_SHARE = 0.03;
const RETRY_MS = 200;
const CATCH_UP_MS = 70_000;

export interface ConsumersOptions {
  readonly clock: Clock;
  readonly random: Random;
  /** Why a cursor may rightly expire: the log keeps changes for less than a fault lasts, or a recovery ends it. */
  readonly excuses?: { readonly isBrief?: boolean; readonly mayEnd?: boolean };
}

interface Consumer {
  readonly replay: Replay;
  /** The values that were put, as `describePlace` and the text that the workload wrote. */
  readonly puts: Set<string>;
  cursor: string | undefined;
  feed?: Feed<Change<Uint8Array>>;
}

/** Follows the logs of tables that the other workloads write to, and judges what they give. */
export class Consumers {
  readonly all: Consumer[] = [];
  private connections: readonly Database[] = [];
  private isStopped = false;

  constructor(private readonly options: ConsumersOptions) {}

  /** Call it before the faults. A consumer with no cursor could not tell that a recovery had replaced its log. */
  async start(connections: readonly Database[], tables: readonly string[]): Promise<void> {
    this.connections = connections;
    for (const table of tables) {
      const { cursor } = await findPlace((connections[0] as Database).origin, table, { from: "start" });
      const consumer: Consumer = { replay: new Replay(table), puts: new Set(), cursor: cursor.toString() };
      this.all.push(consumer);
      void this.follow(consumer);
    }
  }

  /**
   * Once the writes have stopped and the cluster is healthy, each log must come to rebuild its table. If the peers'
   * clocks are true, expiries must arrive first, before a read could bring them about.
   */
  async finish(db: Database, history: readonly Operation[], areClocksTrue: boolean): Promise<Violation[]> {
    const { clock } = this.options;
    this.connections = [db];
    for (const { feed } of this.all) void feed?.return();
    const now = clock.now();
    const violations = await Promise.all(
      this.all.map(async (consumer) => {
        const { replay } = consumer;
        const late = areClocksTrue ? await this.untilNone(async () => replay.overdue(now)) : [];
        const wrong = await this.untilNone(async () => [
          ...replay.differences(await listAll(db, replay.table)),
          ...checkPuts(consumer, history),
        ]);
        return [...replay.violations, ...late, ...wrong];
      }),
    );
    this.isStopped = true;
    for (const { feed } of this.all) void feed?.return();
    return violations.flat();
  }

  private async follow(consumer: Consumer): Promise<void> {
    const { clock, random, excuses = {} } = this.options;
    const { replay } = consumer;
    while (!this.isStopped) {
      const table = (this.connections[randomBelow(random, this.connections.length)] as Database).table(replay.table);
      try {
        consumer.cursor ??= await table.changesCursor();
        consumer.feed = table.changes({ cursor: consumer.cursor, raw: true });
        // `finish` may have passed this consumer by while it waited.
        if (this.isStopped || !this.connections.some((db) => db.origin === table.origin)) continue;
        for await (const change of consumer.feed) {
          take(consumer, change);
          if (random() < RESUME_SHARE) break;
        }
      } catch (thrown) {
        const error = toRingletError(thrown);
        const hasEnded = /has ended/.test(error.message);
        if (hasCode(error, "expired") && (hasEnded ? excuses.mayEnd : excuses.isBrief)) {
          replay.skip(hasEnded);
          consumer.cursor = undefined;
        } else if (error !== thrown || !isTransient(error)) {
          replay.violations.push(found("unexpected error", { table: replay.table, key: "" }, error.message));
          return;
        }
        await sleep(clock, RETRY_MS);
      }
    }
  }

  private async untilNone(check: () => Promise<Violation[]>): Promise<Violation[]> {
    const { clock } = this.options;
    for (const began = clock.elapsed(); ; await sleep(clock, 50 + (clock.elapsed() - began) / 4)) {
      const isLast = clock.elapsed() - began > CATCH_UP_MS;
      const violations = await check().catch((error: unknown) => {
        if (isLast || !isTransient(toRingletError(error))) throw error;
      });
      if (violations && (isLast || violations.length === 0)) return violations;
    }
  }
}

async function listAll(db: Database, table: string): Promise<ListedItem<Uint8Array>[]> {
  const items: ListedItem<Uint8Array>[] = [];
  for await (const item of db.table<Uint8Array>(table).scan({ raw: true })) items.push(item);
  return items;
}

function take(consumer: Consumer, change: Change<Uint8Array>): void {
  const { replay, puts } = consumer;
  replay.apply(change);
  consumer.cursor = change.cursor;
  if (change.type !== "put") return;
  const text = Buffer.from(change.value).toString();
  const { result } = answerOf({ value: change.kind === "json" ? JSON.parse(text) : text, expiresAt: undefined });
  if (typeof result === "string") puts.add(`${describePlace({ ...change, table: replay.table })} ${result}`);
}

/** A put and its delete could both be missing, and leave no gap between the changes around them. */
function checkPuts({ replay, puts }: Consumer, history: readonly Operation[]): Violation[] {
  return history.flatMap((op) => {
    if (op.table !== replay.table || op.action.type !== "put") return [];
    const isLogged = puts.has(`${describePlace(op)} ${op.action.value}`);
    if (isLogged && !mayHaveHappened(op)) return violation("phantom change", "A put that failed is in the log", op);
    const isMissing = !isLogged && op.outcome === "ok" && replay.isWhole;
    return isMissing ? violation("lost change", "A put that was acknowledged is not in the log", op) : [];
  });
}
