import type { Takes } from "../endpoint.js";
import type { HeaderName } from "../headers.js";
import { PARAMETERS } from "../target.js";
import { type Schema, TEXT } from "./schemas.js";

const IN_HEADER: Record<HeaderName, string> = {
  "Ringlet-After": "Replaces only what this version saw. Quorum tables",
  "If-Match": "412 unless the item is at this version. Strong tables",
  "If-None-Match":
    "On a read, 304 if the value is at this version. On a PUT to a strong table, `*`: 412 if the key exists",
  "Last-Event-ID": "The id of the last event received, which is then not sent again. Browsers add it by themselves",
  "Idempotency-Key": "For 5 minutes, a repeated write gets the first result. Strong tables",
};

const IN_PATH: Readonly<Record<string, string>> = {
  table: "The table's name. `default` always exists",
  key: "1 to 2,048 bytes of UTF-8, percent-encoded",
  lock: "The lock's name: 1 to 2,048 bytes of UTF-8, percent-encoded",
  field: "The index's name. Without `fields`, it is also the dotted path that is indexed, such as `maker.name`",
};

export function parametersOf({ query, headers }: Takes): Schema[] {
  const inQuery = query.map((name) => {
    const { schema, description } = PARAMETERS[name];
    return { name, in: "query", required: name === "holder", description, schema };
  });
  return [...inQuery, ...headers.map((name) => ({ name, in: "header", description: IN_HEADER[name], schema: TEXT }))];
}

export function inPath(template: string): Schema[] {
  const names = template.match(/(?<=\{)\w+/g) ?? [];
  return names.map((name) => ({ name, in: "path", required: true, description: IN_PATH[name], schema: TEXT }));
}
