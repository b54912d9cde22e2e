import type { IncomingMessage } from "node:http";

export function asksForWebSocket({ headers }: IncomingMessage): boolean {
  return headers.upgrade?.toLowerCase() === "websocket";
}

/**
 * Java's client and `curl --http2` offer HTTP/2 on ordinary requests. A Node without `shouldUpgradeCallback` takes each
 * for an upgrade, and has to read it again as these bytes.
 */
export function withoutOffer({ method, url, httpVersion, headersDistinct }: IncomingMessage, rest: Buffer): Buffer {
  const lines = Object.entries(headersDistinct).flatMap(([name, values = []]) =>
    name === "upgrade" ? [] : values.map((value) => `${name}: ${value}\r\n`),
  );
  return Buffer.concat([Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join("")}\r\n`, "latin1"), rest]);
}
