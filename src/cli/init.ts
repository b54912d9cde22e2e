import { parseAddresses } from "../base/address.js";
import { StoppableClock, systemClock } from "../base/clock.js";
import { hasCode } from "../base/errors.js";
import { visit } from "../peer/joining.js";
import { type Founded, initCall } from "../protocol/joining.js";
import { Handlers } from "../transport/handlers.js";
import { type Credentials, WebSocketNetwork } from "../transport/websocket.js";

/** Asks each of the peers in turn, until one founds the cluster or refuses to. */
export async function init(peers: string | readonly string[], credentials?: Credentials): Promise<Founded> {
  const clock = new StoppableClock(systemClock);
  const endpoint = { clock, handlers: new Handlers(), identity: () => ({}), epoch: () => 0, sawEpoch: () => {} };
  const dialler = { endpoint, network: new WebSocketNetwork(credentials) };
  let failure: unknown;
  for (const address of parseAddresses(peers)) {
    try {
      const founded = await visit(dialler, { address }, (link) => link.ask(initCall, undefined));
      clock.stop();
      return founded;
    } catch (error) {
      failure = error;
      if (!hasCode(error, "unavailable")) break;
    }
  }
  clock.stop();
  throw failure;
}
