import type { IncomingHttpHeaders } from "node:http";
import { hostOf, isLoopback } from "../base/address.js";
import { RingletError } from "../base/errors.js";

export { hostOf, isLoopback };

/**
 * Listening on loopback does not keep out web pages: a browser sends their requests there, with the page's `Origin`,
 * or with the page's own name as `Host` once that resolves to loopback. Any port is fine, since a proxy has its own.
 */
export function checkLocal({ host = "localhost", origin }: IncomingHttpHeaders, advertisedHost?: string): void {
  const name = hostOf(host);
  if (!isLoopback(name) && name !== advertisedHost) {
    throw new RingletError(
      "unauthorized",
      `The Host ${JSON.stringify(host.slice(0, 100))} is not this peer's: address it as localhost or 127.0.0.1`,
    );
  }
  if (origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`) {
    throw new RingletError(
      "unauthorized",
      `Pages from the Origin ${JSON.stringify(origin.slice(0, 100))} may not use this peer: call it from your ` +
        "server, or through a proxy on the page's own origin that passes Host on unchanged",
    );
  }
}
