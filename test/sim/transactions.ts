// Transactions among the faults: their callers, clients that die at any step, and what must be gone at the end.

import type { Database } from "../../src/client/database.js";
import { TABLES_SPAN } from "../../src/model/key-space.js";
import { dueTimeOf, hasWork } from "../../src/model/strong-format.js";
import { BUNDLE_SPAN } from "../../src/replication/work/bundles.js";
import { notesDueAtOnce } from "../../src/replication/work/notes.js";
import { describeViolation } from "../../src/tools/chaos/history.js";
import type { Recorder } from "../../src/tools/chaos/recorder.js";
import { createTransactionTables, PASSING } from "../../src/tools/chaos/transactions/tables.js";
import { TransactionWorkload } from "../../src/tools/chaos/transactions/workload.js";
import type { Backups } from "./backups.js";
import type { Sim } from "./cluster.js";
import { insist } from "./recovery.js";
import type { Scenario } from "./scenario.js";
import { SimProcess } from "./scheduler.js";
import type { Stage } from "./stage.js";

/** A replica's stale copy of an intent may wait for a periodic round of anti-entropy. */
const FINISHED_WITHIN_MS = 70_000;
/** Short enough for transactions to meet, and for faults to strike in mid-commit. */
const PAUSE_MS = 15;

/** Each record with work and each note, on any running peer. An expiry that is yet to come is not among them. */
export function unfinished(sim: Sim, peers = sim.running()) {
  return peers.flatMap((name) => {
    const { unguarded: store } = sim.parts(name).store;
    const records = store
      .scan(TABLES_SPAN, { limit: 1e6 })
      .filter(({ record }) => hasWork(record) && dueTimeOf(record) === 0);
    const notes = store.scan(notesDueAtOnce({ start: "", end: "\xff" }), { limit: 1e6 });
    return [...records, ...notes, ...store.scan(BUNDLE_SPAN, { limit: 1e6 })].map(
      ({ position }) => `${name} has ${JSON.stringify(position)}`,
    );
  });
}

export function untilFinished(stage: Stage) {
  return insist(stage, FINISHED_WITHIN_MS, "rid of intents and decisions", () => unfinished(stage.sim, stage.peers));
}

/** Whether the peers' clocks are sure to keep an idempotency key for as long as a call is repeated. */
export function keepsKeys({ faults, skewsMs, quietsMs }: Scenario) {
  return !faults.includes("peer clock jump") && skewsMs.length < 2 && quietsMs.every((ms) => ms < 100_000);
}

export function smallLayout({ layout }: Scenario): Scenario["layout"] {
  return layout.partitioning === "fixed" ? layout : { partitioning: "fixed", ranges: 2 };
}

export class Transactions {
  readonly workload: TransactionWorkload;
  private dying: Promise<void> | undefined;

  constructor(
    private readonly stage: Stage,
    time: Recorder,
  ) {
    const repeats = keepsKeys(stage.scenario);
    const { callersClock: clock, sim } = stage;
    this.workload = new TransactionWorkload({ clock, random: sim.random, time, pauseMs: PAUSE_MS, repeats });
  }

  async start(clients: Database[]) {
    const { stage, workload } = this;
    await createTransactionTables(stage.admin, smallLayout(stage.scenario), stage.scenario.changes);
    for (const db of [...clients, ...clients]) workload.addCaller(db);
    workload.addDropper(stage.dice.pick(clients));
    this.dying = this.keepDying();
  }

  async stop() {
    await Promise.all([this.workload.stop(), this.dying]);
  }

  /** Work must go unaided, so this waits before any read helps it along. `recover` may tear what it gives up. */
  async finish(hasLosses: boolean) {
    const { stage, workload } = this;
    await untilFinished(stage);
    const reader = await stage.sim.connect("auditor", stage.peers);
    if (!hasLosses) await workload.readBack(reader);
    if (stage.watch.latest.tables.some(({ name }) => name === PASSING)) await reader.dropTable(PASSING);
    await reader.close();
  }

  judge({ taken }: Backups) {
    const { workload, stage } = this;
    for (const { asOf, items, start, end } of taken) {
      if (asOf)
        workload.addBackup(new Map(items.map(({ place, contents }) => [place, contents[0].value])), { start, end });
    }
    for (const { outcome } of workload.history) stage.watch.count(`transaction workload: ${outcome}`);
    stage.watch.count("transaction workload: views", workload.views.length);
    return workload.judge().map(describeViolation);
  }

  /** One client after another, each killed just before or soon after it sends some step. */
  private async keepDying() {
    const { stage, workload } = this;
    const { sim, dice } = stage;
    while (!stage.isHealing) {
      const process = new SimProcess(sim.scheduler, "mortal");
      const died = new Promise<void>((resolve) => process.onKill(resolve));
      const connecting = sim.connect(process.name, stage.peers, { timeout: "1s" }, process).catch(() => undefined);
      const db = await Promise.race([connecting, stage.healing]);
      if (db && !stage.isHealing) {
        this.killAtSomeStep(db, process);
        workload.addCaller(db, died);
        await Promise.race([died, stage.healing]);
      }
      process.kill();
      // Its intents hold up the others for a second, which must not become the rule.
      await Promise.race([stage.rest(dice.scale(200, 8000)), stage.healing]);
    }
  }

  private killAtSomeStep({ origin: { links } }: Database, process: SimProcess) {
    const { dice, clock, watch } = this.stage;
    const { call } = links;
    let left = dice.whole(1, 12);
    links.call = (peer, kind, request, waiter) => {
      if (kind.name.startsWith("transaction-") && kind.name !== "transaction-read" && --left === 0) {
        watch.count(`client died at: ${kind.name}`);
        clock.after(dice.pick([0, 0.5, 3]), () => process.kill());
      }
      call.call(links, peer, kind, request, waiter);
    };
  }
}
