import type { ServerResponse } from "node:http";
import { invalid } from "../base/errors.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import { patchIn } from "../client/commands.js";
import type { TouchOptions } from "../client/options.js";
import type { Reading, WriteResult } from "../client/session/quorum-operations.js";
import type { Content, ValueKind } from "../model/content.js";
import { mergePatchOf } from "../model/patch-source.js";
import { readJson, readValue } from "./body.js";
import { conditionsOf, isCached } from "./conditions.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { MERGE_PATCH_TYPE, parsePatchBody } from "./patches.js";
import { expiryOf, NOT_FOUND, readingJson, troubleWith } from "./readings.js";
import { JSON_TYPE, send, statusOf } from "./replies.js";

/** The type that a value came with is not kept, so none can be served as a page or a script. */
const TYPES: Record<ValueKind, string> = {
  json: JSON_TYPE,
  text: "text/plain; charset=utf-8",
  binary: "application/octet-stream",
};

export const getItem: Endpoint = endpoint(
  { query: ["sort", "r", "sloppy"], headers: ["If-None-Match"] },
  async ({ database, response, name, key, query }) => {
    const { sort, ...options } = query;
    const table = database.table(name);
    return table.read(await table.parseKey(key, sort), options, (reading) => sendReading(response, reading));
  },
);

export const putItem: Endpoint = endpoint(
  {
    query: ["sort", "ttl", "w", "sloppy", "if"],
    headers: ["Ringlet-After", "If-Match", "If-None-Match", "Idempotency-Key"],
    body: true,
  },
  async ({ database, request, response, name, key, query }) => {
    const { sort, ...parameters } = query;
    const options = { ...parameters, ...conditionsOf(request.headers) };
    const { bytes, kind } = await readValue(response);
    const table = database.table(name);
    sendWritten(response, await table.put(await table.parseKey(key, sort), bytes, { ...options, kind }));
  },
);

export const deleteItem: Endpoint = endpoint(
  { query: ["sort", "w", "sloppy", "if"], headers: ["Ringlet-After", "If-Match", "Idempotency-Key"] },
  async ({ database, request, response, name, key, query }) => {
    const { sort, ...parameters } = query;
    const options = { ...parameters, ...conditionsOf(request.headers) };
    const table = database.table(name);
    sendWritten(response, await table.delete(await table.parseKey(key, sort), options));
  },
);

export const patchItem: Endpoint = endpoint(
  { query: ["sort", "if", "upsert", "ttl", "initialTtl"], headers: ["If-Match", "Idempotency-Key"], body: true },
  async ({ database, request, response, name, key, query }) => {
    const { sort, ...parameters } = query;
    const given = { ...parameters, ...conditionsOf(request.headers) };
    const { source } = await readJson(response, MAX_VALUE_BYTES);
    const isMerge = request.headers["content-type"]?.split(";", 1)[0]?.trim().toLowerCase() === MERGE_PATCH_TYPE;
    const { patch, options } = isMerge
      ? { patch: patchIn(source, mergePatchOf), options: given }
      : parsePatchBody(source, given);
    const table = database.table(name);
    const reading = await table.patchItem(await table.parseKey(key, sort), patch, options);
    const { bytes } = reading.contents[0] as Content;
    send(response, 200, itemHeaders(reading.version, false, expiryOf(reading)), JSON_TYPE, bytes);
  },
);

/** An increment or a touch. The client refuses the parameters of the one that are given to the other. */
export const postItem: Endpoint = endpoint(
  { query: ["increment", "touch", "sort", "ttl", "initialTtl", "min", "max", "if"], headers: ["Idempotency-Key"] },
  async ({ database, request, response, name, key, query }) => {
    const { increment: by, touch, sort, ...parameters } = query;
    if ((by === undefined) === (touch === undefined)) {
      throw invalid("POST to an item needs ?increment=N or ?touch=TTL: to store a value, use PUT");
    }
    const options = { ...parameters, ...conditionsOf(request.headers) };
    const table = database.table(name);
    const ownKey = await table.parseKey(key, sort);
    if (by !== undefined) {
      const { value, version, expiresAt } = await table.incrementItem(ownKey, by, options, (item) => item);
      return send(response, 200, itemHeaders(version, false, expiresAt?.toISOString()), JSON_TYPE, String(value));
    }
    if (options.ttl !== undefined) throw invalid("?touch= takes the new lifetime itself: leave out ttl");
    const item = await table.touchItem(ownKey, { ...options, ttl: touch } as TouchOptions, (touched) => touched);
    if (!item) throw NOT_FOUND;
    response.writeHead(204, itemHeaders(item.version, false, item.expiresAt?.toISOString())).end();
  },
);

function sendReading(response: ServerResponse, reading: Reading): void {
  const trouble = troubleWith(reading);
  const headers = itemHeaders(reading.version, reading.basis !== "quorum", expiryOf(reading));
  // A cache may otherwise keep a value, or a 404, without asking again.
  headers.push("Cache-Control", "no-cache");
  if (trouble) send(response, statusOf(trouble), headers, JSON_TYPE, readingJson(reading, { withStatus: false }));
  else if (isCached(response.req.headers, reading.version)) response.writeHead(304, headers).end();
  else {
    const { kind, bytes } = reading.contents[0] as Content;
    send(response, 200, headers, TYPES[kind as ValueKind], bytes);
  }
}

function sendWritten(response: ServerResponse, { version, sloppy, existed }: WriteResult): void {
  const headers = itemHeaders(version, sloppy);
  if (existed !== undefined) headers.push("Ringlet-Existed", String(existed));
  response.writeHead(204, headers).end();
}

function itemHeaders(version: string, sloppy: boolean | undefined, expiresAt?: string): string[] {
  const headers = ["ETag", `"${version}"`];
  if (sloppy) headers.push("Ringlet-Sloppy", "true");
  if (expiresAt) headers.push("Ringlet-Expires-At", expiresAt);
  return headers;
}
