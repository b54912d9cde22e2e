import { ERROR_CODES } from "../base/errors.js";
import { BOUNDS_MS, type Histogram } from "../base/histogram.js";
import { counter, gauge, type Metric, type Sample } from "../base/metric.js";
import { RELEASE } from "../base/release.js";
import { REPAIR_MS } from "../base/timings.js";
import { copiesCall, settledCopiesCall } from "../protocol/copies.js";
import type { Report } from "../protocol/status.js";
import { putsCall } from "../protocol/write-batches.js";
import { holdersOf, presentMembers } from "../ring/cluster-map.js";
import { isSettled } from "../ring/planner.js";
import { logMetrics, logProblems } from "./change-log-status.js";
import type { Member } from "./member.js";
import { outageMetric } from "./outage.js";
import { memberReasons } from "./problems.js";
import { whyNotReady } from "./readiness.js";
import { ownReport } from "./status.js";

/** What one peer knows without asking any other, so that a scrape of every peer costs no more than a scrape of each. */
export async function peerMetrics(member: Member): Promise<Metric[]> {
  const report = await ownReport(member.parts, member);
  return [
    ...membershipMetrics(member, report),
    ...dataMetrics(report),
    ...storageMetrics(member, report),
    ...moveMetrics(member, report),
    ...indexMetrics(member, report),
    ...transactionMetrics(member),
    ...logMetrics(report),
    ...requestMetrics(member),
  ];
}

function membershipMetrics({ parts }: Member, report: Report): Metric[] {
  const { self, maps, membership } = parts;
  const { cluster, members } = maps.current;
  const zone = members.find(({ id }) => id === self)?.zone ?? "";
  const livenesses = presentMembers(maps.current).map(({ id }) => membership.liveness(id));
  const byLiveness = ["alive", "suspect", "dead"].map((liveness) => ({
    labels: { liveness },
    value: livenesses.filter((found) => found === liveness).length,
  }));
  const { problems, underWay } = memberReasons({ address: self, liveness: "alive", state: "active" }, report, String);
  const isHealthy =
    isSettled(maps.current) &&
    maps.current.tables.every(({ indexes }) => indexes.every(({ built }) => built)) &&
    report.indexes.every(({ lagMs }) => lagMs <= REPAIR_MS.maxIndexLag) &&
    logProblems(report.changeLogs).length === 0 &&
    whyNotReady(parts) === undefined &&
    livenesses.every((liveness) => liveness === "alive") &&
    problems.length + underWay.length === 0;
  return [
    gauge("info", "Who this peer is", [{ labels: { cluster, peer: self, zone, release: RELEASE }, value: 1 }]),
    gauge("healthy", "1 if this peer knows of no problem and no work under way", isHealthy),
    outageMetric(parts, report),
    gauge("epoch", "The epoch of this peer's cluster map", report.epoch),
    gauge("members", "Members, as this peer sees them", byLiveness),
    gauge("unreachable_peers", "Live peers that this one cannot reach directly", report.unreachable.length),
  ];
}

function dataMetrics({ items, bytes, diskError, repair }: Report): Metric[] {
  return [
    gauge("items", "Live items of which this peer has a copy", items),
    gauge("stored_bytes", "The size of this peer's records", bytes),
    gauge("disk_failing", "1 while this peer cannot write to its disk", diskError !== undefined),
    gauge("hints", "Keys with a hint that this peer has yet to deliver", repair.hints),
    gauge("stand_in_copies", "Hints of sloppy writes, which no replica may have", repair.standInCopies),
    gauge("repair_caught_up", "1 if this peer is in step with its fellow replicas", repair.caughtUp),
    gauge("unpurged_items", "Deleted and expired items that still take up space", repair.unpurged),
  ];
}

function storageMetrics({ parts: { store } }: Member, { damage }: Report): Metric[] {
  const { files, bytes, depth, scrubbedBytes } = store.usage;
  const total = (value = 0): Sample[] => [{ labels: {}, value }];
  return [
    gauge("disk_files", "Sorted files and journals in use", files),
    gauge("disk_bytes", "The size of those files", bytes),
    gauge("partition_depth", "The most sorted files that one lookup may have to ask", depth),
    counter("scrubbed_bytes_total", "What this peer has read to check its files", total(scrubbedBytes)),
    counter("damaged_files_total", "Files that this peer has found damaged", total(damage?.fileCount)),
    gauge("lost_spans", "Spans of keys that this peer has lost to damage and not yet mended", store.damage.lost.length),
    counter("mended_spans_total", "Lost spans that this peer serves again", total(damage?.mended)),
    gauge("casts_no_vote", "1 while this peer may have forgotten what it promised", damage?.noVote !== undefined),
  ];
}

