import { crc32 } from "node:zlib";
import { describeViolation } from "../../src/chaos/history.js";
import { judge } from "../../src/chaos/judge.js";
import { Workload } from "../../src/chaos/workload.js";
import type { Database } from "../../src/client/database.js";
import { CHANGES } from "./changes.js";
import { Sim } from "./cluster.js";
import { ColdKeys } from "./cold-keys.js";
import { FAULTS } from "./faults.js";
import { found } from "./founding.js";
import { untilConverged, untilHealthy } from "./recovery.js";
import { drawScenario, type Scenario } from "./scenario.js";
import { SimProcess } from "./scheduler.js";
import { Stage } from "./stage.js";
import { type Counts, Watch } from "./watch.js";

export interface Outcome {
  seed: number;
  /** Empty if the seed passed. */
  problems: string[];
  counts: Counts;
  /** Of every operation's result and time, and of the events run. Equal for two runs of one seed. */
  digest: number;
}

const STRIKES = { ...FAULTS, ...CHANGES };
/** The last one leaves the routing to the peers. */
const CLIENTS = ["x", "y", "z"];
const HOT_CALLERS_PER_CLIENT = 2;
const RUN_LIMIT_MS = 300_000;

/** Breaks a cluster under load, heals it and judges it. `aim` overrides what the seed would choose. One at a time. */
export async function runSeed(seed: number, aim: Partial<Scenario> = {}): Promise<Outcome> {
  const scenario = { ...drawScenario(seed), ...aim };
  const { storeLimits, haste, hintLimitBytes } = scenario;
  const peers = [..."abcdef"].slice(0, scenario.peers);
  const sim = new Sim({ seed, peers, storeLimits, haste, settings: { hintLimitBytes } });
  const watch = new Watch(sim.scheduler);
  const stage = new Stage(sim, scenario, watch);
  const callers = CLIENTS.length * (HOT_CALLERS_PER_CLIENT + 1);
  const pauseMs = (scenario.durationMs * callers) / scenario.operations;
  const { tables, listingShare } = scenario;
  const workload = new Workload({ clock: stage.clock, random: sim.random, tables, pauseMs, listingShare });
  watch.note(JSON.stringify(scenario));
  await watch.during(() => sim.run(play(stage, workload, pauseMs), RUN_LIMIT_MS));

  const { history } = workload;
  const violations = judge(history, Math.max(...stage.skews) - Math.min(...stage.skews));
  for (const { table, outcome } of history) watch.count(`${table} operations: ${outcome}`);
  watch.count("run: events", sim.scheduler.steps);
  watch.count("run: simulated ms", Math.round(sim.scheduler.time));
  const digest = crc32(`${sim.scheduler.steps} ${history.map(({ end, outcome, result }) => [end, outcome, result])}`);
  return { seed, problems: [...violations.map(describeViolation), ...watch.problems], counts: watch.counts, digest };
}

export function describeFailure({ seed, problems }: Pick<Outcome, "seed" | "problems">) {
  const replay = `Replay it with: SIM_LOG=1 npm run sim:campaign -- --from ${seed} --seeds 1`;
  return [`Seed ${seed} failed. ${replay}`, ...problems.slice(0, 3)].join("\n");
}

async function play(stage: Stage, workload: Workload, pauseMs: number) {
  const { sim, scenario, dice } = stage;
  await found(stage);
  for (const machine of sim.machines.values()) stage.supervise(machine);
  await stage.reconnect();
  const clients = await Promise.all(CLIENTS.map((name) => connect(stage, name)));
  const cold = new ColdKeys(stage, workload);
  await cold.fill(stage.admin, scenario.ballast);
  for (const db of clients) for (let i = 0; i < HOT_CALLERS_PER_CLIENT; i++) workload.addCaller(db);
  const coldCallers = Promise.all(clients.map((db) => cold.call(db, pauseMs)));

  for (let left = scenario.strikes, atMs = 0; left > 0; left--) {
    // Some come on the heels of the last, to catch a move or a takeover halfway.
    atMs = dice.chance(0.35) ? atMs + dice.scale(0.5, 50) : dice.random() * scenario.durationMs * 0.9;
    stage.clock.after(atMs, () => strike(stage));
  }
  await Promise.all([stage.rest(scenario.durationMs), scenario.plot?.(stage)]);
  stage.heal();
  await Promise.all([workload.stop(), coldCallers]);

  await untilHealthy(stage);
  await untilConverged(stage, workload.keys());
  await workload.readBack(await sim.connect("reader", stage.peers.slice(0, 1)));
}

function connect(stage: Stage, name: string): Promise<Database> {
  const { sim, dice, peers } = stage;
  const process = new SimProcess(sim.scheduler, name);
  stage.clients.push(process);
  const direct = name !== CLIENTS.at(-1);
  // Shorter than many faults, so that calls give up and leave writes in doubt.
  const timeoutMs = dice.pick([100, 400, 1500]);
  const options = { direct, timeout: `${timeoutMs}ms`, retryFor: `${timeoutMs / 4}ms` };
  return sim.connect(name, dice.some(peers, dice.whole(1, 2)), options, process);
}

function strike(stage: Stage) {
  if (stage.isHealing) return;
  const kind = stage.dice.pick(stage.scenario.faults);
  const what = STRIKES[kind](stage);
  if (what === undefined) return;
  stage.watch.count(`fault: ${kind}`);
  stage.watch.note(`${kind}: ${what}`);
}
