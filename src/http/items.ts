import type { ServerResponse } from "node:http";
import { invalid } from "../base/errors.js";
import { listingOf } from "../client/listing/textual.js";
import type { Reading, WriteResult } from "../client/session/quorum-operations.js";
import type { Content, ValueKind } from "../model/content.js";
import { readValue } from "./body.js";
import { conditionsOf, isCached } from "./conditions.js";
import { type Endpoint, endpoint } from "./endpoint.js";
import { expiryOf, jsonList, readingJson, rowJson, troubleWith } from "./readings.js";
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
    query: ["sort", "ttl", "w", "sloppy"],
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
  { query: ["sort", "w", "sloppy"], headers: ["Ringlet-After", "If-Match", "Idempotency-Key"] },
  async ({ database, request, response, name, key, query }) => {
    const { sort, ...parameters } = query;
    const options = { ...parameters, ...conditionsOf(request.headers) };
    const table = database.table(name);
    sendWritten(response, await table.delete(await table.parseKey(key, sort), options));
  },
);

export const incrementItem: Endpoint = endpoint(
  { query: ["increment", "sort", "ttl"], headers: ["Idempotency-Key"] },
  async ({ database, request, response, name, key, query }) => {
    const { increment: by, sort, ...parameters } = query;
    if (by === undefined) throw invalid("POST to an item needs ?increment=N: to store a value, use PUT");
    const options = { ...parameters, ...conditionsOf(request.headers) };
    const table = database.table(name);
    const item = await table.incrementItem(await table.parseKey(key, sort), by, options, (result) => result);
    send(response, 200, itemHeaders(item.version, false, item.expiresAt?.toISOString()), JSON_TYPE, String(item.value));
  },
);

const LIST_QUERY = ["key", "from", "to", "prefix", "reverse", "where", "limit", "cursor", "r", "explain"] as const;

/** One page. It is gathered whole before any of it is sent, so a failure is a status and never a short answer. */
export const getList: Endpoint = endpoint({ query: LIST_QUERY }, async ({ database, response, name, query }) => {
  const { explain, ...wish } = query;
  const listing = (await listingOf(database.table(name), wish)).presented(rowJson);
  const { items, cursor } = await listing.page();
  const rest = JSON.stringify({ cursor, explain: explain ? listing.explain() : undefined }).slice(1);
  const body = jsonList('{"items":', items, `${rest === "}" ? "" : ","}${rest}\n`);
  send(response, 200, ["Cache-Control", "no-cache"], JSON_TYPE, body);
});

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

function sendWritten(response: ServerResponse, { version, sloppy }: WriteResult): void {
  response.writeHead(204, itemHeaders(version, sloppy)).end();
}

function itemHeaders(version: string, sloppy: boolean | undefined, expiresAt?: string): string[] {
  const headers = ["ETag", `"${version}"`];
  if (sloppy) headers.push("Ringlet-Sloppy", "true");
  if (expiresAt) headers.push("Ringlet-Expires-At", expiresAt);
  return headers;
}
