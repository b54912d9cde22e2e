import type { IncomingMessage, ServerResponse } from "node:http";
import { invalid, RingletError } from "../base/errors.js";
import type { Database } from "../client/database.js";
import { parseTableRequest, type TableRequest } from "../ring/table-request.js";
import { postBatch } from "./batch.js";
import { readJson } from "./body.js";
import { getChanges } from "./changes.js";
import { sendDashboard } from "./dashboard.js";
import { type Exchange, ifTaken, json, type Local, NOTHING, type Route } from "./endpoint.js";
import { putIndex } from "./indexes.js";
import { deleteItem, getItem, patchItem, postItem, putItem } from "./items.js";
import { deleteList, getList } from "./listings.js";
import { releaseLock, renewLock, takeLock } from "./locks.js";
import { getMetrics } from "./metrics.js";
import { NOT_SERVING, sendError, sendJson } from "./replies.js";
import { decodePart } from "./target.js";
import { postTransaction } from "./transaction.js";
import { getWatch } from "./watch.js";

const MAX_TABLE_BODY_BYTES = 1024 * 1024;
const NO_ROUTE = "There is no such route: items are at /v1/kv/{table}/{key}, and /v1/openapi.json lists the rest";

/** The busiest comes first. */
export const ROUTES: readonly Route[] = [
  {
    path: /^\/v1\/kv\/([^/]*)\/(.*)$/,
    methods: { GET: getItem, PUT: putItem, DELETE: deleteItem, POST: postItem, PATCH: patchItem },
  },
  { path: /^\/v1\/kv\/([^/]+)$/, methods: { GET: getList, DELETE: deleteList } },
  { path: /^\/v1\/watch\/([^/]*)\/(.*)$/, methods: { GET: getWatch } },
  { path: /^\/v1\/changes\/([^/]+)$/, methods: { GET: getChanges } },
  { path: /^\/v1\/batch$/, methods: { POST: postBatch } },
  { path: /^\/v1\/transaction$/, methods: { POST: postTransaction } },
  { path: /^\/v1\/locks\/([^/]+)$/, methods: { POST: takeLock, PUT: renewLock, DELETE: releaseLock } },
  { path: /^\/v1\/tables$/, methods: { GET: json(async ({ database }) => ({ tables: await database.listTables() })) } },
  {
    path: /^\/v1\/tables\/([^/]+)$/,
    methods: {
      GET: json(({ database, name }) => database.describeTable(name)),
      PUT: json(createTable, { body: true }),
      PATCH: json(alterTable, { body: true }),
      DELETE: json(({ database, name }) => database.dropTable(name)),
    },
  },
  {
    path: /^\/v1\/tables\/([^/]+)\/indexes$/,
    methods: { GET: json(async ({ database, name }) => ({ indexes: await database.table(name).listIndexes() })) },
  },
  {
    path: /^\/v1\/tables\/([^/]+)\/indexes\/(.+)$/,
    methods: {
      GET: json(({ database, name, key }) => database.table(name).describeIndex(key)),
      PUT: putIndex,
      DELETE: json(({ database, name, key }) => database.table(name).dropIndex(key)),
    },
  },
  { path: /^\/v1\/status$/, methods: { GET: json(({ database }) => database.status()) } },
  {
    path: /^\/v1\/ring\/([^/]+)$/,
    methods: { GET: json(async ({ database, name }) => ({ ranges: await database.ring(name) })) },
  },
  { path: /^\/v1\/where\/([^/]*)\/(.*)$/, methods: { GET: json(where, { query: ["sort"] }) } },
  { path: /^\/v1\/moves$/, methods: { GET: json(({ database }) => database.cluster.progress()) } },
  { path: /^\/v1\/hot$/, methods: { GET: json(({ database }) => database.hot()) } },
  { path: /^\/v1\/verify$/, methods: { POST: json(verify) } },
  {
    path: /^\/v1\/openapi\.json$/,
    methods: { GET: json(async () => (await import("./openapi/description.js")).describeApi(ROUTES)) },
  },
  { path: /^\/metrics$/, methods: { GET: getMetrics } },
  { path: /^\/v1\/ready$/, methods: { GET: json(readiness) } },
];

/** Answers one request, or throws or rejects with what to answer. There is no `database` while the peer does not serve. */
export function route(
  database: Database | undefined,
  request: IncomingMessage,
  response: ServerResponse,
  local: Local,
): Promise<void> | undefined {
  // Not `new URL`, which would resolve the dot segments of a key.
  const { url = "", method = "" } = request;
  const mark = url.indexOf("?");
  const path = mark < 0 ? url : url.slice(0, mark);
  const queryText = mark < 0 ? "" : url.slice(mark + 1);
  const verb = method === "HEAD" ? "GET" : method;
  if (path === "/v1/live" || path === "/") {
    if (verb !== "GET") return void refuseMethod(response, ["GET"]);
    // The page reads its own query, to which mail and chat programs add what they like.
    if (path === "/") return ifTaken(NOTHING, response, "", () => sendDashboard(response));
    return ifTaken(NOTHING, response, queryText, async () => sendJson(response, 200, { live: true }));
  }
  for (const { path: pattern, methods } of ROUTES) {
    const match = pattern.exec(path);
    if (!match) continue;
    const served = methods[verb];
    if (!served) return void refuseMethod(response, Object.keys(methods));
    if (!database) throw new RingletError("unavailable", NOT_SERVING);
    const name = decodePart(match[1] ?? "", "table's name");
    const key = decodePart(match[2] ?? "", "key");
    return ifTaken(served, response, queryText, (query) =>
      served.handle({ database, request, response, name, key, query, local }),
    );
  }
  throw new RingletError("not-found", NO_ROUTE);
}

function refuseMethod(response: ServerResponse, methods: readonly string[]): void {
  const allowed = methods.flatMap((method) => (method === "GET" ? ["GET", "HEAD"] : method)).join(", ");
  response.setHeader("Allow", allowed);
  sendError(response, invalid(`This path does not take ${response.req.method}: use ${allowed}`), 405);
}

async function createTable(exchange: Exchange): Promise<unknown> {
  await exchange.database.createTable(exchange.name, await readTableRequest(exchange));
  return exchange.database.describeTable(exchange.name);
}

async function alterTable(exchange: Exchange): Promise<unknown> {
  return exchange.database.alterTable(exchange.name, await readTableRequest(exchange));
}

async function where({ database, name, key, query }: Exchange<"sort">): Promise<unknown> {
  return database.where(await database.table(name).parseKey(key, query.sort), name);
}

/** A peer or gateway that stops waits for its calls, so this long one must end with its connection. */
function verify({ database, response }: Exchange): Promise<unknown> {
  const waiting = new AbortController();
  response.once("close", () => waiting.abort(new RingletError("unavailable", "The connection was closed")));
  return database.verify({ signal: waiting.signal });
}

async function readiness({ local }: Exchange): Promise<unknown> {
  const reason = await local.whyNotReady();
  if (reason !== undefined) throw new RingletError("unavailable", reason);
  return { ready: true };
}

async function readTableRequest({ response }: Exchange): Promise<TableRequest> {
  return parseTableRequest((await readJson(response, MAX_TABLE_BODY_BYTES)).value);
}
