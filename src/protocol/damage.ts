import * as v from "valibot";
import { TIMEOUT_MS } from "../base/timings.js";
import { defineCall } from "../transport/call.js";

/** What has gone wrong with one peer's files. */
const findingsSchema = v.object({
  /** The latest files that it found damaged, and how many there were in all. */
  files: v.array(v.object({ path: v.string(), problem: v.string() })),
  fileCount: v.number(),
  /**
   * The spans of keys that it serves to nobody until they are mended, with the cause of one of them. The entry with no
   * table is for its hints, promises and index entries, and for tables that were dropped.
   */
  lost: v.array(v.object({ table: v.optional(v.string()), spans: v.number(), cause: v.string() })),
  /** Why it casts no vote: it cannot tell what it has promised, or has restarted and is not yet cleared by a majority. */
  noVote: v.optional(v.string()),
});

export const damageSchema = v.object({
  ...findingsSchema.entries,
  /** Lost spans that it serves again. */
  mended: v.number(),
  /** Why its latest attempt left some lost. */
  waitsFor: v.optional(v.string()),
});

export type Findings = v.InferOutput<typeof findingsSchema>;
export type DamageReport = v.InferOutput<typeof damageSchema>;

/** The first request with an id starts a check, and each later one asks how far it is. */
const requestSchema = v.object({ id: v.pipe(v.string(), v.maxLength(64)) });

/** `files` are those that this check found. What is `lost` may have been found earlier. */
const partSchema = v.object({
  /** Its address, or the directory of a stopped peer. */
  peer: v.string(),
  done: v.boolean(),
  /** Read so far, and to be read in all. Compaction may spare it some. */
  bytes: v.number(),
  totalBytes: v.number(),
  ...findingsSchema.entries,
  /** Why it could not be checked. */
  problem: v.optional(v.string()),
});

export const verificationSchema = v.object({
  /** `damaged` if any peer is, and otherwise `incomplete` unless every peer was checked to the end. */
  result: v.picklist(["sound", "damaged", "incomplete"]),
  bytes: v.number(),
  totalBytes: v.number(),
  peers: v.array(partSchema),
});

export type PeerVerification = v.InferOutput<typeof partSchema>;
export type Verification = v.InferOutput<typeof verificationSchema>;

export const verifyCall = defineCall(132, "verify", "admin", requestSchema, v.array(partSchema));
export const verifyHereCall = defineCall(133, "verify-here", "member", requestSchema, partSchema, TIMEOUT_MS.longPoll);

/** Whether it needs the other peers to mend it. */
export function isImpaired({ lost, noVote }: Findings): boolean {
  return lost.length > 0 || noVote !== undefined;
}

export function isDamaged(report: Findings): boolean {
  return report.fileCount > 0 || isImpaired(report);
}

export function verificationOf(peers: PeerVerification[]): Verification {
  const sum = (field: "bytes" | "totalBytes"): number => peers.reduce((total, peer) => total + peer[field], 0);
  const isComplete = peers.every(({ done, problem }) => done && problem === undefined);
  const result = peers.some(isDamaged) ? "damaged" : isComplete ? "sound" : "incomplete";
  return { result, bytes: sum("bytes"), totalBytes: sum("totalBytes"), peers };
}

/** For example `3 spans of table "orders" (00000007.sorted fails a checksum)`. Tables with one cause are named together. */
export function describeLost(lost: Findings["lost"]): string {
  const withCause = (cause: string): string => {
    const alike = lost.filter((loss) => loss.cause === cause);
    const spans = alike.reduce((sum, loss) => sum + loss.spans, 0);
    const tables = alike.flatMap(({ table }) => (table === undefined ? [] : JSON.stringify(table)));
    const owners = [
      tables.length > 0 && `${tables.length === 1 ? "table" : "tables"} ${tables.join(", ")}`,
      tables.length < alike.length && "internal records",
    ];
    return `${spans} ${spans === 1 ? "span" : "spans"} of ${owners.filter(Boolean).join(" and ")} (${cause})`;
  };
  return [...new Set(lost.map(({ cause }) => cause))].map(withCause).join(" and ");
}
