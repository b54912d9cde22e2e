// A peer knows no schema. So a handle that has one tries a patch out itself, before a peer can store what it gives.
import { ABSENT, evaluate, Value } from "../model/evaluate.js";
import { decodeVersion } from "../model/version-token.js";
import { positionIn } from "../ring/keys.js";
import type { ItemTarget } from "./calls.js";
import { patchIntent, type SizedPatch } from "./commands.js";
import { needsStrongTable, type PatchOptions } from "./options.js";
import { dispatch } from "./session/dispatch.js";
import { commandFor, StrongRead } from "./session/strong-operations.js";

/** A repeat under an idempotency key must get its first result, whatever the patch would make of the item now. */
export function needsCheck({ format }: ItemTarget, { raw, idempotencyKey }: PatchOptions): boolean {
  return format.schema !== undefined && !raw && idempotencyKey === undefined;
}

/**
 * Throws a `SchemaError` if the patch would leave the item as it is now unreadable. The patch is then sent with no
 * further condition, since one on the version would have a hot item's callers race again.
 */
export async function checkPatch(target: ItemTarget, patch: SizedPatch, options: PatchOptions): Promise<void> {
  const { session, name, key, format } = target;
  const intent = patchIntent(format, patch, options);
  const { value } = await dispatch(session, name, (table) => {
    if (!table.options.strong) throw needsStrongTable(table, "patch");
    const position = positionIn(table, key);
    const command = commandFor(session, position, intent);
    return new StrongRead(session, position, ({ contents: [content], version: token }) => {
      const version = decodeVersion(token, position, session.map.cluster).floor.time;
      return evaluate(command, { version, value: content ? new Value(content) : ABSENT }, 0);
    });
  });
  // Any other failure is the owner's to report.
  if (value) await format.check(value.content, "The patched value");
}
