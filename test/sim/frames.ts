import type { Call } from "../../src/transport/call.js";
import type { Sim } from "./cluster.js";
import type { Fate, Frame } from "./network.js";

/** A handshake has none. */
export function messagesOf({ bytes }: Frame) {
  const messages: { code: number; id: number; body: Buffer }[] = [];
  for (let at = 4, end = 0; at + 9 <= bytes.length; at = end) {
    end = at + 9 + bytes.readUInt32BE(at + 5);
    if (end > bytes.length) break;
    messages.push({ code: bytes[at], id: bytes.readUInt32BE(at + 1), body: bytes.subarray(at + 9, end) });
  }
  return messages;
}

/** The bodies of this call in a frame. */
export function bodiesOf(frame: Frame, call: Pick<Call<unknown, unknown>, "code">) {
  return messagesOf(frame).flatMap(({ code, body }) => (code === call.code ? [body] : []));
}

export const REPLY = { code: 0 };

interface Rule {
  from?: string;
  to?: string;
  call?: Pick<Call<unknown, unknown>, "code">;
  channel?: Frame["channel"];
  when?: (frame: Frame) => boolean;
  /** How many frames it applies to. */
  times?: number;
}

/** Gives matching frames this fate until `lift` is called. `hits` are the frames that matched. */
export function intercept(sim: Sim, { from, to, call, channel, when, times = Infinity }: Rule, fate: Fate) {
  const earlier = sim.network.fate;
  const hits: Frame[] = [];
  let left = times;
  sim.network.fate = (frame) => {
    const matches =
      left > 0 &&
      (from ?? frame.from) === frame.from &&
      (to ?? frame.to) === frame.to &&
      (channel ?? frame.channel) === frame.channel &&
      (!call || bodiesOf(frame, call).length > 0) &&
      (when?.(frame) ?? true);
    if (!matches) return earlier(frame);
    left--;
    hits.push(frame);
    return fate;
  };
  const lift = () => {
    left = 0;
  };
  return { hits, lift };
}

/** Keeps anti-entropy and hints from mending what a story needs to stay different. */
export function withoutRepair(sim: Sim) {
  return intercept(sim, { channel: "bulk" }, "drop");
}

/** The code that a promise rejects with. */
export function codeOf(promise: Promise<unknown>) {
  return promise.then(
    () => "no error",
    (error) => error.code,
  );
}
