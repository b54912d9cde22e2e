// Works on JSON as text, since `JSON.parse` would round long numbers and reorder members: the page would then show a value
// that nobody stored. The peer sends only valid JSON.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},:]|[^\s[\]{},:"]+/g;
/** Past this a line is indented no further, or the text would grow with the square of the depth. */
const MAX_INDENT = 16;

const opens = (token: string | undefined): boolean => token === "{" || token === "[";
const closes = (token: string | undefined): boolean => token === "}" || token === "]";

/** The text of each element of an array, or of each name and value of an object in turn. */
export function partsOf(json: string): string[] {
  const parts: string[] = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (closes(token)) depth--;
    else if (depth === 1) start = index;
    if (opens(token)) depth++;
    else if (depth === 1 && token !== "," && token !== ":") parts.push(json.slice(start, index + token.length));
  }
  return parts;
}

export function membersOf(json: string): Record<string, string> {
  const parts = partsOf(json);
  return Object.fromEntries(parts.flatMap((part, at) => (at % 2 === 0 ? [[JSON.parse(part), parts[at + 1]]] : [])));
}

/** With a line for each member. It stops once it has more than `most` characters. */
export function indented(json: string, most: number): string {
  let text = "";
  let depth = 0;
  let previous: string | undefined;
  for (const [token] of json.matchAll(TOKEN)) {
    if (closes(token)) depth--;
    // An empty object or array stays on one line.
    if (opens(previous) !== closes(token) || previous === ",") text += `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
    text += token === ":" ? ": " : token;
    if (opens(token)) depth++;
    if (text.length > most) break;
    previous = token;
  }
  return text;
}
