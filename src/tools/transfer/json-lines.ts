// One item a line, exactly: as `export` and `backup` write it, and `import` and `restore` read it.

import * as v from "valibot";
import { invalid, messageOf } from "../../base/errors.js";
import { MAX_LOADED_CONFLICTS } from "../../base/limits.js";
import { parseInput } from "../../base/parse.js";
import type { Row } from "../../client/listing/listing.js";
import { encodeBytes, encodeValue, trueToKind } from "../../client/values.js";
import { childSources, memberSources } from "../../http/json-source.js";
import { type Content, NEVER } from "../../model/content.js";
import type { Table } from "../../ring/cluster-map.js";
import { type Key, keyAt, parseNumber } from "../../ring/keys.js";
import type { ToKey } from "./csv-options.js";

/** One key and what to store under it. Several contents are a conflict. */
export interface Entry {
  readonly key: Key;
  readonly contents: readonly Content[];
}

/** JSON that would not stay on one line, or would lose the space around it, travels as a string. */
const NEEDS_QUOTING = /^\s|\s$|[\p{Cc}\p{Bidi_Control}\u2028\u2029]/u;

/** The part of a listing's row that a line holds. */
export type Item = Pick<Row, "position"> & { readonly reading: Pick<Row["reading"], "contents"> };

export function lineOf({ position, reading: { contents } }: Item, table: Table): string {
  const head = JSON.stringify(keyAt(table, position)).slice(0, -1);
  const members = contents.map(trueToKind).map(membersOf);
  return members.length === 1 ? `${head},${members[0]}}` : `${head},"conflicts":[{${members.join("},{")}}]}`;
}

function membersOf({ kind, bytes, expiresAt }: Content): string {
  const text = bytes.toString(kind === "binary" ? "base64" : "utf8");
  const isInline = kind === "json" && !NEEDS_QUOTING.test(text);
  const value = isInline ? `"value":${text}` : `"${kind === "json" ? "source" : "value"}":${JSON.stringify(text)}`;
  return `"kind":"${kind}",${value}${expiresAt === NEVER ? "" : `,"expiresAt":"${new Date(expiresAt).toISOString()}"`}`;
}

/** Without a zone, a time would mean something else on each machine. */
const ZONED_TIME = /^\+?\d{4,6}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/;

const contentFields = {
  kind: v.optional(v.picklist(["json", "text", "binary"], "kind must be json, text or binary")),
  value: v.optional(v.unknown()),
  source: v.optional(v.string("source must be a string")),
  expiresAt: v.optional(
    v.pipe(v.string(), v.regex(ZONED_TIME, "expiresAt must be a time such as 2030-01-31T12:00:00Z")),
  ),
};
const unexpected = ({ input, expected }: v.BaseIssue<unknown>): string =>
  `${expected === "never" ? `An item has no member ${JSON.stringify(input)}` : 'An item is {"key": …, "value": …}'}. ` +
  "To store each line whole, name the field that holds its key with --key";
const contentSchema = v.strictObject(contentFields, unexpected);
const itemSchema = v.strictObject(
  {
    key: v.string("key must be a string"),
    sort: v.optional(v.union([v.string(), v.number()], "sort must be a string or a number")),
    ...contentFields,
    conflicts: v.optional(
      v.pipe(
        v.array(contentSchema),
        v.nonEmpty(),
        v.maxLength(MAX_LOADED_CONFLICTS, "An item has 10,000 conflicts at most"),
      ),
    ),
    // `scan --json` prints it, and it means nothing in another table.
    version: v.optional(v.string()),
  },
  unexpected,
);

export function entryOfLine(text: string): Entry {
  const { key, sort, conflicts, ...content } = parseInput(itemSchema, parseRow(text));
  const sources = memberSources(text);
  const stray = conflicts && Object.keys(contentFields).find((name) => sources.has(name));
  if (stray) throw invalid(`With "conflicts", "${stray}" belongs inside each of them`);
  const parts = conflicts && childSources(sources.get("conflicts") as string).map(memberSources);
  const exactSort = typeof sort === "number" ? parseNumber(sources.get("sort") ?? "", "sort") : sort;
  const contents = conflicts
    ? conflicts.map((each, at) => contentOf(each, parts?.[at]?.get("value")))
    : [contentOf(content, sources.get("value"))];
  return { key: exactSort === undefined ? key : [key, exactSort], contents };
}

/** How mongoexport writes an object id or a whole number. */
const MONGO_ID = /^\{\s*"\$(?:oid|numberLong|numberInt)"\s*:\s*("[-\w]+")\s*\}$/;

/** Any JSON object as a value, byte for byte, under the key and sort key that two of its fields hold. */
export function entryOfDocument(text: string, fields: { key: string; sort?: string | undefined }, toKey: ToKey): Entry {
  const document = parseRow(text);
  if (typeof document !== "object" || document === null) throw invalid("Each line must be one JSON object");
  const sources = memberSources(text);
  const textOf = (field: string): string => {
    const whole = sources.get(field) ?? "";
    const source = MONGO_ID.exec(whole)?.[1] ?? whole;
    // A number is taken as it is written, so that a long id is not rounded.
    if (/^-?\d/.test(source)) return source;
    if (source.startsWith('"')) return JSON.parse(source);
    throw invalid(`The field ${JSON.stringify(field)} must hold a string or a number`);
  };
  const key = toKey(textOf(fields.key), fields.sort === undefined ? undefined : textOf(fields.sort));
  return { key, contents: [encodeJson(text.trim())] };
}

/** For text that is known to be JSON. */
export function encodeJson(source: string): Content {
  return { ...encodeValue(source), kind: "json" };
}

function parseRow(text: string): unknown {
  if (!text.trimStart().startsWith("[")) return parseJson(text);
  throw invalid("This is a JSON array, and each line must be one object: convert it with jq -c '.[]'");
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw invalid(`Each line must be one whole JSON value: ${messageOf(error)}`);
  }
}

/** `Date.parse` alone takes 31 February for a day in March. */
function parseTime(text: string): number {
  const [day = ""] = text.split("T");
  const time = Date.parse(text);
  if (!Number.isNaN(time) && new Date(`${day}T00:00Z`).getUTCDate() === Number(day.slice(-2))) return time;
  throw invalid(`expiresAt is not a time: ${text.slice(0, 40)}`);
}

function contentOf(fields: v.InferOutput<typeof contentSchema>, valueSource: string | undefined): Content {
  const { value, source, kind = typeof value === "string" ? "text" : "json" } = fields;
  const expiresAt = fields.expiresAt === undefined ? NEVER : Math.max(1, parseTime(fields.expiresAt));
  if (source !== undefined && valueSource === undefined && kind === "json") {
    return { ...encodeBytes(encodeValue(source).bytes, kind), expiresAt };
  }
  if (valueSource === undefined || source !== undefined) throw invalid('An item needs one "value"');
  if (kind === "json") return { ...encodeJson(valueSource), expiresAt };
  if (typeof value !== "string") throw invalid(`A ${kind} value must be a string`);
  if (kind === "text") return { ...encodeValue(value), expiresAt };
  const bytes = Buffer.from(value, "base64");
  if (bytes.toString("base64") !== value) throw invalid("A binary value must be base64");
  return { ...encodeValue(bytes), expiresAt };
}
