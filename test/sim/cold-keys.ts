import { toRingletError } from "../../src/base/errors.js";
import type { Action, Operation } from "../../src/chaos/history.js";
import type { TableKind, Workload } from "../../src/chaos/workload.js";
import type { Database } from "../../src/client/database.js";
import type { Stage } from "./stage.js";

const BALLAST_BYTES = 300;

/**
 * Keys that are written once, perhaps deleted, and seldom read. The workload's own are so busy that the next write or
 * read would mend a lost write, or a delete that returned, before anybody saw it.
 */
export class ColdKeys {
  private readonly tables: TableKind[];
  private readonly written: { table: TableKind; key: string }[] = [];
  private made = 0;

  constructor(
    private readonly stage: Stage,
    private readonly workload: Workload,
  ) {
    this.tables = stage.scenario.tables.filter((table) => table !== "sloppy");
  }

  async fill(db: Database, count: number) {
    if (this.tables.length > 0) await Promise.all(Array.from({ length: count }, () => this.put(db, BALLAST_BYTES)));
  }

  async call(db: Database, pauseMs: number) {
    const { stage, written } = this;
    const { dice } = stage;
    while (this.tables.length > 0 && !stage.isHealing) {
      if (written.length === 0 || dice.chance(0.5)) await this.put(db, 0);
      else await this.record(db, dice.pick(written), { type: dice.chance(0.7) ? "delete" : "get" });
      await stage.rest(2 * pauseMs * dice.random());
    }
  }

  private async put(db: Database, bytes: number) {
    const place = { table: this.stage.dice.pick(this.tables), key: `cold-${++this.made}` };
    await this.record(db, place, { type: "put", value: place.key.padEnd(bytes) });
    this.written.push(place);
  }

  private async record(db: Database, { table, key }: (typeof this.written)[number], action: Action) {
    const { workload } = this;
    const items = db.table<string>(table);
    const start = workload.now();
    let ending: Pick<Operation, "outcome" | "result" | "message"> = { outcome: "ok" };
    try {
      if (action.type === "get") ending = { ...ending, result: (await items.get(key))?.value ?? null };
      else await (action.type === "put" ? items.put(key, action.value) : items.delete(key));
    } catch (error) {
      const { code, message } = toRingletError(error);
      ending = { outcome: code, message };
    }
    const model = table === "strong" ? "linearizable" : "register";
    workload.history.push({ table, key, model, caller: 0, action, start, end: workload.now(), ...ending });
  }
}
