import type { ChangeLogs } from "../changes/log/change-logs.js";
import type { Watches } from "../changes/watches.js";
import type { Parts } from "../forwarding/parts.js";
import type { Levels } from "../gossip/levels.js";
import type { Indexer } from "../indexes/indexer.js";
import { type DamageReport, isImpaired } from "../protocol/damage.js";
import {
  type IndexReport,
  type IndexStatus,
  type MemberStatus,
  type Report,
  readinessCall,
  reportCall,
  type Status,
  statusCall,
} from "../protocol/status.js";
import type { Rebalancer } from "../rebalance/rebalancer.js";
import type { Repair } from "../repair/repair.js";
import type { Pins } from "../replication/cut/pins.js";
import type { ReplicationParts } from "../replication/parts.js";
import { availabilityOf } from "../ring/availability.js";
import { type ClusterMap, type PeerId, type Table, votersOf } from "../ring/cluster-map.js";
import { levelOf } from "../ring/features.js";
import { isSettled, shares } from "../ring/planner.js";
import { tableSpan } from "../ring/position.js";
import { majority } from "../ring/quorum.js";
import type { Transactions } from "../transactions/transactions.js";
import { describeLogs, logNotices, logProblems } from "./change-log-status.js";
import { damageNotices, logLosses } from "./damage-status.js";
import { tooOld } from "./feature-level.js";
import { findingsOf } from "./findings.js";
import { describeHosts, hostsOf } from "./host-status.js";
import { canServe, outageProblems, unavailableTables } from "./outage.js";
import { conditionOf, indexReasons, memberReasons, stuckLeaves } from "./problems.js";
import { whyNotReady } from "./readiness.js";
import { tableSizes } from "./table-sizes.js";

/** The log has every damaged file, and a status only the latest of each peer. */
const FILES_NAMED = 5;

interface Reporters {
  readonly parts: Pick<ReplicationParts, "replicator">;
  readonly rebalancer: Rebalancer;
  readonly repair: Repair;
  readonly indexer: Indexer;
  readonly transactions: Transactions;
  readonly watches: Watches;
  readonly pins: Pins;
  readonly changeLogs: ChangeLogs;
  readonly securityProblems: () => string[];
}

export function serveStatus(parts: Parts, pid: number, levels: Levels, reporters: Reporters): void {
  const own = (): Promise<Report> => ownReport(parts, reporters);
  logLosses(parts, () => ownDamage(parts, reporters.repair));
  parts.handlers.serve(reportCall, own);
  parts.handlers.serve(readinessCall, () => ({ whyNot: whyNotReady(parts) }));
  const gather = async (): Promise<Map<PeerId, Report>> => gatherReports(parts, await own());
  parts.handlers.serve(statusCall, async () => {
    const reports = await gather();
    // Each peer's late copies have arrived by now, but perhaps after their replica reported. Its counts would then lack
    // acknowledged writes. A peer that is silent is not waited for twice.
    const isAllHeard = reports.size === parts.maps.current.members.length;
    const isOutdated = isAllHeard && [...reports.values()].some(({ sentLateCopies }) => sentLateCopies);
    return describe(parts, pid, levels, isOutdated ? await gather() : reports);
  });
}

