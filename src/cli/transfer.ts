import { existsSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { extname } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf, RingletError } from "../base/errors.js";
import { backUp } from "../transfer/backup.js";
import { csvHeader, csvRowsOf } from "../transfer/csv-export.js";
import { chunksOf } from "../transfer/export.js";
import { type Format, importItems } from "../transfer/import.js";
import { lineOf } from "../transfer/json-lines.js";
import { planRestore, restore } from "../transfer/restore.js";
import { type ConfirmFlags, confirm } from "./confirmation.js";
import { withCluster } from "./connection.js";
import type { ClusterFlags } from "./flags.js";
import { bar, Progress } from "./progress.js";
import { counted, note, print, printableLines, printJson } from "./terminal.js";

interface TableFlags extends ClusterFlags {
  readonly table: string;
  readonly format?: Format;
}

interface ImportFlags extends TableFlags {
  readonly key?: string;
  readonly sort?: string;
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
  const { table, key, sort, number: numbers = [], format = FORMATS[extname(path).toLowerCase()] } = flags;
  if (!format)
    throw new RingletError(
      "invalid",
      `Say what ${path === "-" ? "standard input" : path} holds: --format csv or --format jsonl`,
    );
  const file = path === "-" ? undefined : await openToRead(path);
  const size = (await file?.stat())?.size;
  const stream = file?.createReadStream();
  const imported = await withProgress((show) => {
    const onProgress = (rows: number, bytes: number): void =>
      show(`${size ? `${bar(bytes, size)}  ` : ""}${counted(rows, "row")}`);
    return withCluster(flags, (db) =>
      importItems(db, stream ?? process.stdin, { table, format, key, sort, numbers, onProgress }),
    );
  });
  const { rows, duplicates, firstDuplicates, isCountPartial } = imported;
  if (flags.json) return printJson(imported);
  print(`Imported ${counted(rows, "row")} into ${table}.`);
  if (duplicates > 0) note(`${counted(duplicates, "row")} repeated an earlier key, and the last of each was kept:`);
  for (const duplicate of firstDuplicates) note(`  line ${duplicate.line}: ${JSON.stringify(duplicate.key)}`);
  if (isCountPartial) note("Only the first 15 million keys were remembered, so later repeats were not all counted.");
}

export function exportTable(flags: TableFlags): Promise<void> {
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

export async function backUpTo(path: string, flags: ClusterFlags & { readonly overwrite?: true }): Promise<void> {
  if (existsSync(path) && !flags.overwrite)
    throw new RingletError("invalid", `${path} exists: add --overwrite to replace it`);
  const done = await withProgress((show) =>
    withCluster(flags, (db) => backUp(db, path, (items) => show(counted(items, "item")))),
  );
  if (flags.json) printJson(done);
  else
    print(
      `Backed up ${counted(done.items, "item")} of ${counted(done.tables, "table")} to ${path}. SHA-256 ${done.sha256}`,
    );
  for (const address of done.silentStandIns)
    note(`${address} did not answer. Sloppy writes that only it holds are not in the backup.`);
}

export async function restoreFrom(
  path: string,
  flags: ClusterFlags & ConfirmFlags & { readonly overwrite?: true },
): Promise<void> {
  // One handle for both passes, so that the file which was checked is the one that is loaded.
  const file = await openToRead(path);
  const read = (): AsyncIterable<Uint8Array> => file.createReadStream({ start: 0, autoClose: false });
  await withCluster(flags, async (db) => {
    const plan = await planRestore(db, read());
    const names = plan.inTheWay.join(", ");
    if (names && !flags.overwrite) {
      throw new RingletError(
        "invalid",
        `These tables have items or other options: ${names}. Add --overwrite to replace them`,
      );
    }
    if (names) await confirm(flags, `This destroys all that is now in these tables: ${names}.`);
    await withProgress((show) =>
      restore(db, read(), plan, (items) => show(`${bar(items, plan.items)}  ${counted(items, "item")}`)),
    );
    if (flags.json) printJson({ tables: plan.definitions.length, items: plan.items });
    else print(`Restored ${counted(plan.items, "item")} of ${counted(plan.definitions.length, "table")}.`);
  }).finally(() => file.close());
}

export async function openToRead(path: string): Promise<FileHandle> {
  try {
    const file = await open(path);
    if (!(await file.stat()).isDirectory()) return file;
    await file.close();
    throw new Error("it is a folder");
  } catch (error) {
    throw new RingletError("invalid", `Cannot read ${path}: ${messageOf(error)}`);
  }
}

function withProgress<T>(work: (show: (line: string) => void) => Promise<T>): Promise<T> {
  const display = new Progress();
  return work((line) => display.show([line])).finally(() => display.clear());
}
