import type { Content } from "../../model/content.js";
import { shardOf } from "../../model/shard.js";
import type { Work } from "../../model/work.js";
import type { ChangeLogReport } from "../../protocol/status.js";
import type { ReplicationParts } from "../../replication/parts.js";
import type { StrongRouter } from "../../replication/strong/router.js";
import type { Finisher, UnfinishedWork } from "../../replication/work/unfinished-work.js";
import { type ChangeLog, logsOf } from "../../ring/change-logs.js";
import { type Position, tableIdOf, tableSpan } from "../../ring/position.js";
import { Clearing } from "./clearing.js";
import { Courier } from "./courier.js";
import { runHere, TIDY } from "./sends.js";
import { Shards } from "./shards.js";

interface Followed {
  readonly log: ChangeLog;
  /** One for each shard. */
  readonly couriers: readonly Courier[];
}

/** A peer's part in the logs of changes: as the owner of items, and of shards. */
export class ChangeLogs implements Finisher {
  private readonly shards: Shards;
  private readonly clearing: Clearing;
  /** By the id of the table whose changes they are. */
  private byTable = new Map<number, Followed>();

  constructor(
    private readonly parts: ReplicationParts,
    private readonly router: StrongRouter,
    work: UnfinishedWork,
  ) {
    this.shards = new Shards(parts, router);
    this.clearing = new Clearing(parts, router);
    work.add(this);
    parts.maps.onChange(() => this.follow());
    this.follow();
  }

  begin(position: Position, { changes }: Work, content: Content): void {
    if (!changes) return;
    if (this.byTable.get(tableIdOf(position))?.log.id === changes.log) {
      this.courierFor(position)?.take(position, changes.list, content);
    } else runHere(this.router, position, TIDY).catch(() => {});
  }

  report(): ChangeLogReport[] {
    return [...this.byTable.values()].map(({ log, couriers }) => ({
      table: log.table.name,
      bytes: this.parts.store.totals(tableSpan(log.id)).bytes,
      appended: couriers.reduce((sum, { count }) => sum + count, 0),
      delayMs: Math.round(Math.max(...couriers.map(({ delayMs }) => delayMs))),
      untrimmedMs: Math.round(this.shards.untrimmedMs(log.id)),
    }));
  }

  private courierFor(position: Position): Courier | undefined {
    const followed = this.byTable.get(tableIdOf(position));
    return followed?.couriers[shardOf(followed.log.table.options, position, followed.log.shards)];
  }

  private follow(): void {
    const { router, byTable: before } = this;
    const logs = logsOf(this.parts.maps.current);
    const parts = { ...this.parts, router, sends: this.shards.sends };
    const couriersOf = ({ id: log, shards, table }: ChangeLog): readonly Courier[] => {
      const known = before.get(table.id);
      if (known?.log.id === log) return known.couriers;
      return Array.from({ length: shards }, (_, shard) => new Courier(parts, { log, shard, shards }, this.clearing));
    };
    this.byTable = new Map(logs.map((log) => [log.table.id, { log, couriers: couriersOf(log) }]));
    this.shards.follow(logs);
    router.owner.shardFor = logs.length === 0 ? undefined : (position) => this.courierFor(position);
  }
}
