import { isUtf8 } from "node:buffer";
import type { ServerResponse } from "node:http";
import { invalid, messageOf, RingletError } from "../base/errors.js";
import { checkValueBytes } from "../base/limits.js";
import { formatSize } from "../base/units.js";
import { kindOf } from "../client/values.js";
import type { ValueKind } from "../model/content.js";
import { JSON_TYPE } from "./replies.js";

/** The body of the request that `response` answers, as a value to store. */
export async function readValue(response: ServerResponse): Promise<{ bytes: Buffer; kind: ValueKind }> {
  const bytes = await readBody(response, checkValueBytes);
  const contentType = response.req.headers["content-type"]?.toLowerCase() ?? "";
  const type = contentType.split(";", 1)[0]?.trim();
  if (type === "application/octet-stream") return { bytes, kind: "binary" };
  const kind = type === JSON_TYPE ? "json" : type?.startsWith("text/") ? "text" : kindOf(bytes);
  checkCharset(contentType, bytes);
  return { bytes, kind };
}

export type JsonBody = { readonly source: string; readonly value: unknown };

/** The value of an empty body is `undefined`. The type is not looked at, since `curl -d` calls everything a form. */
export async function readJson(response: ServerResponse, maxBytes: number): Promise<JsonBody> {
  const bytes = await readBody(response, (length) => {
    if (length <= maxBytes) return;
    throw new RingletError("too-large", `The body is over the limit of ${formatSize(maxBytes)}: send less at a time`);
  });
  if (!isUtf8(bytes)) throw invalid("The body is not UTF-8, so it is not valid JSON");
  checkCharset(response.req.headers["content-type"]?.toLowerCase() ?? "", bytes);
  const source = bytes.toString();
  try {
    return { source, value: source === "" ? undefined : JSON.parse(source) };
  } catch (error) {
    throw invalid(`The body is not valid JSON: ${messageOf(error)}`);
  }
}

/** For a route that reads none. Some clients and proxies send an empty body in chunks, so only reading it can tell. */
export function expectNoBody(response: ServerResponse): Promise<unknown> | undefined {
  const { "content-length": declared = "0", "transfer-encoding": chunked } = response.req.headers;
  if (declared === "0" && chunked === undefined) return undefined;
  return readBody(response, (length) => {
    if (length > 0) throw invalid("This request takes no body: its options go in the URL");
  });
}

/** `checkLength` sees the declared length before any of the body is asked for, and then the length so far. */
export function readBody(response: ServerResponse, checkLength: (length: number) => void): Promise<Buffer> {
  const request = response.req;
  const { "content-length": declared = 0, expect } = request.headers;
  return new Promise((resolve, reject) => {
    checkLength(Number(declared));
    if (expect !== undefined && request.httpVersion === "1.1") response.writeContinue();
    const chunks: Buffer[] = [];
    let length = 0;
    const onEnd = (): void => resolve(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks));
    const onData = (chunk: Buffer): void => {
      try {
        length += chunk.length;
        checkLength(length);
        chunks.push(chunk);
      } catch (error) {
        request.off("data", onData).off("end", onEnd);
        reject(error);
      }
    };
    request.on("data", onData).on("end", onEnd);
    request.on("error", () => reject(invalid("The connection closed before the body ended")));
  });
}

/** Text is stored byte for byte and served as UTF-8, so another charset will do only where the two read alike. */
function checkCharset(contentType: string, bytes: Buffer): void {
  const charset = /;\s*charset\s*=\s*"?([^";\s]+)/.exec(contentType)?.[1];
  if (charset === undefined || charset === "utf-8" || readsAsUtf8(charset, bytes)) return;
  throw invalid(
    `The body is in the charset ${JSON.stringify(charset.slice(0, 40))}: send it as UTF-8, or store it as application/octet-stream`,
  );
}

function readsAsUtf8(charset: string, bytes: Buffer): boolean {
  try {
    return new TextDecoder(charset, { ignoreBOM: true }).decode(bytes) === bytes.toString();
  } catch {
    return false;
  }
}
