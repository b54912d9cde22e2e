import { invalid } from "../base/errors.js";
import { note } from "./terminal.js";

export interface ConfirmFlags {
  readonly yes?: true;
}

/** Says what is about to be destroyed, and returns only with the user's consent. */
export async function confirm({ yes }: ConfirmFlags, ...consequences: string[]): Promise<void> {
  note(...consequences);
  if (yes) return;
  if (!process.stdin.isTTY) throw invalid("Nothing was changed: add --yes to go ahead");
  const { createInterface } = await import("node:readline");
  process.stderr.write('Type "yes" to go ahead: ');
  const lines = createInterface({ input: process.stdin });
  const { value = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (!/^y(es)?$/i.test(value.trim())) throw new Error("Nothing was changed");
}
