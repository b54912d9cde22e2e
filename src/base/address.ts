import { isIPv4 } from "node:net";
import { invalid } from "./errors.js";

export const DEFAULT_PORT = 7100;

/** `host`, `host:port` or `[v6]:port`, as `host:port`. */
export function parseAddress(text: string): string {
  const match = /^(?<host>[\w.-]+|\[[\da-f:.]+\])(?::(?<port>\d{1,5}))?$/i.exec(String(text).trim());
  const port = Number(match?.groups?.port ?? DEFAULT_PORT);
  if (match && port >= 1 && port <= 65_535) return `${match.groups?.host?.toLowerCase()}:${port}`;
  throw invalid(`${JSON.stringify(text)} is not an address: write host:port, such as 127.0.0.1:7100`);
}

/** A list, or one string with commas. */
export function parseAddresses(addresses: string | readonly string[]): string[] {
  return [addresses].flat().flatMap((text) => String(text).split(",").map(parseAddress));
}

/** By spelling alone: asking DNS is what a rebinding attack relies on. */
export function isLoopback(host: string): boolean {
  return host === "127.0.0.1" || host === "localhost" || host === "::1" || (host.startsWith("127.") && isIPv4(host));
}

/** The host of `host`, `host:port` or `[v6]:port`. */
export function hostOf(authority: string): string {
  const [, bracketed, plain] = /^(?:\[([^\]]+)\]|([^:]+))(?::\d*)?$/.exec(authority) ?? [];
  return (bracketed ?? plain ?? "").toLowerCase();
}
