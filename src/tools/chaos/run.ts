import { StoppableClock, sleep, systemClock } from "../../base/clock.js";
import { messageOf } from "../../base/errors.js";
import { seededRandom, systemRandom } from "../../base/random.js";
import { REPLICATION_MS } from "../../base/timings.js";
import { TestCluster } from "../testing/cluster.js";
import { Backups } from "./backups.js";
import { Consumers } from "./changes/consumers.js";
import { PeerClocks } from "./clocks.js";
import { DynamoWorkload } from "./dynamodb/workload.js";
import { Faults } from "./faults.js";
import { type Figures, figuresOf } from "./figures.js";
import { keyOf, type Operation, type Place, type Violation } from "./history.js";
import { checkConverged, judge } from "./judge.js";
import type { Episode } from "./periods.js";
import { type FaultKind, planFaults } from "./schedule.js";
import { drawTokens, secretFileOf, type Tokens } from "./secret-file.js";
import { createWorkloadTables, type TableKind, WORKLOAD_TABLES } from "./tables.js";
import { Tenant } from "./tenant.js";
import { createTransactionTables, JOURNALS, LEDGER } from "./transactions/tables.js";
import { TransactionWorkload } from "./transactions/workload.js";
import { Volleys } from "./volleys.js";
import { Workload } from "./workload.js";

export interface ChaosSettings {
  readonly seed: number;
  readonly peers: number;
  readonly durationMs: number;
  /** Calls a second on the tables below, while none is slow. The other workloads keep in proportion. */
  readonly rate: number;
  readonly faults: readonly FaultKind[];
  readonly tables: readonly TableKind[];
  readonly r?: number | undefined;
  readonly w?: number | undefined;
}

export type ChaosEvent =
  | { readonly type: "note"; readonly atMs: number; readonly text: string }
  | { readonly type: "second"; readonly atMs: number; readonly figures: Figures };

export interface ChaosResult {
  readonly settings: ChaosSettings;
  readonly passed: boolean;
  readonly history: readonly Operation[];
  readonly episodes: readonly Episode[];
  readonly violations: readonly Violation[];
  /** What else went wrong: a peer crashed, or the cluster did not heal. */
  readonly problems: readonly string[];
}

/** Clients sit beside this many peers, so that each side of a partition has some. */
const MOST_CLIENTS = 5;
/** Each caller keeps to one table, so that one which is waiting for a quorum hides nothing of the others. */
const CALLERS_PER_CLIENT: Record<TableKind, number> = {
  quorum: 2,
  sloppy: 1,
  strong: 2,
  sorted: 1,
  "sorted-strong": 1,
};
/** A transaction costs the peers as much as many plain calls. */
const PAUSES_PER_TRANSACTION = 1.5;
/**
 * For every table but the quorum one. The default would put 700 ranges in the map, nearly all of them empty, and each
 * costs time in every scan, epoch and move. These still split as peers join.
 */
const FEW_RANGES = { partitioning: "per-peer", ranges: 2 } as const;
const LISTING_SHARE = 0.02;
/** Between rounds of ten calls. */
const TENANT_PAUSE_MS = 1000;
/** Shorter than most faults, so that calls fail and leave writes in doubt. */
const PATIENCE = { timeout: "1s", retryFor: "500ms" };
/** Even after a fault that overran, or the next would take the blame for its aftermath. */
const CALM_MS = 500;
/** How long the load stays full while a fault waits to begin, and after it should have ended. That covers a restart. */
const FULL_LOAD_MS = { waiting: 1000, overrun: 3000 };
/** Longer than any run, even by clocks that a fault has set ahead. */
const LOG = { changes: "3650d" };
const CONVERGE_MS = 30_000;
const CONVERGE_POLL_MS = 250;

/** Resolves with nothing if `stopped` comes first. Either way, no process or folder is left. */
export async function runChaos(
  settings: ChaosSettings,
  onEvent: (event: ChaosEvent) => void,
  stopped: Promise<void>,
): Promise<ChaosResult | undefined> {
  const tokens = drawTokens(systemRandom);
  const cluster = new TestCluster({ peers: settings.peers }, { secretFile: secretFileOf(tokens), token: tokens.admin });
  const clock = new StoppableClock(systemClock);
  try {
    const run = cluster.start().then(() => new Run(settings, cluster, tokens, clock, onEvent).run());
    return await Promise.race([run, stopped.then(() => undefined)]);
  } finally {
    clock.stop();
    await cluster.close();
  }
}

class Run {
  private readonly episodes: Episode[] = [];
  private readonly problems: string[] = [];
  /** Present if the run has the strong table. */
  private transactions: TransactionWorkload | undefined = undefined;
  private dynamodb: DynamoWorkload | undefined = undefined;
  private readonly volleys: Volleys;
  private readonly tenant: Tenant;
  private consumers!: Consumers;
  private backups: Backups | undefined = undefined;