export async function ownReport(
  parts: Parts,
  {
    parts: { replicator },
    rebalancer,
    repair,
    indexer,
    watches,
    pins,
    transactions,
    changeLogs,
    securityProblems,
  }: Reporters,
): Promise<Report> {
  const { maps, store, clock, membership } = parts;
  // Until its late copy has arrived, a replica lacks an acknowledged write, and no hint says so.
  const isReplicated = await replicator.settle();
  await store.counted;
  const now = clock.now();
  for (const { id } of maps.current.tables) await store.recount(tableSpan(id), now);
  const summaries = maps.current.tables.map(({ id, indexOf }) => ({
    id,
    ...store.summarize(tableSpan(id), now),
    ...(indexOf && { live: 0 }),
  }));
  const damage = ownDamage(parts, repair);
  return {
    epoch: maps.current.epoch,
    items: summaries.reduce((sum, { live }) => sum + live, 0),
    bytes: summaries.reduce((sum, { bytes }) => sum + bytes, 0),
    unreachable: membership.unreachable(),
    diskError: store.failure ?? maps.failure?.message,
    damage,
    lostSpans: store.damage.lost.map(({ start, end }) => ({ start, end })),
    moves: rebalancer.report(),
    // A peer of release 0.1.0 that gives the status knows nothing of damage, and must not call the cluster healthy.
    repair: { ...repair.report(), ...((isImpaired(damage) || !isReplicated) && { caughtUp: false }) },
    indexes: indexer.report(),
    tables: summaries.map(({ id, live, bytes }) => ({ id, items: live, bytes })),
    transactions: transactions.report(),
    watchers: watches.subscribers.counts.clients,
    pins: pins.count,
    changeLogs: changeLogs.report(),
    security: securityProblems(),
    sentLateCopies: replicator.hasRecentLateCopies,
  };
}

function ownDamage({ store, maps, reach }: Parts, { mender }: Repair): DamageReport {
  const uncleared = reach.doubt && {
    noVote: "it has restarted, and no majority has yet found its directory up to date",
  };
  return { ...uncleared, ...findingsOf(store.damage, maps.current, FILES_NAMED), ...mender.report() };
}

async function gatherReports({ self, maps, membership, links }: Parts, own: Report): Promise<Map<PeerId, Report>> {
  const reports = new Map([[self, own]]);
  const asked = maps.current.members.filter(({ id }) => id !== self && membership.liveness(id) === "alive");
  const ask = ({ id }: { id: PeerId }): Promise<unknown> =>
    new Promise((done) => {
      const reply = (report: Report): void => done(reports.set(id, report));
      links.call(id, reportCall, undefined, { reply, fail: done, slow: done });
    });
  await Promise.all(asked.map(ask));
  return reports;
}

function describe(
  { self, maps, membership }: Parts,
  pid: number,
  levels: Levels,
  reports: Map<PeerId, Report>,
): Status {
  const map = maps.current;
  const shareOf = shares(map);
  const addressOf = (id: PeerId): string => membership.address(id) ?? id;
  const serving = [...reports].filter(([, report]) => canServe(report));
  const hosts = hostsOf(
    map.members.map((member) => ({ ...member, address: membership.address(member.id) ?? member.address })),
  );
  const availability = availabilityOf(
    map,
    new Map(serving.map(([id, report]) => [id, report.unreachable])),
    new Map(serving.map(([id, report]) => [id, report.lostSpans ?? []])),
    hosts,
  );
  const { failing, neededFor } = availability;
  const members = map.members.map(
    ({ id, address, state, zone, weight }): MemberStatus => ({
      id,
      address: membership.address(id) ?? address,
      liveness: membership.liveness(id),
      state,
      zone,
      weight,
      share: shareOf.get(id) ?? 0,
      release: membership.release(id),
      level: levels.of(id),
      stoppable: !neededFor.has(id),
      neededFor: neededFor.get(id),
      items: reports.get(id)?.items,
      bytes: reports.get(id)?.bytes,
      moves: reports.get(id)?.moves,
      repair: reports.get(id)?.repair,
      damage: reports.get(id)?.damage,
      transactions: reports.get(id)?.transactions,
      watchers: reports.get(id)?.watchers,
      pins: reports.get(id)?.pins,
    }),
  );
  const isPlaced = isSettled(map) && [...reports.values()].every(({ epoch }) => epoch === map.epoch);
  const voters = votersOf(map);
  // A majority may have begun moves that a minority has not heard of, so a minority never reports being settled.
  const hasMajority = voters.filter((id) => reports.has(id)).length >= majority(voters.length);
  // An absent member usually causes the other problems, so it is listed first.
  const absentFirst = members.toSorted((a, b) => Number(a.liveness === "alive") - Number(b.liveness === "alive"));
  const indexes = map.tables.flatMap((table) => describeIndexes(map, table, reports));
  const reasons = [
    ...absentFirst.map((member) => memberReasons(member, reports.get(member.id), addressOf)),
    indexReasons(indexes),
  ];
  const problems = outageProblems(map, availability);
  if (!hasMajority)
    problems.push('No majority answers: start more peers, or use "ringlet recover" if they are lost for good');
  problems.push(...reasons.flatMap((found) => found.problems));
  for (const { address, state, level = Infinity } of members) {
    if (state !== "removed" && level < levelOf(map)) problems.push(tooOld(address, level, levelOf(map)));
  }
  if (map.removed.includes(self)) problems.push(`${addressOf(self)}, which gives this status, is no longer a member`);
  problems.push(...stuckLeaves(map));
  const changeLogs = describeLogs(map, [...reports.values()]);
  problems.push(...logProblems(changeLogs));
  const underWay = reasons.flatMap((found) => found.underWay);
  if (!isPlaced) underWay.unshift('Ranges are moving, or are due to: see "ringlet rebalance status"');
  const healthy = problems.length + underWay.length === 0;
  // A certificate warns for 30 days and harms nothing yet. Upgrades wait for `healthy`, and must not stall all that time.
  for (const { id, address } of members) {
    problems.push(...(reports.get(id)?.security ?? []).map((problem) => `${address} ${problem}`));
  }
  const condition = conditionOf({ problems, underWay }, failing.length === 0);
  return {
    cluster: map.cluster,
    epoch: map.epoch,
    level: levelOf(map),
    available: failing.length === 0,
    unavailable: unavailableTables(map, availability),
    condition,
    settled: hasMajority && isPlaced && indexes.every(({ built }) => built),
    healthy,
    problems: [...new Set(problems)],
    underWay,
    notices: [
      ...members.flatMap((member) => [
        ...damageNotices(member.address, member),
        ...lingeringWork(member),
        ...pinned(member),
      ]),
      ...logNotices([...reports.values()]),
    ],
    self: { id: self, address: addressOf(self), pid, items: reports.get(self)?.items ?? 0 },
    members,
    hosts: describeHosts(hosts, availability),
    tables: tableSizes(map, reports),
    indexes,
    changeLogs,
  };
}

