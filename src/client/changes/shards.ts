// Reading one shard of a log from an offset. `changes` and DynamoDB Streams both stand on this.
import { invalid, RingletError } from "../../base/errors.js";
import type { LogEntry } from "../../model/log-entry.js";
import { type Bounds, entriesFrom, headPosition, pagePosition, type ShardView, TRIMMED } from "../../model/shard.js";
import { readHeadCall, readPageCall } from "../../protocol/changes.js";
import type { Addressed } from "../../protocol/items.js";
import type { ChangeLog } from "../../ring/change-logs.js";
import type { Position } from "../../ring/position.js";
import type { Call } from "../../transport/call.js";
import { OwnerRequest } from "../session/owner-request.js";
import type { Session } from "../session/session.js";

const READ_BYTES = 256 * 1024;

/** Holds no state of its own. Once the log has ended, every method fails as `expired`, or as `no-such-table`. */
export class ShardReader {
  readonly head: Position;

  /** `log` is from `logOf`, on the session's map. */
  constructor(
    private readonly session: Session,
    private readonly log: ChangeLog,
    private readonly shard: number,
  ) {
    this.head = headPosition({ log: log.id, shard, shards: log.shards });
  }

  bounds(): Promise<Bounds> {
    return this.ask(readHeadCall, { position: this.head, hops: 0, from: Number.MAX_SAFE_INTEGER });
  }

  /** Fails as `expired` if the changes at this offset have been trimmed. */
  async view(from: number): Promise<ShardView> {
    const view = await this.ask(readHeadCall, { position: this.head, hops: 0, from });
    this.check(view, from);
    return view;
  }

  check({ start, end }: Bounds, from: number): void {
    const { name, options } = this.log.table;
    if (from > end) throw invalid(`The cursor is ahead of the log of ${name}`);
    if (from >= start) return;
    const message = `The cursor is older than the log of ${name}, which keeps changes for ${options.changes}`;
    throw new RingletError("expired", `${message}: take a new cursor, and read the table again`);
  }

  /**
   * About `mostBytes` of changes from an offset, and none only at the end. The offset is a bound of the shard, or an
   * entry's `offset` or `next`. Any other is `invalid`. A `view` from this offset or an earlier one saves a request.
   */
  async read(from: number, mostBytes = READ_BYTES, view?: ShardView): Promise<LogEntry[]> {
    const { log, shard } = this;
    const seen = view ?? (await this.view(from));
    if (from === seen.end) return [];
    const name = { log: log.id, shard, shards: log.shards };
    try {
      return await entriesFrom(seen, from, mostBytes, (page) =>
        this.ask(readPageCall, { position: pagePosition(name, page), hops: 0 }),
      );
    } catch (error) {
      if (error === TRIMMED) await this.view(from);
      throw error;
    }
  }

  /** For `Operation.run`, when the log's table has left the map. */
  readonly ended = (): Promise<never> => {
    const { id, name } = this.log.table;
    const isThere = this.session.map.tables.some((table) => table.id === id || table.name === name);
    return Promise.reject(
      isThere ? logEnded(name) : new RingletError("no-such-table", `The table ${name} was dropped`),
    );
  };

  private ask<Request extends Addressed, Reply>(call: Call<Request, Reply>, request: Request): Promise<Reply> {
    return new OwnerRequest(this.session, call, request).run(this.ended);
  }
}

export function logEnded(name: string): RingletError {
  const causes = "its table was dropped, restored or recovered, or its changes were switched off";
  return new RingletError(
    "expired",
    `The cursor's log has ended: ${causes}. Take a new cursor, and read ${name} again`,
  );
}
