import { pipeline } from "node:stream/promises";
import { csvHeader, csvRowsOf } from "../transfer/csv-export.js";
import { chunksOf } from "../transfer/export.js";
import { lineOf } from "../transfer/json-lines.js";
import { withCluster } from "./connection.js";
import type { ClusterFlags } from "./flags.js";
import { withProgress } from "./progress.js";
import { counted, printableLines } from "./terminal.js";

interface ExportFlags extends ClusterFlags {
  readonly table: string;
  readonly format?: "jsonl" | "csv";
}

export function exportTable(flags: ExportFlags): Promise<void> {
  const isCsv = flags.format === "csv";
  const { isTTY } = process.stdout;
  return withProgress((show) =>
    withCluster(flags, async (db) => {
      const info = await db.describeTable(flags.table);
      async function* texts(): AsyncGenerator<string> {
        if (isCsv) yield `${csvHeader(info.sort !== undefined)}\n`;
        let items = 0;
        for await (const chunk of chunksOf(db, info, isCsv ? csvRowsOf : lineOf)) {
          items += chunk.items;
          if (!isTTY && chunk.items < items) show(counted(items, "item"));
          yield isTTY ? printableLines(chunk.text.replaceAll("\r\n", "\n")) : chunk.text;
        }
      }
      await pipeline(texts, process.stdout, { end: false }).catch((error: NodeJS.ErrnoException) => {
        if (error.code !== "EPIPE") throw error;
      });
    }),
  );
}
