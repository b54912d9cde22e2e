import { sleep } from "../../src/base/clock.js";
import type { Database } from "../../src/client/database.js";
import { answerOf } from "../../src/tools/chaos/documents.js";
import { type Action, keyOf } from "../../src/tools/chaos/history.js";
import type { Subject } from "../../src/tools/chaos/recorder.js";
import { type TableKind, WORKLOAD_TABLES } from "../../src/tools/chaos/tables.js";
import type { Workload } from "../../src/tools/chaos/workload.js";
import type { Stage } from "./stage.js";

const BALLAST_BYTES = 300;

/**
 * Keys that are written once, perhaps deleted, and seldom read. The workload's own are so busy that the next write or
 * read would mend a lost write, or a delete that returned, before anybody saw it.
 */
export class ColdKeys {
  private readonly tables: TableKind[];
  private readonly written: Subject[] = [];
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
      await sleep(stage.callersClock, 2 * pauseMs * dice.random());
    }
  }

  private async put(db: Database, bytes: number) {
    const table = this.stage.dice.pick(this.tables);
    const { sort, strong } = WORKLOAD_TABLES[table];
    const made = ++this.made;
    const names = sort
      ? { key: `cold-${made >> 2}`, sort: sort === "number" ? made : `${made}` }
      : { key: `cold-${made}` };
    const place: Subject = { table, ...names, model: strong ? "linearizable" : "register" };
    await this.record(db, place, { type: "put", value: `cold-${made}`.padEnd(bytes) });
    this.written.push(place);
  }

  private record(db: Database, place: Subject, action: Action) {
    const key = keyOf(place);
    return this.workload.record({ id: 0, db }, place, action, async (table) => {
      if (action.type === "get") return answerOf(await table.get(key));
      return void (await (action.type === "put" ? table.put(key, action.value) : table.delete(key)));
    });
  }
}
