import { type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { ErrorCode, RingletError } from "../base/errors.js";

export const JSON_TYPE = "application/json";

export const NOT_SERVING =
  'This peer is not serving: it is starting, stopping or waiting for "ringlet init". Try another, or try again';

/** How long the rest of a refused body is thrown away. Hanging up at once could cost the client the refusal. */
const LINGER_MS = 5000;

const STATUSES: Record<ErrorCode, number> = {
  invalid: 400,
  unauthorized: 401,
  "not-found": 404,
  "no-such-table": 404,
  conflict: 409,
  expired: 410,
  "condition-failed": 412,
  "too-large": 413,
  overloaded: 429,
  unavailable: 503,
  "stale-map": 503,
  removed: 503,
  "outcome-unknown": 504,
};

export function statusOf({ code }: RingletError): number {
  return STATUSES[code];
}

/**
 * The `error` member of a JSON object, after the current `version` if a condition failed. The codes that only peers use
 * among themselves are shown as `unavailable`.
 */
export function errorMember(error: RingletError): string {
  const version = error.code === "condition-failed" && error.version ? `"version":"${error.version}",` : "";
  const code = statusOf(error) === STATUSES.unavailable ? "unavailable" : error.code;
  return `${version}"error":${JSON.stringify({ code, message: error.message })}`;
}

/** `headers` alternates names and values, and is added to. */
export function send(
  response: ServerResponse,
  status: number,
  headers: string[],
  type: string,
  body: Buffer | string,
): void {
  response.writeHead(status, describing(headers, type, body)).end(body);
}

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  send(response, status, [], JSON_TYPE, `${JSON.stringify(value)}\n`);
}

export function sendError(response: ServerResponse, error: RingletError, status: number = statusOf(error)): void {
  const headers = error.code === "overloaded" ? ["Retry-After", "1"] : [];
  if (error.version) headers.push("ETag", `"${error.version}"`);
  sendRefusal(response, status, headers, JSON_TYPE, errorBody(error));
}

/** As `send`, for a request whose body may not have been read, or whose reply may have begun. */
export function sendRefusal(
  response: ServerResponse,
  status: number,
  headers: string[],
  type: string,
  body: string,
): void {
  if (response.headersSent) {
    response.destroy();
    return;
  }
  const request = response.req;
  response.writeHead(status, describing(headers, type, body));
  if (request.complete) response.end(body);
  else {
    // Ending the response may close the connection, under a client that reads only after it has sent everything.
    response.write(body);
    const linger = setTimeout(() => response.destroy(), LINGER_MS).unref();
    response.once("close", () => clearTimeout(linger));
    request.once("end", () => response.end()).resume();
  }
}

/** For a connection that Node's HTTP server has let go of. */
export function refuseOnSocket(socket: Duplex, error: RingletError, status: number = statusOf(error)): void {
  if (!socket.writable) return;
  const body = errorBody(error);
  const head = [
    `HTTP/1.1 ${status} ${STATUS_CODES[status]}`,
    "Connection: close",
    `Content-Type: ${JSON_TYPE}`,
    `Content-Length: ${Buffer.byteLength(body)}`,
    "X-Content-Type-Options: nosniff",
  ];
  socket.end(`${head.join("\r\n")}\r\n\r\n${body}`).resume();
  setTimeout(() => socket.destroy(), LINGER_MS).unref();
}

function errorBody(error: RingletError): string {
  return `{${errorMember(error)}}\n`;
}

function describing(headers: string[], type: string, body: Buffer | string): string[] {
  const length = String(Buffer.byteLength(body));
  // Without nosniff, a browser might take a stored value for a page or a script.
  headers.push("Content-Type", type, "Content-Length", length, "X-Content-Type-Options", "nosniff");
  return headers;
}
