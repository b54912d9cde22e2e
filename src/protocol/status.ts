import * as v from "valibot";
import { SLOW_MS, TIMEOUT_MS } from "../base/timings.js";
import { type Codec, defineCall, nothing, packed } from "../transport/call.js";
import { damageSchema } from "./damage.js";
import { moveReportSchema } from "./moves.js";
import { repairReportSchema } from "./repair.js";

/** One peer's part in one index. */
export const indexReportSchema = v.object({
  id: v.number(),
  /** The fraction of its items that it has indexed: 1 once it has also delivered their entries. */
  progress: v.number(),
  /** Of a local index, those for its own items; of a global one, those that it holds. An older peer does not say. */
  entries: v.optional(v.number()),
  /** Its items with a value of another type in the field, or too long an array. */
  leftOut: v.number(),
  /** Changes to a global index that it has yet to deliver, and how long the oldest has waited. */
  backlog: v.number(),
  lagMs: v.number(),
});

export type IndexReport = v.InferOutput<typeof indexReportSchema>;

/** One peer's part in transactions. All but `lingering` count from its start. */
const transactionReportSchema = v.object({
  /** Decisions that it has committed as their owner. */
  commits: v.number(),
  /** Prepares and commits that it has refused, so that their transactions ran again. */
  conflicts: v.number(),
  /** Intents that it has aborted, for an older transaction or after a wait. */
  aborted: v.number(),
  /** Its records that have had an intent, a decision or other unfinished work for over a second. */
  lingering: v.number(),
});

export type TransactionReport = v.InferOutput<typeof transactionReportSchema>;

/** One peer's part in one table's log of changes. */
const changeLogReportSchema = v.object({
  table: v.string(),
  /** Of the log's records that it holds. */
  bytes: v.number(),
  /** Changes of its items that it has had appended, since it started. */
  appended: v.number(),
  /** How long the oldest change that it has yet to get appended has waited. */
  delayMs: v.number(),
  /** How long its trimming of the log has kept failing. */
  untrimmedMs: v.number(),
});

export type ChangeLogReport = v.InferOutput<typeof changeLogReportSchema>;

/** What one peer says of itself. */
export const reportSchema = v.object({
  epoch: v.number(),
  /** The live items that it holds, and the bytes of all its records. */
  items: v.number(),
  bytes: v.number(),
  /** Live peers that it cannot reach directly. */
  unreachable: v.array(v.string()),
  diskError: v.optional(v.string()),
  /** Release 0.1.0 sends neither. The spans are those that `damage.lost` counts. */
  damage: v.optional(damageSchema),
  lostSpans: v.optional(v.array(v.object({ start: v.string(), end: v.string() }))),
  moves: moveReportSchema,
  repair: repairReportSchema,
  indexes: v.array(indexReportSchema),
  /** `items` and `bytes` for each table. Release 0.1.0 does not say. */
  tables: v.optional(v.array(v.object({ id: v.number(), items: v.number(), bytes: v.number() }))),
  /** Release 0.1.0 does not say. */
  transactions: v.optional(transactionReportSchema),
  watchers: v.optional(v.number()),
  pins: v.optional(v.number()),
  changeLogs: v.optional(v.array(changeLogReportSchema)),
  /** What is wrong with its certificate or its secret file. Each follows its address in a sentence. */
  security: v.optional(v.array(v.string())),
  /** Another peer's report may have been made before they arrived. */
  sentLateCopies: v.optional(v.boolean()),
});

export type Report = v.InferOutput<typeof reportSchema>;

const memberSchema = v.object({
  id: v.string(),
  address: v.string(),
  liveness: v.picklist(["alive", "suspect", "dead"]),
  state: v.picklist(["joining", "active", "leaving", "removed"]),
  zone: v.string(),
  weight: v.number(),
  /** Its fraction of all replicas. */
  share: v.number(),
  release: v.optional(v.string()),
  /** The highest feature level that it can run. Absent until it is heard from. */
  level: v.optional(v.number()),
  /** Whether every range, and the agreement on the map, would have a quorum without it. Release 0.1.0 does not say. */
  stoppable: v.optional(v.boolean()),
  /** If not, one thing that would lack its quorum. */
  neededFor: v.optional(v.string()),
  /** These are absent for a member that did not answer. */
  items: v.optional(v.number()),
  bytes: v.optional(v.number()),
  moves: v.optional(moveReportSchema),
  repair: v.optional(repairReportSchema),
  /** Since it started. Release 0.1.0 does not say. */
  damage: v.optional(damageSchema),
  transactions: v.optional(transactionReportSchema),
  /** The watchers that wait on it, those behind gateways included. Release 0.1.0 does not say. */
  watchers: v.optional(v.number()),
  /** The snapshots that it keeps for backups that are running. Release 0.1.0 does not say. */
  pins: v.optional(v.number()),
});

const hostSchema = v.object({
  /** As it is spelt in its members' addresses. All of loopback is `localhost`. */
  host: v.string(),
  /** Their ids. */
  members: v.array(v.string()),
  /** Whether every range, and the agreement on the map, would have a quorum without any of them. */
  stoppable: v.boolean(),
  /** If not, one thing that would lack its quorum. */
  neededFor: v.optional(v.string()),
});