/** No problem by itself: on a busy key one intent follows another, and a replica that was away holds old ones. */
function lingeringWork({ address, transactions }: MemberStatus): string[] {
  const count = transactions?.lingering ?? 0;
  if (count === 0) return [];
  return [`${address} has had unfinished work, such as an intent, in ${count} of its records for over a second`];
}

/** It explains disk space that compaction does not give back. */
function pinned({ address, pins }: MemberStatus): string[] {
  if (!pins) return [];
  return [`${address} keeps ${pins} ${pins === 1 ? "snapshot" : "snapshots"} for backups that are running`];
}

/** How many of a range's copies the reports count, on average. With a peer silent, that is fewer than there are. */
function copiesHeard({ ring }: Table, reports: ReadonlyMap<PeerId, Report>): number {
  return ring.flatMap(({ replicas }) => replicas).filter((peer) => reports.has(peer)).length / ring.length || 1;
}

function describeIndexes(map: ClusterMap, table: Table, heard: ReadonlyMap<PeerId, Report>): IndexStatus[] {
  const { name, indexes } = table;
  const reports = [...heard.values()];
  return indexes.map(({ id, ...index }) => {
    const shares = reports.flatMap((report) => report.indexes.filter((share) => share.id === id));
    const sum = (field: keyof IndexReport): number => shares.reduce((total, share) => total + (share[field] ?? 0), 0);
    const entryTable = (index.global && map.tables.find((other) => other.id === id)) || table;
    const isCounted = shares.length > 0 && shares.every(({ entries }) => entries !== undefined);
    return {
      table: name,
      ...index,
      progress: index.built ? 1 : sum("progress") / reports.length,
      // Rounded up, or an entry that has reached one replica would read as none.
      ...(isCounted && { entries: Math.ceil(sum("entries") / copiesHeard(entryTable, heard)) }),
      leftOut: Math.round(sum("leftOut") / copiesHeard(table, heard)),
      backlog: sum("backlog"),
      lagMs: Math.max(0, ...shares.map(({ lagMs }) => lagMs)),
    };
  });
}
