// Backups taken among the faults.
import { hasCode, isTransient, toRingletError } from "../../src/base/errors.js";
import { CUT_MS } from "../../src/base/timings.js";
import type { Database } from "../../src/client/database.js";
import type { PeerClocks } from "../../src/tools/chaos/clocks.js";
import { answerOf, union } from "../../src/tools/chaos/documents.js";
import { TableName } from "../../src/tools/chaos/dynamodb/table.js";
import {
  describePlace,
  describeViolation,
  isWrite,
  type Operation,
  wasAnswered,
} from "../../src/tools/chaos/history.js";
import { judge } from "../../src/tools/chaos/judge.js";
import { OWN_TABLE } from "../../src/tools/chaos/secret-file.js";
import { PASSING, TRANSACTION_TABLES } from "../../src/tools/chaos/transactions/tables.js";
import type { Workload } from "../../src/tools/chaos/workload.js";
import { backUp } from "../../src/tools/transfer/backup.js";
import { insist } from "./recovery.js";
import type { Stage } from "./stage.js";

const MOST_BACKUPS = 4;

/** Takes a backup, and parses it. `onPiece` first runs once any cut has been taken, and the backup waits for it. */
export async function readTables(db: Database, { snapshot = true, onPiece = (): unknown => undefined } = {}) {
  let text = "";
  const append = async (piece: string) => {
    text += piece;
    await onPiece();
  };
  const { asOf } = await backUp(db, append, () => {}, { snapshot });
  const lines = text.trimEnd().split("\n");
  let table = "";
  const definitions: string[] = [];
  const items = lines.slice(1, -1).flatMap((line) => {
    const { key, sort, conflicts, ...rest } = JSON.parse(line);
    if (key !== undefined) return { place: describePlace({ table, key, sort }), contents: conflicts ?? [rest] };
    table = rest.table;
    definitions.push(line);
    return [];
  });
  return { lines, definitions, items, asOf };
}

export type Backup = Awaited<ReturnType<typeof readTables>>;

/** A cut's `end` is when the cut had been taken, and a listing's is when it had been read. */
type Taken = Backup & Pick<Operation, "start" | "end">;

export class Backups {
  readonly taken: Taken[] = [];

  constructor(
    private readonly stage: Stage,
    private readonly workload: Workload,
  ) {}

  /** One that fails is tried again, until the faults end. */
  async take(db: Database) {
    const { stage, workload } = this;
    const { dice, scenario, watch } = stage;
    const mostRestMs = scenario.durationMs * (scenario.leastOperations > 0 ? 4 : 0.8);
    while (this.taken.length < MOST_BACKUPS) {
      await Promise.race([stage.rest(dice.random() * mostRestMs), stage.healing]);
      if (stage.isHealing) return;
      const start = workload.now();
      // A slow reader lets writes, moves and faults fall between the cut and its pages.
      const pauseMs = dice.pick([0, 0.01, 0.05]) * scenario.durationMs;
      let cutBy: number | undefined;
      const onPiece = () => {
        cutBy ??= workload.now();
        return stage.rest(pauseMs);
      };
      try {
        const backup = await readTables(db, { snapshot: dice.chance(0.8), onPiece });
        this.taken.push({ ...backup, start, end: backup.asOf ? (cutBy as number) : workload.now() });
        watch.count(backup.asOf ? "backup: taken as a cut" : "backup: taken by listing");
      } catch (error) {
        // A listing cannot outlast the drop of its table.
        const wasDropped = hasCode(error, "no-such-table") && error.message.includes(PASSING);
        if (!wasDropped && !isTransient(toRingletError(error))) throw error;
        watch.count("backup: failed");
      }
    }
  }

  /** Pins must go even if their backup never says that it has ended. */
  untilUnpinned() {
    const { sim, peers } = this.stage;
    return insist(this.stage, CUT_MS.lease + 2 * CUT_MS.check, "unpinned", () =>
      peers.filter((name) => sim.machine(name).peer?.member?.pins.count),
    );
  }

  /** A backup by listing is a get of every key, present or not, made at some time while it ran. */
  asReads(): Operation[] {
    return this.taken.flatMap((backup) => (backup.asOf ? [] : this.readsOf(backup)));
  }

  /**
   * A cut has every write acknowledged before it began, and none begun after it was taken. It writes nothing back, so
   * a write in flight may be in it and yet never take effect. It is therefore judged as the end of a history.
   */
  judgeCuts(history: readonly Operation[], clocks: PeerClocks): string[] {
    return this.taken.flatMap((backup) => {
      if (!backup.asOf) return [];
      const before = history.flatMap((op): Operation[] => {
        if (op.end < backup.start) return [op];
        if (op.start > backup.end || !isWrite(op)) return [];
        return [wasAnswered(op) ? { ...op, outcome: "outcome-unknown", result: undefined, expiresAt: undefined } : op];
      });
      const ended = [...before, ...this.readsOf(backup)].sort((a, b) => a.end - b.end);
      return judge(ended, clocks).map((violation) => `In a backup, ${describeViolation(violation)}`);
    });
  }

  private readsOf({ items, start, end }: Taken): Operation[] {
    const subjects = this.workload.keys();
    const held = new Map(items.map(({ place, contents }) => [place, contents]));
    const known = new Set(subjects.map(describePlace));
    if (held.size < items.length) this.stage.watch.fail("A backup holds an item twice");
    const isOfOthers = (place: string) => [...TRANSACTION_TABLES, TableName, OWN_TABLE].includes(place.split("/")[0]);
    for (const { place } of items)
      if (!known.has(place) && !isOfOthers(place)) this.stage.watch.fail(`A backup invented ${place}`);
    return subjects.map((subject): Operation => {
      const answer = this.answerFrom(held.get(describePlace(subject)) ?? [], subject.model);
      return { ...subject, caller: 0, action: { type: "get" }, listing: "scan", start, end, outcome: "ok", ...answer };
    });
  }

  private answerFrom(contents: { value: unknown; expiresAt?: string }[], model: Operation["model"]) {
    const values = contents.map(({ value }) => value);
    if (values.length > 1)
      return { result: model.endsWith("set") ? union(values as string[][]) : (values as string[]) };
    const expiresAt = contents[0]?.expiresAt;
    return {
      result: answerOf({ value: values[0], expiresAt: undefined }).result,
      expiresAt: expiresAt ? Date.parse(expiresAt) - this.workload.epoch : undefined,
    };
  }
}
