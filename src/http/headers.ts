import type { IncomingMessage } from "node:http";
import { invalid } from "../base/errors.js";

/** The headers that a route may declare. */
export type HeaderName = "Ringlet-After" | "If-Match" | "If-None-Match" | "Idempotency-Key" | "Last-Event-ID";

/** Caches add these to reads by themselves, and HTTP lets a server answer any of them with the whole value. */
const FROM_CACHES = new Set(["if-none-match", "if-modified-since", "if-range", "range"]);

/** Each of these, like any `Ringlet-` header, asks for something other than what the request would do without it. */
const MEANINGFUL = new Set([
  ...FROM_CACHES,
  "idempotency-key",
  "if-match",
  "if-unmodified-since",
  "content-range",
  "x-http-method-override",
]);

/** Refuses a header that would otherwise be dropped, since a dropped condition turns a write into an overwrite. */
export function checkHeaders(request: IncomingMessage, taken: readonly HeaderName[]): void {
  const { headers, method, rawHeaders } = request;
  const isRead = method === "GET" || method === "HEAD";
  let names = 0;
  for (const name in headers) {
    names++;
    if (!MEANINGFUL.has(name) && !name.startsWith("ringlet-")) continue;
    if (isRead && FROM_CACHES.has(name) && headers[name] !== "*") continue;
    if (taken.some((candidate) => candidate.toLowerCase() === name)) continue;
    const takes = taken.length > 0 ? `only ${taken.join(", ")}` : "no conditions";
    throw invalid(`This request cannot obey the header ${name.slice(0, 40)}: it takes ${takes}`);
  }
  if (!isRead && rawHeaders.length > 2 * names) checkGivenOnce(request, [...taken, "Content-Type"]);
  checkCoding("Content-Encoding", headers["content-encoding"], "identity");
  checkCoding("Transfer-Encoding", headers["transfer-encoding"], "chunked");
}

/** Node joins the values of a repeated header into one that nobody sent, or keeps only the first. */
function checkGivenOnce({ headersDistinct }: IncomingMessage, names: readonly string[]): void {
  const repeated = names.find((name) => (headersDistinct[name.toLowerCase()]?.length ?? 0) > 1);
  if (repeated) throw invalid(`The header ${repeated} is repeated: give it once`);
}

function checkCoding(header: string, coding: string | undefined, plain: string): void {
  if (coding === undefined || coding.toLowerCase() === plain) return;
  throw invalid(`A ${header} other than ${plain} is not taken: send the body uncompressed`);
}
