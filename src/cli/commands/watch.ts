import type { Command } from "commander";
import type { Database } from "../../client/database.js";
import type { Reading } from "../../client/session/quorum-operations.js";
import { trueToKind } from "../../client/values.js";
import { itemJson, valueJson } from "../../http/readings.js";
import { connected } from "../connection.js";
import { printFeed } from "../feeds.js";
import { clusterCommand, SORT, TABLE } from "../flags.js";
import type { ItemFlags } from "../items.js";
import { oneLine, preview } from "../values.js";

export function addWatchCommand(program: Command): void {
  program.commandsGroup("Read and write:");
  clusterCommand(program, "watch <key>", "print a value now and whenever it changes, a line each time")
    .addOption(TABLE)
    .addOption(SORT)
    .action(connected(watch));
}

async function watch(db: Database, key: string, flags: ItemFlags): Promise<void> {
  const table = db.table(flags.table);
  const item = await table.parseKey(key, flags.sort);
  const sort = typeof item === "string" ? undefined : item[1];
  const asJson = (reading: Reading): string => oneLine(itemJson({ key, sort }, reading));
  await printFeed(table.watchReadings(item, flags.json ? asJson : asText));
}

/** Text is quoted, so no value can pass for the remarks in brackets. */
function asText({ contents }: Reading): string {
  const values = contents
    .map(trueToKind)
    .map((content) => (content.kind === "binary" ? `(${preview(content)})` : oneLine(valueJson(content))));
  return values.length > 1 ? `(conflict) ${values.join(" | ")}` : (values[0] ?? "(absent)");
}
