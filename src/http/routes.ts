import type { IncomingMessage, ServerResponse } from "node:http";
import { RingletError } from "../base/errors.js";
import type { Metric } from "../base/metric.js";
import type { Database } from "../client/database.js";
import { parseTableRequest, type TableRequest } from "../ring/table-request.js";
import { postBatch } from "./batch.js";
import { readJson } from "./body.js";
import { getDashboard } from "./dashboard.js";
import { deleteIndex, putIndex } from "./indexes.js";
import { deleteItem, getItem, incrementItem, putItem } from "./items.js";
import { getList } from "./lists.js";
import { getMetrics } from "./metrics.js";
import { sendError, sendJson } from "./replies.js";
import { decodePart, parseQuery } from "./target.js";
import { getWhere } from "./where.js";

/** One request, once its route is known. `name` and `key` are empty where the path has none. */
export interface Exchange {
  readonly database: Database;
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly name: string;
  readonly key: string;
  readonly query: string;
  /** Of this process alone, and so not from `database`, which may lead to any peer. */
  readonly metrics: () => Promise<Metric[]>;
}

type Handler = (exchange: Exchange) => Promise<void>;

interface Route {
  /** Captures a table's name, then a key or a field. */
  readonly path: RegExp;
  readonly methods: Readonly<Record<string, Handler>>;
}

const MAX_TABLE_BODY_BYTES = 1024 * 1024;

/** The busiest comes first. */
export const ROUTES: readonly Route[] = [
  {
    path: /^\/v1\/kv\/([^/]*)\/(.*)$/,
    methods: { GET: getItem, PUT: putItem, DELETE: deleteItem, POST: incrementItem },
  },
  { path: /^\/v1\/kv\/([^/]+)$/, methods: { GET: getList } },
  { path: /^\/v1\/batch$/, methods: { POST: plain(postBatch) } },
  { path: /^\/v1\/tables$/, methods: { GET: json(async ({ database }) => ({ tables: await database.listTables() })) } },
  {
    path: /^\/v1\/tables\/([^/]+)$/,
    methods: {
      GET: json(({ database, name }) => database.describeTable(name)),
      PUT: json(async (exchange) => {
        const { database, name } = exchange;
        await database.createTable(name, await readTableRequest(exchange));
        return database.describeTable(name);
      }),
      PATCH: json(async (exchange) => exchange.database.alterTable(exchange.name, await readTableRequest(exchange))),
      DELETE: plain(async ({ database, name, response }) => {
        await database.dropTable(name);
        response.writeHead(204).end();
      }),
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
      PUT: plain(putIndex),
      DELETE: plain(deleteIndex),
    },
  },
  { path: /^\/v1\/status$/, methods: { GET: json(({ database }) => database.status()) } },
  {
    path: /^\/v1\/ring\/([^/]+)$/,
    methods: { GET: json(async ({ database, name }) => ({ ranges: await database.ring(name) })) },
  },
  { path: /^\/v1\/where\/([^/]*)\/(.*)$/, methods: { GET: getWhere } },
  { path: /^\/v1\/moves$/, methods: { GET: json(({ database }) => database.cluster.progress()) } },
  { path: /^\/v1\/hot$/, methods: { GET: json(({ database }) => database.hot()) } },
  {
    path: /^\/v1\/openapi\.json$/,
    methods: { GET: json(async () => (await import("./openapi/description.js")).DESCRIPTION) },
  },
  { path: /^\/metrics$/, methods: { GET: plain(getMetrics) } },
  { path: /^\/$/, methods: { GET: plain(getDashboard) } },
  { path: /^\/v1\/ready$/, methods: { GET: json(async () => ({ ready: true })) } },
];

/** Answers one request, or throws or rejects with what to answer. There is no `database` while the peer does not serve. */
export function route(
  database: Database | undefined,
  request: IncomingMessage,
  response: ServerResponse,
  metrics: Exchange["metrics"],
): Promise<void> | undefined {
  // Not `new URL`, which would resolve the dot segments of a key.
  const { url = "", method = "" } = request;
  const mark = url.indexOf("?");
  const path = mark < 0 ? url : url.slice(0, mark);
  const query = mark < 0 ? "" : url.slice(mark + 1);
  const verb = method === "HEAD" ? "GET" : method;
  if (path === "/v1/live") {
    if (verb !== "GET") return void refuseMethod(response, ["GET"]);
    parseQuery(query, []);
    return void sendJson(response, 200, { live: true });
  }
  for (const { path: pattern, methods } of ROUTES) {
    const match = pattern.exec(path);
    if (!match) continue;
    const handler = methods[verb];
    if (!handler) return void refuseMethod(response, Object.keys(methods));
    if (!database) {
      throw new RingletError(
        "unavailable",
        'This peer is not serving: it is starting, stopping or waiting for "ringlet init". Try another, or try again',
      );
    }
    const name = decodePart(match[1] ?? "", "table's name");
    return handler({ database, request, response, name, key: decodePart(match[2] ?? "", "key"), query, metrics });
  }
  throw new RingletError(
    "not-found",
    "There is no such route: items are at /v1/kv/{table}/{key}, and /v1/openapi.json lists the rest",
  );
}

function refuseMethod(response: ServerResponse, methods: readonly string[]): void {
  const allowed = methods.flatMap((method) => (method === "GET" ? ["GET", "HEAD"] : method)).join(", ");
  response.setHeader("Allow", allowed);
  sendError(
    response,
    new RingletError("invalid", `This path does not take ${response.req.method}: use ${allowed}`),
    405,
  );
}

/** A handler that takes no query parameters. */
function plain(handler: Handler): Handler {
  return (exchange) => {
    parseQuery(exchange.query, []);
    return handler(exchange);
  };
}

function json(answer: (exchange: Exchange) => Promise<unknown>): Handler {
  return plain(async (exchange) => sendJson(exchange.response, 200, await answer(exchange)));
}

async function readTableRequest({ response }: Exchange): Promise<TableRequest> {
  return parseTableRequest((await readJson(response, MAX_TABLE_BODY_BYTES)).value);
}
