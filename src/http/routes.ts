import type { IncomingMessage, ServerResponse } from "node:http";
import { RingletError } from "../base/errors.js";
import type { Database } from "../client/database.js";
import { sendJson } from "./replies.js";

export function route(
  database: Database | undefined,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> | undefined {
  if (request.url === "/v1/live") return void sendJson(response, 200, { live: true });
  if (!database) throw new RingletError("unavailable", "This peer is not serving");
  if (request.url === "/v1/ready") return void sendJson(response, 200, { ready: true });
  if (request.url === "/v1/status") return database.status().then((status) => sendJson(response, 200, status));
  throw new RingletError("not-found", "There is no such route");
}
