// What a token that is limited to some tables is shown. A report's sentences may name any table, or quote a key, so
// fields are kept by name: one that is added later stays hidden until it is listed here.
import type { Metric } from "../../base/metric.js";
import type { HotReport } from "../../protocol/hot-report.js";
import type { MoveReport } from "../../protocol/moves.js";
import type { RebalanceProgress } from "../../protocol/rebalance-reports.js";
import type { MemberStatus, Status } from "../../protocol/status.js";
import type { Topology } from "../../protocol/topology.js";
import { DECISIONS_TABLE, LOG_PREFIX, type Table } from "../../ring/cluster-map.js";
import { isEmpty, PREFIX_BYTES } from "../../ring/position.js";

type Names = readonly string[];

const UNTOLD = "ask with a token that may use every table to see what";

/** Ranges end at keys, and a table's options may hold some, so other tables are left out whole. */
export function topologyFor({ map, peers }: Topology, names: Names): Topology {
  const own = new Set(map.tables.filter(({ name }) => names.includes(name)).map(({ id }) => id));
  const tables = map.tables.flatMap((table) => {
    if (table.name === DECISIONS_TABLE) return cutToHashes(table);
    return own.has(table.indexOf ?? table.id) ? table : [];
  });
  return { map: { ...map, tables }, peers, limitedTo: names };
}

/** Its ranges may end at others' idempotency keys. A request that this sends to the wrong peer is forwarded. */
function cutToHashes(table: Table): Table {
  const ring = table.ring.map((range) => ({
    ...range,
    start: range.start.slice(0, PREFIX_BYTES),
    end: range.end.slice(0, PREFIX_BYTES),
  }));
  return { ...table, ring: ring.filter((range) => !isEmpty(range)) };
}

export function statusFor(status: Status, names: Names): Status {
  const isOwn = ({ table }: { table: string }): boolean => names.includes(table);
  return {
    ...pick(status, ["cluster", "epoch", "level", "available", "condition", "settled", "healthy", "self"]),
    unavailable: status.unavailable?.filter(isOwn),
    problems: status.problems.length > 0 ? [`Something is wrong: ${UNTOLD}`] : [],
    underWay: status.underWay?.length ? [`Routine work is under way: ${UNTOLD}`] : [],
    notices: [],
    members: status.members.map(memberFor),
    hosts: status.hosts?.map((host) => pick(host, ["host", "members", "stoppable"])),
    tables: status.tables?.filter(({ name }) => names.includes(name)),
    indexes: status.indexes.filter(isOwn),
    changeLogs: status.changeLogs?.filter(isOwn),
  };
}

function memberFor(member: MemberStatus): MemberStatus {
  const { moves, repair } = member;
  return {
    ...pick(member, ["id", "address", "liveness", "state", "zone", "weight", "share", "release", "level"]),
    ...pick(member, ["stoppable", "items", "bytes", "transactions", "watchers", "pins"]),
    moves: moves && movesFor(moves),
    repair: repair && pick(repair, ["hints", "standInCopies", "caughtUp", "unpurged", "purgeWaitsFor", "peer"]),
  };
}

function movesFor(report: MoveReport): MoveReport {
  return pick(report, ["epoch", "copying", "dropping", "copiedBytes", "copiedItems", "stuck", "unheard"]);
}

export function progressFor(progress: RebalanceProgress): RebalanceProgress {
  const peers = progress.peers.map(({ report, ...peer }) => ({ ...peer, report: report && movesFor(report) }));
  return { ...progress, peers };
}

export function hotFor(report: HotReport, names: Names): HotReport {
  const isOwn = ({ table }: { table: string }): boolean => belongsTo(names, table);
  return {
    ...pick(report, ["seconds", "rate", "complete", "traffic", "peers"]),
    ranges: report.ranges.filter(isOwn),
    spots: report.spots.filter(isOwn),
  };
}

export function metricsFor(metrics: readonly Metric[], names: Names): Metric[] {
  return metrics.map((metric) => ({
    ...metric,
    values: metric.values.filter(({ labels: { table } }) => table === undefined || belongsTo(names, table)),
  }));
}

/** A log's table has a prefix, and an index's has a slash and more after its table's name. */
function belongsTo(names: Names, table: string): boolean {
  const [owner = ""] = (table.startsWith(LOG_PREFIX) ? table.slice(LOG_PREFIX.length) : table).split("/");
  return names.includes(owner);
}

function pick<Whole, Field extends keyof Whole>(whole: Whole, fields: readonly Field[]): Pick<Whole, Field> {
  return Object.fromEntries(fields.map((field) => [field, whole[field]])) as Pick<Whole, Field>;
}
