import type { HeaderName } from "../headers.js";
import type { ParameterName } from "../target.js";
import { BOOLEAN, DURATION, INTEGER, listOf, type Schema, TEXT } from "./schemas.js";

type Entry = readonly [schema: Schema, description: string];

const IN_QUERY: Record<ParameterName, Entry> = {
  r: [INTEGER, "Replicas that must answer. Quorum tables"],
  w: [INTEGER, "Replicas that must have it on disk. Quorum tables"],
  sloppy: [BOOLEAN, "Whether stand-ins may answer when too few replicas can. Quorum tables"],
  ttl: [DURATION, "Expiry, with a unit"],
  increment: [INTEGER, "What to add"],
  sort: [TEXT, "The sort key, in a table that has one"],
  key: [TEXT, "Lists this key's items alone"],
  from: [TEXT, "The lower bound of the keys, or with `key` of the sort keys"],
  to: [TEXT, "The upper bound, likewise"],
  prefix: [TEXT, "What the keys, or with `key` the sort keys, begin with"],
  reverse: [BOOLEAN, "Lists from the end"],
  where: [listOf(TEXT), "A condition on a field, such as `price<900`. It may be repeated"],
  limit: [INTEGER, "The most items on the page"],
  cursor: [TEXT, "From the page before"],
  explain: [BOOLEAN, "Adds how many ranges and peers were asked"],
};

const IN_HEADER: Record<HeaderName, string> = {
  "Ringlet-After": "Replaces only what this version saw. Quorum tables",
  "If-Match": "412 unless the item is at this version. Strong tables",
  "If-None-Match":
    "On a read, 304 if the value is at this version. On a PUT to a strong table, `*`: 412 if the key exists",
  "Idempotency-Key": "For 5 minutes, a repeated write gets the first result. Strong tables",
};

const IN_PATH: Readonly<Record<string, string>> = {
  table: "The table's name. `default` always exists",
  key: "1 to 1,024 bytes of UTF-8, percent-encoded",
  field: "A dotted path into JSON values, such as `maker.name`",
};

export function inQuery(...names: ParameterName[]): Schema[] {
  return names.map((name) => {
    const [schema, description] = IN_QUERY[name];
    return { name, in: "query", required: name === "increment", description, schema };
  });
}

export function inHeader(...names: HeaderName[]): Schema[] {
  return names.map((name) => ({ name, in: "header", description: IN_HEADER[name], schema: TEXT }));
}

export function inPath(template: string): Schema[] {
  return [...template.matchAll(/\{(\w+)\}/g)].map(([, name = ""]) => ({
    name,
    in: "path",
    required: true,
    description: IN_PATH[name],
    schema: TEXT,
  }));
}
