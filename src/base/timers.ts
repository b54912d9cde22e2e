// Timers that run in real time. An application's tests may fake Node's, and a request on a faked timer never leaves.
import { Socket } from "node:net";
import * as timers from "node:timers";
import { MessageChannel } from "node:worker_threads";

export interface Timer {
  cancel(): void;
}

interface Timers {
  after(delayMs: number, action: () => void, keepsAlive?: boolean): Timer;
  soon(action: () => void): void;
}

/** Taken at once, since fake timers replace this module's exports as well as the globals. */
const { setTimeout, clearTimeout, setImmediate } = timers;

const nodeTimers: Timers = {
  after(delayMs, action, keepsAlive = true) {
    const timeout = setTimeout(action, delayMs);
    if (!keepsAlive) timeout.unref();
    return { cancel: () => clearTimeout(timeout) };
  },
  soon: (action) => void setImmediate(action),
};

/** For when Node's were faked before this module loaded. A socket's timeout and a port's messages cannot be. */
function standInTimers(): Timers {
  const { port1: receiver, port2: sender } = new MessageChannel();
  const due: (() => void)[] = [];
  let awaited = 0;
  // Neither keeps the process alive by itself, so the port does while anything is awaited.
  const count = (change: number): void => {
    awaited += change;
    if (awaited > 0) receiver.ref();
    else receiver.unref();
  };
  receiver.on("message", () => {
    count(-1);
    due.shift()?.();
  });
  receiver.unref();
  return {
    after(delayMs, action, keepsAlive = true) {
      const socket = new Socket();
      const cancel = (): void => {
        if (keepsAlive && !socket.destroyed) count(-1);
        socket.destroy();
      };
      if (keepsAlive) count(1);
      socket.setTimeout(Math.max(delayMs, 1), () => {
        cancel();
        action();
      });
      return { cancel };
    },
    soon(action) {
      count(1);
      due.push(action);
      sender.postMessage(undefined);
    },
  };
}

const areNodes = setTimeout.name === "setTimeout" && setImmediate.name === "setImmediate";

export const realTimers: Timers = areNodes ? nodeTimers : standInTimers();

/**
 * Runs a library's code that calls the global `setImmediate`, so that its callback comes even if that is faked.
 * The library must not need to cancel the callback.
 */
export function withRealImmediate<T>(work: () => T): T {
  const globals = { setImmediate: globalThis.setImmediate, clearImmediate: globalThis.clearImmediate };
  if (areNodes && globals.setImmediate === setImmediate) return work();
  const schedule = (action: () => void): object => {
    realTimers.soon(() => withRealImmediate(action));
    return {};
  };
  Object.assign(globalThis, { setImmediate: schedule, clearImmediate: () => {} });
  try {
    return work();
  } finally {
    Object.assign(globalThis, globals);
  }
}
