import type { Agreement } from "../agreement/agreement.js";
import { invalid, RingletError } from "../base/errors.js";
import type { Parts } from "../forwarding/parts.js";
import type { HotReport } from "../protocol/hot-report.js";
import { clusterViewCall, type MoveReport, moveReportCall } from "../protocol/moves.js";
import type { Hold, RebalancePlan, RebalanceProgress } from "../protocol/rebalance-reports.js";
import { type Findings, loadSampleCall, surveyCall, trafficCall } from "../protocol/surveys.js";
import type { Hints } from "../replication/hints.js";
import { type ClusterMap, memberById, type PeerId, rangesOf } from "../ring/cluster-map.js";
import { splitByHand } from "../ring/hand-split.js";
import { beginPlan, isEmptyPlan, isSettled, type Plan } from "../ring/planner.js";
import type { Position, Span } from "../ring/position.js";
import { addressOf } from "./admission.js";
import { Copier } from "./catch-up.js";
import { Cleaner } from "./clean-up.js";
import { Cutovers } from "./cutover.js";
import { awaitRelease } from "./departure.js";
import { Driver } from "./driver.js";
import { estimatePlan, piecesOf } from "./estimates.js";
import { heatOf } from "./heat.js";
import { History, outcomeOf } from "./history.js";
import { keepHostsRecorded } from "./hosts.js";
import { reportHot } from "./hot-spots.js";
import { LoadTracker } from "./load.js";
import { readLoad, sampleLoad } from "./load-sample.js";
import { MoveReporter } from "./move-reporter.js";
import { surveyMoves } from "./progress.js";
import { keepRangesSized } from "./resizer.js";
import { askEach, livingOf, type Survey } from "./survey.js";
import { ownView } from "./survivors.js";
import { Throttle } from "./throttle.js";
import { sumTraffic } from "./traffic.js";

/** One peer's part in every change of owners. Each part acts on what the map says, whenever it or liveness changes. */
export class Rebalancer {
  readonly load: LoadTracker;
  private readonly driver: Driver;
  private readonly reporter: MoveReporter;
  private readonly copier: Copier;
  private readonly cutovers: Cutovers;
  private readonly cleaner: Cleaner;
  private readonly history: History;
  private isLeaving = false;
  private released: Promise<void> | undefined = undefined;

  constructor(
    private readonly parts: Parts & { readonly hints: Hints },
    private readonly agreement: Agreement,
    renote: (span: Span) => Promise<void>,
  ) {
    this.load = new LoadTracker(parts.clock);
    parts.store.spareTime.isBusy = () => this.load.isBusy;
    const throttle = new Throttle(parts);
    this.reporter = new MoveReporter(parts, agreement);
    this.copier = new Copier(parts, throttle, renote);
    this.cutovers = new Cutovers(parts, this.copier, this.reporter);
    this.cleaner = new Cleaner(parts, throttle, this.reporter);
    this.history = new History(parts, this.load, this.copier);
    this.driver = new Driver(parts, agreement, () => this.report());
  }

  start(): void {
    const { maps, membership, handlers } = this.parts;
    handlers.serve(moveReportCall, () => this.report());
    handlers.serve(surveyCall, (spans) => this.findings(spans));
    handlers.serve(clusterViewCall, () => ownView(this.parts));
    handlers.serve(loadSampleCall, (question) => readLoad(this.parts, question));
    handlers.serve(trafficCall, () => this.load.traffic.read());
    keepHostsRecorded(this.parts, this.agreement);
    keepRangesSized(this.parts, this.agreement, this.driver);
    maps.onChange((_, previous) => this.follow(previous));
    membership.onChange(() => {
      this.cutovers.follow();
      this.driver.follow();
    });
    this.follow(undefined);
  }

  report(): MoveReport {
    const { copier, cutovers, cleaner, reporter } = this;
    const { errors } = cutovers;
    return {
      epoch: this.parts.maps.current.epoch,
      copying: copier.pending,
      dropping: cleaner.pending.length,
      copiedBytes: copier.bytes,
      copiedItems: copier.items,
      stuck: copier.stuck,
      unheard: [...errors.keys()],
      lastError: copier.lastError ?? [...errors.values()][0] ?? cleaner.error ?? reporter.error,
    };
  }

