import { invalid, messageOf } from "../../base/errors.js";
import { CHANGES_MS } from "../../base/timings.js";
import { NEVER, TOMBSTONE } from "../../model/content.js";
import { splitEntries } from "../../model/log-entry.js";
import { headIn, type ShardView, tailStart } from "../../model/shard.js";
import { appendCall, readHeadCall, readPageCall, writePageCall } from "../../protocol/changes.js";
import type { ReplicationParts } from "../../replication/parts.js";
import type { StrongRouter } from "../../replication/strong/router.js";
import type { KeyStateMachine } from "../../replication/strong/state-machine.js";
import { type ChangeLog, isLog, logsOf } from "../../ring/change-logs.js";
import { retentionMs } from "../../ring/change-options.js";
import type { Table } from "../../ring/cluster-map.js";
import { type Position, tableIdOf } from "../../ring/position.js";
import { Appender } from "./appender.js";
import { serveFloors } from "./floors.js";
import type { Sends } from "./sends.js";
import { ShardStore } from "./shard-store.js";
import { rangeOfHead, trim } from "./trimming.js";

const NOT_A_HEAD = invalid("No shard of a log has its head there");

/** A peer's part as the owner of heads and pages. */
export class Shards {
  readonly sends: Sends;
  /** By the position of the head, for every shard of every log. */
  private readonly appenders = new Map<Position, Appender>();
  /** When each log was last trimmed, or `Infinity` while that is under way. */
  private readonly trimmedAt = new Map<number, number>();
  /** When each log's trimming first failed, if it has failed ever since. */
  private readonly failingSince = new Map<number, { readonly first: number; readonly latest: number }>();
  private isTicking = false;

  constructor(
    private readonly parts: ReplicationParts,
    private readonly router: StrongRouter,
  ) {
    const { owner } = router;
    serveFloors(parts, owner.inheritance);
    router.on(readHeadCall, ({ position, from }, caller) => {
      if (!this.appenders.has(position)) throw NOT_A_HEAD;
      const run = ({ item }: KeyStateMachine): ShardView => {
        const head = headIn(item.value.content);
        return { start: head.start, end: head.end, tail: head.tail.subarray(Math.max(0, from - tailStart(head))) };
      };
      owner.step(position, { writes: false, run }, caller);
    });
    this.sends = {
      append: router.on(appendCall, ({ position, floor, entries }, caller) => {
        const appender = this.appenders.get(position);
        if (!appender) throw NOT_A_HEAD;
        appender.add({ floor, entries: splitEntries(entries), caller });
      }),
      readPage: router.on(readPageCall, ({ position }, caller, table) => {
        this.checkPage(table, position);
        owner.step(position, { writes: false, run: ({ item }) => item.value.content.bytes }, caller);
      }),
      writePage: router.on(writePageCall, ({ position, bytes }, caller, table) => {
        this.checkPage(table, position);
        const run = (machine: KeyStateMachine): void => {
          if (bytes.length === 0) machine.install(0, TOMBSTONE);
          else machine.install(machine.tick(), { kind: "binary", expiresAt: NEVER, bytes });
        };
        owner.step(position, { writes: true, run }, caller);
      }),
    };
  }

  /** Takes the logs of each new map. */
  follow(logs: readonly ChangeLog[]): void {
    const { parts, router, sends, appenders, trimmedAt } = this;
    const isGone = (id: number): boolean => !logs.some((log) => log.id === id);
    for (const position of appenders.keys()) if (isGone(tableIdOf(position))) appenders.delete(position);
    for (const byLog of [trimmedAt, this.failingSince]) for (const id of byLog.keys()) if (isGone(id)) byLog.delete(id);
    for (const { id: log, shards } of logs.filter(({ id }) => !trimmedAt.has(id))) {
      trimmedAt.set(log, parts.clock.elapsed());
      for (let shard = 0; shard < shards; shard++) {
        const store = new ShardStore({ ...parts, router, sends }, { log, shard, shards });
        appenders.set(store.position, new Appender(parts, store));
      }
    }
    if (!this.isTicking) this.tick();
  }

  /** It is 0 after one failure, which any change of the map can cause. */
  untrimmedMs(log: number): number {
    const failing = this.failingSince.get(log);
    return failing ? failing.latest - failing.first : 0;
  }

  private checkPage(table: Table, position: Position): void {
    if (!isLog(table) || this.appenders.has(position)) throw invalid("No page of a log lies there");
  }

  /** A peer with no logs sets no timer. */
  private tick(): void {
    const { clock, maps } = this.parts;
    const logs = logsOf(maps.current);
    this.isTicking = logs.length > 0;
    if (this.isTicking) clock.after(CHANGES_MS.minTrimRest, () => this.tick());
    for (const { id, table } of logs) {
      const restMs = Math.min(retentionMs(table.options.changes) / 10, CHANGES_MS.maxTrimRest);
      if (clock.elapsed() - (this.trimmedAt.get(id) ?? 0) > restMs) void this.trimLog(id);
    }
  }

  private async trimLog(id: number): Promise<void> {
    const { parts, router, trimmedAt, failingSince } = this;
    trimmedAt.set(id, Number.POSITIVE_INFINITY);
    let hasFailed = false;
    for (const [position, appender] of this.appenders) {
      if (tableIdOf(position) !== id) continue;
      appender.rest();
      try {
        if (router.choose(rangeOfHead(parts, position), 0, undefined) === parts.self)
          await trim(parts, router.owner.inheritance, appender.store);
      } catch (error) {
        hasFailed = true;
        parts.log.debug({}, `Could not trim a log of changes yet: ${messageOf(error)}`);
      }
    }
    if (!trimmedAt.has(id)) return;
    const latest = parts.clock.elapsed();
    trimmedAt.set(id, latest);
    if (hasFailed) failingSince.set(id, { first: failingSince.get(id)?.first ?? latest, latest });
    else failingSince.delete(id);
  }
}
