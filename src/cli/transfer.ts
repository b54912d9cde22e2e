import { extname } from "node:path";
import { invalid } from "../base/errors.js";
import type { CsvOptions } from "../tools/transfer/csv-options.js";
import { type Format, importItems } from "../tools/transfer/import.js";
import { withCluster } from "./connection.js";
import { openToRead } from "./files.js";
import type { ClusterFlags } from "./flags.js";
import { bar, withProgress } from "./progress.js";
import { counted, note, print, printJson } from "./terminal.js";

interface ImportFlags extends ClusterFlags, Omit<CsvOptions, "numbers" | "isSortNumber"> {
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

export async function importFile(path: string, flags: ImportFlags): Promise<void> {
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
