import { RingletError } from "../base/errors.js";
import { MAX_VALUE_BYTES } from "../base/limits.js";
import type { Command } from "./command.js";
import { evaluate, returnedBy, type Value } from "./evaluate.js";
import type { Result } from "./strong-record.js";

/** Each patch prints its whole document, and a hundred of a large one would hold the thread for seconds. */
const MAX_PATCHED_BYTES = 8 * MAX_VALUE_BYTES;

export interface Effects {
  /** One for each command, up to the first that failed. Each has the version that the item had before any of them. */
  readonly results: readonly Result[];
  /** What to store. Absent if a command failed, or all were checks. */
  readonly value: Value | undefined;
  /** What the last of those commands asked to have returned. */
  readonly returned: Buffer | undefined;
}

/** The version that later commands and reads of a transaction see. The real one does not exist before the prepare. */
export function pendingVersion(version: number, { content }: Value): number {
  return content.kind === "tombstone" ? 0 : version || 1;
}

/** Runs one transaction's commands for one item, each on the result of the one before. */
export function evaluateAll(
  commands: readonly Command[],
  item: { readonly version: number; readonly value: Value },
  now: number,
): Effects {
  const results: Result[] = [];
  let written: Value | undefined;
  let returned: Buffer | undefined;
  let patchedBytes = 0;
  for (const command of commands) {
    const current = written ? { version: pendingVersion(item.version, written), value: written } : item;
    if (command.change.kind === "patch") patchedBytes += current.value.content.bytes.length;
    if (patchedBytes > MAX_PATCHED_BYTES) {
      throw new RingletError("too-large", "A transaction's patches of one item may go through 8 MiB: combine them");
    }
    const effect = evaluate(command, current, now);
    const { outcome, number, value } = effect;
    returned = returnedBy(command, current.value.content, effect);
    results.push({ outcome, version: item.version, number, expiresAt: (value ?? current.value).content.expiresAt });
    if (outcome !== "done") return { results, value: undefined, returned };
    written = value ?? written;
  }
  return { results, value: written, returned };
}
