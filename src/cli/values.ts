import { valueJson } from "../http/readings.js";
import type { Content } from "../model/content.js";

/** How much of a value is shown among others, without --json. */
const PREVIEW_LENGTH = 200;

/** The line breaks and tabs of valid JSON can only be spacing. */
export function oneLine(json: Buffer): string {
  return json.toString().replace(/[\t\n\r]/g, " ");
}

export function preview(content: Content): string {
  const text = content.kind === "binary" ? `${content.bytes.length} bytes of binary` : oneLine(valueJson(content));
  return text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}... (--json shows it all)` : text;
}