  constructor(
    private readonly settings: ChaosSettings,
    private readonly cluster: TestCluster,
    private readonly tokens: Tokens,
    private readonly clock: StoppableClock,
    private readonly onEvent: (event: ChaosEvent) => void,
  ) {
    this.volleys = new Volleys(clock, seededRandom(settings.seed + 4));
    this.tenant = new Tenant(tokens, {
      clock,
      random: systemRandom,
      pauseMs: TENANT_PAUSE_MS,
      connect: (token, isPatient) => cluster.connect({ ...(!isPatient && PATIENCE), token }),
      publish: (secretFile) => cluster.reload(secretFile),
    });
  }

  async run(): Promise<ChaosResult> {
    const { settings, cluster, episodes, problems, tenant } = this;
    const workload = await this.startWorkload();
    const { history } = workload;
    const note = (text: string): void => this.onEvent({ type: "note", atMs: workload.now(), text });
    const stopTicking = this.tickEachSecond(workload);
    const faults = new Faults(cluster, seededRandom(settings.seed + 1), tenant);
    await this.injectFaults(workload, faults, note).catch((error: unknown) => {
      problems.push(`A fault could not be carried out: ${messageOf(error)}`);
    });
    await cluster.heal();
    await Promise.all([workload, tenant, this.transactions, this.dynamodb, this.backups].map((part) => part?.stop()));
    stopTicking();

    const divergent: Violation[] = [];
    try {
      note("waiting for the cluster to be healthy");
      await cluster.waitUntilHealthy();
      // Before the last reads, which would repair what they found.
      note("comparing every replica's own copy");
      divergent.push(...(await this.divergence(workload.keys())));
      note("checking that every watcher shows the latest state");
      divergent.push(...(await workload.watchers.finish()));
      if (this.consumers.all.length > 0) note("replaying each log of changes, and comparing it with its table");
      divergent.push(...(await this.consumers.finish(cluster.db, history, true)));
      note("reading every key, and checking the history");
      await workload.readBack(cluster.db);
      await this.finishTransactions(note);
      await this.dynamodb?.finish(cluster.db, note);
      await tenant.finish();
      note(`narrow tokens: ${tenant.counts.served} calls served, and ${tenant.counts.refused} refused`);
    } catch (error) {
      problems.push(messageOf(error));
    }
    problems.push(...tenant.problems, ...cluster.crashes.map((lastWords) => `A peer crashed. ${lastWords}`));
    // A cluster that refuses everything breaks no promise.
    for (const table of settings.tables) {
      const wrote = history.some((op) => op.table === table && op.action.type !== "get" && op.outcome === "ok");
      if (!wrote) problems.push(`No write to the ${table} table succeeded, so nothing was shown about it`);
    }
    const clocks = new PeerClocks({
      epoch: workload.epoch,
      peers: cluster.peers.map(({ address }) => address),
      changes: faults.clockChanges,
      quorum: settings.r === 1 || settings.w === 1 ? 1 : 2,
      errorMs: workload.clockErrorMs,
    });
    const violations = [
      ...judge(
        [...history, ...workload.watchers.history].sort((a, b) => a.end - b.end),
        clocks,
      ),
      ...(this.transactions?.judge() ?? []),
      ...(this.dynamodb?.judge() ?? []),
      ...workload.lockers.judge(clocks),
      ...divergent,
    ];
    return { settings, passed: violations.length + problems.length === 0, history, episodes, violations, problems };
  }

