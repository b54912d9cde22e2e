import type { IncomingMessage } from "node:http";
import { hostOf, isLoopback } from "../base/address.js";
import { RingletError } from "../base/errors.js";
import type { Secrets, Token } from "./secrets.js";

/** A refusal that a browser can mend by asking its user for the token. */
export class NotSignedIn extends RingletError {
  constructor(message: string) {
    super("unauthorized", message);
  }
}

/** They tell nothing but whether this process serves, and what sends them seldom has a token. */
const PROBES = ["/v1/live", "/v1/ready"];

/** Stands for a caller that needs no token. It may use no table. */
export const ANONYMOUS: Token = {
  id: "",
  role: "client",
  name: undefined,
  label: "caller with no token",
  readOnly: true,
  tables: [],
};

export function isProbe({ url = "" }: IncomingMessage): boolean {
  return PROBES.includes(url);
}

function isDashboard({ method, url = "" }: IncomingMessage): boolean {
  return (method === "GET" || method === "HEAD") && (url === "/" || url.startsWith("/?"));
}

/** A browser meets `Basic` with a box of its own, which would hide the dashboard's sign-in page. */
export function challengeTo({ headers }: IncomingMessage): string {
  return `${headers["x-requested-with"] === undefined ? "Basic" : "Bearer"} realm="Ringlet"`;
}

/**
 * Decides on every request and every WebSocket, before its path is looked at. Throws, or gives the caller's token.
 * Without secrets there is none, and every caller is trusted.
 */
export function admit(request: IncomingMessage, secrets: Secrets | undefined): Token | undefined {
  guardAgainstPages(request, secrets);
  if (!secrets) return undefined;
  if (isProbe(request) || isDashboard(request)) return ANONYMOUS;
  const token = tokenIn(request.headers.authorization ?? "");
  if (!token) {
    throw new NotSignedIn("A token is needed: set RINGLET_TOKEN, pass { token } or send Authorization: Bearer TOKEN");
  }
  const known = secrets.find(token);
  if (!known) throw new NotSignedIn("The token is not in the secret file of the peer or gateway that was asked");
  return known;
}

/** The part of `admit` that needs no token, for a request that is signed instead. */
export function guardAgainstPages(request: IncomingMessage, secrets: Secrets | undefined): void {
  checkNotFromPage(request);
  if (!secrets) checkHost(request);
}

/** Basic has the token as its password, under any name. */
function tokenIn(authorization: string): string | undefined {
  const [, scheme, value = ""] = /^(bearer|basic) +(\S+)$/i.exec(authorization) ?? [];
  if (scheme?.toLowerCase() !== "basic") return value;
  const pair = Buffer.from(value, "base64").toString();
  return pair.slice(pair.indexOf(":") + 1);
}

/** A browser sends any page's requests to loopback, and adds the password that it remembers from the dashboard. */
function checkNotFromPage(request: IncomingMessage): void {
  const { headers } = request;
  const { host, origin, "sec-fetch-site": site = "none" } = headers;
  if (origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`) {
    throw new RingletError(
      "unauthorized",
      `Pages from the Origin ${JSON.stringify(origin.slice(0, 100))} may not use this peer: call it from your ` +
        "server, or through a proxy on the page's own origin that passes Host on unchanged",
    );
  }
  // A script or an image is fetched with no Origin.
  const isLinkToDashboard = isDashboard(request) && headers["sec-fetch-dest"] === "document";
  if (site !== "none" && site !== "same-origin" && !isLinkToDashboard) {
    throw new RingletError("unauthorized", "Pages of other sites may not use this peer: type the address yourself");
  }
}

/** A page whose own name has been made to resolve to loopback passes for this peer's. Any port will do, as a proxy has its own. */
function checkHost({ headers: { host = "localhost" } }: IncomingMessage): void {
  if (isLoopback(hostOf(host))) return;
  throw new RingletError(
    "unauthorized",
    `The Host ${JSON.stringify(host.slice(0, 100))} is not this peer's: address it as localhost or 127.0.0.1`,
  );
}
