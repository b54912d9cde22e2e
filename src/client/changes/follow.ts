import { sleep } from "../../base/clock.js";
import { invalid, isTransient, RingletError } from "../../base/errors.js";
import { CHANGES_MS } from "../../base/timings.js";
import type { LogEntry } from "../../model/log-entry.js";
import type { ShardView } from "../../model/shard.js";
import { latestEpochCall } from "../../protocol/topology.js";
import { type ChangeLog, isLog, logOf } from "../../ring/change-logs.js";
import { fetchTable } from "../session/find-table.js";
import type { Session } from "../session/session.js";
import type { Subscription } from "../session/subscription.js";
import { lookOnNews, Subscribe } from "../watch/news.js";
import { Cursor } from "./cursor.js";
import { logEnded, ShardReader } from "./shards.js";

/** About how much a consumer reads ahead of its loop, over all shards. */
export const AHEAD_BYTES = 1024 * 1024;

interface Start {
  readonly from?: "start" | "now" | undefined;
  readonly cursor?: string | undefined;
}

export interface Place {
  readonly log: ChangeLog;
  readonly cursor: Cursor;
}

/** The table's log by the latest map, and a place in it that every shard still has. */
export async function findPlace(session: Session, name: string, { from = "now", cursor: text }: Start): Promise<Place> {
  if (from !== "start" && from !== "now") throw invalid('The option from must be "start" or "now"');
  const given = text === undefined ? undefined : Cursor.parse(text, session.map);
  const log = await findLog(session, name, given);
  const readers = readersOf(session, log);
  const bounds = await Promise.all(readers.map((reader) => reader.bounds()));
  if (given) for (const [shard, seen] of bounds.entries()) readers[shard]?.check(seen, given.offset(shard));
  const offsets = bounds.map(({ start, end }) => (from === "start" ? start : end));
  return { log, cursor: given ?? Cursor.at(session.map, log, offsets) };
}

async function findLog(session: Session, name: string, cursor: Cursor | undefined): Promise<ChangeLog> {
  for (let waitedMs = 0; ; waitedMs += CHANGES_MS.logPoll) {
    const table = await fetchTable(session, name);
    const { map } = session;
    const log = logOf(map, table);
    if (log && (!cursor || (cursor.log === log.id && cursor.shards === log.shards))) return log;
    // A peer that lags may not know the cursor's log yet. That must not pass for a log that has ended.
    if (cursor && cursor.log <= map.epoch) {
      const isOfAnother = map.tables.some((other) => other.id === cursor.log && isLog(other));
      throw isOfAnother ? invalid(`The cursor is from another table than ${name}`) : logEnded(name);
    }
    // For the same reason, only a majority can say that the option is off.
    if (!cursor && table.options.changes === undefined && (await isLatest(session))) {
      const remedy = table.options.strong
        ? 'switch it on with "ringlet table alter --changes"'
        : "only a strong table can";
      throw invalid(`The table ${name} keeps no log of changes: ${remedy}`);
    }
    if (waitedMs >= CHANGES_MS.logWait)
      throw new RingletError("unavailable", `The log of ${name} is not ready: try again`);
    await sleep(session.clock, CHANGES_MS.logPoll);
  }
}

async function isLatest(session: Session): Promise<boolean> {
  const { epoch } = session.map;
  return (await session.view(latestEpochCall)) <= epoch;
}

function readersOf(session: Session, log: ChangeLog): ShardReader[] {
  return Array.from({ length: log.shards }, (_, shard) => new ShardReader(session, log, shard));
}

/** Every shard's changes from a place on, as they come. Each shard is read one batch ahead of the consumer, and no more. */
export async function* batchesFrom(
  session: Session,
  { log, cursor }: Place,
): AsyncGenerator<[number, LogEntry[]], never> {
  const sources = readersOf(session, log).map((reader, shard) =>
    followShard(session, reader, cursor.offset(shard), Math.ceil(AHEAD_BYTES / log.shards)),
  );
  const ready: (() => [number, LogEntry[]])[] = [];
  let wake = (): void => {};
  const arrive = (result: (typeof ready)[number]): void => {
    ready.push(result);
    wake();
  };
  const ask = (shard: number): void =>
    void sources[shard]?.next().then(
      ({ value }) => arrive(() => [shard, value]),
      (error: unknown) =>
        arrive(() => {
          throw error;
        }),
    );
  for (const shard of sources.keys()) ask(shard);
  for (;;) {
    while (ready.length === 0) await new Promise<void>((resolve) => (wake = resolve));
    const batch = (ready.shift() as (typeof ready)[number])();
    ask(batch[0]);
    yield batch;
  }
}

/** Outlasts an outage, since its place was checked before it began. The session's scope ends it. */
async function* followShard(
  session: Session,
  reader: ShardReader,
  start: number,
  mostBytes: number,
): AsyncGenerator<LogEntry[], never> {
  let from = start;
  const look = async (subscription: Subscription): Promise<ShardView> => {
    await new Subscribe(session, reader.head, subscription).run(reader.ended);
    return reader.view(from);
  };
  for (;;) {
    try {
      for await (const view of lookOnNews(session, look)) {
        while (from < view.end) {
          const entries = await reader.read(from, mostBytes, view);
          from = (entries.at(-1) as LogEntry).next;
          yield entries;
        }
      }
    } catch (error) {
      session.scope?.check();
      if (!(error instanceof RingletError && isTransient(error))) throw error;
      await sleep(session.clock, CHANGES_MS.followRetry);
    }
  }
}
