import { once } from "node:events";

/** Throws the signal's reason once it aborts. The work is left behind, since a wait on a pipe cannot be cancelled. */
export async function unlessStopped<T>(work: Promise<T> | T, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  const result = await Promise.race([work, signal.aborted || once(signal, "abort")]);
  signal.throwIfAborted();
  return result as T;
}
