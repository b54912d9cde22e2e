// Logs of changes on the strong tables, and their consumers among the faults.
import type { Database } from "../../src/client/database.js";
import { Consumers } from "../../src/tools/chaos/changes/consumers.js";
import { describeViolation, type Operation } from "../../src/tools/chaos/history.js";
import { WORKLOAD_TABLES } from "../../src/tools/chaos/tables.js";
import { JOURNALS, LEDGER } from "../../src/tools/chaos/transactions/tables.js";
import { insist } from "./recovery.js";
import type { Stage } from "./stage.js";
import { unfinished } from "./transactions.js";

const FINISHED_WITHIN_MS = 70_000;

export class ChangeLogs {
  private readonly consumers: Consumers;

  constructor(private readonly stage: Stage) {
    const { scenario, clock, sim } = stage;
    // Clocks that jump by years can make any log brief.
    const hasWrongClocks = scenario.faults.includes("peer clock jump") || scenario.skewsMs.length > 0;
    const excuses = { isBrief: scenario.changes?.changes !== "3650d" || hasWrongClocks, mayEnd: scenario.disaster };
    this.consumers = new Consumers({ clock, random: sim.random, excuses });
  }

  private get tables() {
    return this.stage.scenario.tables.filter((table) => WORKLOAD_TABLES[table].strong);
  }

  async switchOn() {
    const { admin, scenario } = this.stage;
    for (const table of this.tables) await admin.alterTable(table, scenario.changes ?? {});
  }

  /** The tables of transactions are made with the option. */
  follow(clients: Database[]) {
    return this.consumers.start(clients, [
      ...this.tables,
      ...(this.stage.scenario.transactions ? [LEDGER, JOURNALS[0]] : []),
    ]);
  }

  async finish(history: readonly Operation[]) {
    const { stage, consumers } = this;
    const { sim, watch } = stage;
    await insist(stage, FINISHED_WITHIN_MS, "rid of undelivered changes", () => unfinished(sim, stage.peers));
    const reader = await sim.connect("auditor", stage.peers);
    const areClocksTrue = stage.peers.every((name) => sim.machine(name).process.skewMs === 0);
    for (const wrong of await consumers.finish(reader, history, areClocksTrue)) watch.fail(describeViolation(wrong));
    for (const { replay } of consumers.all) {
      watch.count("changes: consumed", replay.count);
      watch.count(replay.isWhole ? "changes: tables rebuilt" : "changes: cursors that expired");
    }
    await reader.close();
  }
}
