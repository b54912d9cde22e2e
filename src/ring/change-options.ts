// The options of a table that concern its log of changes.
import { invalid } from "../base/errors.js";
import { parseDuration } from "../base/units.js";
import type { TableOptions } from "./cluster-map.js";

/** One shard takes more writes than a few peers can make. Fewer shards make larger appends, and shorter cursors. */
const DEFAULT_SHARDS = 4;
export const MAX_SHARDS = 64;
export const CHANGES_RULE = 'changes must be the time to keep them for, such as "24h", or false for none';

export interface ChangesRequest {
  /** On a strong table, keeps a log of every change for this long, such as "24h". `false` ends the log. */
  readonly changes?: string | false;
  /** How many shards the log has: 4 unless given. It is set when `changes` is switched on. */
  readonly changeShards?: number;
}

type ChangeOptions = Pick<TableOptions, "changes" | "changeShards">;

export function retentionMs(changes: string | undefined): number {
  const ms = parseDuration(changes, "changes");
  if (ms < 1000) throw invalid("changes must be at least 1s");
  return ms;
}

/** What a table with these options has, once it has taken the request. */
export function changeOptionsFor(options: ChangeOptions & { strong: boolean }, request: ChangesRequest): ChangeOptions {
  const { changes = options.changes, changeShards = options.changeShards ?? DEFAULT_SHARDS } = request;
  if (changes === false || changes === undefined) {
    if (request.changeShards === undefined) return {};
    throw invalid("changeShards is for a table with changes: give that too, or leave it out");
  }
  if (!options.strong) throw invalid("changes needs a strong table: a quorum table has no one order of its writes");
  if (changeShards === (options.changeShards ?? changeShards)) return { changes, changeShards };
  throw invalid("changeShards is set when changes is switched on: switch it off first, which ends the log");
}

/** The option as it can be compared: "1d" is "24h". */
export function keptMs(changes: string | false | undefined): number {
  return changes ? retentionMs(changes) : 0;
}
