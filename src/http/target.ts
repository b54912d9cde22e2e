import { invalid } from "../base/errors.js";

const integer = { parse: wholeNumber, schema: { type: "integer" } };
const text = { parse: String, schema: { type: "string" } };
const texts = { parse: (one: string): string[] => [one], schema: { type: "array", items: text.schema } };
const boolean = { parse: trueOrFalse, schema: { type: "boolean" } };

/** Each one's type, and its words in the OpenAPI description. The client checks each value's range. */
export const PARAMETERS = {
  r: { ...integer, description: "Replicas that must answer. Quorum tables" },
  w: { ...integer, description: "Replicas that must have it on disk. Quorum tables" },
  sloppy: { ...boolean, description: "Whether stand-ins may answer when too few replicas can. Quorum tables" },
  ttl: { ...text, schema: { ...text.schema, examples: ["30m"] }, description: "Expiry, with a unit" },
  increment: { ...integer, description: "What to add" },
  min: { ...integer, description: "412 if the sum would be below this" },
  max: { ...integer, description: "412 if the sum would be above this" },
  initialTtl: { ...text, description: "Expiry, with a unit, for an item that this request creates" },
  touch: { ...text, description: "In place of `increment`: the item's new lifetime, with a unit" },
  upsert: { ...boolean, description: "Patches an empty object if the key is absent" },
  if: { ...texts, description: "412 unless the item meets this, such as `left>=1`. It may be repeated. Strong tables" },
  holder: { ...text, description: "As the request that took the lock gave it" },
  sort: { ...text, description: "The sort key, in a table that has one" },
  key: { ...text, description: "Only this key's items" },
  from: {
    ...text,
    description: "The lower bound of the keys, or with `key` of the sort keys. Of changes: `start` or `now`",
  },
  to: { ...text, description: "The upper bound, likewise" },
  prefix: { ...text, description: "What the keys, or with `key` the sort keys, begin with" },
  reverse: { ...boolean, description: "Lists from the end" },
  where: {
    ...texts,
    description: "A condition on a field, such as `price<900` or `status in [1,2]`. It may be repeated",
  },
  orderBy: { ...text, description: "The field whose order the items come in. An index must give it" },
  count: { ...boolean, description: "Gives the number of items, up to `limit`, in place of a page" },
  limit: { ...integer, description: "The most items on the page" },
  cursor: { ...text, description: "From the page before, or from the last change that was handled" },
  explain: { ...boolean, description: "Adds the index and the order, and how many ranges and peers were asked" },
};

export type ParameterName = keyof typeof PARAMETERS;
export type Query<Name extends ParameterName> = { [N in Name]?: ReturnType<(typeof PARAMETERS)[N]["parse"]> };

export function parseQuery<Name extends ParameterName>(query: string, allowed: readonly Name[]): Query<Name> {
  const parsed: Record<string, unknown> = {};
  // Not `URLSearchParams`, which turns a bad escape into U+FFFD, and so one sort key into another.
  for (const pair of query === "" ? [] : query.replaceAll("+", " ").split("&").filter(Boolean)) {
    const [name = "", ...rest] = pair.split("=").map((part) => decodePart(part, "query"));
    if (!allowed.includes(name as Name)) {
      const takes = allowed.length > 0 ? allowed.join(", ") : "none";
      throw invalid(
        `Unknown query parameter ${JSON.stringify(name.slice(0, 40))}: this request takes ${takes}. ` +
          'A "?" in a key is written %3F',
      );
    }
    const [earlier, value] = [parsed[name], PARAMETERS[name as Name].parse(rest.join("="), name)];
    if (earlier === undefined) parsed[name] = value;
    else if (Array.isArray(earlier)) parsed[name] = earlier.concat(value);
    else throw invalid(`The query parameter ${name} is repeated: give it once`);
  }
  return parsed as Query<Name>;
}

/** Percent-decodes part of a path, once. */
export function decodePart(part: string, what: string): string {
  try {
    if (!/[%\x80-\xff]/.test(part)) return part;
    // Node reads unescaped bytes as Latin-1, which would turn a key sent as plain UTF-8 into another key.
    return decodeURIComponent(part.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`));
  } catch {
    throw invalid(`The ${what} is not percent-encoded UTF-8: a "%" of its own is written %25`);
  }
}

function wholeNumber(text: string, name: string): number {
  if (/^-?\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
  throw invalid(`The query parameter ${name} must be a whole number, below 2^53 in size`);
}

function trueOrFalse(text: string, name: string): boolean {
  if (text === "true" || text === "false") return text === "true";
  throw invalid(`The query parameter ${name} must be true or false`);
}
