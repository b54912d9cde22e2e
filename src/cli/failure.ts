import { CommanderError } from "commander";
import { type ErrorCode, messageOf, PartlyDone, RingletError } from "../base/errors.js";
import { note } from "./terminal.js";

const EXIT_ABSENT = 1;
export const EXIT_DAMAGED = 1;
const EXIT_USAGE = 2;
export const EXIT_OTHER = 3;

/** A missing table is not among these: a script must not take a mistyped name for an absent key. */
const EXIT_CODES: Partial<Record<ErrorCode, number>> = {
  "not-found": EXIT_ABSENT,
  "condition-failed": EXIT_ABSENT,
  invalid: EXIT_USAGE,
  "too-large": EXIT_USAGE,
};

let asJson = false;
let reported: unknown;

export function reportFailuresAsJson(): void {
  asJson = true;
}

/** Sets the exit code and lets the process end by itself, as `process.exit` can cut piped output short. */
export function reportFailure(error: unknown): void {
  // A failure of standard output comes both from the stream and from the command that was writing.
  if (error === reported) return;
  reported = error;
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT_USAGE;
    return;
  }
  const code = error instanceof RingletError ? error.code : undefined;
  const message = messageOf(error);
  // The other exit codes promise that nothing was changed.
  process.exitCode = error instanceof PartlyDone ? EXIT_OTHER : ((code && EXIT_CODES[code]) ?? EXIT_OTHER);
  if (asJson) note(JSON.stringify({ error: { code, message } }));
  else note(`ringlet: ${message}${code === "outcome-unknown" ? " (outcome unknown: it may have happened)" : ""}`);
}