  /** For a peer that has learned that it is out. One that was removed as dead is missed by nobody, so it need not wait. */
  mayExit(): Promise<void> {
    this.released ??= this.isLeaving ? awaitRelease(this.parts) : Promise.resolve();
    return this.released;
  }

  async plan(): Promise<RebalancePlan> {
    const sampled = await sampleLoad(this.parts);
    const map = this.located();
    const planned = this.driver.planByLoad(map, sampled) ?? this.driver.plan(map);
    const found = await this.survey(piecesOf(map, planned));
    return { ...estimatePlan(map, planned, found, sampled.hits), waitsFor: this.holdOn(map, planned) };
  }

  /** Begins the plan that was shown for this epoch. */
  async apply(epoch: number): Promise<void> {
    const sampled = await sampleLoad(this.parts);
    await this.agreement.change((map) => {
      if (map.rebalance.paused) {
        throw invalid('Rebalancing is paused: run "ringlet rebalance resume" first');
      }
      return beginPlan(map, { ...(this.driver.planByLoad(map, sampled) ?? this.driver.plan(map)), epoch });
    });
  }

  async hot(): Promise<HotReport> {
    const { parts, load } = this;
    const [sampled, histories] = await Promise.all([
      sampleLoad(parts),
      askEach(parts, livingOf(parts), trafficCall, undefined, load.traffic.read()),
    ]);
    return { ...reportHot(this.located(), sampled), traffic: sumTraffic([...histories.values()]) };
  }

  /** The new range moves only when a move that evens things out could begin by itself. */
  async split(at: Position): Promise<void> {
    const { hits } = await sampleLoad(this.parts);
    await this.agreement.change((map) => {
      const { peers } = heatOf(map, hits);
      const busyness = (peer: PeerId): number => peers.get(peer)?.load ?? Infinity;
      return splitByHand(map, at, this.driver.holdOn(map, { needed: false }) ? undefined : busyness);
    });
  }

  async progress(): Promise<RebalanceProgress> {
    const map = this.located();
    // The others no longer answer it, so it would report its own part as the whole rebalance.
    if (map.removed.includes(this.parts.self)) throw new RingletError("unavailable", "This peer has left the cluster");
    const moving = rangesOf(map).filter(({ next }) => next);
    const { found, peers } = await surveyMoves(map, (spans) => this.survey(spans));
    const settled = isSettled(map);
    return {
      epoch: map.epoch,
      ...map.rebalance,
      settled,
      waitsFor: settled ? undefined : this.holdOn(map, this.driver.plan(map)),
      moving: moving.length,
      dropping: rangesOf(map).filter(({ former }) => former.length > 0).length,
      peers,
      outcome: outcomeOf([...found.values()].flatMap(({ run }) => run ?? [])),
    };
  }

  private holdOn(map: ClusterMap, planned: Plan): Hold | undefined {
    return isEmptyPlan(planned) ? undefined : this.driver.holdOn(map, planned);
  }

  /** The current map, with each member's present address. */
  private located(): ClusterMap {
    const map = this.parts.maps.current;
    return { ...map, members: map.members.map((member) => ({ ...member, address: addressOf(this.parts, member) })) };
  }

  private survey(ranges: readonly Span[]): Promise<Survey> {
    const spans = ranges.map(({ start, end }) => ({ start, end }));
    return askEach(this.parts, livingOf(this.parts), surveyCall, spans, this.findings(spans));
  }

  private findings(spans: readonly Span[]): Findings {
    const { load, history, parts } = this;
    const sizes = spans.map((span) => parts.store.totals(span)).map(({ bytes, count }) => ({ bytes, count }));
    return { sizes, isBusy: load.isBusy, report: this.report(), run: history.run };
  }

  private follow(previous: ClusterMap | undefined): void {
    const { self, maps } = this.parts;
    const member = memberById(maps.current, self);
    if (member) this.isLeaving = member.state === "leaving";
    this.history.follow();
    this.copier.follow();
    this.cutovers.follow();
    this.cleaner.follow(previous);
    this.driver.follow();
  }
}
