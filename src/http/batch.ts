import type { ServerResponse } from "node:http";
import { NO_BYTES } from "../base/bytes.js";
import { RingletError, toRingletError } from "../base/errors.js";
import type { Database } from "../client/database.js";
import { checkOptions } from "../client/options.js";
import type { Reading, WriteResult } from "../client/session/quorum-operations.js";
import type { Table } from "../client/table.js";
import { type BatchRequest, parseBatch, shareIdempotencyKey } from "./batch-request.js";
import { readJson } from "./body.js";
import { conditionsOf } from "./conditions.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { jsonList, NOT_FOUND, readingJson } from "./readings.js";
import { errorMember, JSON_TYPE, send, statusOf } from "./replies.js";

const MAX_BODY_BYTES = 4 * 1024 * 1024;
/** For the values in the results of gets and patches. The rest is small, and is never left out: it says whether a write happened. */
const MAX_READ_BYTES = 16 * 1024 * 1024;
/** The same, for all the batches under way in this process. */
const MAX_ALL_READ_BYTES = 128 * 1024 * 1024;
const MAX_WAVE_REQUESTS = 256;
/** Each may bring back a large value before its size is known. */
const MAX_WAVE_GETS = 32;
/** In an outage every wave runs out its retries, one after another. */
const MAX_START_DELAY_MS = 20_000;

const NO_ROOM = new RingletError(
  "too-large",
  "The batch's results reached the limit of 16 MiB: ask for this key in another batch, or with GET",
);
const NO_SHARED_ROOM = new RingletError("overloaded", "Too many large batches are under way: ask for this key again");
const TOO_LATE = new RingletError("unavailable", "The batch ran out of time before this request began: send it again");

type Entry = BatchRequest | RingletError;

let allReadBytes = 0;

export const postBatch: Endpoint = endpoint(
  { headers: ["Idempotency-Key"], body: true },
  async ({ database, request, response }) => {
    const conditions = conditionsOf(request.headers);
    checkOptions(conditions, ["idempotencyKey"]);
    const entries = parseBatch(await readJson(response, MAX_BODY_BYTES));
    if (conditions.idempotencyKey) shareIdempotencyKey(entries, conditions.idempotencyKey);
    await runBatch(database, response, entries);
  },
);

async function runBatch(database: Database, response: ServerResponse, entries: readonly Entry[]): Promise<void> {
  const deadline = performance.now() + MAX_START_DELAY_MS;
  const results: Buffer[] = [];
  let readBytes = 0;
  const whyNoRoom = (): RingletError | undefined =>
    readBytes > MAX_READ_BYTES ? NO_ROOM : allReadBytes > MAX_ALL_READ_BYTES ? NO_SHARED_ROOM : undefined;
  try {
    for (const wave of wavesOf(entries)) {
      if (response.destroyed) return;
      const isLate = performance.now() > deadline;
      const outcomes = wave.map((entry) => {
        if (entry instanceof RingletError) return failure(entry);
        const noRoom = returnsValue(entry) && whyNoRoom();
        if (noRoom) return failure(noRoom);
        return isLate ? failure(TOO_LATE) : perform(database.table(entry.table), entry).catch(failure);
      });
      for (const [at, outcome] of (await Promise.all(outcomes)).entries()) {
        if (Buffer.isBuffer(outcome)) results.push(outcome);
        else {
          const json = whyNoRoom() ? NO_BYTES : readingResult(outcome);
          readBytes += json.length;
          allReadBytes += json.length;
          const noRoom = whyNoRoom();
          if (!noRoom) results.push(json);
          // A failure would say that the patch did not happen.
          else if ((wave[at] as BatchRequest).patch) results.push(written(outcome));
          else results.push(failure(noRoom));
        }
      }
    }
    send(response, 200, [], JSON_TYPE, jsonList('{"results":', results, "}\n"));
  } finally {
    allReadBytes -= readBytes;
  }
}

/** Runs of requests that may go at once. No key is in a wave twice, so one key's requests take effect in order. */
function* wavesOf(entries: readonly Entry[]): Generator<Entry[]> {
  let wave: Entry[] = [];
  let gets = 0;
  const items = new Set<string>();
  for (const entry of entries) {
    const request = entry instanceof RingletError ? undefined : entry;
    // Two items may share this name, which only puts them in different waves.
    const item = request && `${request.table} ${request.key}`;
    if (wave.length === MAX_WAVE_REQUESTS || gets === MAX_WAVE_GETS || (item && items.has(item))) {
      yield wave;
      wave = [];
      gets = 0;
      items.clear();
    }
    wave.push(entry);
    if (item) items.add(item);
    if (request && returnsValue(request)) gets++;
  }
  yield wave;
}

/** A write's result, or a reading that is still to be given room. */
async function perform(table: Table, { op, key, options, bytes, patch }: BatchRequest): Promise<Buffer | Reading> {
  if (patch) return table.patchItem(key, patch, options);
  if (op === "touch") {
    const item = await table.touchItem(key, { ...options, ttl: options.ttl as string }, (touched) => touched);
    return item ? Buffer.from(JSON.stringify({ status: 204, ...item })) : failure(NOT_FOUND);
  }
  if (op === "get") return table.read(key, options, (reading) => reading);
  if (op === "increment") {
    const { by = 1, ...rest } = options;
    const item = await table.incrementItem(key, by as number, rest, (item) => item);
    return Buffer.from(JSON.stringify({ status: 200, kind: "json", ...item }));
  }
  return written(await (op === "put" ? table.put(key, bytes, options) : table.delete(key, options)));
}

function written({ version, sloppy, existed }: WriteResult): Buffer {
  return Buffer.from(JSON.stringify({ status: 204, version, sloppy, existed }));
}

function returnsValue({ op }: BatchRequest): boolean {
  return op === "get" || op === "patch";
}

function readingResult(reading: Reading): Buffer {
  try {
    return readingJson(reading, { withStatus: true });
  } catch (error) {
    return failure(error);
  }
}

function failure(thrown: unknown): Buffer {
  const error = toRingletError(thrown);
  return Buffer.from(`{"status":${statusOf(error)},${errorMember(error)}}`);
}
