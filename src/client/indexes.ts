import { sleep } from "../base/clock.js";
import { invalid, RingletError } from "../base/errors.js";
import { CLIENT_MS } from "../base/timings.js";
import { type IndexStatus, statusCall } from "../protocol/status.js";
import { createIndexCall, dropIndexCall } from "../protocol/tables.js";
import { tableNamed } from "../ring/cluster-map.js";
import { COMPOUND_INDEXES } from "../ring/features.js";
import { type IndexRequest, indexNamed, nameOfIndex, parseIndexRequest } from "../ring/index-edits.js";
import { type CallOptions, checkOptions } from "./options.js";
import { fetchTable, findTable } from "./session/find-table.js";
import type { Session } from "./session/session.js";
import { requireFeature } from "./upgrade.js";

export interface IndexOptions extends IndexRequest, CallOptions {
  /** `false` returns as soon as the build has begun. */
  readonly wait?: boolean | undefined;
  /** Hears the fraction that is built. */
  readonly onProgress?: ((fraction: number) => void) | undefined;
}

export async function createIndex(
  session: Session,
  table: string,
  field: string,
  options: IndexOptions,
): Promise<void> {
  checkOptions(options, ["type", "fields", "global", "wait", "onProgress"]);
  if (typeof field !== "string") throw invalid('An index needs a name or a field, such as "colour"');
  const { wait = true, onProgress, ...request } = options;
  const parsed = parseIndexRequest(request);
  if (parsed.fields) await requireFeature(session, COMPOUND_INDEXES);
  await session.change(createIndexCall, { table, field, options: parsed });
  for (let pollMs = CLIENT_MS.firstIndexPoll; wait; pollMs = Math.min(pollMs * 2, CLIENT_MS.maxIndexPoll)) {
    const { built } = indexNamed(tableNamed(session.map, table), field);
    onProgress?.(built ? 1 : (await describeIndex(session, table, field)).progress);
    if (built) return;
    await sleep(session.clock, pollMs);
    await session.refreshAnew();
  }
}

export async function dropIndex(session: Session, table: string, field: string): Promise<void> {
  const index = (await fetchTable(session, table)).indexes.find((candidate) => nameOfIndex(candidate) === field);
  if (!index) throw noSuchIndex(table, field);
  await session.change(dropIndexCall, index.id);
}

export async function listIndexes(session: Session, table: string): Promise<IndexStatus[]> {
  await findTable(session, table);
  const { indexes } = await session.view(statusCall);
  return indexes.filter((index) => index.table === table);
}

export async function describeIndex(session: Session, table: string, field: string): Promise<IndexStatus> {
  const index = (await listIndexes(session, table)).find((candidate) => nameOfIndex(candidate) === field);
  if (!index) throw noSuchIndex(table, field);
  return index;
}

function noSuchIndex(table: string, field: string): RingletError {
  return new RingletError("not-found", `${table} has no index on ${JSON.stringify(field)}: see "ringlet index list"`);
}
