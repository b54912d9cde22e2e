// Backups taken among the faults.
import { isTransient, toRingletError } from "../../src/base/errors.js";
import type { Database } from "../../src/client/database.js";
import { answerOf, union } from "../../src/tools/chaos/documents.js";
import { describePlace, type Operation } from "../../src/tools/chaos/history.js";
import type { Workload } from "../../src/tools/chaos/workload.js";
import { backUp } from "../../src/tools/transfer/backup.js";
import type { Stage } from "./stage.js";

const MOST_BACKUPS = 4;

/** Takes a backup, and parses it. */
export async function readTables(db: Database) {
  let text = "";
  const append = async (piece: string) => {
    text += piece;
  };
  await backUp(db, append, () => {});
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
  return { lines, definitions, items };
}

export type Backup = Awaited<ReturnType<typeof readTables>>;

export class Backups {
  readonly taken: (Backup & Pick<Operation, "start" | "end">)[] = [];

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
      try {
        this.taken.push({ ...(await readTables(db)), start, end: workload.now() });
        watch.count("backup: taken");
      } catch (error) {
        if (!isTransient(toRingletError(error))) throw error;
        watch.count("backup: failed");
      }
    }
  }

  /** A backup is a get of every key, present or not, made at some time while it ran. */
  asReads(): Operation[] {
    const subjects = this.workload.keys();
    return this.taken.flatMap(({ items, start, end }) => {
      const held = new Map(items.map(({ place, contents }) => [place, contents]));
      const known = new Set(subjects.map(describePlace));
      if (held.size < items.length) this.stage.watch.fail("A backup holds an item twice");
      for (const { place } of items) if (!known.has(place)) this.stage.watch.fail(`A backup invented ${place}`);
      return subjects.map((subject): Operation => {
        const answer = this.answerFrom(held.get(describePlace(subject)) ?? [], subject.model);
        return {
          ...subject,
          caller: 0,
          action: { type: "get" },
          listing: "scan",
          start,
          end,
          outcome: "ok",
          ...answer,
        };
      });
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
