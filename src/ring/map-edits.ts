// An edit takes the map of epoch e and gives the content of epoch e+1, or undefined when there is nothing to do.

import { isDeepStrictEqual } from "node:util";
import { invalid, RingletError } from "../base/errors.js";
import {
  type ClusterMap,
  DEFAULT_TABLE,
  LOCKS_TABLE,
  LOG_PREFIX,
  type Member,
  memberById,
  type RebalanceSettings,
  type Table,
  type TableOptions,
  tableNamed,
} from "./cluster-map.js";
import { hostAt } from "./failure-domains.js";
import { CHANGES, checkFeature, DYNAMODB, hasFeature, LATEST_LEVEL, LONG_KEYS, PROTECTION } from "./features.js";
import { hasLongKey } from "./keys.js";
import { editRanges, nextMap } from "./next-map.js";
import { firstRing } from "./planner.js";
import {
  alteredOptions,
  checkTableName,
  checkUnprotected,
  optionsFor,
  type TableRequest,
  unmetOptions,
} from "./table-request.js";

export type Applicant = Omit<Member, "state" | "host">;

/** Weights are bounded, since the lighter a peer is, the more ranges it takes to cut out its share. */
const MIN_WEIGHT = 0.01;
const MAX_WEIGHT = 1000;

export function foundMap(cluster: string, founder: Applicant, level: number = LATEST_LEVEL): ClusterMap {
  const members = [memberFrom(founder, "active", level)];
  return {
    cluster,
    epoch: 1,
    level,
    members,
    removed: [],
    tables: [newTable(1, DEFAULT_TABLE, optionsFor({}), members)],
    rebalance: { mode: "auto", paused: false, limit: 0 },
    changes: [],
  };
}

export function addMember(map: ClusterMap, applicant: Applicant): ClusterMap | undefined {
  if (map.removed.includes(applicant.id)) {
    throw new RingletError(
      "removed",
      `Peer ${applicant.id} is no longer in this cluster and cannot return: join as a new peer, with an empty directory`,
    );
  }
  if (memberById(map, applicant.id)) return undefined;
  return nextMap(map, { members: [...map.members, memberFrom(applicant, "joining", map.level)] });
}

const ALTERABLE: readonly string[] = [
  "replicas",
  "r",
  "w",
  "sloppy",
  "splitSize",
  "protected",
  "changes",
  "changeShards",
];

/** A table that exists need only have the options that are asked for: an operator may have altered the others. */
export function createTable(map: ClusterMap, name: string, request: TableRequest): ClusterMap | undefined {
  checkTableName(name);
  checkKnownToAll(map, request);
  const existing = map.tables.find((table) => table.name === name);
  if (!existing) {
    const table = newTable(map.epoch + 1, name, optionsFor(request), map.members);
    if (table.ring.some(({ start }) => hasLongKey(table, start))) checkFeature(map, LONG_KEYS, []);
    return nextMap(map, { tables: [...map.tables, table] });
  }
  const differing = unmetOptions(existing.options, request);
  if (differing.length === 0) return undefined;
  const remedy = differing.every((option) => ALTERABLE.includes(option))
    ? 'use "ringlet table alter", or another name'
    : "it cannot be altered to match, so use another name";
  throw invalid(`Table "${name}" already exists and differs in ${differing.join(", ")}: ${remedy}`);
}

/** A new replica count changes no list by itself: the planner's moves do that. */
export function alterTable(map: ClusterMap, name: string, request: TableRequest): ClusterMap | undefined {
  const altered = tableNamed(map, name);
  checkKnownToAll(map, request);
  const options = alteredOptions(altered.options, request);
  if (isDeepStrictEqual(altered.options, options)) return undefined;
  const alter = (table: Table): Table => {
    if (table.indexOf === altered.id) return { ...table, options: { ...table.options, replicas: options.replicas } };
    return table === altered ? { ...table, options } : table;
  };
  const tables = map.tables.map(alter);
  const endsLog = altered.options.changes !== undefined && options.changes === undefined;
  return nextMap(map, { tables: endsLog ? withoutLog(tables, altered.id, map.epoch + 1) : tables });
}

/** A round is judged by the generation that it began under, so that one must end with the log. */
function withoutLog(tables: readonly Table[], id: number, generation: number): Table[] {
  return tables.flatMap((table) => {
    if (table.id === id) return editRanges([table], (range) => ({ ...range, generation }));
    return table.indexOf === id && table.name.startsWith(LOG_PREFIX) ? [] : table;
  });
}

/** An older peer drops from the map every option that it does not know. */
function checkKnownToAll(map: ClusterMap, request: TableRequest): void {
  if (request.dynamodb) checkFeature(map, DYNAMODB, []);
  if (request.changes) checkFeature(map, CHANGES, []);
  if (request.protected) checkFeature(map, PROTECTION, []);
}

export function dropTable(map: ClusterMap, name: string): ClusterMap {
  const dropped = tableNamed(map, name);
  checkDroppable(dropped);
  return nextMap(map, { tables: map.tables.filter((table) => table !== dropped && table.indexOf !== dropped.id) });
}

export function checkDroppable(table: Table): void {
  const { name } = table;
  checkUnprotected(table);
  // A new table's versions begin at its writers' clocks, so a fence could fall.
  if (name === LOCKS_TABLE) throw invalid(`The table "${LOCKS_TABLE}" keeps the fences of locks rising, so it stays`);
  if (name !== DEFAULT_TABLE) return;
  throw invalid(`The table "${DEFAULT_TABLE}" always exists: delete its items instead`);
}

export function setRebalance(map: ClusterMap, settings: Partial<RebalanceSettings>): ClusterMap | undefined {
  const { mode = map.rebalance.mode, paused = map.rebalance.paused, limit = map.rebalance.limit } = settings;
  if (!Number.isSafeInteger(limit) || limit < 0) {
    throw invalid("The limit must be a whole number of bytes a second, or 0 for none");
  }
  const rebalance = { mode, paused, limit };
  return isDeepStrictEqual(map.rebalance, rebalance) ? undefined : nextMap(map, { rebalance });
}

function memberFrom({ id, address, zone, weight }: Applicant, state: Member["state"], level?: number): Member {
  if (!(weight >= MIN_WEIGHT && weight <= MAX_WEIGHT)) {
    throw invalid(`The weight must be from ${MIN_WEIGHT} to ${MAX_WEIGHT}, not ${weight}`);
  }
  const host = hasFeature({ level }, "Placement by host") ? hostAt(address) : undefined;
  return { id, address, zone, host, weight, state };
}

export function newTable(id: number, name: string, options: TableOptions, members: readonly Member[]): Table {
  // A replica must be a voter. When all of those are leaving, they hold the table until the joiners take it.
  const active = members.filter(({ state }) => state === "active");
  const hosts = active.length > 0 ? active : members.filter(({ state }) => state === "leaving");
  return { id, name, options, ring: firstRing(id, options, hosts), indexes: [] };
}
