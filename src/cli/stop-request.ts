const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/** Resolves when this process is asked to stop. A repeat does no harm: Ctrl-C reaches a peer, and then so does `up`. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of SIGNALS) process.on(signal, () => resolve());
    if (!process.send) return;
    // The channel closes however the parent ends, so not even its kill -9 leaves a peer behind.
    process.once("disconnect", resolve);
    process.channel?.unref();
    if (!process.connected) resolve();
  });
}
