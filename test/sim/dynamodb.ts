// Callers of the DynamoDB API among the faults.
import type { Database } from "../../src/client/database.js";
import { DynamoWorkload } from "../../src/tools/chaos/dynamodb/workload.js";
import { describeViolation } from "../../src/tools/chaos/history.js";
import type { Stage } from "./stage.js";
import { keepsKeys, smallLayout, untilFinished } from "./transactions.js";

/** Short enough for retries to meet other callers' writes. */
const PAUSE_MS = 15;

export class DynamoCallers {
  private workload: DynamoWorkload | undefined;

  constructor(private readonly stage: Stage) {}

  async start(clients: Database[]) {
    const { callersClock: clock, sim, scenario, admin } = this.stage;
    const options = { clock, random: sim.random, pauseMs: PAUSE_MS, repeats: keepsKeys(scenario) };
    this.workload = new DynamoWorkload(clients, options);
    await this.workload.start(admin, smallLayout(scenario));
  }

  async stop() {
    await this.workload?.stop();
  }

  async finish(hasLosses: boolean) {
    const { stage } = this;
    await untilFinished(stage);
    const reader = await stage.sim.connect("dynamodb reader", stage.peers);
    if (!hasLosses) await this.workload?.readBack(reader);
    await reader.close();
  }

  judge() {
    const { workload, stage } = this;
    for (const outcome of workload?.outcomes ?? []) stage.watch.count(`DynamoDB calls: ${outcome}`);
    stage.watch.count("DynamoDB calls: retries", workload?.sdk.retries ?? 0);
    return workload?.judge().map(describeViolation) ?? [];
  }
}
