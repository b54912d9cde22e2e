import { reportFailure } from "./failure.js";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Lets `work` clean up after Ctrl-C, and then dies of that signal, as a shell expects. A second one kills at once. */
export async function interruptibly<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const stopping = new AbortController();
  let received: NodeJS.Signals | undefined;
  const stopListening = (): void => {
    for (const signal of SIGNALS) process.off(signal, stop);
  };
  const stop = (signal: NodeJS.Signals): void => {
    received = signal;
    stopListening();
    stopping.abort(new Error(`Stopped by ${signal}`));
  };
  for (const signal of SIGNALS) process.on(signal, stop);
  try {
    return await work(stopping.signal);
  } catch (error) {
    if (received) {
      reportFailure(error);
      process.kill(process.pid, received);
    }
    throw error;
  } finally {
    stopListening();
  }
}
