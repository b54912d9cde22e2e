import { gauge, type Metric } from "../base/metric.js";
import { formatShare } from "../base/units.js";
import { userTablesOf } from "../client/descriptions.js";
import type { Parts } from "../forwarding/parts.js";
import type { Report, Status } from "../protocol/status.js";
import { type Availability, availabilityOf, MAP_PURPOSE } from "../ring/availability.js";
import { type ClusterMap, type PeerId, presentMembers, type Table } from "../ring/cluster-map.js";
import { isMeasured, scaleOf, weigh } from "../ring/range-weight.js";

/** A cluster may have a thousand tables, and an outage hits them all. */
const MAX_TABLES_NAMED = 3;
/** A range that was empty when it was last measured weighs nothing. Its keys still fail, so 0 would be false. */
const LEAST_SHARE = 0.0001;

export function canServe({ diskError, damage }: Report): boolean {
  return diskError === undefined && !damage?.noVote;
}

/** The users' tables that have keys without a quorum, the worst first. */
export function unavailableTables(map: ClusterMap, availability: Availability): NonNullable<Status["unavailable"]> {
  return worstFirst(userTablesOf(map), availability);
}

export function outageProblems(map: ClusterMap, availability: Availability): string[] {
  const { failing } = availability;
  if (failing.length === 0) return [];
  // Hidden tables, such as a global index's, are named only if no other explains the failures.
  const own = unavailableTables(map, availability);
  const tables = own.length > 0 ? own : worstFirst(map.tables, availability);
  const unnamed = tables.length - MAX_TABLES_NAMED;
  const unserved = [
    ...tables
      .slice(0, MAX_TABLES_NAMED)
      .map(({ table, share }) => `${formatShare(share)} of the keys of table ${JSON.stringify(table)}`),
    ...(unnamed > 0 ? [`keys of ${unnamed} more ${unnamed === 1 ? "table" : "tables"}`] : []),
    ...failing.filter((purpose) => purpose === MAP_PURPOSE),
  ];
  return [`Requests are failing: too few peers serve ${new Intl.ListFormat("en").format(unserved)}`];
}

/** A scrape asks no other peer, so this takes every peer that gossip calls alive to be serving. */
export function outageMetric({ self, maps, membership }: Parts, own: Report): Metric {
  const map = maps.current;
  const serves = (id: PeerId): boolean => (id === self ? canServe(own) : membership.liveness(id) === "alive");
  const serving = presentMembers(map).filter(({ id }) => serves(id));
  const availability = availabilityOf(
    map,
    new Map(serving.map(({ id }) => [id, id === self ? own.unreachable : []])),
    new Map([[self, own.lostSpans ?? []]]),
  );
  return gauge(
    "unavailable_keys_ratio",
    "The share of a table's keys that have no quorum, as this peer sees it",
    userTablesOf(map).map((table) => ({ labels: { table: table.name }, value: shareOf(table, availability) })),
  );
}

function worstFirst(tables: readonly Table[], availability: Availability): NonNullable<Status["unavailable"]> {
  return tables
    .map((table) => ({ table: table.name, share: shareOf(table, availability) }))
    .filter(({ share }) => share > 0)
    .sort((a, b) => b.share - a.share);
}

/** Of a measured table only whole ranges have a known size, so there a range that fails in part counts in full. */
function shareOf(table: Table, { unserved }: Availability): number {
  const places = unserved.get(table.id) ?? [];
  if (places.length === 0) return 0;
  const scale = scaleOf(table);
  const weights = isMeasured(table)
    ? [...new Set(places.map(({ range }) => range))].map(scale)
    : places.map(({ span }) => weigh(span));
  const share = weights.reduce((sum, weight) => sum + weight, 0);
  // A table that has never been measured has no sizes to divide.
  const known = Number.isNaN(share) ? weights.length / table.ring.length : share;
  return Math.min(1, Math.max(LEAST_SHARE, Number(known.toFixed(6))));
}
