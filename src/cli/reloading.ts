import type { SecurityOptions } from "../server/security-options.js";

interface Reloadable {
  reload(): Promise<void>;
}

/** With no file to read again, SIGHUP means what it does to any program: its terminal has gone. On Windows it always does. */
export function reloadsOnHangUp({ secretFile, tlsCert, tlsCa }: SecurityOptions): boolean {
  return process.platform !== "win32" && (secretFile ?? tlsCert ?? tlsCa) !== undefined;
}

/**
 * Has each SIGHUP reload what `starting` gives. One that comes before then waits, since the files may have changed after
 * they were first read. A reload logs its own failure.
 */
export function reloadOnHangUp(starting: Promise<Reloadable>): void {
  process.on("SIGHUP", () => void starting.then((running) => running.reload()).catch(() => {}));
}