  private async startWorkload(): Promise<Workload> {
    const { cluster, clock } = this;
    const { seed, rate, tables, r, w } = this.settings;
    await createWorkloadTables(cluster.db, tables, { r, w }, FEW_RANGES);
    const logged: string[] = tables.filter((table) => WORKLOAD_TABLES[table].strong);
    for (const table of logged) await cluster.db.alterTable(table, LOG);
    if (tables.includes("strong")) {
      await createTransactionTables(cluster.db, FEW_RANGES, LOG);
      logged.push(LEDGER, JOURNALS[0]);
    }
    await this.tenant.start(cluster.db, FEW_RANGES);
    await cluster.waitUntilHealthy();
    // One client leaves the routing to the peers, as HTTP callers do.
    const hosts = cluster.peers.slice(0, MOST_CLIENTS);
    const clients = await Promise.all(
      hosts.map((beside) =>
        cluster.connect({ ...PATIENCE, token: this.tokens.client, beside, direct: beside.index !== 1 }),
      ),
    );
    const random = seededRandom(seed + 2);
    const callers = clients.length * tables.reduce((sum, table) => sum + CALLERS_PER_CLIENT[table], 0);
    const pauseMs = (1000 * callers) / rate;
    const workload = new Workload({ clock, random, tables, pauseMs, listingShare: LISTING_SHARE });
    for (const [at, table] of tables.entries()) {
      const rest = this.volleys.every(pauseMs, at / tables.length);
      for (const db of clients)
        for (let i = 0; i < CALLERS_PER_CLIENT[table]; i++) workload.addCaller(db, [table], rest);
    }
    for (const db of clients) workload.addWatchers(db);
    this.consumers = new Consumers({ clock, random });
    await this.consumers.start(clients, logged);
    if (tables.includes("strong")) {
      for (const db of clients) workload.addLocker(db);
      const repeats = !this.settings.faults.includes("skew");
      const rest = this.volleys.every(PAUSES_PER_TRANSACTION * pauseMs, 0);
      this.transactions = new TransactionWorkload({ clock, random, time: workload, pauseMs, rest, repeats });
      for (const db of clients) this.transactions.addCaller(db);
      // One clock at a time is skewed, by less than an invocation id lasts, so these calls can always be retried.
      this.dynamodb = new DynamoWorkload(clients, { clock, random, pauseMs, rest, repeats: true });
      await this.dynamodb.start(cluster.db, FEW_RANGES);
      this.backups = new Backups(cluster.db, this.transactions);
      this.backups.start(clock, seededRandom(seed + 3), this.settings.durationMs);
    }
    return workload;
  }

  private async finishTransactions(note: (text: string) => void): Promise<void> {
    const { transactions, cluster, clock } = this;
    if (!transactions) return;
    const answered = transactions.history.filter(({ outcome }) => outcome === "ok").length;
    note(`checking ${transactions.history.length} calls on transactions' tables, of which ${answered} succeeded`);
    if (answered === 0) throw new Error("No transaction succeeded, so nothing was shown about them");
    // Work counts as lingering only once a pass has found it overdue.
    await sleep(clock, REPLICATION_MS.workOverdue + 2 * REPLICATION_MS.workPass);
    for (const deadline = clock.elapsed() + CONVERGE_MS; ; await sleep(clock, CONVERGE_POLL_MS)) {
      const holder = (await cluster.db.status()).members.find((member) => member.transactions?.lingering);
      if (!holder) break;
      if (clock.elapsed() > deadline) throw new Error(`${holder.address} still has intents or decisions`);
    }
    await transactions.readBack(cluster.db);
    note(`backups checked for torn transactions: ${await this.backups?.finish()}`);
  }

  private tickEachSecond(workload: Workload): () => void {
    const clock = new StoppableClock(this.clock);
    const tick = (from: number): void => {
      const to = workload.history.length;
      this.onEvent({ type: "second", atMs: workload.now(), figures: figuresOf(workload.history.slice(from, to)) });
      clock.after(1000, () => tick(to));
    };
    clock.after(1000, () => tick(0));
    return () => clock.stop();
  }

  private async injectFaults(workload: Workload, faults: Faults, note: (text: string) => void): Promise<void> {
    const { seed, durationMs } = this.settings;
    const until = (atMs: number): Promise<void> => sleep(this.clock, Math.max(0, atMs - workload.now()));
    for (const { kind, atMs, holdMs } of planFaults(seededRandom(seed), this.settings.faults, durationMs)) {
      await until(atMs);
      const { description, prepare, run } = faults.choose(kind);
      await this.volleys.easedDuring(prepare?.(), FULL_LOAD_MS.waiting);
      let outcome = "";
      const tell = (text: string): void => {
        outcome = `: ${text}`;
      };
      const start = workload.now();
      note(`${kind}: ${description}`);
      const running = run(() => until(start + holdMs), tell).finally(() =>
        this.episodes.push({ kind, description: description + outcome, start, end: workload.now() }),
      );
      await this.volleys.easedDuring(running, holdMs + FULL_LOAD_MS.overrun);
      note(`${kind} over${outcome}`);
      await sleep(this.clock, CALM_MS);
    }
    await until(durationMs);
  }

  /** The keys whose replicas still differ after they have had time to repair themselves. */
  private async divergence(places: readonly Place[]): Promise<Violation[]> {
    const { cluster, clock } = this;
    const check = async (place: Place): Promise<Violation[]> => {
      const [table, key] = [place.table, keyOf(place)];
      const { replicas } = await cluster.db.where(key, table);
      const copies = replicas.map(async ({ address }) => ({
        peer: address,
        record: await cluster.storedRecord(address, table, key),
      }));
      return checkConverged(place, await Promise.all(copies));
    };
    const deadline = clock.elapsed() + CONVERGE_MS;
    for (let left = places; ; await sleep(clock, CONVERGE_POLL_MS)) {
      const violations = (await Promise.all(left.map(check))).flat();
      if (violations.length === 0 || clock.elapsed() > deadline) return violations;
      left = violations;
    }
  }
}
