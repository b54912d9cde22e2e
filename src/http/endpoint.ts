import type { IncomingMessage, ServerResponse } from "node:http";
import type { Metric } from "../base/metric.js";
import type { Database } from "../client/database.js";
import { expectNoBody } from "./body.js";
import type { EventStreams } from "./event-streams.js";
import { checkHeaders, type HeaderName } from "./headers.js";
import { sendJson } from "./replies.js";
import { type ParameterName, parseQuery, type Query } from "./target.js";

/** What is asked of this process alone, and so not of a `Database`, which may lead to any peer. */
export interface Local {
  readonly streams: EventStreams;
  metrics(): Promise<Metric[]>;
  /** `undefined` if it is ready. Anyone may ask, so the reason names no address, table or file. */
  whyNotReady(): Promise<string | undefined>;
}

/** One request, once its route is known. `name` and `key` are empty where the path has none. */
export interface Exchange<Name extends ParameterName = never> {
  readonly database: Database;
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly name: string;
  readonly key: string;
  readonly query: Query<Name>;
  readonly local: Local;
}

/** All that a request may carry besides its path. The rest is refused, and the OpenAPI description lists these. */
export interface Takes<Name extends ParameterName = ParameterName> {
  readonly query: readonly Name[];
  readonly headers: readonly HeaderName[];
  readonly body: boolean;
}

/** One method of one route. */
export interface Endpoint extends Takes {
  handle(exchange: Exchange<ParameterName>): Promise<void>;
}

export const NOTHING: Takes<never> = { query: [], headers: [], body: false };

export function endpoint<Name extends ParameterName = never>(
  takes: Partial<Takes<Name>>,
  handle: (exchange: Exchange<Name>) => Promise<void>,
): Endpoint {
  return { ...NOTHING, ...takes, handle };
}

/** Answers 200 with JSON, or 204 if there is nothing to say. */
export function json<Name extends ParameterName = never>(
  answer: (exchange: Exchange<Name>) => Promise<unknown>,
  takes: Partial<Takes<Name>> = {},
): Endpoint {
  return endpoint(takes, async (exchange) => {
    const value = await answer(exchange);
    if (value === undefined) exchange.response.writeHead(204).end();
    else sendJson(exchange.response, 200, value);
  });
}

/** Calls `proceed` only if the request carries nothing that would be dropped. */
export function ifTaken(
  takes: Takes,
  response: ServerResponse,
  queryText: string,
  proceed: (query: Query<ParameterName>) => Promise<void>,
): Promise<void> {
  const query = parseQuery(queryText, takes.query);
  checkHeaders(response.req, takes.headers);
  const bodyChecked = takes.body ? undefined : expectNoBody(response);
  return bodyChecked ? bodyChecked.then(() => proceed(query)) : proceed(query);
}

export interface Route {
  /** Captures a table's name, then a key or a field. */
  readonly path: RegExp;
  readonly methods: Readonly<Record<string, Endpoint>>;
}
