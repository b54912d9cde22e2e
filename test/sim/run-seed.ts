import { crc32 } from "node:zlib";
import type { Database } from "../../src/client/database.js";
import { PeerClocks } from "../../src/tools/chaos/clocks.js";
import { describeViolation, type Operation } from "../../src/tools/chaos/history.js";
import { judge } from "../../src/tools/chaos/judge.js";
import { Workload } from "../../src/tools/chaos/workload.js";
import { Backups } from "./backups.js";
import { ChangeLogs } from "./change-logs.js";
import { Sim } from "./cluster.js";
import { ColdKeys } from "./cold-keys.js";
import { destroyPeers, recover, withoutExcusedReads } from "./disaster.js";
import { DynamoCallers } from "./dynamodb.js";
import { found } from "./founding.js";
import { untilConverged, untilHealthy } from "./recovery.js";
import { restoreOver } from "./restores.js";
import { playRounds } from "./rounds.js";
import { drawScenario, type Scenario } from "./scenario.js";
import { SimProcess } from "./scheduler.js";
import { Stage } from "./stage.js";
import { Tokens } from "./tokens.js";
import { Transactions } from "./transactions.js";
import { type Counts, Watch } from "./watch.js";

export interface Outcome {
  seed: number;
  /** Empty if the seed passed. */
  problems: string[];
  operations: number;
  simulatedMs: number;
  counts: Counts;
  /** Of every operation's result and time, and of the events run. Equal for two runs of one seed. */
  digest: number;
}

/** The last one leaves the routing to the peers. */
const CLIENTS = ["x", "y", "z"];
const RUN_LIMIT_MS = 3_600_000;

/** Breaks a cluster under load, heals it and judges it. `aim` overrides what the seed would choose. One at a time. */
export async function runSeed(seed: number, aim: Partial<Scenario> = {}): Promise<Outcome> {
  // A test that aims at something else gets no transactions, DynamoDB calls, tokens or logs unless it asks.
  const scenario = {
    ...drawScenario(seed),
    ...(Object.keys(aim).length > 0 && { transactions: false, dynamodb: false, tokens: false, changes: undefined }),
    ...aim,
  };
  const { storeLimits, haste, hintLimitBytes } = scenario;
  const peers = [..."abcdef"].slice(0, scenario.peers);
  const sim = new Sim({ seed, peers, storeLimits, haste, settings: { hintLimitBytes } });
  const watch = new Watch(sim.scheduler);
  const stage = new Stage(sim, scenario, watch);
  const callers = CLIENTS.length * (scenario.callers + 1);
  const pauseMs = (scenario.durationMs * callers) / scenario.operations;
  const { tables, listingShare } = scenario;
  const workload = new Workload({ clock: stage.callersClock, random: sim.random, tables, pauseMs, listingShare });
  const backups = new Backups(stage, workload);
  const transactions = scenario.transactions ? new Transactions(stage, workload) : undefined;
  const dynamodb = scenario.dynamodb ? new DynamoCallers(stage) : undefined;
  watch.note(JSON.stringify(scenario));
  let history: readonly Operation[] = workload.history;
  await watch.during(async () => {
    history = await sim.run(play(stage, workload, backups, pauseMs, transactions, dynamodb), RUN_LIMIT_MS);
  });

  const clocks = new PeerClocks({
    epoch: workload.epoch,
    peers: [...sim.machines.keys()],
    changes: stage.clockChanges,
    quorum: watch.leastQuorum,
    errorMs: workload.clockErrorMs,
  });
  const violations = [...judge(history, clocks), ...workload.lockers.judge(clocks)];
  for (const _ of workload.lockers.grants) watch.count("locks: granted");
  for (const { table, outcome } of workload.history) watch.count(`${table} operations: ${outcome}`);
  watch.count("run: events", sim.scheduler.steps);
  const digest = crc32(`${sim.scheduler.steps} ${history.map(({ end, outcome, result }) => [end, outcome, result])}`);
  const problems = [
    ...violations.map(describeViolation),
    ...backups.judgeCuts(history, clocks),
    ...(transactions?.judge(backups) ?? []),
    ...(dynamodb?.judge() ?? []),
    ...watch.problems,
  ];
  const operations = workload.history.length + (transactions?.workload.history.length ?? 0);
  return { seed, problems, operations, simulatedMs: sim.scheduler.time, counts: watch.counts, digest };
}

export function describeFailure({ seed, problems }: Pick<Outcome, "seed" | "problems">) {
  const replay = `Replay it with: SIM_LOG=1 npm run sim:campaign -- --from ${seed} --seeds 1`;
  return [`Seed ${seed} failed. ${replay}`, ...problems.slice(0, 3)].join("\n");
}

/** Resolves with the history to judge. */
async function play(
  stage: Stage,
  workload: Workload,
  backups: Backups,
  pauseMs: number,
  transactions?: Transactions,
  dynamodb?: DynamoCallers,
) {
  const { sim, scenario } = stage;
  await found(stage);
  for (const machine of sim.machines.values()) stage.supervise(machine);
  for (const [at, skewMs] of scenario.skewsMs.entries()) stage.skew(stage.peers[at], skewMs);
  await stage.reconnect();
  const clients = await Promise.all(CLIENTS.map((name) => connect(stage, name)));
  const cold = new ColdKeys(stage, workload);
  const logs = scenario.changes && new ChangeLogs(stage);
  await logs?.switchOn();
  await cold.fill(stage.admin, scenario.ballast);
  await transactions?.start(clients);
  await dynamodb?.start(clients);
  const tokens = scenario.tokens ? new Tokens(stage) : undefined;
  await tokens?.start();
  await logs?.follow(clients);
  for (const db of clients) for (let i = 0; i < scenario.callers; i++) workload.addCaller(db);
  if (scenario.watchers && !scenario.disaster) for (const db of clients) workload.addWatchers(db);
  if (scenario.lockers && !scenario.disaster) for (const db of clients) workload.addLocker(db);
  const coldCallers = Promise.all(clients.map((db) => cold.call(db, pauseMs)));
  const backingUp = scenario.backups ? backups.take(stage.dice.pick(clients)) : undefined;

  await Promise.all([playRounds(stage, () => workload.history.length), scenario.plot?.(stage)]);
  if (scenario.disaster) await destroyPeers(stage);
  stage.finishUpgrade();
  stage.heal();
  await Promise.all([workload.stop(), coldCallers, backingUp, transactions?.stop(), dynamodb?.stop(), tokens?.stop()]);
  const losses = scenario.disaster ? await recover(stage, workload.keys()) : undefined;

  await untilHealthy(stage);
  await untilConverged(stage, workload.keys());
  for (const behind of await workload.watchers.finish()) stage.watch.fail(describeViolation(behind));
  for (const { outcome } of workload.watchers.history) stage.watch.count(`watchers' states: ${outcome}`);
  await logs?.finish(workload.history);
  await workload.readBack(await sim.connect("reader", stage.peers.slice(0, 1)));
  await transactions?.finish(losses?.hasLosses ?? false);
  await dynamodb?.finish(losses?.hasLosses ?? false);
  await tokens?.finish();
  if (scenario.backups) await restoreOver(stage, stage.dice.pick(backups.taken));
  await backups.untilUnpinned();
  const history = losses?.hasLosses ? withoutExcusedReads(workload.history, losses.excused) : workload.history;
  return [...history, ...workload.watchers.history, ...backups.asReads()].sort((a, b) => a.end - b.end);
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
