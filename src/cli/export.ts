import { csvHeader, csvRowsOf } from "../tools/transfer/csv-export.js";
import { chunksOf } from "../tools/transfer/export.js";
import { lineOf } from "../tools/transfer/json-lines.js";
import { withCluster } from "./connection.js";
import type { ClusterFlags } from "./flags.js";
import { isStandardErrorMixedIn, writeStandardOutput } from "./output.js";
import { withProgress } from "./progress.js";
import { counted, printableLines } from "./terminal.js";

interface ExportFlags extends ClusterFlags {
  readonly table: string;
  readonly format?: "jsonl" | "csv";
}

export function exportTable(flags: ExportFlags): Promise<void> {
  const isCsv = flags.format === "csv";
  const { isTTY } = process.stdout;
  const showsProgress = !isTTY && !isStandardErrorMixedIn();
  return withProgress((show) =>
    withCluster(flags, async (db) => {
      const info = await db.describeTable(flags.table);
      if (isCsv) await writeStandardOutput(`${csvHeader(info.sort !== undefined)}\n`);
      let items = 0;
      for await (const chunk of chunksOf(db, info, isCsv ? csvRowsOf : lineOf)) {
        items += chunk.items;
        if (showsProgress && chunk.items < items) show(counted(items, "item"));
        await writeStandardOutput(isTTY ? printableLines(chunk.text.replaceAll("\r\n", "\n")) : chunk.text);
      }
    }),
  );
}
