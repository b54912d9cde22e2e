import { type Clock, systemClock } from "../../base/clock.js";
import type { Network } from "../../transport/network.js";
import { type Credentials, WebSocketNetwork } from "../../transport/websocket.js";

/** How a request line begins when the dialler says where it sits. The proxy takes this part off again. */
export const SOURCE_PATTERN = /^GET \/from\/(\d+)/;

/** The real network, but each dial tells the destination's proxy which peer's machine it comes from. */
export function networkAt(source: number, credentials: () => Credentials): Network {
  // With the path behind it, the address no longer looks like loopback, where a token needs no TLS.
  const network = new WebSocketNetwork(() => ({ ...credentials(), tls: false }));
  return {
    dial: (address, channel, timeoutMs) => network.dial(`${address}/from/${source}`, channel, timeoutMs),
    close: () => network.close(),
  };
}

export function skewedClock(skewMs: () => number): Clock {
  return { ...systemClock, now: () => systemClock.now() + skewMs() };
}