const indexSchema = v.object({
  table: v.string(),
  /** Both are present on a compound index. Its `field` is then its fields in brackets, and its `type` means nothing. */
  name: v.optional(v.string()),
  fields: v.optional(v.pipe(v.array(v.string()), v.readonly())),
  field: v.string(),
  type: v.picklist(["string", "number"]),
  global: v.optional(v.picklist(["hashed", "ordered"])),
  built: v.boolean(),
  /** The fraction that is built. */
  progress: v.number(),
  /**
   * One for each value that an item has in the field, so 0 means that the index matches nothing. Exact while all peers
   * are in step, and absent while one runs a release that does not count them.
   */
  entries: v.optional(v.number()),
  /** Items with a value of another type in the field, or too long an array. Exact while all peers are in step. */
  leftOut: v.number(),
  /** For a global index: the changes that replicas have yet to deliver, and the longest wait of one. */
  backlog: v.number(),
  lagMs: v.number(),
});

/** From best to worst: nothing to do; only routine work; a problem, with every key served; some requests fail. */
const conditionSchema = v.picklist(["healthy", "busy", "degraded", "outage"]);

export const statusSchema = v.object({
  cluster: v.string(),
  epoch: v.number(),
  /** The feature level, which rises once every member can run a higher one. Release 0.1.0 does not say. */
  level: v.optional(v.number()),
  /** Every range, and the agreement on the map, has a quorum that answers. Release 0.1.0 does not say. */
  available: v.optional(v.boolean()),
  /** Each table that has keys without a quorum, and their share of it, the worst first. Release 0.1.0 does not say. */
  unavailable: v.optional(v.array(v.object({ table: v.string(), share: v.number() }))),
  /** Release 0.1.0 does not say. */
  condition: v.optional(conditionSchema),
  /** A majority answers, and no move, join or index build is under way or due. */
  settled: v.boolean(),
  /** Settled, with everyone alive and caught up: no work under way, and no problem but a certificate's or a reload's. */
  healthy: v.boolean(),
  /** What is wrong, a sentence for each. */
  problems: v.array(v.string()),
  /** Routine work that it needs to be healthy, such as moves. Release 0.1.0 lists this among the problems. */
  underWay: v.optional(v.array(v.string())),
  /** What is no problem now, and still worth knowing, such as damage that was mended. Release 0.1.0 does not say. */
  notices: v.optional(v.array(v.string())),
  self: v.object({ id: v.string(), address: v.string(), pid: v.number(), items: v.number() }),
  members: v.array(memberSchema),
  /** Release 0.1.0 does not say. */
  hosts: v.optional(v.array(hostSchema)),
  /** The size of one copy of each table, exact while all peers answer and are in step. Release 0.1.0 does not say. */
  tables: v.optional(v.array(v.object({ id: v.number(), name: v.string(), items: v.number(), bytes: v.number() }))),
  indexes: v.array(indexSchema),
  /** For each table with `changes`: the size of one copy of its log, and the longest that a change has waited for it. */
  changeLogs: v.optional(
    v.array(
      v.object({ table: v.string(), keeps: v.string(), shards: v.number(), bytes: v.number(), delayMs: v.number() }),
    ),
  ),
});

export type Status = v.InferOutput<typeof statusSchema>;
export type IndexStatus = v.InferOutput<typeof indexSchema>;
export type HostStatus = v.InferOutput<typeof hostSchema>;
export type MemberStatus = v.InferOutput<typeof memberSchema>;

export type Condition = v.InferOutput<typeof conditionSchema>;

/** Empty just when the cluster is healthy. */
export function whyNotHealthy({ healthy, problems, underWay = [] }: Status): string[] {
  return healthy ? [] : [...problems, ...underWay];
}

export const reportCall = {
  ...defineCall(125, "report", "member", nothing, reportSchema, TIMEOUT_MS.poll),
  slowMs: SLOW_MS.report,
};

const readinessSchema = v.object({ whyNot: v.optional(v.string()) });
/** How a gateway learns whether a peer is ready. */
export const readinessCall = defineCall(172, "readiness", "client", nothing, readinessSchema, TIMEOUT_MS.poll);

const packedStatus = packed(statusSchema);
/**
 * A client of release 0.1.0 drops `underWay`, and is promised every reason for not being healthy in `problems`. It would
 * take a cluster that is catching up for one with nothing wrong. So routine work travels in both, and is taken out here.
 */
const statusCodec: Codec<Status> = {
  write: (writer, status) =>
    packedStatus.write(writer, { ...status, problems: [...status.problems, ...(status.underWay ?? [])] }),
  read(reader) {
    const status = packedStatus.read(reader);
    const routine = new Set(status.underWay);
    return { ...status, problems: status.problems.filter((problem) => !routine.has(problem)) };
  },
};

export const statusCall = defineCall(121, "status", "client", nothing, statusCodec);
