// Which tables of a backup a restore takes, and under what names.
import { hash } from "node:crypto";
import { invalid } from "../../base/errors.js";
import { LOCKS_TABLE } from "../../ring/cluster-map.js";
import { isStaged } from "../../ring/staging.js";
import { checkTableName } from "../../ring/table-request.js";
import { type Definition, readBackup, type Section } from "./backup-file.js";
import type { Bytes } from "./text.js";

export interface Selection {
  /** The tables to restore: all unless given. */
  readonly tables?: readonly string[] | undefined;
  /** Another name for the one table. */
  readonly as?: string | undefined;
}

const SHORTEST_DYNAMODB_NAME = 3;
const MOST_NAMES_SHOWN = 20;

export function checkSelection({ tables = [], as }: Selection): void {
  for (const name of tables) checkTableName(name);
  if (as === undefined) return;
  if (new Set(tables).size !== 1) throw invalid("--as gives one table another name: name just that one with --table");
  if (isStaged({ name: checkTableName(as) }) || as === LOCKS_TABLE) throw invalid(`The name ${as} is reserved`);
}

/** The chosen tables, as they are to be restored. It reads to the end, since the checksum covers the whole backup. */
export async function* readSelection(input: Bytes, selection: Selection): AsyncGenerator<Section> {
  checkSelection(selection);
  const { tables, as } = selection;
  const isChosen = (name: string): boolean => tables?.includes(name) ?? true;
  const found = new Map<string, Definition>();
  for await (const { definition, entries } of readBackup(input, isChosen)) {
    const { table } = definition;
    const restored = found.get(table) ?? (as !== undefined && isChosen(table) ? renamed(definition, as) : definition);
    found.set(table, restored);
    if (isChosen(table)) yield { definition: restored, entries };
  }
  const missing = tables?.find((name) => !found.has(name));
  if (missing === undefined) return;
  const names = [...found.keys()].slice(0, MOST_NAMES_SHOWN).join(", ");
  const more = found.size > MOST_NAMES_SHOWN ? `, and ${found.size - MOST_NAMES_SHOWN} more` : "";
  throw invalid(`The backup has no table ${missing}. It has ${names || "none"}${more}`);
}

function renamed(definition: Definition, table: string): Definition {
  const { options } = definition;
  if (!options.dynamodb || table === definition.table) return { ...definition, table };
  if (table.length < SHORTEST_DYNAMODB_NAME) {
    throw invalid(
      `${definition.table} is a DynamoDB table, whose name needs at least ${SHORTEST_DYNAMODB_NAME} characters`,
    );
  }
  // The copy stands beside the original, and programs tell two DynamoDB tables apart by their ids.
  const digest = hash("sha256", `${options.dynamodb.id} ${table}`);
  const id = digest.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
  return { ...definition, table, options: { ...options, dynamodb: { ...options.dynamodb, id } } };
}