function moveMetrics({ parts }: Member, { moves }: Report): Metric[] {
  const ranges = parts.maps.current.tables.flatMap(({ ring }) => ring);
  const held = ranges.filter((range) => holdersOf(range).includes(parts.self));
  return [
    gauge("ranges", "Ranges that this peer holds or is gaining", held.length),
    gauge("moving_ranges", "Ranges that are moving, in the whole cluster", ranges.filter(({ next }) => next).length),
    gauge("move_copying_ranges", "Ranges that this peer has yet to catch up on", moves.copying),
    gauge("move_dropping_ranges", "Ranges that this peer has yet to hand over and drop", moves.dropping),
    gauge("move_copied_bytes", "What this peer has copied since the latest rebalance began", moves.copiedBytes),
    gauge("move_stuck", "1 if this peer's copying has failed and made no progress since", moves.stuck),
  ];
}

function indexMetrics({ parts }: Member, report: Report): Metric[] {
  const indexes = parts.maps.current.tables.flatMap(({ name: table, indexes }) =>
    indexes.flatMap(({ id, name, field, built }) => {
      const share = report.indexes.find((candidate) => candidate.id === id);
      return share ? [{ ...share, ...(built && { progress: 1 }), labels: { table, field: name ?? field } }] : [];
    }),
  );
  const each = (field: "progress" | "backlog" | "lagMs", unit = 1): Sample[] =>
    indexes.map((index) => ({ labels: index.labels, value: index[field] / unit }));
  return [
    gauge("index_built_ratio", "The fraction of this peer's part of an index that is built", each("progress")),
    gauge("index_backlog", "Changes to a global index that this peer has yet to deliver", each("backlog")),
    gauge("index_lag_seconds", "How long the oldest of those changes has waited", each("lagMs", 1000)),
  ];
}

function transactionMetrics({ transactions, pins }: Member): Metric[] {
  const { commits, conflicts, aborted, lingering } = transactions.report();
  const total = (value: number): Sample[] => [{ labels: {}, value }];
  return [
    counter("transaction_commits_total", "Transactions whose commit this peer decided", total(commits)),
    counter("transaction_conflicts_total", "Prepares and commits that this peer refused", total(conflicts)),
    counter("transaction_aborted_intents_total", "Intents that this peer aborted for being in the way", total(aborted)),
    gauge("lingering_records", "Records here with an intent or other work that is over a second old", lingering),
    gauge("backup_pins", "Snapshots that this peer keeps for backups that are running", pins.count),
  ];
}

function requestMetrics({ parts: { handlers }, latencies, strong, watches }: Member): Metric[] {
  // The reads and writes in a batch count as gets and puts.
  const batches = [copiesCall.name, settledCopiesCall.name, putsCall.name];
  const calls = handlers.requests().filter(([call]) => !batches.includes(call));
  const requests = calls.map(([call, value]) => ({ labels: { call }, value }));
  // Every code is present from the start, or a rate would miss its first errors.
  const errors = ERROR_CODES.map((code) => ({ labels: { code }, value: handlers.errors.get(code) ?? 0 }));
  const terms = [{ labels: {}, value: strong.owner.claimsWon }];
  return [
    counter("requests_total", "Requests from clients, those made for HTTP included", requests),
    counter("request_errors_total", "Those requests that this peer answered with an error", errors),
    counter("terms_won_total", "Terms that this peer has won over ranges of strong tables", terms),
    gauge("watchers", "Watchers that wait on this peer or gateway for news", watches.subscribers.counts.clients),
    latencyMetric(latencies),
  ];
}

function latencyMetric({ counts, totalMs }: Histogram): Metric {
  const name = "ringlet_request_duration_seconds";
  let count = 0;
  const buckets = counts.map((inBucket, bucket) => {
    const bound = BOUNDS_MS[bucket];
    count += inBucket;
    return { metricName: `${name}_bucket`, labels: { le: bound ? String(bound / 1000) : "+Inf" }, value: count };
  });
  const values = [
    ...buckets,
    { metricName: `${name}_sum`, labels: {}, value: totalMs / 1000 },
    { metricName: `${name}_count`, labels: {}, value: count },
  ];
  return { name, help: "A sample of the item requests that this peer coordinated", type: "histogram", values };
}
