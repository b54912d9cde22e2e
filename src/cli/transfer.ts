import { extname } from "node:path";
import { invalid } from "../base/errors.js";
import { csvHeader, csvRowsOf } from "../tools/transfer/csv-export.js";
import type { CsvOptions } from "../tools/transfer/csv-options.js";
import { chunksOf } from "../tools/transfer/export.js";
import { type Format, importItems } from "../tools/transfer/import.js";
import { lineOf } from "../tools/transfer/json-lines.js";
import { withCluster } from "./connection.js";
import { openToRead } from "./files.js";
import type { ClusterFlags } from "./flags.js";
import { isStandardErrorMixedIn, writeStandardOutput } from "./output.js";
import { bar, withProgress } from "./progress.js";
import { counted, note, print, printableLines, printJson } from "./terminal.js";

interface TransferFlags extends ClusterFlags, Omit<CsvOptions, "numbers" | "isSortNumber"> {
  readonly table: string;
  readonly format?: Format;
  readonly number?: string[];
}

const FORMATS: Record<string, Format> = {
  ".csv": "csv",
  ".tsv": "csv",
  ".jsonl": "jsonl",
  ".ndjson": "jsonl",
  ".json": "jsonl",
};

export async function importFile(path: string, flags: TransferFlags): Promise<void> {
  const { table, number: numbers = [], format = FORMATS[extname(path).toLowerCase()] } = flags;
  if (!format)
    throw invalid(`Say what ${path === "-" ? "standard input" : path} holds: --format csv or --format jsonl`);
  const file = path === "-" ? undefined : await openToRead(path);
  const size = (await file?.stat())?.size;
  const stream = file?.createReadStream();
  const imported = await withProgress((show) => {
    const onProgress = (rows: number, bytes: number): void =>
      show(`${size ? `${bar(bytes, size)}  ` : ""}${counted(rows, "row")}`);
    return withCluster(flags, (db) =>
      importItems(db, stream ?? process.stdin, { ...flags, format, numbers, onProgress }),
    );
  });
  const { rows, duplicates, firstDuplicates, isCountPartial } = imported;
  if (flags.json) return printJson(imported);
  print(`Imported ${counted(rows, "row")} into ${table}.`);
  note(...imported.notes);
  if (duplicates > 0) note(`${counted(duplicates, "row")} repeated an earlier key, and the last of each was kept:`);
  for (const duplicate of firstDuplicates) note(`  line ${duplicate.line}: ${JSON.stringify(duplicate.key)}`);
  if (isCountPartial) note("Only the first 15 million keys were remembered, so later repeats were not all counted.");
}

export function exportTable(flags: TransferFlags): Promise<void> {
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
