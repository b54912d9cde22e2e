const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];
/** An npm script, or an npx command, that is this program and nothing else. */
const SOLE_SCRIPT = /^(?:["']?ringlet["']?|node bin\/ringlet\.js)(?: [^&;|]*)?$/;
const PARENT_CHECK_MS = 200;

/** Resolves when this process is asked to stop. A repeat does no harm: Ctrl-C reaches a peer, and then so does `up`. */
export function stopRequested({ onHangUp = true } = {}): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of SIGNALS) process.on(signal, () => (onHangUp || signal !== "SIGHUP") && resolve());
    if (process.send) {
      // The channel closes however the parent ends, so not even its kill -9 leaves a peer behind.
      process.once("disconnect", resolve);
      process.channel?.unref();
      if (!process.connected) resolve();
    } else if (SOLE_SCRIPT.test(process.env.npm_lifecycle_script ?? "")) {
      // npm hands SIGTERM to its shell, which may die without passing it on.
      const shell = process.ppid;
      setInterval(() => process.ppid === shell || resolve(), PARENT_CHECK_MS).unref();
    }
  });
}
