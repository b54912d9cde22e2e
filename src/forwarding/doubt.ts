import { doubtful, RingletError } from "../base/errors.js";
import type { Call } from "../transport/call.js";
import type { Waiter } from "../transport/link.js";

/** An earlier attempt may yet take effect, so nothing may reach the origin as a promise that none did. */
export function afterDoubt<Reply>(
  call: Pick<Call<unknown, Reply>, "storedNothing">,
  caller: Waiter<Reply, void>,
): Waiter<Reply, void> {
  const fail = (error: RingletError): void => caller.fail(doubtful(error));
  const turnedAway = (): void => fail(new RingletError("unavailable", "A later attempt was too old to be taken"));
  return { reply: (reply) => (call.storedNothing?.(reply) ? turnedAway() : caller.reply(reply)), fail };
}
