import { type Command, Option } from "commander";
import type { ChangesOptions, StoredChange } from "../../client/changes/changes.js";
import type { Database } from "../../client/database.js";
import { trueToKind } from "../../client/values.js";
import { changeJson } from "../../http/changes.js";
import { connected } from "../connection.js";
import { printFeed } from "../feeds.js";
import { clusterCommand, TABLE } from "../flags.js";
import type { ItemFlags } from "../items.js";
import { oneLine, preview } from "../values.js";

export function addChangesCommand(program: Command): void {
  program.commandsGroup("Read and write:");
  clusterCommand(program, "changes", "print every put, delete and expiry of a table, a line each")
    .addOption(TABLE)
    .addOption(new Option("--from <place>", "where to begin (default: now)").choices(["start", "now"]))
    .option("--cursor <cursor>", "resume after the change that printed this")
    .action(connected(changes));
}

function changes(db: Database, { table, from, cursor, json }: ItemFlags & ChangesOptions): Promise<void> {
  const asJson = (change: StoredChange): string => oneLine(changeJson(change));
  return printFeed(
    db.table(table).storedChanges<string | undefined>({ from, cursor }, () => undefined, json ? asJson : asText),
  );
}

/** Keys and text are quoted, so none can pass for another column. */
function asText({ entry: { type, content }, parts: { key, sort }, cursor }: StoredChange): string {
  const columns = [cursor, type, JSON.stringify(sort === undefined ? key : [key, sort])];
  return (type === "put" ? [...columns, preview(trueToKind(content))] : columns).join(" ");
}
