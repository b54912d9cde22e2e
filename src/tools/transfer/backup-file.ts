// A backup is JSON Lines: a header; for each table its definition and then its items; and a trailer with the count and
// the SHA-256 of every line before it.
import { createHash } from "node:crypto";
import * as v from "valibot";
import { invalid, type RingletError } from "../../base/errors.js";
import { type IndexRequest, parseIndexRequest } from "../../ring/index-edits.js";
import { checkTableName, parseTableRequest, type TableRequest } from "../../ring/table-request.js";
import { entryOfLine, parseJson } from "./json-lines.js";
import type { NumberedEntry } from "./loader.js";
import { atLine, type Bytes, type Line, linesOf } from "./text.js";

export const BACKUP_FORMAT = 1;

export interface Definition {
  readonly table: string;
  readonly options: TableRequest;
  readonly indexes: readonly (IndexRequest & { readonly field: string })[];
}

export interface Section {
  readonly definition: Definition;
  /** The next of its items. Every table gives at least one section. */
  readonly entries: NumberedEntry[];
}

const headerSchema = v.object({ ringlet: v.literal("backup"), format: v.number() });
const definitionSchema = v.object({
  table: v.pipe(v.unknown(), v.transform(checkTableName)),
  options: v.pipe(v.unknown(), v.transform(parseTableRequest)),
  indexes: v.array(
    v.pipe(
      v.looseObject({ field: v.string() }),
      v.transform(({ field, ...request }) => ({ field, ...parseIndexRequest(request) })),
    ),
  ),
});
const trailerSchema = v.object({ items: v.number(), sha256: v.string() });

/** Throws, at the latest on reaching the end, unless the file is just as it was written. Unwanted tables give no items. */
export async function* readBackup(
  input: Bytes,
  isWanted: (table: string) => boolean = () => true,
): AsyncGenerator<Section> {
  const hash = createHash("sha256");
  let definition: Definition | undefined;
  let sections: Section[] = [];
  const names = new Set<string>();
  let hasBegun = false;
  let hasEnded = false;
  let items = 0;
  const take = ({ line, text }: Line): void => {
    if (hasEnded) throw new Error("There is more after the checksum");
    if (!hasBegun) checkHeader(text);
    else if (text.startsWith('{"items":')) {
      const trailer = v.parse(trailerSchema, parseJson(text));
      if (trailer.items !== items || trailer.sha256 !== hash.digest("hex"))
        throw new Error("The count or the checksum is wrong");
      hasEnded = true;
      return;
    } else if (text.startsWith('{"table":') || !definition) {
      definition = v.parse(definitionSchema, parseJson(text));
      if (names.has(definition.table)) throw new Error(`It defines the table ${definition.table} twice`);
      names.add(definition.table);
      sections.push({ definition, entries: [] });
    } else {
      if (sections.length === 0) sections.push({ definition, entries: [] });
      if (isWanted(definition.table)) sections.at(-1)?.entries.push({ line, ...entryOfLine(text) });
      items++;
    }
    hasBegun = true;
    hash.update(`${text}\n`);
  };
  for await (const lines of linesOf(input)) {
    for (const line of lines) {
      try {
        take(line);
      } catch (error) {
        throw hasBegun ? damaged(atLine(line.line, error).message) : error;
      }
    }
    yield* sections;
    sections = [];
  }
  if (!hasEnded) throw damaged("It ends before its checksum");
}

function checkHeader(text: string): void {
  const header = v.safeParse(v.pipe(v.string(), v.parseJson(), headerSchema), text);
  if (!header.success) throw invalid('This is not a Ringlet backup. For an export, use "ringlet import"');
  if (header.output.format === BACKUP_FORMAT) return;
  throw invalid(`This backup has format ${header.output.format}, from a newer Ringlet: upgrade to restore it`);
}

function damaged(cause: string): RingletError {
  return invalid(`The backup was cut short or altered. ${cause}`);
}
